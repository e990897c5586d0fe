"""The columns that a model was fitted on: matching a user's table to them, and the way back."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from neurolcs.caching import FieldsOnly
from neurolcs.data import frames, names
from neurolcs.data.columns import Column, used
from neurolcs.data.judging import EMPTY
from neurolcs.data.levels import MAX_LEVELS, UNSEEN
from neurolcs.data.table import Table
from neurolcs.estimators.neural.streams import as_array
from neurolcs.neural.inputs.images import require_row_axis, require_row_shape
from neurolcs.neural.inputs.matrix import Matrix, SparseMatrix


@dataclass(frozen=True)
class Header(FieldsOnly):
    """`columns` are all those of the fit's table, used or not.

    `inputs` are the labels of those that an array must have, in order: all of a frame's, and only
    the features of a file. They are None for a table that had no labels.
    """

    columns: list[Column]
    inputs: list[str | int | float] | None
    shape: tuple[int, ...] | None = None  #: of a row, if the table had more than two axes
    is_sparse: bool = False

    @classmethod
    def judge(cls, X: Any, kinds: frames.Kinds) -> tuple[Self, Matrix]:
        """The header of a new table, and its features."""
        if isinstance(X, Table):
            if kinds is not None:
                raise ValueError("a Table's kinds are fixed when it is read: drop column_kinds")
            table, named = X, X.feature_names != names.generated(len(X.feature_names))
            header = cls(X.columns, list(X.feature_names) if named else None)
        elif frames.is_frame(X):
            table = frames.read_frame(frame := frames.as_pandas(X), kinds=kinds)
            labels = frame.columns.tolist()
            plain = frame.columns.is_unique and {*map(type, labels)} <= {str, int, float}
            header = cls(table.columns, labels if plain else [c.name for c in table.columns])
        else:
            data, shape = _as_2d(X)
            titles = names.generated(data.shape[1])
            if data.dtype != object and not isinstance(kinds, Mapping):
                return cls([Column(title, "number") for title in titles], None, shape), Matrix(data)
            frame = _as_frame(data, titles)
            table = frames.read_frame(frame, kinds=_by_position(kinds, frame))
            header = cls(table.columns, None)
        return header, header._matrix(table.values)

    @classmethod
    def from_saved(cls, state: dict[str, Any]) -> Self:
        if state["columns"] is None:
            columns = [Column(name, "number") for name in names.generated(state["n_columns"])]
        else:
            columns = [Column.from_saved(column) for column in state["columns"]]
        shape = state["shape"] and tuple(state["shape"])
        return cls(columns, state["inputs"], shape, state["is_sparse"])

    def saved(self) -> dict[str, Any]:
        plain = self.inputs is None and self.columns == [Column(n, "number") for n in self.titles]
        columns = None if plain else [column.saved() for column in self.columns]
        state = {"n_columns": len(self.columns), "columns": columns, "inputs": self.inputs}
        return state | {"shape": self.shape and list(self.shape), "is_sparse": self.is_sparse}

    @cached_property
    def features(self) -> list[Column]:
        return used(self.columns)

    @cached_property
    def titles(self) -> list[str]:
        """The names of the columns that an array must have."""
        if self.inputs is not None:
            return [str(label) for label in self.inputs]
        generated = names.generated(len(self.columns))
        if [column.name for column in self.columns] == generated:
            return generated
        return [column.name for column in self.features]

    @cached_property
    def is_named(self) -> bool:
        """Whether its columns have names in scikit-learn's sense."""
        return self.inputs is not None and all(isinstance(label, str) for label in self.inputs)

    @cached_property
    def is_typed(self) -> bool:
        """Whether only a DataFrame can hold its features as the user had them."""
        return any(
            column.kind in ("category", "date")
            or column.form == "duration"
            or (column.kind == "flag" and isinstance(column.levels[0], str))
            for column in self.features
        )

    def read(self, model: Any, X: Any, row_shape: Sequence[int] | None = None) -> Matrix:
        """The features of `X`, which must have these columns. Those set aside may be absent.

        `row_shape` is what the model takes a row for, if the fit's were flat.
        """
        if isinstance(X, Table):
            if [(c.kind, c.levels) for c in X.features] != [
                (c.kind, c.levels) for c in self.features
            ]:
                raise ValueError(
                    "this table has other columns: read it with features=model.columns_"
                )
            if self.is_named and X.feature_names != self._feature_names:
                self._refuse(X.feature_names)
            return self._matrix(X.values)
        if frames.is_frame(X) or self.is_typed:
            return self._matrix(
                frames.read_frame(self.framed(model, X), columns=self.columns).values
            )
        data, shape = _as_2d(X)
        require_row_axis((data.shape[0], *(shape or data.shape[1:])), self.shape or row_shape)
        require_row_shape(shape or (), self.shape or row_shape)
        validate_data(model, data, reset=False, skip_check_array=True)
        if data.dtype == object:
            return self.read(model, _as_frame(data, self.titles))
        return self._matrix(data if self._places is None else data[:, self._places])

    def framed(self, model: Any, X: Any) -> pd.DataFrame:
        """`X` as a frame with these columns' names, matched by name or else by position."""
        if not frames.is_frame(X):
            validate_data(
                model, data := _as_2d(X, convert=False)[0], reset=False, skip_check_array=True
            )
            return _as_frame(data, self.titles)
        frame = frames.as_pandas(X)
        needed = [name for name in _names(frame) if name not in self._unused]
        if needed == self._feature_names:
            return frame
        if self.inputs is not None and not self.is_named and set(needed) == {*self._feature_names}:
            return frame  # scikit-learn minds the order of names only if they are text
        if self.inputs is not None and not (_counts(self.inputs) or _counts(frame.columns)):
            self._refuse(needed)
        validate_data(model, frame, reset=False, skip_check_array=True)
        return frame.set_axis(self.titles, axis=1)

    def widened(self, model: Any, X: Any, kinds: frames.Kinds, *, may_add: bool) -> Self:
        """With the new levels that `X` shows after the old, which keep their places. If `may_add`,
        also with the columns that were empty and now are not."""
        if not frames.is_frame(X):
            return self
        frame, columns = self.framed(model, X), list(self.columns)
        frame = frame.set_axis(_names(frame), axis=1)
        is_unseen = (self.read(model, X).read(slice(None)) == UNSEEN).any(0)
        unseen = {column.name for column, new in zip(self.features, is_unseen, strict=True) if new}
        for place, column in enumerate(columns):
            name = column.name
            if column.kind == "category" and name in unseen and len(column.levels) < MAX_LEVELS:
                cells = frame[[name]]
                cells = cells[frames.read_frame(cells, columns=[column]).values[:, 0] == UNSEEN]
                added = frames.read_frame(cells.astype(object), kinds={name: "category"}).columns[0]
                levels = dict.fromkeys(column.levels + added.levels)
                columns[place] = replace(column, levels=tuple(levels)[:MAX_LEVELS])
            elif may_add and column.reason == EMPTY and name in frame and frame[name].notna().any():
                wish = {name: kinds[name]} if isinstance(kinds, Mapping) and name in kinds else None
                with suppress(ValueError):  # it is still of no use
                    columns[place] = frames.read_frame(frame[[name]], kinds=wish).columns[0]
        return self if columns == self.columns else replace(self, columns=columns)

    def as_given(self, model: Any, X: Any, matrix: Matrix) -> Any:
        """`X`, whose features are `matrix`, in a form whose columns can be judged again."""
        if self.inputs is None and not self.is_typed and self._places is None:
            return matrix.compact() if self.is_sparse else self.restore(matrix.compact())
        rows = self.restore(matrix.read(slice(None))) if isinstance(X, Table) else X
        frame = self.framed(model, rows)
        frame = frame.set_axis(_names(frame), axis=1)
        return frame.reindex(columns=self.titles).set_axis(self.inputs or self.titles, axis=1)

    def restore(self, values: NDArray[Any]) -> Any:
        """Features as the user's rows, missing where a column was set aside."""
        if self.is_typed:
            frame = frames.to_frame(values, self.features).reindex(columns=self.titles)
            return frame if self.inputs is None else frame.set_axis(self.inputs, axis=1)
        if self._places is None:
            return values.reshape(-1, *self.shape) if self.shape else values
        rows = np.full((len(values), len(self.titles)), np.nan, values.dtype)
        rows[:, self._places] = values
        return rows

    def fill(self, model: Any, X: Any, values: NDArray[Any]) -> Any:
        """`X` with its gaps taken from the features `values`. Other cells stay as they are."""
        is_plain = not self.is_typed and self._places is None
        if is_plain and frames.is_frame(X):  # whose columns may be in another order
            return values[
                :, pd.Index(self._feature_names).get_indexer(_names(self.framed(model, X)))
            ]
        if is_plain or isinstance(X, Table):
            return self.restore(values)
        filled = frames.fill_gaps(self.framed(model, X), values, self.features)
        if frames.is_frame(X):
            filled = filled.set_axis(frames.as_pandas(X).columns, axis=1)
        numeric = all(map(pd.api.types.is_numeric_dtype, filled.dtypes))
        return filled.to_numpy(float, na_value=np.nan) if numeric and not self.is_typed else filled

    def describe(self) -> pd.DataFrame:
        rows = {column.name: (column.kind, column.detail()) for column in self.columns}
        table = pd.DataFrame.from_dict(rows, "index", columns=["kind", "detail"])
        return table.rename_axis("column")

    @cached_property
    def _feature_names(self) -> list[str]:
        return [column.name for column in self.features]

    @cached_property
    def _unused(self) -> set[str]:
        return {column.name for column in self.columns if column.kind == "unused"}

    @cached_property
    def _places(self) -> list[int] | None:
        """Where the features are among the inputs, or None if they are all of them."""
        places = [j for j, title in enumerate(self.titles) if title not in self._unused]
        return None if len(places) == len(self.titles) else places

    @cached_property
    def _n_levels(self) -> NDArray[np.int_]:
        counts = [max(len(c.levels), 1) if c.kind == "category" else 0 for c in self.features]
        return np.array(counts)

    def _matrix(self, values: Any) -> Matrix:
        if values.shape[0] == 0:
            raise ValueError("X has no rows")
        kind = SparseMatrix if self.is_sparse else Matrix
        return kind(values, None if self.inputs is None else self._feature_names, self._n_levels)

    def _refuse(self, given: list[str]) -> None:
        """Say how the names differ, in scikit-learn's words."""
        expected = BaseEstimator()
        expected.feature_names_in_ = np.array(self._feature_names, dtype=object)
        validate_data(expected, pd.DataFrame(columns=given), reset=False, skip_check_array=True)


def _names(frame: pd.DataFrame) -> list[str]:
    return names.unique([str(label) for label in frame.columns.tolist()])


def _counts(labels: Any) -> bool:
    """Whether `labels` are the 0, 1, 2, ... of a frame that was given none."""
    return list(labels) == list(range(len(labels)))


def _as_2d(X: Any, *, convert: bool = True) -> tuple[Any, tuple[int, ...] | None]:
    """An array or a CSR matrix of numbers, or an array of objects if some cells are no numbers.

    Also the shape of a row, if it had to be flattened.
    """
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    options = {"accept_sparse": "csr", "ensure_all_finite": False, "input_name": "X"}
    data = check_array(as_array(X), dtype=None, allow_nd=True, **options)
    if data.ndim > 2:
        return _as_2d(data.reshape(len(data), -1), convert=convert)[0], data.shape[1:]
    if data.dtype.kind in "biuf":
        return data, None
    cells = data.astype(object) if isinstance(X, np.ndarray) else np.array(X, dtype=object)
    try:
        return np.where(pd.isna(cells), np.nan, cells).astype(float) if convert else cells, None
    except (TypeError, ValueError):
        if all(map(pd.api.types.is_scalar, cells.flat)):
            return cells, None
        raise


def _as_frame(data: Any, titles: list[str]) -> pd.DataFrame:
    dense = data.toarray() if hasattr(data, "toarray") else data
    return pd.DataFrame(dense, columns=titles, copy=False).infer_objects()


def _by_position(kinds: frames.Kinds, frame: pd.DataFrame) -> frames.Kinds:
    """An array's columns go by number, and none of its numbers is taken for an id."""
    if isinstance(kinds, str):
        return kinds
    given = {f"x{key}" if str(key).isdigit() else key: kind for key, kind in (kinds or {}).items()}
    return dict.fromkeys(frame.select_dtypes("number"), "number") | given
