"""Keeping what is large in a temporary file, which is mapped into memory and has no name."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from neurolcs.data import limits
from neurolcs.data.numerals import Cells

BLOCK_CELLS = 2**21
# A block of this shape is turned around within the processor's cache. With a power of two for its
# rows, its columns would compete for the same few lines there.
_CACHED_ROWS, _CACHED_COLUMNS = 4008, 32
OTHER_COLUMNS = "every batch must have the first one's columns, in its order"


def blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Runs of rows that are small enough to copy."""
    step = max(1, BLOCK_CELLS // max(width, 1))
    return (slice(start, start + step) for start in range(0, n_rows, step))


def matrix(n_rows: int, width: int, dtype: DTypeLike) -> NDArray[Any]:
    """An empty C-ordered matrix: in memory, or if it is large, in a temporary file."""
    if not limits.is_large(n_bytes := n_rows * width * np.dtype(dtype).itemsize):
        return np.empty((n_rows, width), dtype)
    _require_disk(n_bytes)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.dtype(dtype), "w+", shape=(n_rows, width))


def fill(values: NDArray[Any], columns: Sequence[NDArray[Any]]) -> None:
    """Lay `columns` side by side in the C-ordered matrix `values`."""
    for start in range(0, len(values), _CACHED_ROWS):
        block = slice(start, start + _CACHED_ROWS)
        for left in range(0, len(columns), _CACHED_COLUMNS):
            some = slice(left, left + _CACHED_COLUMNS)
            values[block, some] = np.array([column[block] for column in columns[some]]).T


def converted(array: NDArray[Any], convert: Callable[[NDArray[Any]], NDArray[Any]]) -> NDArray[Any]:
    """`convert(array)` as a `matrix`, where `convert` makes one row of each row it is given."""
    first = convert(array[:1])
    result = matrix(len(array), first.shape[1], first.dtype)
    for rows in blocks(len(array), array[:1].size):
        result[rows] = convert(array[rows])
    return result


def stacked(blocks: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """Matrices of one width, one below another in a temporary file, in a type that holds them all.

    With no blocks at all, its shape is (0, 0).
    """
    runs: list[tuple[np.dtype[Any], int]] = []  # the type and the count of rows of each block
    width = 0
    with tempfile.TemporaryFile() as file:
        for block in blocks:
            if block.ndim != 2 or (runs and block.shape[1] != width):
                raise ValueError(OTHER_COLUMNS)
            width = block.shape[1]
            runs.append((block.dtype, len(block)))
            _require_disk(block.nbytes)
            file.write(np.ascontiguousarray(block).reshape(-1).view(np.uint8).data)
        n_rows, types = sum(count for _, count in runs), {kind for kind, count in runs if count}
        if not n_rows * width:
            return np.empty((n_rows, width))
        file.flush()
        written = np.memmap(file, np.uint8, "r+")
    if len(types) == 1:
        return written.view(types.pop()).reshape(n_rows, width)
    result, row, start = matrix(n_rows, width, np.result_type(*types)), 0, 0
    for kind, count in runs:
        end = start + count * width * kind.itemsize
        result[row : row + count] = written[start:end].view(kind).reshape(count, width)
        row, start = row + count, end
    return result


def _require_disk(n_bytes: int) -> None:
    folder = tempfile.gettempdir()
    if n_bytes > (free := shutil.disk_usage(folder).free):  # a full disk would crash the process
        raise ValueError(
            f"reading it needs {n_bytes / 1e9:,.1f} GB in {folder}, which has "
            f"{free / 1e9:,.1f} GB free: name another folder in the variable TMPDIR"
        )


class Shelf(ExitStack):
    """Holds columns of cells. Once they have grown large, the rest go to a temporary file.

    Fill it and ask for `everything` inside a `with` block. What that gives outlives the block.
    """

    def __init__(self) -> None:
        super().__init__()
        self._held: list[Cells] = []
        self._n_bytes = 0
        self._file: IO[bytes] | None = None
        self._starts: list[int] = []

    def put(self, cells: Cells) -> None:
        if self._file is None and not limits.is_large(self._n_bytes):
            self._held.append(cells)
            self._n_bytes += cells.nbytes
            return
        self._file = self._file or self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        _require_disk(cells.nbytes)
        self._starts.append(self._file.tell())
        table = pa.table({"": cells})
        with pa.ipc.new_stream(self._file, table.schema) as writer:
            writer.write_table(table)

    def everything(self) -> list[Cells]:
        """All that was put, in order."""
        if self._file is None:
            return self._held
        self._file.flush()
        whole = pa.py_buffer(np.memmap(self._file, mode="r"))
        streams = (pa.ipc.open_stream(whole[start:]) for start in self._starts)
        return self._held + [stream.read_all().column(0) for stream in streams]
