"""A whole fit in the default mode: rounds of steps, until held-out error stops improving."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from neurolcs.neural import missing, sizing, structure
from neurolcs.neural.draws import Draws
from neurolcs.neural.learner import Learner
from neurolcs.neural.replay import Stepper
from neurolcs.neural.rows import Rows
from neurolcs.neural.settings import Settings

ROUND_ROWS = 2**15  #: a round is one pass over a table, or this many rows of a larger one
MOST_ROUNDS = 100
TURNOVER = 0.3  #: the most of the population that the GA replaces in a round
SETTLING_ROUNDS = 2  #: at the end: no GA, and the held-out rows are learnt from too
_MOST_HELD_OUT = 2048


@dataclass
class Stage:
    """How far a fit has come. With the learner and the data, it is all that resuming needs."""

    rounds: int = 0
    best: float | None = None  #: the held-out figure to beat
    stale: int = 0  #: rounds since it was last beaten
    settled: int = 0
    on_target: bool = True


def split(n_rows: int, settings: Settings, draws: Draws) -> tuple[Tensor, int]:
    """The rows in the seed's order, and how many of the last are held out."""
    draws.restart(0)
    return draws.permutation(n_rows), min(
        int(n_rows * settings.validation_fraction), _MOST_HELD_OUT
    )


class Schedule:
    """Splits `rows`, and trains on them one round at a time. Draws restart at every round."""

    def __init__(self, rows: Rows, settings: Settings, draws: Draws, stream: bool = False) -> None:
        self.rows, self.settings, self.draws = rows, settings, draws
        n_rows, n_inputs = len(rows), rows.n_columns
        expected = max(n_rows, sizing.SMALL_TABLE) if stream else n_rows  # more are to come
        self.n_rules = sizing.count_rules(expected, n_inputs, settings, draws.device)
        self.order, held = split(n_rows, settings, draws)
        self.horizon = round_rows = min(expected - held, ROUND_ROWS)
        self.batch = min(
            sizing.batch_size(round_rows // 4, n_inputs, settings, draws.device), round_rows
        )
        self.n_training = n_rows - held
        self.sample = self.order[: sizing.sample_size(n_inputs, settings.n_components)]
        pool = rows.take(self.sample[: self.n_training])
        self.held_out = rows.batch(self.order[-held:] if held else self.sample[:_MOST_HELD_OUT])
        self.pool = pool.nan_to_num(0.0) if rows.has_missing else pool
        self._steppers: dict[bool, Stepper] = {}

    def start(self, kind: type[Learner]) -> Learner:
        learner = kind.cover(self.pool, self.n_rules, self.horizon, self.settings, self.draws)
        learner.prepare(self.rows.with_outputs(self.pool, self.sample[: self.n_training]))
        return learner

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
        learner.memory.copy_(
            (learner.now.float() / 3).clamp(learner.horizon, max(n_rows, learner.horizon))
        )

        turnover = 0.0 if settling else TURNOVER
        if settling not in self._steppers:
            self._steppers[settling] = Stepper(learner, self.pool, self.rows.has_missing, turnover)
        if len(index):
            unmatched = [
                self._steppers[settling](self.rows.batch(i)) for i in index.split(self.batch)
            ]
            if not settling and len(uncovered := index[torch.cat(unmatched)][:64]):
                learner.cover_rows(self.rows.take(uncovered).nan_to_num(0.0), self.pool)
        if not settling:
            self.validate(learner, stage)

    def validate(self, learner: Learner, stage: Stage) -> None:
        """Measure the held-out error, and count the rounds since it last improved."""
        rule, errors = learner.test(self.held_out)
        error, variance = errors.mean(), learner.rules.variance()
        figure = float(learner.held_out_error.copy_(error) / variance)
        if not math.isfinite(figure):
            raise ValueError(
                f"training diverged after {int(learner.now):,} rows: check X for wild values"
            )
        if (target := self.settings.target_error) is not None and self.settings.evolve:
            # Aim a little under the target. Once there, the figure to lower is the code's length.
            doubt = float(errors.std(correction=0) / error) / len(self.held_out) ** 0.5
            aim = target * (1 - min(doubt, 0.1))
            structure.steer(learner.price, error, aim, variance, gain=1.5)
            width = float(learner.rules.width[rule].float().mean())
            low = figure < 0.95 * aim and width > 1.05
            high = figure > 1.01 * aim and width < 0.99 * learner.rules.axes.shape[1]
            stage.on_target = not (low or high)
            figure = width * max(1.0, figure / aim) ** 3
        if stage.best is None or figure < stage.best * (1 - self.settings.tolerance):
            stage.best, stage.stale = figure, 0
        else:
            stage.stale += not learner.is_cooling()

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
        learner.settle(x)
        return x

    def _allowance(self, learner: Learner) -> int:
        limit = self.settings.max_steps
        return ROUND_ROWS if limit is None else limit - int(learner.now)

    def _has_converged(self, learner: Learner, stage: Stage) -> bool:
        patience = self.settings.patience * (1 if self.settings.target_error is None else 3)
        spent = stage.settled > 0 or stage.rounds > MOST_ROUNDS or self._allowance(learner) <= 0
        return spent or stage.stale >= patience * (1 if stage.on_target else 5)
