"""The default mode's learner on (input, target) pairs: the same step, GA and schedule."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from neurolcs.neural import covering, genetics
from neurolcs.neural.blocks import in_blocks
from neurolcs.neural.core import Core
from neurolcs.neural.learner import Learner
from neurolcs.neural.network import Network
from neurolcs.neural.niches import Niches, Pairs
from neurolcs.neural.rules import TINY, Rules
from neurolcs.neural.voting import GatedNetwork, fit_round_gates, votes

_WORST_ERROR = 100.0  # of one row, so that a wild target does not decide a rule's fitness


class PredictionLearner(Learner):
    """A batch is (B, I + O): each row's inputs, then its targets.

    Subclasses have rules with `size`, `n_outputs` and `outputs(rule, x)`, and say how they learn.
    """

    niche = 4
    general_radius: float
    rules: Any

    def network(self, dtype: torch.dtype = torch.float32, rules: Rules | None = None) -> Network:
        return GatedNetwork(self.rules, dtype, self.general_radius)

    def answer(self, network: Network, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Who answers for each row: rules, (B, K), their shares, and their outputs, (B, K, O)."""
        niches = network.rank(x, self.niche)
        shares = votes(self.rules, niches, self.settings.fitness_exponent)
        return niches.rule, shares, self.rules.outputs(niches.rule, x)

    def fit_gates(self, x: Tensor) -> Tensor:
        return fit_round_gates(self.rules, x)

    def test(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        x, targets = self._split(batch)
        rule, shares, outputs = self.answer(self.network(), x)
        return rule[:, 0], ((shares[..., None] * outputs).sum(1) - targets).square().sum(1)

    def settle(self, x: Tensor) -> None:
        self.rules.specificity.copy_(self.fit_gates(x[:512]))

    def _teach(
        self, x: Tensor, targets: Tensor, rule: Tensor, pairs: Pairs, weight: Tensor
    ) -> None:
        """Have `rule`, (B, K), learn `targets` with `weight`, (B, K)."""
        raise NotImplementedError

    def _appraise(
        self, batch: Tensor, ranked: Niches, learners: Niches, pairs: Pairs, weight: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Errors are those of the rules' outputs. A rule is as useful as the error it handles."""
        x, targets = self._split(batch)
        misses = self.rules.outputs(learners.rule, x) - targets[:, None]
        learners.error = misses.square().sum(2).clamp(TINY, _WORST_ERROR)
        count = weight.shape[1] - 1
        shares = votes(self.rules, ranked.first(max(1, count)), self.settings.fitness_exponent)
        joint = (misses[:, : shares.shape[1]] * shares[..., None]).sum(1)
        error = joint.square().sum(1, keepdim=True).clamp(TINY, _WORST_ERROR)
        ranked.error[:, :1] = error  # which decides where the GA runs
        self._teach(x, targets, learners.rule, pairs, weight)
        return (shares * error)[:, :count], error[:, 0]

    def _vary(self, offspring: Any, x: Tensor, pool: Tensor) -> None:
        """Also grow or shrink each offspring's hidden layer, by up to a quarter of its limit."""
        super()._vary(offspring, x, pool)
        limit, uniform = self.settings.n_nodes, self.draws.uniform(2, len(offspring))
        size = genetics.mutate(offspring.size.float(), offspring.mutation_rate, limit / 4, uniform)
        offspring.size = size.round().long().clamp(1, limit)

    def _newcomers(self, new: Rules, x: Tensor) -> Rules:
        """A covering rule starts with the nodes and outputs of the nearest one."""
        nearest = self.rules.take(covering.nearest_rows(x, self.rules.centre, 1)[:, 0])
        kept = {"error": nearest.error, "gate_scale": nearest.gate_scale}
        return type(nearest)(**(vars(nearest) | vars(new) | kept))

    def _split(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        n_inputs = self.rules.centre.shape[1]
        return batch[:, :n_inputs], batch[:, n_inputs:]


class Predictor(Core):
    """Rules that map scaled inputs to scaled targets."""

    learner: PredictionLearner

    @property
    def n_outputs(self) -> int:
        return self.learner.rules.n_outputs

    def answer(self, x: Tensor) -> list[Tensor]:
        return in_blocks(partial(self.learner.answer, self.network(x.dtype)), 1024, x)

    def predict(self, x: Tensor) -> Tensor:
        _, share, outputs = self.answer(x)
        return (share[..., None] * outputs).sum(1)

    def describe(self) -> dict[str, Tensor]:
        return super().describe() | {"n_hidden": self.learner.rules.size}
