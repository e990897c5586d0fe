"""What every estimator of tables shares: judging a table's columns, and reading more rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from neurolcs.data.columns import Column
from neurolcs.data.frames import Kinds, read_frames
from neurolcs.estimators.base import Model
from neurolcs.estimators.neural.early import STEADY_ROWS, EarlyRows
from neurolcs.estimators.neural.header import Header
from neurolcs.estimators.neural.pooling import Sampled
from neurolcs.estimators.neural.streams import unstream
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.inputs.columns import Scaling
from neurolcs.neural.inputs.images import warn_of_other_units
from neurolcs.neural.inputs.matrix import Matrix, SparseMatrix

_UNRECORDED = -1  # the checksum of an unfinished fit with labels, in a file of format 1 or 2


class TableModel(Model):
    column_kinds: Kinds
    _header: Header
    _scaling: Scaling
    _early: EarlyRows | None = None
    _checksum: int | None = None  #: of the data of a fit that may be saved midway

    def check_parameters(self, n_features: int) -> Settings:
        """Raise a ValueError that names the first bad parameter, for a table this wide."""
        raise NotImplementedError

    @property
    def n_features_in_(self) -> int:
        return len(self._header.titles)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        if not self._header.is_named:
            raise AttributeError("the columns that this model was fitted on had no names")
        return np.array(self._header.titles, dtype=object)

    @property
    def columns_(self) -> list[Column]:
        """Every column of the fit's table. `read_table` takes them as `features`."""
        return list(self._header.columns)

    @property
    def scale_mode_(self) -> str:
        return self._scaling.mode

    @property
    def offset_(self) -> NDArray[np.float64]:
        return self._scaling.offset.numpy().copy()

    @property
    def unit_(self) -> NDArray[np.float64]:
        return self._scaling.unit.numpy().copy()

    def describe_columns(self) -> pd.DataFrame:
        """One row for each column of the fit's table: its kind, and a detail or a reason."""
        check_is_fitted(self)
        return self._header.describe()

    def to_tensor(self, X: Any) -> Tensor:
        """The rows of `X` as `to_module()` takes them: (n, used columns) float64, on the CPU."""
        return torch.from_numpy(self._read(X).read(slice(None)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_scaling")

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

    def _kinds(self) -> Kinds:
        return self.column_kinds

    def _row_shape(self) -> Sequence[int] | None:
        """The sides that a row is taken to have, or None if it is flat."""
        return self._header.shape

    def _keeps_zeros(self) -> bool:
        """Whether a table that is mostly zeros may be learnt as a sparse one."""
        return False

    def _steady_rows(self) -> int:
        """How many of a stream's rows settle the model."""
        return STEADY_ROWS

    def _unstream(self, X: Any, y: Any = None, *, afresh: bool = False) -> tuple[Any, Any]:
        columns = None if afresh or not self.__sklearn_is_fitted__() else self._header.columns
        return unstream(X, y, partial(read_frames, columns=columns, kinds=self.column_kinds))

    def _judge(self, X: Any) -> Matrix:
        """Take on the columns of a new table."""
        if isinstance(X, Sampled):
            self._header = X.header(self._kinds())
            matrix = self._header.read(self, X.sample)
        else:
            self._header, matrix = Header.judge(X, self._kinds())
        if self._keeps_zeros() and matrix.is_mostly_zeros():
            self._header = replace(self._header, is_sparse=True)
            matrix = SparseMatrix(matrix.data, matrix.names)
        self.check_parameters(matrix.n_columns)
        return X.read(self._header, self) if isinstance(X, Sampled) else matrix

    def _read(self, X: Any) -> Matrix:
        check_is_fitted(self)
        if isinstance(X, Sampled):
            matrix = X.read(self._header, self)
        else:
            matrix = self._header.read(self, self._unstream(X)[0], self._row_shape())
        if self._row_shape():
            warn_of_other_units(matrix.data, self._scaling.span)
        return matrix

    def _require_same_data(self, checksum: int) -> None:
        if self._checksum not in (checksum, _UNRECORDED):
            raise ValueError("X or y is not the data that the interrupted fit was given")

    def _early_rows(self, X: Any, matrix: Matrix, targets: Any) -> EarlyRows | None:
        """What a stream must keep of its first call, if that is too short to settle anything."""
        if matrix.n_rows >= self._steady_rows():
            return None
        return EarlyRows.of(self._header.as_given(self, X, matrix), targets)

    def _restart_with(self, X: Any, matrix: Matrix, targets: Any) -> EarlyRows | None:
        """Add a call to any early rows. Returns them all if the model is to start again on them."""
        if self._early is not None:
            self._early = self._early.extended(self._header.as_given(self, X, matrix), targets)
        is_due = self._early and self._early.calls_for_restart(self._steady_rows())
        return self._early if is_due else None
