"""What the neural estimators share: scaling, the course of a fit, its log, and saving."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from neurolcs.estimators.base import Callback, Model, Progress
from neurolcs.estimators.neural.inputs import as_table, unstream
from neurolcs.estimators.neural.journal import Journal
from neurolcs.estimators.neural.parameters import check_ranges, learner_settings
from neurolcs.neural.devices import distributed
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.inputs.rows import Rows, Table, gather
from neurolcs.neural.inputs.scaling import ColumnStatistics, Scaling
from neurolcs.neural.protocols import System
from neurolcs.resources import resolve_device
from neurolcs.storage import from_saved, to_saved

_WARM_UP_ROWS = 32  # a stream's scale is not fixed on fewer
_FIXED_BY_FIT = ("n_components", "n_rules", "n_nodes", "target_error")
S = TypeVar("S", bound=System)


class NeuralModel(Model, Generic[S]):
    """Subclasses give the private methods that follow `check_parameters`."""

    _system: S  #: learns from scaled rows and answers for them
    _algorithm: str  #: the name under which `_system_class` finds its class
    _scaling: Scaling
    _checksum: int | None = None  #: of the data of a fit that may be saved midway
    _early: tuple[NDArray[Any], Any] | None = None  #: a stream's first few rows and targets

    def check_parameters(self, n_features: int) -> Settings:
        """Raise a ValueError that names the first bad parameter, for a table this wide."""
        resolve_device(self.device)
        check_ranges(parameters := self._learner_parameters())
        return learner_settings(parameters, self._system_class(self._chosen_algorithm()))

    def _learner_parameters(self) -> dict[str, Any]:
        return self.settings()

    def _chosen_algorithm(self) -> str:
        return "default"

    def _system_class(self, algorithm: str) -> type[S]:
        raise NotImplementedError

    def _targets(self, y: Any, table: Table) -> NDArray[Any] | None:
        """`y`, checked, as the system takes it."""
        raise NotImplementedError

    def _scale_mode(self) -> str:
        raise NotImplementedError

    def _adapt_to(self, table: Table, targets: Any) -> None:
        """Fix whatever else depends on the first data."""

    def _scaled(self, targets: Any) -> Any:
        return targets

    def _log_pictures(self, table: Table, y: Any, final: bool) -> None:
        """Log whatever needs rows to show."""

    @property
    def n_rules_(self) -> int:
        return len(self._system.rules)

    @property
    def n_steps_(self) -> int:
        return int(self._system.steps)

    @property
    def scale_mode_(self) -> str:
        return self._scaling.mode

    @property
    def offset_(self) -> NDArray[np.float64]:
        return self._scaling.offset

    @property
    def unit_(self) -> NDArray[np.float64]:
        return self._scaling.unit

    @property
    def validation_error_(self) -> float:
        if (error := self._system.held_out_error) is None:
            raise AttributeError("the paper's mode holds no rows out, so has no validation_error_")
        return error

    @property
    def rules_(self) -> dict[str, Tensor]:
        """A copy of the population: named tensors with a rule axis, on the model's device."""
        return self._system.rules.by_name()

    def fit(self, X: Any, y: Any = None, *, callback: Callback | None = None) -> Self:
        """Learn from `X`, (n, I): an array, memory map, DataFrame, tensor, sparse matrix,
        DataLoader or iterator of batches. NaN is a missing value.

        `callback(progress)` is called after each round, when the model can be used and saved.
        """
        X, y = unstream(X, y)
        return self._train(self._open_fit(X, y), y, callback)

    def resume(self, X: Any, y: Any = None, *, callback: Callback | None = None) -> Self:
        """Finish a fit that was saved by its callback, given the same data."""
        X, y = unstream(X, y)
        table = self._table(X)
        if not self._system.is_fitting:
            raise ValueError("this model's fit has finished; use partial_fit to train it further")
        rows = self._rows(table, self._targets(y, table))
        if rows.checksum() != self._checksum:
            raise ValueError("X or y is not the data that the interrupted fit was given")
        self._start_log(resume_at=self.n_steps_)
        return self._train(rows, y, callback)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from each row of `X` once. The first call fixes the scale and the rule count."""
        X, y = unstream(X, y)
        rows = self._open_stream(X, y)
        journal, first = self._journal(rows, y), self.n_steps_ == 0
        for _ in self._system.learn(rows):
            journal.record_stream()
        journal.close(final=first and len(rows) >= _WARM_UP_ROWS)
        return self

    def match(self, X: Any) -> NDArray[np.bool_]:
        """(n, N): whether each rule's match output fires for each row."""
        return self._map(self._table(X), lambda x: self._system.match(x))

    def validation_rows(self, n_rows: int) -> NDArray[np.int64]:
        """The rows of a table that `fit` held out to measure `validation_error_`."""
        check_is_fitted(self)
        return self._system.held_out_rows(n_rows).cpu().numpy()

    def describe_rules(self) -> pd.DataFrame:
        """One row for each rule, indexed by its number. docs/api.md lists the columns."""
        check_is_fitted(self)
        columns = {name: column.cpu().numpy() for name, column in self._system.describe().items()}
        return pd.DataFrame(columns, copy=True).rename_axis("rule")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_system")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    @contextmanager
    def _unchanged_on_error(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _begin(self, table: Table, targets: Any, *, stream: bool) -> Rows:
        """Start a new model on `table`."""
        settings, device = self.check_parameters(table.n_columns), resolve_device(self.device)
        self._algorithm = self._chosen_algorithm()
        system = self._system_class(self._algorithm)
        seed = self._draw_seed()
        draws = Draws(
            distributed.shared_seed(seed, device) if settings.distributed else seed, device
        )
        blocks = table.blocks(allow_missing=system.takes_gaps)
        statistics = ColumnStatistics(blocks, table.n_columns)
        self._scaling = statistics.scaling(self._scale_mode())
        self._adapt_to(table, targets)
        basis = self._scaling.basis
        system.check_memory(
            table.n_rows, table.n_columns if basis is None else len(basis), settings, device
        )
        rows = Rows(table, self._scaling, device, statistics.has_missing, self._scaled(targets))
        self._system = system.begin(rows, settings, draws, stream=stream)
        self._early = None
        return rows

    def _rows(self, table: Table, targets: Any) -> Rows:
        """More rows for the model that there is, all checked before any is learnt from."""
        has_missing = False
        for block in self._blocks(table):
            has_missing |= bool(np.isnan(block).any())
        return Rows(
            table, self._scaling, self._system.draws.device, has_missing, self._scaled(targets)
        )

    def _open_fit(self, X: Any, y: Any) -> Rows:
        with self._unchanged_on_error():
            table = as_table(self, X, reset=True)
            self.check_parameters(table.n_columns)
            rows = self._begin(table, self._targets(y, table), stream=False)
            self._start_log()
        return rows

    def _open_stream(self, X: Any, y: Any) -> Rows:
        with self._unchanged_on_error():
            rows = self._stream_rows(X, y)
            self._continue_log()
        return rows

    def _stream_rows(self, X: Any, y: Any) -> Rows:
        """The rows for a `partial_fit`. Until a few have come, the model restarts on them all."""
        fitted = self.__sklearn_is_fitted__()
        table = as_table(self, X, reset=not fitted)
        settings, targets = self.check_parameters(table.n_columns), self._targets(y, table)
        if fitted and self._early is None:
            changes = {"algorithm": self._chosen_algorithm() != self._algorithm}
            for name in _FIXED_BY_FIT:
                changes[name] = getattr(settings, name) != getattr(self._system.settings, name)
            for name, changed in changes.items():
                if changed:
                    raise ValueError(f"{name} can't change between calls; use fit to start again")
            rows = self._rows(table, targets)
            self._system.configure(settings)
            return rows
        if self._early is not None:
            table = Table(np.concatenate([self._early[0], *self._blocks(table)]), table.names)
            targets = None if targets is None else np.concatenate([self._early[1], targets])
        rows = self._begin(table, targets, stream=True)
        if table.n_rows < _WARM_UP_ROWS and self._system.covers_first_rows:
            unknown = np.full(table.n_rows, np.nan)
            self._early = table.read(slice(None)), unknown if targets is None else targets
        return rows

    def _train(self, rows: Rows, y: Any, callback: Callback | None) -> Self:
        journal = self._journal(rows, y)
        self._checksum = None if callback is None else rows.checksum()
        for fraction in self._system.fit(rows):
            metrics = journal.record()
            if callback is not None:
                callback(Progress(self.n_steps_, fraction, metrics))
        self._checksum = None
        journal.close(final=True)
        return self

    def _start_log(self, resume_at: int | None = None) -> None:
        if not self._system.settings.distributed or distributed.is_first():
            super()._start_log(resume_at)

    def _journal(self, rows: Rows, y: Any) -> Journal:
        return Journal(self._system, self._tracker, partial(self._log_pictures, rows.table, y))

    def _blocks(self, table: Table) -> Iterator[NDArray[np.float64]]:
        return table.blocks(allow_missing=self._system.takes_gaps)

    def _table(self, X: Any) -> Table:
        check_is_fitted(self)
        return as_table(self, unstream(X)[0], reset=False)

    def _batches(self, table: Table) -> Iterator[Tensor]:
        """Scaled rows on the device: float32 for float32 input, and otherwise float64."""
        dtype = torch.float32 if table.data.dtype == np.float32 else torch.float64
        for block in self._blocks(table):
            yield torch.from_numpy(self._scaling.apply(block)).to(self._system.draws.device, dtype)

    def _map(self, table: Table, function: Callable[[Tensor], Tensor]) -> NDArray[Any]:
        """`function` of every scaled batch of `table`, as one array."""
        return gather((function(x).cpu().numpy() for x in self._batches(table)), table.n_rows)

    def _export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        system, tensors = self._system.export()
        names = getattr(self, "feature_names_in_", None)
        state = {
            "core": system,
            "algorithm": self._algorithm,
            "settings": to_saved(self._system.settings),
            "seed": self._system.draws.seed,
            "checksum": self._checksum,
            "scale_mode": self._scaling.mode,
            "feature_names": None if names is None else list(names),
        }
        arrays = {"scale.offset": self._scaling.offset, "scale.unit": self._scaling.unit}
        if self._scaling.basis is not None:
            arrays["scale.basis"] = self._scaling.basis
        if self._early is not None:
            arrays |= {"early.rows": self._early[0], "early.targets": self._early[1]}
        return state, tensors | {name: torch.tensor(array) for name, array in arrays.items()}

    def _restore(self, state: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        offset, unit = tensors["scale.offset"].numpy(), tensors["scale.unit"].numpy()
        basis = tensors["scale.basis"].numpy() if "scale.basis" in tensors else None
        self._scaling = Scaling(state["scale_mode"], offset, unit, basis)
        self.n_features_in_, self._checksum = len(offset), state["checksum"]
        if state["feature_names"] is not None:
            self.feature_names_in_ = np.array(state["feature_names"], dtype=object)
        if "early.rows" in tensors:
            self._early = tensors["early.rows"].numpy(), tensors["early.targets"].numpy()
        draws = Draws(state["seed"], resolve_device(self.device))
        settings, self._algorithm = from_saved(Settings, state["settings"]), state["algorithm"]
        self._system = self._system_class(self._algorithm).restore(
            state["core"], tensors, settings, draws
        )
