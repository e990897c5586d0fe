"""The default mode's `System`: a learner through a fit or a stream, and its saved state."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Generic, Self

import numpy as np
import torch
from torch import Tensor

from neurolcs.neural.devices import sizing
from neurolcs.neural.engine.credit import COUNTS
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.learner import Learner
from neurolcs.neural.engine.niches import Batch
from neurolcs.neural.engine.observer import Observer
from neurolcs.neural.engine.population import B, C, RuleKind, Rules
from neurolcs.neural.engine.portions import Part, one_pass, own_draws, split_batches
from neurolcs.neural.engine.schedule import MOST_COVERED, Schedule, Stage, Tally, split
from neurolcs.neural.engine.settings import Context, Settings
from neurolcs.neural.engine.shard_schedule import schedule_for
from neurolcs.neural.inputs.rows import Rows
from neurolcs.resources import require_memory
from neurolcs.storage import from_saved, to_saved

_LONGEST_MEMORY = 32  # horizons that a stream's weights recall: longer follows drift more slowly
_STREAM_TURNOVER = 4.0  # a stream may change, so its GA may replace rules faster than a fit's


class Engine(Generic[C, B]):
    """A subclass names its `kind` of rule. `stage` is None except during a fit."""

    kind: ClassVar[RuleKind[Any, Any]]
    automatic: ClassVar[Mapping[str, Any]] = {}
    lacks: ClassVar[tuple[str, ...]] = ()
    takes_gaps: ClassVar[bool] = False
    covers_first_rows: ClassVar[bool] = True
    suits_gpu: ClassVar[bool] = True
    n_general: ClassVar[int] = 1

    def __init__(self, learner: Learner[C, B], stage: Stage | None) -> None:
        self.learner, self.stage = learner, stage
        self.capacity = len(learner.rules)  #: the population's size before any were shed
        self._totals = learner.rules.error.new_zeros(len(COUNTS))  # since they were last read
        #: if the fit's table repeated rows or was in shards, a bit for each row that it held out
        self._held_out: Tensor | None = None
        self._schedule: Schedule | None = None  # handed from `begin` to the first call
        self._matchers: dict[object, Any] = {}

    @property
    def rules(self) -> Rules[C, B]:
        return self.learner.rules

    @property
    def settings(self) -> Settings:
        return self.learner.context.settings

    @property
    def draws(self) -> Draws:
        return self.learner.context.draws

    @property
    def steps(self) -> int:
        return int(self.learner.context.now)

    @property
    def n_outputs(self) -> int:
        return self.rules.body.n_outputs(self.rules)

    @property
    def is_fitting(self) -> bool:
        return self.stage is not None

    @property
    def is_validating(self) -> bool:
        return self.stage is not None and not self.stage.settled

    @property
    def held_out_error(self) -> float:
        return float(self.learner.context.held_out_error) / self.n_outputs

    @classmethod
    def check_memory(
        cls, n_rows: int, n_inputs: int, settings: Settings, device: torch.device
    ) -> None:
        """The terms count the float32 numbers that a step was measured to hold at its peak."""
        n_rules = settings.n_rules or cls.kind.body.count_rules(n_rows, n_inputs, settings, device)
        batch = min(n_rows, sizing.batch_size(8192, n_inputs, settings, device))
        n_hidden = min(settings.n_components, n_inputs)
        n_features = cls.kind.body.n_features(n_inputs, settings)
        per_rule = 12 * (n_hidden + 1) * (n_inputs + n_hidden) + 1000 * (n_hidden + 2)
        per_rule += 20 * n_features**2 + 10 * batch * n_features
        per_row = 60 * n_features + 30 * n_inputs + 100 * (n_hidden + 1)
        sample = min(n_rows, sizing.sample_size(n_inputs, n_hidden))
        require_memory(
            4 * (n_rules * per_rule + batch * per_row + 3 * sample * n_inputs),
            f"training {n_rules:,} rules of {n_hidden} hidden nodes on {n_inputs:,} columns",
            "lower n_rules, n_components or batch_size",
            device,
        )

    @classmethod
    def begin(cls, rows: Rows, settings: Settings, draws: Draws, *, stream: bool) -> Self:
        schedule = schedule_for(rows, settings, draws, stream=stream)
        learner, stage = schedule.start(cls.kind)
        system = cls(learner, None if stream else stage)
        system._totals[-1:] += system.capacity  # every first rule counts as a cover
        system._schedule = schedule
        if not stream and (mask := schedule.held_out_mask(rows)) is not None:
            system._held_out = torch.from_numpy(np.packbits(mask))
        return system

    def expect_more(self) -> None:
        """Nothing here is fixed by the first rows."""

    def configure(self, settings: Settings) -> None:
        self.learner.context.settings, self.stage = settings, None

    def fit(self, rows: Rows, observer: Observer) -> Iterator[float]:
        stage = self.stage or Stage()
        schedule = self._schedule or schedule_for(rows, self.settings, self.draws)
        self._schedule = None
        if stage.rounds == 0:
            yield 0.0
        while not schedule.is_finished(stage):
            schedule.advance(self.learner, stage, Tally(self._totals, observer))
            self.capacity = len(self.rules)
            self._matchers.clear()
            yield schedule.fraction(stage)
        self._finish(schedule, observer)
        self.stage = None

    def learn(self, rows: Rows) -> Iterator[None]:
        schedule, self._schedule = self._schedule, None
        order, sample = self._shuffle(rows)
        if schedule is None:
            self._continue(rows, order, sample)
        else:
            schedule.validate(self.learner, Stage())
            self._pass(rows, order, self._pool(rows, sample))
            self._finish(schedule, Observer())
        yield

    def held_out_rows(self, n_rows: int) -> Tensor:
        if self._held_out is not None:
            is_held_out = np.unpackbits(self._held_out.cpu().numpy())[:n_rows]
            return torch.from_numpy(np.flatnonzero(is_held_out))
        order, held = split(n_rows, self.settings, Draws(self.draws.seed, self.draws.device))
        return order[n_rows - held :]

    def matcher(self, dtype: torch.dtype) -> Any:
        """It is kept until the rules learn."""
        if dtype not in self._matchers:
            self._matchers[dtype] = self.learner.matcher(dtype)
        return self._matchers[dtype]

    def complete(self, x: Tensor) -> Tensor:
        return x

    def match(self, x: Tensor) -> Tensor:
        return self.matcher(x.dtype).match(self.complete(x))

    def describe(self) -> dict[str, Tensor]:
        rules = self.rules
        columns = {
            **rules.statistics(),
            "error": rules.error / self.n_outputs,
            **rules.condition.describe(),
            **rules.body.describe(),
            "experience": rules.experience,
            "usefulness": rules.usefulness / self.n_outputs,
        }
        living = self.living()
        return {name: column[living] for name, column in columns.items()}

    def living(self) -> Tensor:
        return self.learner.living()

    def read_totals(self) -> dict[str, float]:
        totals = dict(zip(COUNTS, self._totals.tolist(), strict=True))
        self._totals.zero_()
        return totals

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        state = {
            "horizon": self.learner.context.horizon,
            "capacity": self.capacity,
            "stage": self.stage and to_saved(self.stage),
        }
        tensors = to_saved(self.rules, "rules") | to_saved(self.learner.context, "learner")
        return state, tensors | ({} if self._held_out is None else {"held_out": self._held_out})

    @classmethod
    def restore(
        cls, state: dict[str, Any], tensors: dict[str, Tensor], settings: Settings, draws: Draws
    ) -> Self:
        tensors = {name: tensor.to(draws.device) for name, tensor in tensors.items()}
        context = from_saved(
            Context, tensors, "learner", settings=settings, draws=draws, horizon=state["horizon"]
        )
        stage = state["stage"] and from_saved(Stage, state["stage"])
        system = cls(Learner(cls.kind.restore(tensors, "rules"), context), stage)
        system.capacity, system._held_out = state["capacity"], tensors.get("held_out")
        return system

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_matchers": {}}

    def _shuffle(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """The indices of `rows` in random order, and a sample of distinct ones."""
        self.draws.restart(3, self.steps)
        order = self.draws.permutation(len(rows))
        size = sizing.sample_size(rows.n_columns, self.settings.n_components)
        return order, rows.without_repeats(order)[:size]

    def _finish(self, schedule: Schedule, observer: Observer) -> Tensor:
        """End a fit, or a stream's first call. Returns the schedule's sample, completed."""
        self.learner.drop_shed()
        x = schedule.finish(self.learner)
        self._matchers.clear()
        return x

    def _continue(self, rows: Rows, order: Tensor, sample: Tensor) -> None:
        """A stream's later call."""
        self.rules.body.meet_call(self.rules, rows.batch(sample[:1024]), self.learner.context)
        self._pass(rows, order, self._pool(rows, sample))

    def _pool(self, rows: Rows, sample: Tensor) -> Tensor:
        return self.complete(self._stream_batch(rows, sample).x)

    def _stream_batch(self, rows: Rows, index: Tensor) -> Batch:
        """A stream's scale is fixed, so one wild row could wreck every rule that it met."""
        x, targets = rows.batch(index)
        return Batch(self.rules.condition.limit_outliers(self.rules, x), targets)

    def _deal(self, rows: Rows, order: Tensor) -> list[Part]:
        """This rank's part of each batch of a stream's call."""
        team, shard, passes = rows.team, rows.matrix.shard, self.rules.body.stream_passes
        wanted, draws = self.learner.context.horizon // 12, own_draws(self.draws, team, self.steps)
        size = sizing.batch_size(wanted, rows.n_columns, self.settings, rows.device, team.size)
        if shard is None:
            return split_batches(order.repeat(passes), size, team, draws)
        order = draws.permutation(shard.matrix.n_rows)
        return one_pass(order, shard.counts, size, team, draws) * passes

    def _pass(self, rows: Rows, order: Tensor, pool: Tensor) -> None:
        learner, context, team = self.learner, self.learner.context, rows.team
        source = rows if rows.own is None else rows.own
        learner.restore_places(self.capacity)
        if not self.settings.evolve:
            self._totals[-1:] += learner.cover_places(pool, pool)
        context.overfitting.copy_(context.held_out_error)  # every row is new to the rules
        for index, portion in self._deal(rows, order):
            longest = _LONGEST_MEMORY * context.horizon
            context.memory.copy_(context.now.clamp_min(context.horizon).clamp_max(longest))
            batch = self._stream_batch(source, index)
            self.rules.body.meet_batch(self.rules, batch, replace(context, team=team))
            unmatched, counts = learner.step(
                batch, pool, gaps=source.has_missing, turnover=_STREAM_TURNOVER, portion=portion
            )
            self._totals += counts
            x = batch.x[unmatched]
            x = x if team.is_alone else team.few_rows(x, MOST_COVERED)
            self._totals[-1:] += learner.cover_rows(x, pool)
        learner.drop_shed()
        self._matchers.clear()
