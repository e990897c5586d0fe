"""Tables in memory (pandas, Polars and Arrow) as a `Table`, and the way back."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, compress
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from neurolcs.data import judging, levels, limits, names, series, spool
from neurolcs.data.cells import BadCell, Source, Spelling, Typed
from neurolcs.data.columns import Column, Kind, require_kind, used
from neurolcs.data.numerals import Cells, Mask
from neurolcs.data.table import Table, count_missing

Kinds: TypeAlias = Mapping[str, str] | Literal["numbers"] | None
_Found: TypeAlias = tuple[int, Column, NDArray[np.float64] | None]  # no values if they are ready

_SPELLING = Spelling(in_memory=True)
_ADVICE = {
    "date order": "convert the column with pd.to_datetime(..., dayfirst=True or False)",
    "percentage": "write all of the column's numbers in one way",
    "decimal mark": "convert the column to numbers, as pd.read_csv(thousands=, decimal=) does",
}
_EXACT_INTEGERS = 2**53  # past this, float64 skips some


def is_frame(X: Any) -> bool:
    """Whether `X` is a pandas or Polars DataFrame, or an Arrow Table or RecordBatch."""
    is_arrow = all(hasattr(type(X), name) for name in ("__arrow_c_stream__", "columns"))
    return isinstance(X, pd.DataFrame) or is_arrow


def as_pandas(X: Any) -> pd.DataFrame:
    """Any frame as pandas'. One that already is stays as it is."""
    if isinstance(X, pd.DataFrame):
        return X
    if not is_frame(X):
        raise ValueError(f"expected a DataFrame or an Arrow table, but got {type(X).__name__}")
    table = pa.table(X)
    for j, field in enumerate(table.schema):
        kind = field.type
        # Polars numbers its categories without a sign, which older Arrows can't hand to pandas.
        if pa.types.is_dictionary(kind) and pa.types.is_unsigned_integer(kind.index_type):
            signed = pa.dictionary(pa.int64(), kind.value_type, kind.ordered)
            table = table.set_column(j, field.with_type(signed), table.column(j).cast(signed))
    return table.to_pandas(date_as_object=False)


def read_frame(
    frame: Any, *, columns: Sequence[Column] | None = None, kinds: Kinds = None
) -> Table:
    """Read a frame's features. A frame of nothing but floats isn't copied.

    Parameters
    ----------
    frame
        A pandas or Polars DataFrame, or an Arrow Table or RecordBatch.
    columns
        A fitted model's columns, which are looked up by name. None judges the frame's own.
    kinds
        The kinds of some columns, by name. Or "numbers": every numeric column is a feature,
        and no other is.
    """
    frame = as_pandas(frame)
    return _reader(frame).read(columns, kinds)


def judge_column(cells: pd.Series, kinds: Kinds = None) -> Column:
    """What `read_frame` would make of one named column, even if that is to set it aside."""
    return _reader(cells.to_frame()).judge_first(kinds)


def read_frames(
    batches: Iterable[Any], *, columns: Sequence[Column] | None = None, kinds: Kinds = None
) -> Table:
    """As `read_frame` of all the batches, of which memory holds one at a time.

    They go to temporary files, where each column is then judged whole.
    """
    frames = map(as_pandas, batches)
    if (first := next(frames, None)) is None:
        raise ValueError("X gave no rows; an iterator can be read only once")
    labels, numeric = first.columns, _are_numeric(first)
    pieces: list[tuple[int, int, int]] = []  # each shelved piece's column, first row and end
    own: dict[int, series.OwnValues] = {}

    def blocks(shelf: spool.Shelf, frames: Iterator[pd.DataFrame]) -> Iterator[NDArray[Any]]:
        """Each batch's numeric columns as a matrix. Its other columns go to the shelf."""
        start = 0
        for frame in frames:
            if not frame.columns.equals(labels):
                raise ValueError(spool.OTHER_COLUMNS)
            if not len(frame):
                continue
            plain = numeric & _are_numeric(frame)
            block = frame.iloc[:, plain].to_numpy(None if plain.any() else np.float32)
            if not (exact := ~(np.abs(block) >= _EXACT_INTEGERS).any(0)).all():
                block, plain[plain.copy()] = block[:, exact], exact
            if not np.array_equal(plain, numeric):
                block, numbers = np.full((len(frame), numeric.sum()), np.nan), block
                block[:, plain[numeric]] = numbers
            for j in np.flatnonzero(~plain).tolist():
                cells, values = series.to_cells(frame.iloc[:, j])
                shelf.put(cells)
                pieces.append((j, start, start + len(frame)))
                if len(own.setdefault(j, {})) < levels.MAX_LEVELS:
                    own[j] |= values
            start += len(frame)
            yield block

    with spool.Shelf() as shelf:
        matrix = spool.stacked(blocks(shelf, chain([first], frames)))
        shelved: dict[int, list[tuple[int, int, Cells]]] = {}
        for (j, start, end), cells in zip(pieces, shelf.everything(), strict=True):
            shelved.setdefault(j, []).append((start, end, cells))
    if not len(matrix):
        raise ValueError("X gave no rows; an iterator can be read only once")
    slots = np.cumsum(numeric) - 1

    def cells_of(j: int) -> tuple[Cells, series.OwnValues]:
        parts, row = [], 0
        for start, end, cells in [*shelved.get(j, []), (len(matrix), 0, None)]:
            if start > row:
                parts.append(pa.array(matrix[row:start, slots[j]], from_pandas=True))
            parts += [] if cells is None else [cells]
            row = end
        return series.joined(parts), own.get(j, {})

    whole = {j: int(slots[j]) for j in np.flatnonzero(numeric).tolist() if j not in shelved}
    numbers = pd.DataFrame(matrix, copy=False)
    return _Reader(labels, numbers, whole, cells_of).read(columns, kinds)


def _are_numeric(frame: pd.DataFrame, kinds: str = "iuf") -> Mask:
    """Which columns are of NumPy's own `kinds`: by default, its integers and floats."""
    dtypes = frame.dtypes.tolist()
    return np.array([isinstance(t, np.dtype) and t.kind in kinds for t in dtypes], dtype=bool)


class _Reader:
    """Reads a table in memory: its numeric columns together, and each of the others as cells.

    `slots` says where in the frame `numbers` each numeric column is. That frame's index names
    the rows.
    """

    def __init__(
        self,
        labels: pd.Index,
        numbers: pd.DataFrame,
        slots: dict[int, int],
        cells: Callable[[int], tuple[Cells, series.OwnValues]],
    ) -> None:
        self._numbers, self._slots, self._cells = numbers, slots, cells
        self._titles = [str(label) for label in labels.tolist()]
        self._names = names.unique(self._titles)
        dtypes = numbers.dtypes.tolist()
        self._types: dict[int, np.dtype[Any]] = {j: dtypes[slot] for j, slot in slots.items()}

    def read(self, model: Sequence[Column] | None, kinds: Kinds) -> Table:
        aside: dict[int, Column] = {}
        features: dict[int, Column] = {}
        typed: list[int] = []  # the features that aren't their own numeric forms
        with spool.Shelf() as shelf, self._naming_cells():
            for j, column, values in self._judge(kinds) if model is None else self._look_up(model):
                if column.kind == "unused":
                    aside[j] = column
                    continue
                features[j] = column
                if values is not None and not self._is_ready(j, column):
                    typed.append(j)
                    shelf.put(pa.array(values))
            forms = dict(zip(typed, map(np.asarray, shelf.everything()), strict=True))
        if not features:
            why = ", ".join(f"{names.shown(c.name)}: {c.reason}" for c in list(aside.values())[:3])
            raise ValueError(
                f"X has no feature ({why or 'no columns'}): name a column's kind with column_kinds"
            )
        matrix = self._side_by_side(list(features), forms)
        feature_names = [column.name for column in features.values()]
        counts = count_missing(matrix, feature_names, self._row_name, "replace it with NaN")
        in_order = iter(features.values())  # a model's keep its order, in the places that they had
        columns = [aside[j] if j in aside else next(in_order) for j in range(len(self._names))]
        nothing = pd.DataFrame(index=pd.RangeIndex(len(matrix)))
        return Table(matrix, feature_names, nothing, None, None, columns, [], *counts)

    def judge_first(self, kinds: Kinds) -> Column:
        with self._naming_cells():
            return next(self._judge(kinds))[1]

    def positions(self, features: Sequence[Column]) -> list[int]:
        """Where each of a model's features is."""
        wanted = [column.name for column in features]
        found = names.locate(wanted, self._names)
        if absent := [name for name, j in zip(wanted, found, strict=True) if j is None]:
            raise ValueError(f"X has no column {names.listed(absent)}, which the model needs")
        return [j for j in found if j is not None]

    def source(self, j: int) -> Source:
        return Source(self._names[j], self._cells(j)[0], _SPELLING)

    @contextmanager
    def _naming_cells(self) -> Iterator[None]:
        """Give a bad cell its row's label, and what would settle it."""
        try:
            yield
        except BadCell as bad:
            advice = _ADVICE.get(bad.problem, "correct it, replace it with NaN")
            kinds = json.dumps({bad.name: "category"}, ensure_ascii=False)
            raise ValueError(
                f"row {self._row_name(bad.position)}, {bad}: {advice}, "
                f"or fit with column_kinds={kinds}"
            ) from None

    def _is_ready(self, j: int, column: Column) -> bool:
        """Whether a column's cells are their own numeric forms."""
        if j not in self._types:
            return False
        is_bool = column.levels == (False, True) and self._types[j].kind == "b"
        return column.kind == "number" or is_bool

    def _row_name(self, i: int) -> str:
        return repr(self._numbers.index[i : i + 1].tolist()[0])

    def _look_up(self, model: Sequence[Column]) -> Iterator[_Found]:
        features = used(model)
        positions = self.positions(features)
        for j, column in zip(positions, features, strict=True):
            values = None if self._is_ready(j, column) else self.source(j).read_as(column).values
            if values is not None and column.lost_level is not None:
                values = np.nan_to_num(values, nan=column.lost_level)
            yield j, column, values
        for j in set(range(len(self._names))).difference(positions):
            yield j, Column(self._names[j], "unused", reason="not in the model"), None

    def _judge(self, kinds: Kinds) -> Iterator[_Found]:
        if not len(self._numbers):
            raise ValueError("X has no rows")
        only_numbers = isinstance(kinds, str) and kinds == "numbers"
        wishes = {} if only_numbers else self._wishes(kinds)
        plain = set(self._slots)
        flags = {j for j, dtype in self._types.items() if dtype.kind == "b" and not only_numbers}
        if plain and not only_numbers:
            head = self._block(slice(judging.PEEK), list(self._slots), np.float64)
            sure = judging.are_plainly_measures(
                [self._titles[j].strip() for j in self._slots], head
            )
            plain = set(compress(self._slots, sure))
        for j, name in enumerate(self._names):
            if (wish := wishes.get(j)) == "unused":
                yield j, Column(name, "unused", reason="column_kinds"), None
            elif wish is None and j in flags:
                yield j, Column(name, "flag", (False, True)), None
            elif (wish is None and j in plain) or (wish == "number" and j in self._slots):
                yield j, Column(name, "number"), None
            else:
                cells, own = self._cells(j)
                source = Source(name, cells, _SPELLING)
                column, values = (
                    _number_or_unused(source)
                    if only_numbers
                    else judging.judge(source, self._titles[j].strip(), wish)
                )
                own_levels = tuple(own.get(str(level), level) for level in column.levels)
                yield j, replace(column, levels=own_levels), values

    def _wishes(self, kinds: Kinds) -> dict[int, Kind]:
        if kinds is not None and not isinstance(kinds, Mapping):
            raise ValueError(
                'column_kinds must be a dict such as {"x": "category"}, "numbers" or None; '
                f"got {kinds!r}"
            )
        wanted = {str(name): require_kind(str(name), kind) for name, kind in (kinds or {}).items()}
        found = names.require("column_kinds", list(wanted), self._names, "X")
        return dict(zip(found, wanted.values(), strict=True))

    def _block(self, rows: slice, positions: list[int], dtype: DTypeLike) -> NDArray[Any]:
        """Some rows of some numeric columns. Neighbours of one type are a view."""
        slots = [self._slots[j] for j in positions]
        if not _are_neighbours(slots):
            return self._numbers.iloc[rows].iloc[:, slots].to_numpy(dtype)
        return self._numbers.iloc[rows, slots[0] : slots[-1] + 1].to_numpy(dtype)

    def _side_by_side(self, chosen: list[int], forms: dict[int, NDArray[Any]]) -> NDArray[Any]:
        plain, n_rows = [j for j in chosen if j not in forms], len(self._numbers)
        types = {self._types[j] for j in plain}
        only = types.pop() if len(types) == 1 and not forms else None
        if only is not None and _are_neighbours([self._slots[j] for j in plain]):
            is_float = only in (np.float32, np.float64)
            if is_float or (only.kind in "iu" and limits.is_large(8 * n_rows * len(chosen))):
                return self._block(slice(None), plain, only)
        values = spool.matrix(n_rows, len(chosen), np.float32 if only == np.float32 else np.float64)
        is_plain = np.array([j not in forms for j in chosen])
        for rows in spool.blocks(*values.shape):
            if plain:
                values[rows, is_plain] = self._block(rows, plain, values.dtype)
            if forms:
                values[rows, ~is_plain] = np.array([form[rows] for form in forms.values()]).T
        return values


def _reader(frame: pd.DataFrame) -> _Reader:
    slots = {j: j for j in np.flatnonzero(_are_numeric(frame, "biuf")).tolist()}
    return _Reader(frame.columns, frame, slots, lambda j: series.to_cells(frame.iloc[:, j]))


def _are_neighbours(slots: list[int]) -> bool:
    return slots == list(range(slots[0], slots[-1] + 1))


def _number_or_unused(source: Source) -> Typed:
    if source.is_number or (source.is_text and not source.numbers.words.any()):
        return source.read_as(Column(source.name, "number"))
    return judging.unused(source.name, "not numbers")


def to_frame(values: NDArray[Any], features: Sequence[Column]) -> pd.DataFrame:
    """Numeric forms as the user's own categories, flags, dates and numbers."""
    features = used(features)
    values = _require_shape(values, len(values), features)
    frame = pd.DataFrame(values, columns=[column.name for column in features], copy=True)
    for j, column in enumerate(features):
        if not column.is_plain_number:
            frame.isetitem(j, series.restored(values[:, j], column))
    return frame


def fill_gaps(frame: Any, values: NDArray[Any], features: Sequence[Column]) -> pd.DataFrame:
    """A copy of `frame` whose features' missing cells are taken from the numeric forms `values`."""
    frame, features = as_pandas(frame), used(features)
    values = _require_shape(values, len(frame), features)
    reader, filled = _reader(frame), frame.copy()
    as_they_are = [replace(column, lost_level=None) for column in features]
    gaps = np.isnan(reader.read(as_they_are, None).values) & ~np.isnan(values)
    positions = reader.positions(features)
    for place in np.flatnonzero(gaps.any(0)).tolist():
        j, column, rows = positions[place], features[place], gaps[:, place]
        cells = series.filled(frame.iloc[:, j], reader.source(j), rows, values[rows, place], column)
        filled.isetitem(j, cells)
    return filled


def frame_bytes(frame: Any) -> bytes:
    """A frame as bytes for a model file, from which `read_frame` gets the same table."""
    return series.to_bytes(as_pandas(frame))


def frame_from_bytes(data: bytes) -> pd.DataFrame:
    """The frame that `frame_bytes` wrote. Its rows are numbered from 0."""
    return series.from_bytes(data)


def _require_shape(values: NDArray[Any], n_rows: int, features: Sequence[Column]) -> NDArray[Any]:
    values = np.asarray(values)
    if values.shape != (expected := (n_rows, len(features))):
        raise ValueError(f"values of shape {values.shape}, expected {expected}")
    return values
