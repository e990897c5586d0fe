"""Learning many small ridge-regression rules, which suits noisy labels and few rows."""

from typing import Any, ClassVar

from torch import Tensor
from torch.nn.functional import pad

from neurolcs.neural import credit
from neurolcs.neural.heads import RidgeRules
from neurolcs.neural.niches import Pairs
from neurolcs.neural.prediction import PredictionLearner, Predictor
from neurolcs.neural.rules import TINY

_RIDGE_STEP = 4.0


class RidgeLearner(PredictionLearner):
    rules_class = RidgeRules
    scalars: ClassVar[dict[str, float]] = {**PredictionLearner.scalars, "ridge": 0.01}
    general_radius = 16.0  # so it only answers for rows that are far from every niche
    rules: RidgeRules
    ridge: Tensor

    def prepare(self, batch: Tensor) -> None:
        """Give the new rules their nodes, and first outputs and errors from `batch`."""
        inputs, targets = self._split(batch)
        rules = RidgeRules.equip(self.rules, self.settings.n_nodes, targets.shape[1], self.draws)
        self.rules = rules
        self.fit_gates(inputs[-128:])
        rule = pad(self.network().rank(inputs, self.niche, general=False).rule, (0, 1))
        shares = credit.rank_weights(rule.shape[1] - 1, self.settings, batch.device)
        weight = pad(shares, (0, 1), value=1.0).expand_as(rule)
        for x, y, own, w in zip(
            *(t.split(1024) for t in (inputs, targets, rule, weight)), strict=True
        ):
            rules.record(Pairs(own, len(rules)), rules.features(own, x), y, w)
        rules.solve(self.ridge)
        x, y, own, w = (t[:4096] for t in (inputs, targets, rule, weight))
        errors, pairs = (rules.outputs(own, x) - y[:, None]).square().sum(2), Pairs(own, len(rules))
        rules.error.copy_(pairs.total(w * errors) / (pairs.total(w) + TINY))

    def test(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """First move the ridge to where the held-out error is least."""
        least = self._try(self.ridge, batch)[1].mean()
        for factor in (_RIDGE_STEP, 1 / _RIDGE_STEP):
            while 1e-6 < (ridge := self.ridge * factor) < 100:
                if not (error := self._try(ridge, batch)[1].mean()) < 0.995 * least:
                    break
                least = error
                self.ridge.copy_(ridge)
        return self._try(self.ridge, batch)

    def _try(self, ridge: Tensor, batch: Tensor) -> tuple[Tensor, Tensor]:
        self.rules.solve(ridge)
        return super().test(batch)

    def _teach(
        self, x: Tensor, targets: Tensor, rule: Tensor, pairs: Pairs, weight: Tensor
    ) -> None:
        self.rules.moments *= (-len(x) / self.memory).exp()
        self.rules.record(pairs, self.rules.features(rule, x), targets, weight)

    def _vary(self, offspring: Any, x: Tensor, pool: Tensor) -> None:
        super()._vary(offspring, x, pool)
        offspring.moments *= (1 - 0.7 * offspring.mutation_rate)[:, None, None]

    def _conclude(self) -> None:
        self.rules.solve(self.ridge)


class Classifier(Predictor):
    learner_class = RidgeLearner
