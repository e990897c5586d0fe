"""What the estimators on the neural engine share: the course of a fit or a stream, and saving."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from neurolcs.estimators.base import Callback, Progress
from neurolcs.estimators.neural.early import EarlyRows
from neurolcs.estimators.neural.header import Header
from neurolcs.estimators.neural.journal import Journal
from neurolcs.estimators.neural.parameters import check_ranges, learner_settings
from neurolcs.estimators.neural.pooling import pool, require_same_parameters
from neurolcs.estimators.neural.table_model import TableModel
from neurolcs.neural.devices import sizing
from neurolcs.neural.devices.distributed import ALONE, Team
from neurolcs.neural.devices.placing import placed
from neurolcs.neural.devices.torch_state import plain_torch
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.observer import Observer
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.inputs.columns import Scaling
from neurolcs.neural.inputs.matrix import Matrix, gather
from neurolcs.neural.inputs.projection import export_scaling, restore_scaling
from neurolcs.neural.inputs.rows import Rows
from neurolcs.neural.inputs.sparse import Values
from neurolcs.neural.inputs.survey import survey, widened
from neurolcs.neural.protocols import System
from neurolcs.resources import training_device
from neurolcs.storage import from_saved, to_saved

_FIXED_BY_FIT = ("n_components", "n_rules", "n_nodes", "target_error")
S = TypeVar("S", bound=System)


class NeuralModel(TableModel, Generic[S]):
    """Subclasses give the private methods that follow `check_parameters`."""

    _system: S  #: learns from scaled rows and answers for them
    _algorithm: str  #: the name under which `_system_class` finds its class
    distributed: bool = False

    def check_parameters(self, n_features: int) -> Settings:
        training_device(self.device, is_large=False)
        return self._checked_settings()

    def _system_class(self, algorithm: str) -> type[S]:
        raise NotImplementedError

    def _targets(self, y: Any, matrix: Matrix) -> NDArray[Any] | None:
        """`y`, checked, as the system takes it."""
        raise NotImplementedError

    def _scale_mode(self) -> str:
        raise NotImplementedError

    def _learner_parameters(self) -> dict[str, Any]:
        return self.settings()

    def _chosen_algorithm(self) -> str:
        return "default"

    def _survey(self, matrix: Matrix, takes_gaps: bool, seed: int) -> Scaling:
        return survey(matrix, self._scale_mode(), allow_missing=takes_gaps, keeps_gaps=takes_gaps)

    def _adapt_to(self, matrix: Matrix, targets: Any) -> None:
        """Fix whatever else depends on the first data."""

    def _as_rows(self, matrix: Matrix, targets: Any, device: torch.device) -> Rows:
        return Rows(matrix, self._scaling, device, targets)

    def _conclude(
        self, rows: Rows, y: Any, observer: Observer, *, stream: bool, first: bool
    ) -> None:
        """Learn whatever else there is, once the system has learnt from `rows`.

        `first` says that they are all that it has learnt from.
        """

    def _log_rows(self, rows: Rows, y: Any, final: bool) -> None:
        """Log whatever needs rows to show."""

    @property
    def scaling_(self) -> Scaling:
        """A copy of the map between the features' numeric forms and what the rules see."""
        return copy.deepcopy(self._scaling)

    @property
    def n_rules_(self) -> int:
        return len(self._system.rules)

    @property
    def n_steps_(self) -> int:
        return int(self._system.steps)

    @property
    def validation_error_(self) -> float:
        if (error := self._system.held_out_error) is None:
            raise AttributeError("the paper's mode holds no rows out, so has no validation_error_")
        return self._scaling.per_input(error)

    @property
    def rules_(self) -> dict[str, Tensor]:
        """A copy of the population: named tensors with a rule axis, on the model's device."""
        return self._system.rules.by_name()

    @plain_torch()
    def fit(self, X: Any, y: Any = None, *, callback: Callback | None = None) -> Self:
        """Learn from `X`, (n, I): a DataFrame, array, memory map, tensor, sparse matrix,
        DataLoader or iterator of batches. NaN is a missing value.

        `callback(progress)` is called after each round, when the model can be used and saved.
        """
        X, y = self._pooled(X, y, afresh=True)
        return self._train(self._open_fit(X, y), y, callback)

    @plain_torch()
    def resume(self, X: Any, y: Any = None, *, callback: Callback | None = None) -> Self:
        """Finish a fit that was saved by its callback, given the same data."""
        X, y = self._pooled(X, y)
        matrix = self._read(X)
        if not self._system.is_fitting:
            raise ValueError("this model's fit has finished; use partial_fit to train it further")
        rows = self._rows(matrix, self._targets(y, matrix))
        team = rows.team = self._team()
        if len(set(team.each(lambda: self.n_steps_))) > 1:
            raise ValueError("the ranks hold different checkpoints: load the same file on each")
        team.guarded(lambda: self._require_same_data(rows.checksum()))
        team.first(lambda: self._start_log(resume_at=self.n_steps_))
        return self._train(rows, y, callback)

    @plain_torch()
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from each row of `X` once. The first 300 rows or more fix columns and scale."""
        X, y = self._pooled(X, y, whole=self._early is not None)
        rows = self._open_stream(X, y)
        journal, first = self._journal(rows, y), self.n_steps_ == 0
        for _ in self._system.learn(rows):
            journal.record_stream()
        self._conclude(rows, y, Observer(), stream=True, first=first)
        journal.close(final=first and self._early is None)
        self._adopt_first()
        return self

    def match(self, X: Any) -> NDArray[np.bool_]:
        """(n, N): whether each rule's match output fires for each row."""
        return self._map(self._read(X), lambda x: self._system.match(x))

    @plain_torch()
    def validation_rows(self, n_rows: int) -> NDArray[np.int64]:
        """The rows of a table that `fit` held out to measure `validation_error_`."""
        check_is_fitted(self)
        return self._system.held_out_rows(n_rows).cpu().numpy()

    @plain_torch()
    def describe_rules(self) -> pd.DataFrame:
        """One row for each rule, indexed by its number. docs/api.md lists the columns."""
        check_is_fitted(self)
        columns = {name: column.cpu().numpy() for name, column in self._system.describe().items()}
        numbers = pd.Index(self._system.living().cpu().numpy(), name="rule")
        return pd.DataFrame(columns, numbers, copy=True)

    def _begin(self, matrix: Matrix, targets: Any, *, stream: bool) -> Rows:
        """Start a new model on `matrix`."""
        settings = self.check_parameters(matrix.n_columns)
        self._algorithm, team = self._chosen_algorithm(), self._team()
        system, seed = self._system_class(self._algorithm), team.first(self._draw_seed)
        is_large = system.suits_gpu and matrix.n_rows * matrix.row_size >= sizing.GPU_CELLS
        device = training_device(self.device, is_large=is_large or settings.distributed)
        self._scaling = self._survey(matrix, system.takes_gaps, seed)
        self._adapt_to(matrix, targets)
        sizes = matrix.n_whole, self._scaling.n_inputs
        team.guarded(lambda: system.check_memory(*sizes, settings, device))
        rows = self._as_rows(matrix, targets, device)
        rows.team = team
        self._system = system.begin(rows, settings, Draws(seed, device), stream=stream)
        self._early = None
        return rows

    def _rows(self, matrix: Matrix, targets: Any, *, widen: bool = False) -> Rows:
        """More rows for the model that there is, all checked before any is learnt from."""
        if self._system.rules.error.is_inference():  # it was copied under inference_mode
            self._system, self._scaling = copy.deepcopy((self._system, self._scaling))
        scaling = widened(self._scaling, matrix, allow_missing=self._system.takes_gaps)
        self._scaling = scaling if widen else self._scaling
        return self._as_rows(matrix, targets, self._system.draws.device)

    def _open_fit(self, X: Any, y: Any) -> Rows:
        with self._unchanged_on_error():
            matrix = self._judge(X)
            rows = self._begin(matrix, self._targets(y, matrix), stream=False)
            self._tracker = None
            rows.team.first(self._start_log)
        return rows

    def _open_stream(self, X: Any, y: Any) -> Rows:
        with self._unchanged_on_error():
            rows = self._stream_rows(X, y)
            rows.team.first(self._continue_log)
        return rows

    def _stream_rows(self, X: Any, y: Any) -> Rows:
        """The rows for a `partial_fit`. Until enough have come, the model restarts on them all."""
        if not self.__sklearn_is_fitted__():
            matrix = self._judge(X)
            targets = self._targets(y, matrix)
            rows = self._begin(matrix, targets, stream=True)
            if self._system.covers_first_rows and (early := self._early_rows(X, matrix, targets)):
                self._early = early
                self._system.expect_more()
            return rows
        matrix = self._read(X)
        settings, targets = self.check_parameters(matrix.n_columns), self._targets(y, matrix)
        changes = {"algorithm": self._chosen_algorithm() != self._algorithm}
        for name in _FIXED_BY_FIT:
            changes[name] = getattr(settings, name) != getattr(self._system.settings, name)
        if any(changes.values()):
            name = max(changes, key=changes.__getitem__)
            raise ValueError(f"{name} can't change between calls; use fit to start again")
        if early := self._restart_with(X, matrix, targets):
            rows = self._begin(self._judge(early.rows), early.targets, stream=True)
            self._early = early.restarted(self._steady_rows())
            self._system.expect_more()
            return rows
        rows = self._rows(matrix, targets, widen=True)
        rows.team = self._team()
        self._system.configure(settings)
        return rows

    def _train(self, rows: Rows, y: Any, callback: Callback | None) -> Self:
        journal = self._journal(rows, y)
        self._checksum = None if callback is None else rows.checksum()

        def report(fraction: float) -> None:
            metrics = journal.record()
            if callback is not None:
                callback(Progress(self.n_steps_, fraction, metrics))

        for fraction in self._system.fit(rows, journal):
            rows.team.guarded(partial(report, fraction))
        self._checksum = None
        self._conclude(rows, y, journal, stream=False, first=True)
        journal.close(final=True)
        self._adopt_first()
        return self

    def _checked_settings(self) -> Settings:
        check_ranges(parameters := self._learner_parameters())
        return learner_settings(parameters, self._system_class(self._chosen_algorithm()))

    def _team(self) -> Team:
        return Team.world() if self.distributed else ALONE

    def _pooled(
        self, X: Any, y: Any, *, afresh: bool = False, whole: bool = False
    ) -> tuple[Any, Any]:
        """What to learn from: `X` and `y`, or what `pool` makes of all the ranks'."""
        if self.distributed:  # a bad parameter is named before a missing process group is
            self._checked_settings()
        if (team := self._team()).is_alone:
            return self._unstream(X, y, afresh=afresh)
        team.guarded(lambda: training_device(self.device))
        require_same_parameters(parameters := self.settings(), team)
        X, y = team.guarded(lambda: self._unstream(X, y, afresh=afresh))
        return pool(X, y, team, learns_labels=parameters["supervised"], whole=whole)

    def _adopt_first(self) -> None:
        """Copy the first rank's model to the others.

        They can differ, since only the first scores the codes, and CUDA sums in no fixed order.
        """

        def export() -> tuple[dict[str, Any], dict[str, Tensor]]:
            state, tensors = self._export()
            return state, {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()}

        if not (team := self._team()).is_alone:
            self._restore(*team.first(export))

    def _journal(self, rows: Rows, y: Any) -> Journal:
        return Journal(self._system, self._tracker, partial(self._log_rows, rows, y))

    def _blocks(self, matrix: Matrix) -> Iterator[Values]:
        """The features' numeric forms, in float64 on the CPU."""
        return matrix.tensors(allow_missing=self._system.takes_gaps)

    def _inputs(self, matrix: Matrix, block: Values, **options: bool) -> Tensor:
        """`block` scaled, on the device: in float32 for float32 input, and otherwise float64."""
        return self._scaling.apply(block, **options).to(self._system.draws.device, matrix.dtype)

    def _batches(self, matrix: Matrix) -> Iterator[Tensor]:
        """As `_inputs` of all the `_blocks`, but scaled on the device."""
        device, scaling = self._system.draws.device, self._scaling
        scaling = placed(scaling, matrix.scaled_on(device))
        blocks = matrix.tensors_on(device, allow_missing=self._system.takes_gaps)
        return (scaling.inputs(block, device, matrix.dtype) for block in blocks)

    @plain_torch()
    def _map(self, matrix: Matrix, function: Callable[[Tensor], Tensor]) -> NDArray[Any]:
        """`function` of every scaled batch of `matrix`, as one array."""
        return gather((function(x).cpu().numpy() for x in self._batches(matrix)), matrix.n_rows)

    @plain_torch()
    def _export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        (system, tensors), (kind, scale) = self._system.export(), export_scaling(self._scaling)
        state = {
            "core": system,
            "algorithm": self._algorithm,
            "settings": to_saved(self._system.settings),
            "seed": self._system.draws.seed,
            "checksum": self._checksum,
            "scale_mode": self._scaling.mode,
            "scale_kind": kind,
            "header": self._header.saved(),
        }
        return state, tensors | scale | (self._early.saved() if self._early else {})

    def _restore(self, state: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self._header, self._checksum = Header.from_saved(state["header"]), state["checksum"]
        self._algorithm, settings = state["algorithm"], from_saved(Settings, state["settings"])
        system = self._system_class(self._algorithm)
        kind, mode = state["scale_kind"], state["scale_mode"]
        self._scaling = restore_scaling(kind, tensors, mode, system.takes_gaps)
        self._early = EarlyRows.from_saved(tensors, self._header)
        n_weights = sum(map(torch.numel, tensors.values()))
        is_large = system.suits_gpu and n_weights >= sizing.GPU_WEIGHTS
        device = training_device(self.device, is_large=is_large or settings.distributed)
        draws = Draws(state["seed"], device)
        self._system = system.restore(state["core"], tensors, settings, draws)
