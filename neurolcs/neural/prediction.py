"""The default mode's learner on (input, target) pairs: the same step, GA and schedule."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.neural import covering, credit, genetics
from neurolcs.neural.core import Core
from neurolcs.neural.draws import Draws
from neurolcs.neural.heads import GatedNetwork, Predictors, fit_round_gates
from neurolcs.neural.learner import Learner
from neurolcs.neural.network import Network
from neurolcs.neural.niches import Niches, Pairs
from neurolcs.neural.rules import TINY, Rules
from neurolcs.neural.settings import Settings

_RIDGE_STEP = 4.0


class PredictionLearner(Learner):
    """A batch is (B, I + O): each row's inputs, then its targets."""

    rules_class = Predictors
    niche = 4
    scalars = (*Learner.scalars, "ridge")
    rules: Predictors

    def __init__(self, rules: Rules, horizon: int, settings: Settings, draws: Draws) -> None:
        super().__init__(rules, horizon, settings, draws)
        self.ridge = rules.error.new_full((), 0.01)

    def network(self, dtype: torch.dtype = torch.float32, rules: Rules | None = None) -> Network:
        return GatedNetwork(self.rules, dtype)

    def answer(self, network: Network, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Who answers for each row: rules, (B, K), their shares, and their outputs, (B, K, O)."""
        niches = network.rank(x, self.niche)
        outputs = self.rules.outputs(niches.rule, self.rules.features(niches.rule, x))
        return niches.rule, self.rules.votes(niches, self.settings.fitness_exponent), outputs

    def prepare(self, batch: Tensor) -> None:
        """Give the new rules their nodes, and first outputs and errors from `batch`."""
        n_outputs = batch.shape[1] - self.rules.centre.shape[1]
        self.rules = rules = Predictors.equip(
            self.rules, self.settings.n_nodes, n_outputs, self.draws
        )
        self.fit_gates(self._split(batch)[0][-128:])
        network, mass, error = self.network(), 0 * rules.error + TINY, 0 * rules.error
        for measuring in (False, True):
            for part in batch[: 4096 if measuring else None].split(1024):
                x, targets = self._split(part)
                rule = pad(network.rank(x, self.niche, general=False).rule, (0, 1))
                shares = credit.rank_weights(rule.shape[1] - 1, self.settings, x.device)
                weight = pad(shares, (0, 1), value=1.0).expand_as(rule)
                pairs, features = Pairs(rule, len(rules)), rules.features(rule, x)
                if measuring:
                    misses = (rules.outputs(rule, features) - targets[:, None]).square().sum(2)
                    mass, error = mass + pairs.total(weight), error + pairs.total(weight * misses)
                else:
                    rules.record(pairs, features, targets, weight)
            rules.solve(self.ridge)
        rules.error.copy_(error / mass)

    def fit_gates(self, x: Tensor) -> Tensor:
        return fit_round_gates(self.rules, x)

    def test(self, batch: Tensor) -> Niches:
        """The error on held-out rows, after moving the ridge to where that error is least."""
        x, targets = self._split(batch)
        rules, niches = self.rules, self.network().rank(x, self.niche)
        features = rules.features(niches.rule, x)
        votes = rules.votes(niches, self.settings.fitness_exponent)[..., None]

        def errors(ridge: Tensor) -> Tensor:
            rules.solve(ridge)
            mixed = (votes * rules.outputs(niches.rule, features)).sum(1)
            return (mixed - targets).square().sum(1, keepdim=True)

        least = errors(self.ridge).mean()
        for factor in (_RIDGE_STEP, 1 / _RIDGE_STEP):
            while 1e-6 < (ridge := self.ridge * factor) < 100:
                if not (error := errors(ridge).mean()) < 0.995 * least:
                    break
                least = error
                self.ridge.copy_(ridge)
        niches.error = errors(self.ridge)
        return niches

    def settle(self, x: Tensor) -> None:
        self.rules.specificity.copy_(self.fit_gates(x[:512]))

    def _appraise(
        self, batch: Tensor, ranked: Niches, learners: Niches, pairs: Pairs, weight: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Errors are those of the rules' outputs. Then the outputs learn."""
        rules, (x, targets) = self.rules, self._split(batch)
        features = rules.features(learners.rule, x)
        misses = rules.outputs(learners.rule, features) - targets[:, None]
        learners.error = misses.square().sum(2).clamp(TINY, 100.0)
        votes = rules.votes(
            ranked.first(max(1, weight.shape[1] - 1)), self.settings.fitness_exponent
        )
        own = misses[:, : votes.shape[1]] * votes[..., None]
        joint = own.sum(1, keepdim=True)
        error = joint.square().sum(2).clamp(TINY, 100.0)
        ranked.error[:, :1] = error  # which decides where the GA runs
        rules.moments *= (-len(x) / self.memory).exp()
        rules.record(pairs, features, targets, weight)
        return (votes * error)[:, : weight.shape[1] - 1], error[:, 0]

    def _vary(self, offspring: Any, x: Tensor, pool: Tensor) -> None:
        """Also grow or shrink each offspring's hidden layer, by up to a quarter of its limit."""
        super()._vary(offspring, x, pool)
        limit, uniform = offspring.nodes.shape[2], self.draws.uniform(2, len(offspring))
        size = genetics.mutate(offspring.size.float(), offspring.mutation_rate, limit / 4, uniform)
        offspring.size = size.round().long().clamp(0, limit)
        offspring.moments *= (1 - 0.7 * offspring.mutation_rate)[:, None, None]

    def _newcomers(self, new: Rules, x: Tensor) -> Rules:
        """A covering rule starts with the nodes and outputs of the nearest one."""
        nearest = self.rules.take(covering.nearest_rows(x, self.rules.centre, 1)[:, 0])
        nearest.moments *= 0.3
        kept = {"error": nearest.error, "gate_scale": nearest.gate_scale}
        return Predictors(**(vars(nearest) | vars(new) | kept))

    def _conclude(self) -> None:
        self.rules.solve(self.ridge)

    def _split(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        n_inputs = self.rules.centre.shape[1]
        return batch[:, :n_inputs], batch[:, n_inputs:]


class Predictor(Core):
    """Rules that map scaled inputs to scaled targets."""

    learner_class = PredictionLearner
    learner: PredictionLearner

    @property
    def n_outputs(self) -> int:
        return self.learner.rules.head.shape[2]

    def answer(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        parts = [self.learner.answer(self.network(x.dtype), block) for block in x.split(1024)]
        rule, share, outputs = (torch.cat(column) for column in zip(*parts, strict=True))
        return rule, share, outputs

    def predict(self, x: Tensor) -> Tensor:
        _, share, outputs = self.answer(x)
        return (share[..., None] * outputs).sum(1)

    def match(self, x: Tensor) -> Tensor:
        return self.network(x.dtype).match(x)

    def describe(self) -> dict[str, Tensor]:
        return super().describe() | {"n_hidden": self.learner.rules.size}
