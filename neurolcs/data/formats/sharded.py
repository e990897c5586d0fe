"""Several Parquet files, or several .npy files, laid end to end as if they were one."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from numpy.typing import NDArray

from neurolcs.data import limits, names, series, spool
from neurolcs.data.formats import arrays, parquet
from neurolcs.data.formats.grids import Body, Piece
from neurolcs.data.numerals import Cells, is_measure

_READ_AHEAD = 8  # columns are read together up to a large array's size over this: text unpacks


class Stretch(NamedTuple):
    """Some rows of one shard."""

    path: Path
    rows: slice

    @property
    def n_rows(self) -> int:
        return int(self.rows.stop - self.rows.start)


def is_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def count_rows(path: Path) -> int:
    """From the file's header."""
    with _naming(path):
        if is_array(path):
            return len(np.atleast_1d(arrays.map_array(path)))
        with limits.opening("Parquet"):
            return int(pyarrow.parquet.read_metadata(path).num_rows)


@dataclass(frozen=True)
class ArrayShards:
    """The shape of every shard's rows, and the type that holds all their values."""

    row_shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def survey(cls, stretches: Sequence[Stretch]) -> Self:
        shapes, types = {}, set()
        for path, _ in stretches:
            with _naming(path):
                arrays.require_usable(array := arrays.map_array(path))
            shapes[path.name] = array.shape[1:]
            types.add(array.dtype)
        first, shape = next(iter(shapes.items()))
        for name, own in shapes.items():
            if arrays.long_sides(own) != arrays.long_sides(shape):
                raise ValueError(
                    f"{name} has rows of shape {own}, but {first} has {shape}: "
                    "save every shard with the same sides, in the same order"
                )
        return cls(shape or (1,), np.result_type(*types))

    @property
    def width(self) -> int:
        return math.prod(self.row_shape)

    def column(self, stretches: Sequence[Stretch], j: int) -> NDArray[Any]:
        """One column of the flattened rows."""
        place: Any = (slice(None), *np.unravel_index(j, self.row_shape))
        parts = [np.array(self._rows(stretch)[place]) for stretch in stretches]
        return arrays.flattened(np.concatenate(parts, dtype=self.dtype)).values[:, 0]

    def matrix(self, stretches: Sequence[Stretch]) -> arrays.FileMatrix:
        """One stretch stays in its file if it can. Several are copied to a temporary one."""
        if len(stretches) == 1 and (rows := self._rows(stretches[0])).dtype == self.dtype:
            return arrays.flattened(rows)
        blocks = (
            rows[block].astype(self.dtype, copy=False).reshape(-1, self.width)
            for rows in map(self._rows, stretches)
            for block in spool.blocks(len(rows), self.width)
        )
        return arrays.flattened(spool.stacked(blocks).reshape(-1, *self.row_shape))

    def _rows(self, stretch: Stretch) -> NDArray[Any]:
        with _naming(stretch.path):
            return arrays.map_array(stretch.path)[stretch.rows].reshape(-1, *self.row_shape)


@dataclass(frozen=True)
class ParquetShards:
    """The columns that the shards have, in the first one's order, each in a type that suits all."""

    titles: list[str]
    keys: list[str]  #: the titles, made unique
    types: list[pa.DataType]
    index: list[str]  #: the columns that pandas wrote its index to
    n_bytes: int

    @classmethod
    def survey(cls, stretches: Sequence[Stretch]) -> Self:
        titles: dict[str, str] = {}
        types: dict[str, dict[pa.DataType, None]] = {}
        held: dict[str, frozenset[str]] = {}
        index: set[str] = set()
        n_bytes = 0
        for path, _ in stretches:
            with _naming(path), parquet.open_columns(path) as stored:
                keys = names.unique(stored.titles)
                titles |= zip(keys, stored.titles, strict=True)
                for key, cells in zip(keys, stored.empty, strict=True):
                    types.setdefault(key, {})[cells.type] = None
                index.update(name for name in stored.index_names if isinstance(name, str))
                n_bytes += stored.n_bytes
            if (own := frozenset(keys)) not in held.values():
                held[path.name] = own
        shared = _shared_columns(held, index)
        keys = [key for key in titles if key in shared]
        common = [_common_type(key, list(types[key]), stretches) for key in keys]
        return cls([titles[key] for key in keys], keys, common, sorted(index), n_bytes)

    def body(self, stretches: Sequence[Stretch]) -> Body:
        """The table of these rows, whose columns are read when they are asked for."""
        columns = _JoinedColumns(self, stretches)
        rows, blank = np.arange(columns.n_rows), np.zeros(columns.n_rows, bool)
        return Body(self.titles, columns, rows, blank, index=self.index, stream=columns)


class _JoinedColumns(Sequence[Cells]):
    """Opening every shard is slow, so the next few columns come with one that is asked for."""

    def __init__(self, shards: ParquetShards, stretches: Sequence[Stretch]) -> None:
        self._keys, self._types, self._stretches = shards.keys, shards.types, stretches
        self.n_rows = sum(stretch.n_rows for stretch in stretches)
        self.empty = [pa.chunked_array([], kind) for kind in shards.types]
        self._at_once = max(1, limits.large_size() * len(self) // (_READ_AHEAD * shards.n_bytes))
        self._last: dict[int, Cells] = {}

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, j: Any) -> Any:
        if j not in self._last:
            self._last, chosen = {}, range(range(len(self))[j], len(self))[: self._at_once]
            columns = _read_whole(self._stretches, [self._keys[k] for k in chosen])
            for k, parts in zip(chosen, columns, strict=True):
                self._last[k] = _with_one_dictionary(series.joined(parts, self._types[k]))
        return self._last[j]

    def pieces(self, chosen: Sequence[int]) -> Iterator[Piece]:
        done = 0
        for stretch in self._stretches:
            start, stop = stretch.rows.start, stretch.rows.stop
            with _naming(stretch.path), parquet.open_columns(stretch.path) as stored:
                places = _places(stored, [self._keys[j] for j in chosen])
                for row, left, piece in stored.pieces(places):
                    first, end = max(row, start), min(row + len(piece[0]), stop)
                    if first < end:
                        cells = [
                            series.joined([part[first - row : end - row]], self._types[j])
                            for j, part in zip(chosen[left:], piece, strict=False)
                        ]
                        yield Piece(done + first - start, left, cells)
            done += stretch.n_rows


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from error


def _places(stored: parquet.StoredColumns, keys: Sequence[str]) -> list[int]:
    places = {key: j for j, key in enumerate(names.unique(stored.titles))}
    return [places[key] for key in keys]


def _read_whole(stretches: Sequence[Stretch], keys: Sequence[str]) -> list[tuple[Cells, ...]]:
    """For each of the `keys`, its cells in each stretch."""
    parquet.require_column_room(sum(stretch.n_rows for stretch in stretches))
    parts = []
    for path, rows in stretches:
        with _naming(path), parquet.open_columns(path) as stored:
            parts.append([cells[rows] for cells in stored.read(_places(stored, keys))])
    return list(zip(*parts, strict=True))


def _shared_columns(held: dict[str, frozenset[str]], index: set[str]) -> frozenset[str]:
    """The columns of every shard. Only an `index` may be absent: pandas writes no plain count."""
    first, columns = next(iter(held.items()))
    for name, own in held.items():
        if odd := sorted((own ^ columns) - index):
            raise ValueError(
                f"{name} has other columns than {first}: only one has {names.listed(odd)}"
            )
    return columns.intersection(*held.values())


def _common_type(key: str, types: list[pa.DataType], stretches: Sequence[Stretch]) -> pa.DataType:
    """A shard in which a column is empty may give it any type, so odd ones are looked into."""
    if len(types) == 1:
        return types[0]
    if all(map(is_measure, types)):
        return series.common_type(types)
    (parts,) = _read_whole(stretches, [key])
    filled = series.filled_parts(parts)
    common = series.common_type([part.type for part in filled])
    # As text, a duration would be a bare count of its units.
    is_clear = len({pa.types.is_duration(part.type) for part in filled}) == 1
    try:
        series.joined(parts, common)
    except pa.ArrowException:
        is_clear = False
    if not is_clear:
        pairs = zip(parts, stretches, strict=True)
        where = {part.type: s.path.name for part, s in pairs if part.null_count < len(part)}
        held = " and ".join(f"{kind} in {name}" for kind, name in where.items())
        raise ValueError(
            f"column {names.shown(key)} holds {held}: save it with one type in every shard"
        )
    return common


def _with_one_dictionary(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Levels that differ from shard to shard are sorted, unless they are text in a given order."""
    if not pa.types.is_dictionary(kind := cells.type):
        return cells
    found = [chunk.dictionary for chunk in cells.chunks if len(chunk.dictionary)]
    is_given = kind.ordered and not is_measure(kind.value_type)
    if is_given or all(levels.equals(found[0]) for levels in found):
        return cells
    levels = pc.unique(pa.concat_arrays(found))
    return parquet.with_sorted_levels(cells.cast(kind.value_type), levels, kind.ordered)
