"""A learner through its life: a fit or a stream, its counts, and its saved state."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, Self

import torch
from torch import Tensor

from neurolcs.neural import missing, sizing, structure
from neurolcs.neural.draws import Draws
from neurolcs.neural.learner import TOTALS, Learner
from neurolcs.neural.network import Network
from neurolcs.neural.population import prefixed, section
from neurolcs.neural.rows import Rows
from neurolcs.neural.rules import GENERAL, Rules
from neurolcs.neural.schedule import Schedule, Stage
from neurolcs.neural.settings import Settings

_LONGEST_MEMORY = 32  # horizons; a stream's weights recall no more
_TURNOVER = 4.0  # a stream may change, so its GA may replace rules faster than a fit's
_REACH = 10.0  # times the data's radius


class Core:
    """Rows going in and out are scaled. `stage` is None except during a fit."""

    learner_class = Learner
    check_memory = staticmethod(sizing.check_memory)
    n_general = 1
    stream_passes = 1  #: over the rows of one call

    def __init__(self, learner: Learner, stage: Stage | None) -> None:
        self.learner, self.stage = learner, stage
        self.capacity = len(learner.rules)  #: the population's size before any were shed
        self._schedule: Schedule | None = None  # handed from `begin` to the first call
        self._networks: dict[tuple[torch.dtype, bool], Network] = {}

    @property
    def rules(self) -> Rules:
        return self.learner.rules

    @property
    def settings(self) -> Settings:
        return self.learner.settings

    @property
    def draws(self) -> Draws:
        return self.learner.draws

    @property
    def steps(self) -> int:
        return int(self.learner.now)

    @property
    def n_outputs(self) -> int:
        return self.rules.centre.shape[1]

    @property
    def is_fitting(self) -> bool:
        return self.stage is not None

    @property
    def held_out_error(self) -> float:
        """The error per output on rows not yet learnt from, when last measured."""
        return float(self.learner.held_out_error) / self.n_outputs

    @property
    def is_validating(self) -> bool:
        return self.stage is not None and not self.stage.settled

    @classmethod
    def begin(cls, rows: Rows, settings: Settings, draws: Draws, *, stream: bool) -> Self:
        """Cover `rows`. `fit` goes on from here, or for a `stream`, `learn` does."""
        schedule = Schedule(rows, settings, draws, stream=stream)
        core = cls(schedule.start(cls.learner_class), None if stream else Stage())
        core._schedule = schedule
        return core

    def configure(self, settings: Settings) -> None:
        self.learner.settings, self.stage = settings, None

    def fit(self, rows: Rows) -> Iterator[float]:
        """Train to the end, yielding the share done at moments when the state is whole."""
        stage = self.stage or Stage()
        schedule = self._schedule or Schedule(rows, self.settings, self.draws)
        self._schedule = None
        if stage.rounds == 0:
            yield 0.0
        while not schedule.is_finished(stage):
            schedule.advance(self.learner, stage)
            self._networks.clear()
            yield schedule.fraction(stage)
        self._finish(schedule)
        self.stage = None

    def learn(self, rows: Rows) -> Iterator[None]:
        """One pass over more rows of a stream."""
        schedule, self._schedule = self._schedule, None
        order, sample = self._shuffle(rows)
        if schedule is None:
            self._continue(rows, order, sample)
        else:
            schedule.validate(self.learner, Stage())
            self._pass(rows, order, self._pool(rows, sample))
            self._finish(schedule)
        yield

    def network(self, dtype: torch.dtype, rules: Rules | None = None) -> Network:
        """The forward pass of the live rules, or of a copy. It is kept until they learn."""
        key = dtype, rules is None
        if key not in self._networks:
            self._networks[key] = self.learner.network(dtype, rules)
        return self._networks[key]

    def complete(self, x: Tensor) -> Tensor:
        return missing.complete_where_needed(self.network(x.dtype), x)

    def match(self, x: Tensor) -> Tensor:
        return self.network(x.dtype).match(self.complete(x))

    def describe(self) -> dict[str, Tensor]:
        rules = self.rules
        columns = rules.statistics() | {
            "error": rules.error / self.n_outputs,
            "n_hidden": rules.width,
            "experience": rules.experience,
            "usefulness": rules.usefulness / self.n_outputs,
        }
        return {name: column[rules.width > 0] for name, column in columns.items()}

    def read_totals(self) -> dict[str, float]:
        """What training has counted since the last call."""
        totals = dict(zip(TOTALS, self.learner.totals.tolist(), strict=True))
        self.learner.totals.zero_()
        return totals

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        state = {
            name: getattr(self.learner, name).item() for name in ("now", *self.learner.scalars)
        } | {
            "horizon": self.learner.horizon,
            "capacity": self.capacity,
            "stage": self.stage and asdict(self.stage),
        }
        return state, prefixed(rules=self.rules)

    @classmethod
    def restore(
        cls, state: dict[str, Any], tensors: dict[str, Tensor], settings: Settings, draws: Draws
    ) -> Self:
        rules = cls.learner_class.rules_class(**section(tensors, "rules", draws.device))
        learner = cls.learner_class(rules, state["horizon"], settings, draws)
        for name in ("now", *learner.scalars):
            getattr(learner, name).fill_(state[name])
        core = cls(learner, state["stage"] and Stage(**state["stage"]))
        core.capacity = state["capacity"]
        return core

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_networks": {}}

    def _shuffle(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """The indices of `rows` in random order, and as many of the first as make a sample."""
        self.draws.restart(3, self.steps)
        order = self.draws.permutation(len(rows))
        return order, order[: sizing.sample_size(rows.n_columns, self.settings.n_components)]

    def _finish(self, schedule: Schedule) -> Tensor:
        """End a fit, or a stream's first call. Returns the schedule's sample, completed."""
        self.learner.drop_shed()
        x = schedule.finish(self.learner)
        self._networks.clear()
        return x

    def _continue(self, rows: Rows, order: Tensor, sample: Tensor) -> None:
        """A stream's later call."""
        self._pass(rows, order, self._pool(rows, sample))

    def _pool(self, rows: Rows, sample: Tensor) -> Tensor:
        return self.complete(self._tame(rows.take(sample)))

    def _tame(self, x: Tensor) -> Tensor:
        """Pull wild rows in. A stream's scale is fixed, so one could wreck every rule it met.

        If the data really has moved, the reach grows to it within a few steps.
        """
        centre, reach = (
            self.rules.centre[GENERAL],
            _REACH * self.rules.variance().sqrt().clamp_min(1),
        )
        distance = torch.linalg.vector_norm((x - centre).nan_to_num(0.0), dim=1, keepdim=True)
        return torch.where(distance > reach, centre + (x - centre) * (reach / distance), x)

    def _pass(self, rows: Rows, order: Tensor, pool: Tensor) -> None:
        learner, settings = self.learner, self.settings
        size = sizing.batch_size(learner.horizon // 12, pool.shape[1], settings, pool.device)
        learner.restore_places(self.capacity)
        for index in order.repeat(self.stream_passes).split(size):
            learner.memory.copy_(
                learner.now.clamp(learner.horizon, _LONGEST_MEMORY * learner.horizon)
            )
            x = self._tame(rows.take(index))
            batch = rows.with_outputs(x, index)
            if settings.target_error is not None and self.steps:
                error = missing.best_rules(learner.network(), x).error.mean()
                gain = min(1.0, 2 * len(x) / learner.horizon)
                structure.steer(
                    learner.price, error, settings.target_error, self.rules.variance(), gain
                )
            unmatched = learner.step(batch, pool, gaps=rows.has_missing, turnover=_TURNOVER)
            learner.cover_rows(x[unmatched].nan_to_num(0.0), pool)
        learner.drop_shed()
        self._networks.clear()
