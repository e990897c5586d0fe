"""A whole fit in the default mode: rounds of steps, until held-out error stops improving."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from neurolcs.neural import covering, missing, sizing, structure
from neurolcs.neural.draws import Draws
from neurolcs.neural.gates import fit_gates
from neurolcs.neural.learner import Learner
from neurolcs.neural.replay import Stepper
from neurolcs.neural.rows import Rows
from neurolcs.neural.rules import GENERAL
from neurolcs.neural.settings import Settings

ROUND_ROWS = 2**15  #: a round is one pass over a table, or this many rows of a larger one
MOST_ROUNDS = 100
SETTLING_ROUNDS = 2  #: at the end: no GA, and the held-out rows are learnt from too
_MOST_HELD_OUT = 2048


@dataclass
class Stage:
    """How far a fit has come. With the learner and the data, it is all that resuming needs."""

    rounds: int = 0
    best: float | None = None  #: the held-out figure to beat
    stale: int = 0  #: rounds since it was last beaten
    settled: int = 0
    held_out_error: float | None = None  #: as a share of the variance


class Schedule:
    """Splits `rows`, and trains on them one round at a time. Draws restart at every round."""

    def __init__(self, rows: Rows, settings: Settings, draws: Draws, stream: bool = False) -> None:
        self.rows, self.settings, self.draws = rows, settings, draws
        n_rows, n_inputs = len(rows), rows.table.n_columns
        expected = max(n_rows, sizing.SMALL_TABLE) if stream else n_rows  # more are to come
        self.n_rules = sizing.count_rules(expected, n_inputs, settings)
        held = 0 if stream else min(int(n_rows * settings.validation_fraction), _MOST_HELD_OUT)
        self.horizon = round_rows = min(expected - held, ROUND_ROWS)
        self.batch = sizing.batch_size(math.ceil(round_rows / 4), n_inputs, settings, draws.device)
        if settings.batch_size is not None:
            self.batch = min(settings.batch_size, round_rows)
        sizing.check_memory(self.n_rules, n_inputs, self.batch, settings, draws.device)
        draws.restart(0)
        self.order = draws.permutation(n_rows)  #: the held-out rows are the last
        self.n_training = n_rows - held
        self.sample = self.order[: sizing.sample_size(n_inputs, settings.n_components)]
        pool = rows.take(self.sample[: self.n_training])
        self.held_out = rows.take(self.order[-held:]) if held else pool[:_MOST_HELD_OUT]
        self.pool = pool.nan_to_num(0.0) if rows.has_missing else pool
        self._steppers: dict[bool, Stepper] = {}

    def start(self) -> Learner:
        return Learner.cover(self.pool, self.n_rules, self.horizon, self.settings, self.draws)

    def advance(self, learner: Learner, stage: Stage) -> None:
        """Run one round."""
        stage.rounds += 1
        self.draws.restart(1, stage.rounds)
        settling = self._has_converged(learner, stage)
        stage.settled += settling
        n_rows = len(self.rows) if settling else self.n_training
        if n_rows <= ROUND_ROWS:
            positions = self.draws.permutation(n_rows)
        else:
            positions = self.draws.integers(n_rows, ROUND_ROWS)
        whole = len(positions) // self.batch * self.batch
        index = self.order[positions[: min(whole, self._allowance(learner))]]
        learner.memory.copy_((learner.now / 3).clamp(learner.horizon, max(n_rows, learner.horizon)))

        breed = self.settings.evolve and not settling
        if breed not in self._steppers:
            self._steppers[breed] = Stepper(learner, self.pool, self.rows.has_missing, breed)
        if len(index):
            unmatched = [self._steppers[breed](self.rows.take(i)) for i in index.split(self.batch)]
            if not settling and len(uncovered := index[torch.cat(unmatched)][:64]):
                learner.cover_rows(self.rows.take(uncovered).nan_to_num(0.0), self.pool)
        if not settling:
            self._validate(learner, stage)

    def is_finished(self, stage: Stage) -> bool:
        return stage.settled >= SETTLING_ROUNDS

    def fraction(self, stage: Stage) -> float:
        """A guess at the share of the fit that is done."""
        return (stage.rounds + stage.settled) / (stage.rounds + SETTLING_ROUNDS + 4)

    def finish(self, learner: Learner) -> Tensor:
        """Fix the general rule and the gates on the sample, and return it, (B, I), completed."""
        self.draws.restart(2)
        x = self.rows.take(self.sample)
        if self.rows.has_missing:
            x = missing.complete(learner.network(), x)
        general = covering.cover_all(x, learner.rules.axes.shape[1], self.draws)
        for name in ("centre", "axes", "spread", "error"):
            getattr(learner.rules, name)[GENERAL] = getattr(general, name)[0]
        learner.rules.specificity.copy_(fit_gates(learner.rules, x[:512], self.draws))
        return x

    def _allowance(self, learner: Learner) -> int:
        limit = self.settings.max_steps
        return ROUND_ROWS if limit is None else limit - int(learner.now)

    def _has_converged(self, learner: Learner, stage: Stage) -> bool:
        patience = self.settings.patience * (1 if self.settings.target_error is None else 3)
        spent = stage.rounds > MOST_ROUNDS or self._allowance(learner) <= 0
        return spent or stage.stale >= patience

    def _validate(self, learner: Learner, stage: Stage) -> None:
        niches = missing.best_rules(learner.network(), self.held_out)
        error, target = niches.error.mean(), self.settings.target_error
        figure = stage.held_out_error = float(error / learner.variance())
        if target is not None:  # the figure to lower is the code's length, once on target
            structure.steer(learner.price, error, target, learner.variance(), gain=1.5)
            width = float(learner.rules.width[niches.rule].float().mean())
            figure = width * max(1.0, figure / target) ** 3
        if stage.best is None or figure < stage.best * (1 - self.settings.tolerance):
            stage.best, stage.stale = figure, 0
        else:
            stage.stale += 1
