"""A whole fit in the default mode: rounds of steps, until held-out error stops improving."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurolcs.neural.bodies.base import Body
from neurolcs.neural.devices import sizing
from neurolcs.neural.devices.cuda_graph import GraphedStep, Step
from neurolcs.neural.engine import growth, operators
from neurolcs.neural.engine.credit import COUNTS
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.learner import Learner
from neurolcs.neural.engine.niches import TINY, Batch
from neurolcs.neural.engine.observer import Observer
from neurolcs.neural.engine.population import AnyRules, B, C, RuleKind
from neurolcs.neural.engine.portions import Part, Portion, own_draws, split_batches
from neurolcs.neural.engine.settings import Context, Settings
from neurolcs.neural.inputs.basis import Basis
from neurolcs.neural.inputs.rows import Rows
from neurolcs.storage import saved_as

MOST_COVERED = 64  #: unmatched rows that are offered for covering at once
ROUND_ROWS = 2**15  #: a round is one pass over a table, or this many rows of a larger one
MOST_ROUNDS = 100  # ends a fit whose held-out error never stalls
TURNOVER = 0.3  #: the most of the population that the GA replaces in a round
SETTLING_ROUNDS = 2  #: at the end: no GA, and the held-out rows are learnt from too
_MOST_HELD_OUT = 2048  # rows: more judge a round more exactly, and slow it
_MANY_GAPS = 0.02  # of the cells
_EXACT = 1e-5  # an error per input that single precision can barely tell from none
_SHORTEST_ROUND = 512  # rows

AnyLearner = Learner[Any, Any]


@dataclass
class Stage:
    """How far a fit has come. With the learner and the data, it is all that resuming needs."""

    rounds: int = saved_as("rounds", default=0)
    best: float | None = saved_as("best", default=None)  #: the held-out figure to beat
    stale: int = saved_as("stale", default=0)  #: rounds since it was last beaten
    settled: int = saved_as("settled", default=0)
    patience: int = saved_as("patience", default=1)  #: the last review's factor
    is_growing: bool = saved_as("is_growing", default=False)
    generations: growth.History = saved_as("generations", default_factory=list)


@dataclass
class Tally:
    totals: Tensor  #: the `COUNTS` of the steps since they were last read
    observer: Observer


def split(n_rows: int, settings: Settings, draws: Draws) -> tuple[Tensor, int]:
    """The rows in the seed's order, and how many of the last are held out.

    It is drawn on the CPU, so that a fit can be resumed on any device.
    """
    draws.restart(0)
    held = min(int(n_rows * settings.validation_fraction), _MOST_HELD_OUT)
    if draws.generator.device.type == "cpu":
        return draws.permutation(n_rows), held
    return split(n_rows, settings, Draws(draws.seed, torch.device("cpu")))[0].to(draws.device), held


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
        self.source, self.team = rows, rows.team  #: that batches come from, and who shares them
        self.n_distinct = n_rows
        self.n_expected = max(n_rows, sizing.SMALL_TABLE) if stream else n_rows  # more are to come
        self.order, held = split(n_rows, settings, draws)
        self.copies: Tensor | None = None  #: how often a pass meets each row of `order`
        round_rows = self.n_expected - held
        if rows.weights is not None:
            self.order = _hold_out_rare_rows(self.order, held, rows.weights)
            self.copies = rows.weights[self.order] / rows.weights.min()
            round_rows += int(self.copies[: n_rows - held].sum()) - (n_rows - held)
        self.horizon, self.is_stream = min(round_rows, ROUND_ROWS), stream
        self.n_training = n_rows - held
        self.sample = self.order[: sizing.sample_size(n_inputs, settings.n_components)]
        pool = rows.batch(self.sample[: self.n_training])
        self.held_out = rows.batch(self.order[-held:] if held else self.sample[:_MOST_HELD_OUT])
        self.pool = Batch(pool.x.nan_to_num(0.0), pool.targets) if rows.has_missing else pool
        self._lost = rows.scaling.usually_outside  # an error that no rule can lower
        self._seen: Tensor | None = None  # the pool, as conditions see it
        self._graph: tuple[AnyRules, float, Step] | None = None

    def start(self, kind: RuleKind[C, B]) -> tuple[Learner[C, B], Stage]:
        """A stream may leave any basis, and has no rounds to grow in. Many gaps would blur one."""
        x, zero = self.pool.x, self.pool.x.new_zeros(())
        scalars = zero.long(), zero + 1, zero, zero.clone()
        context = Context(self.settings, self.draws, self.horizon, *scalars)
        is_open = self.is_stream or float(self.held_out.x.isnan().float().mean()) > _MANY_GAPS
        basis = Basis.none(x) if is_open else kind.body.find_basis(x, context)
        n_rules = limit = self._most_rules(kind.body, basis)
        if kind.body.grows(self.settings) and not self.is_stream:
            n_rules = min(limit, growth.FIRST_RULES)
        learner = Learner.cover(kind, self.pool, basis, n_rules, context)
        return learner, Stage(is_growing=n_rules < limit)

    def held_out_places(self, rows: Rows) -> NDArray[np.intp]:
        """Where the held-out rows first occur among the `rows` that it was made with."""
        held = self.order[self.n_training :].cpu().numpy()
        return held if rows.first_copy is None else np.unique(rows.first_copy)[held]

    def held_out_mask(self, rows: Rows) -> NDArray[np.bool_] | None:
        """Which of those `rows` are held out. None if `split` alone can tell."""
        if rows.first_copy is None:
            return None
        return np.isin(rows.first_copy, self.held_out_places(rows))

    def advance(self, learner: AnyLearner, stage: Stage, tally: Tally) -> None:
        """Run one round."""
        stage.rounds += 1
        self.draws.restart(1, stage.rounds)
        settling = self._has_converged(learner, stage)
        stage.settled += settling
        if stage.is_growing:
            self._grow(learner, stage, tally, settling)
        else:
            learner.context.horizon = self.horizon
            self._train(learner, stage, tally, 0.0 if settling else TURNOVER)
        if stage.generations and self.settings.evolve and not settling:
            worth_keeping = growth.worth_keeping(learner.rules, learner.context.held_out_error)
            if len(worth_keeping) < len(learner.rules):
                learner.rules = learner.rules.take(worth_keeping)

    def validate(self, learner: AnyLearner, stage: Stage) -> None:
        """Measure the held-out error, and count the rounds since it last improved."""
        context = replace(learner.context, team=self.team)
        # Unlike processors round differently, and the ranks must agree on what to do next.
        self.team.adopt_first([*learner.rules.tensors(), learner.rules.basis.axes])
        review = learner.rules.body.review(learner.rules, self.held_out, context)
        if not math.isfinite(context.held_out_error.copy_(review.error)):
            raise ValueError(
                f"training diverged after {int(context.now):,} rows: check X for wild values"
            )
        stage.patience = review.patience
        figure = review.figure * (1 + self._lost / (float(review.error) + TINY))
        if stage.best is None or figure < stage.best * (1 - self.settings.tolerance):
            stage.best, stage.stale = figure, 0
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

    def _most_rules(self, body: type[Body], basis: Basis) -> int:
        """A basis is there to keep the model small. With half the rules, encoders and decoders
        together hold fewer numbers than the rows' coordinates in it."""
        n_rows, n_inputs = self.n_expected, self.rows.n_columns
        if not basis.is_none:
            n_rows, n_inputs = n_rows // 2, len(basis.axes)
        device = self.draws.device
        return self.settings.n_rules or body.count_rules(n_rows, n_inputs, self.settings, device)

    def _grow(self, learner: AnyLearner, stage: Stage, tally: Tally, settling: bool) -> None:
        """A generation: a round as long as its rules need, in which the GA fills new places.

        Covering fills any that it leaves, and all if there is no GA or no rows are left.
        """
        settings, context, size = self.settings, learner.context, len(learner.rules)
        limit = self._most_rules(type(learner.rules.body), learner.rules.basis)
        wanted = (settings.n_rules or size) if settling else growth.next_size(size, limit)
        copies = max(1, self.horizon // self.n_training)  # the rows drawn for each distinct one
        n_rows = copies * max(growth.ROWS_A_RULE * wanted, _SHORTEST_ROUND)
        context.horizon = min(n_rows, self.horizon)
        learner.restore_places(wanted)
        if settling or not settings.evolve:
            self._cover_places(learner, tally)
        # The places are filled in the first half of the round, and then rules compete for them.
        turnover = 0.0 if settling else 2 * (wanted - size) / wanted
        self._train(learner, stage, tally, turnover)
        stage.is_growing = not settling and wanted < limit
        if stage.is_growing and settings.n_rules is None:
            matcher = learner.matcher()
            general = matcher.general(matcher.complete_where_needed(self.held_out.x))[1].mean()
            if general > _EXACT * self.rows.n_columns:  # or rules are only there to map the data
                stage.generations.append([wanted, float(context.held_out_error), float(general)])
                n_free = self.rows.n_columns - settings.n_components
                if growth.should_stop(stage.generations, n_free, self._lost):
                    stage.is_growing, stage.stale = False, settings.patience * stage.patience
                    return
                stage.is_growing = growth.still_gains(stage.generations, self._lost)
        stage.stale = 0

    def _cover_places(self, learner: AnyLearner, tally: Tally) -> None:
        tally.totals[-1:] += learner.cover_places(self.pool.x, self._pool_seen(learner))

    def _train(self, learner: AnyLearner, stage: Stage, tally: Tally, turnover: float) -> None:
        """Learn from a horizon's rows, and unless the fit is settling, judge the result."""
        context, n_rows = learner.context, self.n_distinct if stage.settled else self.n_training
        wanted, device = context.horizon // learner.rules.body.steps, self.draws.device
        size = sizing.batch_size(wanted, self.rows.n_columns, self.settings, device, self.team.size)
        parts = self._deal(learner, stage, min(size, context.horizon))
        longest = max(n_rows, context.horizon)
        context.memory.copy_((context.now.float() / 3).clamp(context.horizon, longest))

        index = torch.cat([self.order[:0], *(part.places for part in parts)])
        error, unmatched = context.held_out_error * 0, [index[:0].bool()]
        n_learnt = sum(part.portion.n_rows for part in parts)
        for own, portion in parts:
            tally.observer.stepping()
            missed, counts = self._step(learner, turnover, stage, portion)(self.source.batch(own))
            unmatched.append(missed)
            error += counts[COUNTS.index("error")] / n_learnt
            tally.totals += counts
        if stage.is_growing:
            self._cover_places(learner, tally)
        if not stage.settled:
            index = index[torch.cat(unmatched)][:MOST_COVERED]
            x = self.source.take(index) if len(index) else self.pool.x[:0]
            x = self.team.few_rows(x, MOST_COVERED)
            tally.totals[-1:] += learner.cover_rows(x, self._pool_seen(learner))
            self.validate(learner, stage)
            context.overfitting.copy_((context.held_out_error - error).clamp_min(0))

    def _deal(self, learner: AnyLearner, stage: Stage, size: int) -> list[Part]:
        """This rank's part of each of a round's batches, which have `size` rows in all."""
        context = learner.context
        positions = self._draw_round(self.n_distinct if stage.settled else self.n_training)
        if context.horizon < self.horizon:
            positions = positions[: context.horizon]
        count = min(len(positions) // size * size, self._allowance(learner))
        draws = own_draws(self.draws, self.team, int(context.now))
        return split_batches(self.order[positions[:count]], size, self.team, draws)

    def _pool_seen(self, learner: AnyLearner) -> Tensor:
        if self._seen is None:
            self._seen = learner.rules.basis.project(self.pool.x)
        return self._seen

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

    def _step(self, learner: AnyLearner, turnover: float, stage: Stage, portion: Portion) -> Step:
        """A graph holds the rules' addresses, so it lasts only as long as their tensors do."""
        pool, gaps = self._pool_seen(learner), self.source.has_missing
        step = partial(learner.step, pool=pool, gaps=gaps, turnover=turnover)
        if not self.team.is_alone:
            return partial(step, portion=portion)
        if not (self.settings.cuda_graph and pool.is_cuda) or stage.is_growing:
            return step
        if self._graph is None or self._graph[0] is not learner.rules or self._graph[1] != turnover:
            self._graph = learner.rules, turnover, GraphedStep(step, self.draws.generator)
        return self._graph[2]

    def _allowance(self, learner: AnyLearner) -> int:
        limit = self.settings.max_steps
        return ROUND_ROWS if limit is None else limit - int(learner.context.now)

    def _has_converged(self, learner: AnyLearner, stage: Stage) -> bool:
        spent = stage.settled > 0 or stage.rounds > MOST_ROUNDS or self._allowance(learner) <= 0
        return spent or stage.stale >= self.settings.patience * stage.patience
