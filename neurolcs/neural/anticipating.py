"""Learning a few perceptron rules, which suits smooth dynamics and many rows.

The step size falls as learning goes on. While it is high, only the general rule's network learns,
and the others copy it: what they would all have to learn is learnt once. Then each specialises.
"""

from typing import Any, ClassVar

from torch import Tensor

from neurolcs.neural import genetics
from neurolcs.neural.niches import Pairs
from neurolcs.neural.perceptrons import PerceptronRules
from neurolcs.neural.prediction import PredictionLearner, Predictor
from neurolcs.neural.rows import Rows
from neurolcs.neural.rules import GENERAL

_FIRST, _SPECIALISING, _LAST = 0.01, 0.0005, 0.00005  # step sizes
_NOISY = 0.02  # a share of the variance that stays unexplained
_FEW_ROWS = 800  # which a network can learn by heart within a few rounds
_COOLING_STEPS = 14_000
_GENERAL_BATCH, _SPECIAL_BATCH = 384, 96  # rows that a rule draws for one gradient step
_ROWS_A_STEP = 32


class PerceptronLearner(PredictionLearner):
    rules_class = PerceptronRules
    scalars: ClassVar[dict[str, float]] = {
        **PredictionLearner.scalars,
        "step_size": _FIRST,
        "least_error": 1e30,
    }
    general_radius = 1.0  # so it only answers where the others hardly match
    rules: PerceptronRules
    step_size: Tensor
    least_error: Tensor  #: on held-out rows

    def prepare(self, batch: Tensor) -> None:
        x, targets = self._split(batch)
        self.rules = PerceptronRules.equip(self.rules, self.settings.n_nodes, targets, self.draws)
        self.step_size *= min(1.0, max(0.2, self.horizon / _FEW_ROWS))
        self.fit_gates(x[-128:])

    def test(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """Cool faster if held-out error has not fallen, and at once if noise is being learnt."""
        rule, error = super().test(batch)
        if error.mean() < self.least_error:
            self._cool(1 / 80)
        elif self.least_error < _NOISY * self.rules.n_outputs:
            self._cool(1 / 40)
        else:
            overfitting = self.horizon < _FEW_ROWS or self.rules.error[GENERAL] < 0.9 * error.mean()
            self._cool(1.0 if overfitting else 1 / 5)
        self.least_error.clamp_max_(error.mean())
        return rule, error

    def react(self, batch: Tensor) -> None:
        """Lengthen the steps again if the error on a stream's new rows has jumped."""
        error = super().test(batch)[1].mean()
        if error > 4 * self.least_error:
            wanted = _FIRST * (100 * error / self.rules.n_outputs).sqrt()
            self.step_size.clamp_min_(wanted.clamp(_SPECIALISING, _FIRST))
        self.least_error.lerp_(error, min(1.0, len(batch) / 256))

    def is_cooling(self) -> bool:
        return float(self.step_size) > 1.01 * _LAST

    def _cool(self, share: float) -> None:
        span = _FIRST if self.step_size > _SPECIALISING else _FIRST / 3
        self.step_size.sub_(share * span).clamp_min_(_LAST)

    def _teach(
        self, x: Tensor, targets: Tensor, rule: Tensor, pairs: Pairs, weight: Tensor
    ) -> None:
        """Each rule draws its own batches, by its weights."""
        rules, n_steps = self.rules, -(-len(x) // _ROWS_A_STEP)
        alone = bool(self.step_size > _SPECIALISING)
        wheels = x.new_zeros(len(x), len(rules)).scatter_add_(1, rule, weight).T
        wheels, batch = (
            (wheels[: GENERAL + 1], _GENERAL_BATCH) if alone else (wheels, _SPECIAL_BATCH)
        )
        self._cool(n_steps / _COOLING_STEPS)
        n_steps = n_steps if alone else -(-n_steps // 6)
        drawn = genetics.roulette(
            wheels.contiguous(), self.draws.uniform(len(wheels), n_steps * batch)
        )
        drawn = drawn.view(len(wheels), n_steps, batch).transpose(0, 1)
        step_size = self.step_size * (wheels.sum(1) / 16).clamp_max(1)
        for layer in rules.layers(1) if alone else ():  # the others keep the bases they were given
            layer.refresh()
        rules.train(x[drawn], targets[drawn], step_size[:, None, None])
        if alone:
            for packed in (rules.first, rules.second, rules.third, rules.last):
                packed[GENERAL + 1 :] = packed[GENERAL]

    def _vary(self, offspring: Any, x: Tensor, pool: Tensor) -> None:
        """The nodes that came from the general rule stay: losing one undoes its training."""
        super()._vary(offspring, x, pool)
        offspring.size.clamp_min_(self.rules.size[GENERAL])


class Anticipator(Predictor):
    learner_class = PerceptronLearner
    stream_passes = 8
    learner: PerceptronLearner

    def _continue(self, rows: Rows, order: Tensor, sample: Tensor) -> None:
        self.learner.react(rows.batch(sample[:1024]))
        super()._continue(rows, order, sample)
