"""Keeping what is large in a temporary file, which is mapped into memory and has no name."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from neurolcs.data import limits
from neurolcs.data.numerals import Cells

BLOCK_CELLS = 2**21


def blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Runs of rows that are small enough to copy."""
    step = max(1, BLOCK_CELLS // width)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def matrix(n_rows: int, width: int, dtype: DTypeLike) -> NDArray[Any]:
    """An empty C-ordered matrix: in memory, or if it is large, in a temporary file."""
    if not limits.is_large(n_bytes := n_rows * width * np.dtype(dtype).itemsize):
        return np.empty((n_rows, width), dtype)
    folder = tempfile.gettempdir()
    if n_bytes > (free := shutil.disk_usage(folder).free):  # a full disk would crash the process
        raise ValueError(
            f"reading it needs {n_bytes / 1e9:,.1f} GB in {folder}, which has "
            f"{free / 1e9:,.1f} GB free: name another folder in the variable TMPDIR"
        )
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.dtype(dtype), "w+", shape=(n_rows, width))


def converted(array: NDArray[Any], convert: Callable[[NDArray[Any]], NDArray[Any]]) -> NDArray[Any]:
    """`convert(array)` as a `matrix`, where `convert` makes one row of each row it is given."""
    first = convert(array[:1])
    result = matrix(len(array), first.shape[1], first.dtype)
    for rows in blocks(len(array), array[:1].size):
        result[rows] = convert(array[rows])
    return result


def columns(source: Iterable[Cells]) -> list[Cells]:
    """The columns of `source`. Once they have grown large, the rest go to a temporary file."""
    remaining, held, n_bytes = iter(source), [], 0
    room = limits.large_size()
    for cells in remaining:
        held.append(cells)
        if (n_bytes := n_bytes + cells.nbytes) > room:
            return held + _mapped(remaining)
    return held


def _mapped(source: Iterable[Cells]) -> list[Cells]:
    with tempfile.TemporaryFile() as file:
        starts = []
        for cells in source:
            starts.append(file.tell())
            table = pa.table({"": cells})
            with pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)
        if not starts:
            return []
        file.flush()
        whole = pa.py_buffer(np.memmap(file, mode="r"))
    return [pa.ipc.open_stream(whole[start:]).read_all().column(0) for start in starts]
