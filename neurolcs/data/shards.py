"""Reading a folder of Parquet or .npy shards as one table, or one reader's part of it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow.parquet
from numpy.typing import NDArray

from neurolcs.data import limits, names, spool
from neurolcs.data.columns import Column
from neurolcs.data.merging import joined_tables, merged_columns
from neurolcs.data.table import Table
from neurolcs.data.tables import read_table

T = TypeVar("T")
_SUFFIXES = (".parquet", ".pq", ".npy")
# How far a cut between readers may move to the end of a file, as a share of a reader's rows.
# Further has fewer files read twice, and deals less evenly.
_SLACK = 0.1


class Readers(Protocol):
    """The processes that read a folder together."""

    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...

    def each(self, work: Callable[[], T]) -> list[T]:
        """What `work()` gives in each of them."""

    def guarded(self, work: Callable[[], T]) -> T:
        """What `work()` gives in this one, once it has succeeded in all."""


class Piece(NamedTuple):
    path: Path
    rows: slice


class _Judged(NamedTuple):
    name: str
    columns: list[Column]
    n_rows: int


def read_shards(folder: Path, readers: Readers, **how: Any) -> Table:
    """This reader's stretch of the rows in `folder`, with the same columns as all the others'.

    `how` has the arguments of `read_table`.
    """
    listings = readers.each(lambda: {path.name: _count_rows(path) for path in _shards_in(folder)})
    if any(listing != listings[0] for listing in listings):
        raise ValueError(f"{folder} does not hold the same shards for every process")
    sizes = {folder / name: count for name, count in listings[0].items()}
    if (total := sum(sizes.values())) < readers.size:
        raise ValueError(f"{folder} has {names.counted(total, 'row')}, too few for each process")
    pieces = deal(sizes, readers.size)[readers.rank]
    table, own = readers.guarded(lambda: _read_pieces(pieces, None, how))
    judged = [shard for part in readers.each(lambda: own) for shard in part]
    _require_same_names(folder, judged)
    columns = merged_columns([shard.columns for shard in judged], [s.n_rows for s in judged])
    is_ready = all(shard.columns == columns for shard in own)
    return readers.guarded(lambda: table if is_ready else _read_pieces(pieces, columns, how)[0])


def deal(sizes: dict[Path, int], n_readers: int) -> list[list[Piece]]:
    """Each reader's pieces of the files, which have `sizes` rows. They keep the rows' order."""
    ends = np.cumsum([0, *sizes.values()])
    cuts = np.arange(n_readers + 1) * ends[-1] // n_readers
    nearest = ends[np.abs(ends - cuts[:, None]).argmin(1)]
    cuts = np.where(np.abs(nearest - cuts) <= _SLACK * ends[-1] / n_readers, nearest, cuts)
    dealt: list[list[Piece]] = [[] for _ in range(n_readers)]
    for (path, size), start in zip(sizes.items(), ends, strict=False):
        edges = (cuts - start).clip(0, size).tolist()
        for pieces, first, last in zip(dealt, edges, edges[1:], strict=False):
            pieces += [Piece(path, slice(first, last))] if last > first else []
    return dealt


def _shards_in(folder: Path) -> list[Path]:
    """By name, with part-2 before part-10. Names that start with "." or "_" are bookkeeping."""

    def numbered(path: Path) -> list[str | int]:
        return [int(s) if j % 2 else s for j, s in enumerate(re.split(r"(\d+)", path.name))]

    paths = [p for p in folder.iterdir() if p.suffix.lower() in _SUFFIXES and p.name[0] not in "._"]
    if not paths:
        raise ValueError(f"{folder} is a folder, and holds no .parquet or .npy files")
    return sorted(sorted(paths), key=numbered)


def _count_rows(path: Path) -> int:
    """From the file's header."""
    is_array = path.suffix.lower() == ".npy"
    try:
        with limits.opening("a .npy array of numbers" if is_array else "Parquet"):
            if is_array:
                return len(np.atleast_1d(np.load(path, mmap_mode="r")))
            return int(pyarrow.parquet.read_metadata(path).num_rows)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _read_pieces(
    pieces: Sequence[Piece], columns: list[Column] | None, how: dict[str, Any]
) -> tuple[Table, list[_Judged]]:
    """Memory holds one file's values at a time. Without `columns`, each file's are judged, and
    the table lacks the files that differ from the first."""
    judged: list[_Judged] = []
    parts: list[Table] = []

    def blocks() -> Iterator[NDArray[Any]]:
        for path, rows in pieces:
            table = read_table(path, features=columns, **how)
            table = table if rows == slice(0, len(table.values)) else table.rows(rows)
            judged.append(_Judged(path.name, columns or table.columns, len(table.values)))
            if judged[-1].columns == judged[0].columns:
                bare = {"values": table.values[:0].copy(), "aside": table.aside.iloc[:0].copy()}
                parts.append(replace(table, columns=judged[0].columns, **bare))
                yield table.values

    values = next(blocks()) if len(pieces) == 1 else spool.stacked(blocks())
    return joined_tables(parts, values), judged


def _require_same_names(folder: Path, judged: Sequence[_Judged]) -> None:
    first = [column.name for column in judged[0].columns]
    for shard in judged:
        if (own := [column.name for column in shard.columns]) != first:
            odd = sorted({*own} ^ {*first})
            detail = f"only one has {names.listed(odd)}" if odd else "their order differs"
            raise ValueError(
                f"{folder / shard.name} has other columns than {judged[0].name}: {detail}"
            )
