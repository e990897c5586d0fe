"""Reading a folder of Parquet or .npy shards as one table, or one reader's part of it.

A few rows can't tell a category from ids, or which of two numbers is the month. So the first
reader judges each column on the rows of all shards, and then each reads its own rows that way.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from neurolcs.data import names
from neurolcs.data.formats.sharded import ArrayShards, ParquetShards, Stretch, count_rows, is_array
from neurolcs.data.grid_selection import judge_grid, select_from_grid
from neurolcs.data.matrix_selection import judge_matrix, select_from_matrix
from neurolcs.data.options import ReadOptions
from neurolcs.data.selection import Judgement, Request
from neurolcs.data.table import Table

T = TypeVar("T")
_SUFFIXES = (".parquet", ".pq", ".npy")
# How far a cut between readers may move to the end of a file, as a share of a reader's rows.
# Further has fewer files read twice, and deals less evenly.
_SLACK = 0.1
_CELL_ROW = re.compile(r"\brow (\d+)(?=, column )")  # as every message about a cell names its row


class Readers(Protocol):
    """The processes that read a folder together."""

    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...

    def each(self, work: Callable[[], T]) -> list[T]:
        """What `work()` gives in each of them."""

    def first(self, work: Callable[[], T]) -> T:
        """What `work()` gives in the first, which alone does it."""

    def guarded(self, work: Callable[[], T]) -> T:
        """What `work()` gives in this one, once it has succeeded in all."""


def read_shards(
    folder: Path,
    readers: Readers,
    *,
    label: str | None = None,
    ignore: Sequence[str] = (),
    options: ReadOptions | None = None,
) -> Table:
    """This reader's rows of what `read_table` would give if `folder` were one file."""
    listings = readers.each(lambda: {path.name: _count_rows(path) for path in _shards_in(folder)})
    if any(listing != listings[0] for listing in listings):
        raise ValueError(f"{folder} does not hold the same shards for every process")
    sizes = {folder / name: count for name, count in listings[0].items()}
    if (total := sum(sizes.values())) < readers.size:
        raise ValueError(f"{folder} has {names.counted(total, 'row')}, too few for each process")
    request = Request(label, ignore, None, options or ReadOptions())
    shards, judgement = readers.first(lambda: _judge(deal(sizes, 1)[0], request))
    own, request = deal(sizes, readers.size)[readers.rank], replace(request, judgement=judgement)
    return readers.guarded(lambda: _read(shards, own, request))


def deal(sizes: dict[Path, int], n_readers: int) -> list[list[Stretch]]:
    """Each reader's stretches of the files, which have `sizes` rows. They keep the rows' order."""
    ends = np.cumsum([0, *sizes.values()])
    cuts = np.arange(n_readers + 1) * ends[-1] // n_readers
    nearest = ends[np.abs(ends - cuts[:, None]).argmin(1)]
    cuts = np.where(np.abs(nearest - cuts) <= _SLACK * ends[-1] / n_readers, nearest, cuts)
    dealt: list[list[Stretch]] = [[] for _ in range(n_readers)]
    for (path, size), start in zip(sizes.items(), ends, strict=False):
        edges = (cuts - start).clip(0, size).tolist()
        for stretches, first, last in zip(dealt, edges, edges[1:], strict=False):
            stretches += [Stretch(path, slice(first, last))] if last > first else []
    return dealt


def _shards_in(folder: Path) -> list[Path]:
    """By name, with part-2 before part-10. Names that start with "." or "_" are bookkeeping."""

    def numbered(path: Path) -> list[str | int]:
        return [int(s) if j % 2 else s for j, s in enumerate(re.split(r"(\d+)", path.name))]

    paths = [p for p in folder.iterdir() if p.suffix.lower() in _SUFFIXES and p.name[0] not in "._"]
    if not paths:
        raise ValueError(f"{folder} is a folder, and holds no .parquet or .npy files")
    if len({is_array(path) for path in paths}) > 1:
        raise ValueError(f"{folder} holds both Parquet and .npy files: keep one kind in it")
    return sorted(sorted(paths), key=numbered)


def _count_rows(path: Path) -> int:
    with _naming_shards(path.parent, []):
        return count_rows(path)


def _judge(
    stretches: Sequence[Stretch], request: Request
) -> tuple[ArrayShards | ParquetShards, Judgement]:
    with _naming_shards(stretches[0].path.parent, stretches):
        if not is_array(stretches[0].path):
            files = ParquetShards.survey(stretches)
            return files, judge_grid(files.body(stretches), request)
        arrays = ArrayShards.survey(stretches)
        shape = sum(stretch.n_rows for stretch in stretches), arrays.width
        return arrays, judge_matrix(shape, lambda j: arrays.column(stretches, j), request)


def _read(
    shards: ArrayShards | ParquetShards, stretches: Sequence[Stretch], request: Request
) -> Table:
    with _naming_shards(stretches[0].path.parent, stretches):
        if isinstance(shards, ArrayShards):
            return select_from_matrix(shards.matrix(stretches), request)
        return select_from_grid(shards.body(stretches), request)


@contextmanager
def _naming_shards(folder: Path, stretches: Sequence[Stretch]) -> Iterator[None]:
    """Give an error its folder, and turn a row among the `stretches` into a row of one shard."""

    def in_shard(found: re.Match[str]) -> str:
        row = int(found[1])
        for stretch in stretches:
            if row <= stretch.n_rows:
                return f"{stretch.path.name}, row {stretch.rows.start + row}"
            row -= stretch.n_rows
        return found[0]

    try:
        yield
    except ValueError as error:
        message = " ".join(str(error).splitlines())
        raise ValueError(f"{folder}: {_CELL_ROW.sub(in_shard, message)}") from error
