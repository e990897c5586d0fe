"""A whole fit in the default mode: rounds of steps, until held-out error stops improving."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from neurolcs.neural.devices import sizing
from neurolcs.neural.devices.cuda_graph import GraphedStep, Step
from neurolcs.neural.engine import operators
from neurolcs.neural.engine.credit import COUNTS
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.learner import Learner
from neurolcs.neural.engine.niches import Batch
from neurolcs.neural.engine.population import B, C, RuleKind
from neurolcs.neural.engine.settings import Context, Settings
from neurolcs.neural.inputs.rows import Rows
from neurolcs.storage import saved_as

ROUND_ROWS = 2**15  #: a round is one pass over a table, or this many rows of a larger one
MOST_ROUNDS = 100
TURNOVER = 0.3  #: the most of the population that the GA replaces in a round
SETTLING_ROUNDS = 2  #: at the end: no GA, and the held-out rows are learnt from too
_MOST_HELD_OUT = 2048

AnyLearner = Learner[Any, Any]


@dataclass
class Stage:
    """How far a fit has come. With the learner and the data, it is all that resuming needs."""

    rounds: int = saved_as("rounds", default=0)
    best: float | None = saved_as("best", default=None)  #: the held-out figure to beat
    stale: int = saved_as("stale", default=0)  #: rounds since it was last beaten
    settled: int = saved_as("settled", default=0)
    patience: int = saved_as("patience", default=1)  #: the last review's factor


def split(n_rows: int, settings: Settings, draws: Draws) -> tuple[Tensor, int]:
    """The rows in the seed's order, and how many of the last are held out."""
    draws.restart(0)
    held = min(int(n_rows * settings.validation_fraction), _MOST_HELD_OUT)
    return draws.permutation(n_rows), held


def _hold_out_rare_rows(order: Tensor, held: int, weights: Tensor) -> Tensor:
    """`order`, ending in `held` rows of no more than the usual weight, as unseen rows would be."""
    rare = weights[order] <= weights.median()
    chosen = rare & (rare.flip(0).cumsum(0).flip(0) <= held)
    return torch.cat([order[~chosen], order[chosen]])


class Schedule:
    """Splits the distinct `rows`, and trains on them by rounds. Draws restart at every round."""

    def __init__(self, rows: Rows, settings: Settings, draws: Draws, stream: bool = False) -> None:
        self.rows, self.settings, self.draws = (rows := rows.distinct()), settings, draws
        n_rows, n_inputs = len(rows), rows.n_columns
        self.n_expected = max(n_rows, sizing.SMALL_TABLE) if stream else n_rows  # more are to come
        self.order, held = split(n_rows, settings, draws)
        self.copies: Tensor | None = None  #: how often a pass meets each row of `order`
        round_rows = self.n_expected - held
        if rows.weights is not None:
            self.order = _hold_out_rare_rows(self.order, held, rows.weights)
            self.copies = rows.weights[self.order] / rows.weights.min()
            round_rows += int(self.copies[: n_rows - held].sum()) - (n_rows - held)
        self.horizon = round_rows = min(round_rows, ROUND_ROWS)
        self.batch = min(
            sizing.batch_size(round_rows // 4, n_inputs, settings, draws.device), round_rows
        )
        self.n_training = n_rows - held
        self.sample = self.order[: sizing.sample_size(n_inputs, settings.n_components)]
        pool = rows.batch(self.sample[: self.n_training])
        self.held_out = rows.batch(self.order[-held:] if held else self.sample[:_MOST_HELD_OUT])
        self.pool = Batch(pool.x.nan_to_num(0.0), pool.targets) if rows.has_missing else pool
        self._steps: dict[bool, Step] = {}

    def start(self, kind: RuleKind[C, B]) -> Learner[C, B]:
        settings, zero = self.settings, self.pool.x.new_zeros(())
        n_rules = settings.n_rules or kind.body.count_rules(
            self.n_expected, self.rows.n_columns, settings, self.draws.device
        )
        context = Context(settings, self.draws, self.horizon, zero.long(), zero + 1, zero)
        return Learner.cover(kind, self.pool, n_rules, context)

    def advance(self, learner: AnyLearner, stage: Stage) -> Tensor:
        """Run one round, and return its `COUNTS`."""
        stage.rounds += 1
        self.draws.restart(1, stage.rounds)
        context, settling = learner.context, self._has_converged(learner, stage)
        stage.settled += settling
        n_rows = len(self.rows) if settling else self.n_training
        positions = self._draw_round(n_rows)
        whole = len(positions) // self.batch * self.batch
        index = self.order[positions[: min(whole, self._allowance(learner))]]
        longest = max(n_rows, context.horizon)
        context.memory.copy_((context.now.float() / 3).clamp(context.horizon, longest))

        totals = self.pool.x.new_zeros(len(COUNTS))
        if len(index):
            step = self._step(learner, settling)
            results = [step(self.rows.batch(part)) for part in index.split(self.batch)]
            totals += torch.stack([counts for _, counts in results]).sum(0)
            unmatched = index[torch.cat([missed for missed, _ in results])][:64]
            if not settling and len(unmatched):
                totals[-1:] += learner.cover_rows(self.rows.take(unmatched), self.pool.x)
        if not settling:
            self.validate(learner, stage)
        return totals

    def validate(self, learner: AnyLearner, stage: Stage) -> None:
        """Measure the held-out error, and count the rounds since it last improved."""
        context = learner.context
        review = learner.rules.body.review(learner.rules, self.held_out, context)
        if not math.isfinite(context.held_out_error.copy_(review.error)):
            raise ValueError(
                f"training diverged after {int(context.now):,} rows: check X for wild values"
            )
        stage.patience = review.patience
        if stage.best is None or review.figure < stage.best * (1 - self.settings.tolerance):
            stage.best, stage.stale = review.figure, 0
        else:
            stage.stale += review.counts

    def is_finished(self, stage: Stage) -> bool:
        return stage.settled >= SETTLING_ROUNDS

    def fraction(self, stage: Stage) -> float:
        """A guess at the share of the fit that is done."""
        return (stage.rounds + stage.settled) / (stage.rounds + SETTLING_ROUNDS + 4)

    def finish(self, learner: AnyLearner) -> Tensor:
        """Settle the rules on the sample, and return it, (B, I), with its gaps filled."""
        self.draws.restart(2)
        x = self.rows.take(self.sample)
        if self.rows.has_missing:
            x = learner.matcher().complete(x)
        learner.settle(x, None if self.copies is None else self.copies[: len(x)].float())
        return x

    def _draw_round(self, n_rows: int) -> Tensor:
        """Places among the first `n_rows` of `order`: one pass, or a sample of a longer one."""
        if self.copies is None:
            whole = n_rows <= ROUND_ROWS
            return (
                self.draws.permutation(n_rows) if whole else self.draws.integers(n_rows, ROUND_ROWS)
            )
        # Systematic sampling gives each row its share of the places, to within one.
        copies = self.copies[:n_rows].double()
        count = min(round(float(copies.sum())), ROUND_ROWS)
        shuffle = self.draws.permutation(count)
        spins = (shuffle + self.draws.uniform(1).double()) / count
        return operators.roulette(copies, spins)

    def _step(self, learner: AnyLearner, settling: bool) -> Step:
        if settling not in self._steps:
            gaps, turnover = self.rows.has_missing, 0.0 if settling else TURNOVER
            step: Step = partial(learner.step, pool=self.pool.x, gaps=gaps, turnover=turnover)
            graphed = self.settings.cuda_graph and self.pool.x.is_cuda
            self._steps[settling] = GraphedStep(step, self.draws.generator) if graphed else step
        return self._steps[settling]

    def _allowance(self, learner: AnyLearner) -> int:
        limit = self.settings.max_steps
        return ROUND_ROWS if limit is None else limit - int(learner.context.now)

    def _has_converged(self, learner: AnyLearner, stage: Stage) -> bool:
        spent = stage.settled > 0 or stage.rounds > MOST_ROUNDS or self._allowance(learner) <= 0
        return spent or stage.stale >= self.settings.patience * stage.patience
