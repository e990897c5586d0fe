"""A table's numeric forms, read a block at a time, and what one pass over them tells."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse

from neurolcs.data import spool
from neurolcs.neural.inputs import sparse
from neurolcs.neural.inputs.shard import Shard
from neurolcs.neural.inputs.sparse import SparseRows, Values
from neurolcs.resources import require_memory

Floats = NDArray[np.float64]
LARGEST = 1e150  #: the largest magnitude whose square, summed, float64 can hold
BLOCK_CELLS = 2**19  #: made dense at once
_BLOCK_ROWS = 8192
_CPU_CELLS, _GPU_CELLS = 2**22, 2**25  # that are answered for at once
_COMMONEST = 256  # columns of a sparse table: tests on rarer ones would match too few rows


class Matrix:
    """An array, a memory map or a CSR matrix, read as fresh C-ordered float64 blocks.

    `n_levels` has each column's count of levels if it holds a category's places, and else 0.
    """

    shard: Shard | None = None  #: if it is a sample of a table that is spread over ranks

    def __init__(
        self, data: Any, names: Sequence[str] | None = None, n_levels: ArrayLike | None = None
    ) -> None:
        self.data, self.names = data, names
        self.n_rows, self.n_columns = data.shape
        self.n_levels = np.zeros(self.n_columns, int) if n_levels is None else np.array(n_levels)

    @property
    def n_whole(self) -> int:
        """The rows of the table that it stands for."""
        return int(self.shard.n_rows if self.shard else self.n_rows)

    def read(self, index: Any) -> Floats:
        block = self.data[index]
        return np.array(block.toarray() if issparse(block) else block, np.float64, order="C")

    def values(self, index: Any) -> Values:
        """The rows at `index`, unchecked, as `tensors` gives them."""
        return torch.from_numpy(self.read(index))

    def compact(self) -> Any:
        """A float64 copy of all the rows, which owes nothing to the user's array."""
        return self.read(slice(None))

    def take(self, places: NDArray[np.intp]) -> Self:
        """A copy of the rows at `places`."""
        return type(self)(self.data[places], self.names, self.n_levels)

    def only(self, columns: NDArray[np.intp]) -> "Matrix":
        """Just these `columns`, which are in rising order."""
        if len(columns) == self.n_columns:
            return self
        return Matrix(self.data[:, columns], None, self.n_levels[columns])

    def commonest_columns(self) -> NDArray[np.intp]:
        """The columns that rules may test: all of them, or a sparse table's most often filled."""
        return np.arange(self.n_columns)

    @property
    def row_size(self) -> int:
        """The cells that a row stores, on average."""
        return int(self.n_columns)

    def leading(self, count: int) -> Floats:
        """The first `count` columns."""
        return self.read((slice(None), slice(count)))

    def columns(self) -> Iterator[Floats]:
        size = max(1, 8 * BLOCK_CELLS // self.n_rows)
        for start in range(0, self.n_columns, size):
            yield from self.read((slice(None), slice(start, start + size))).T

    def spread(self, count: int) -> Self:
        """Up to `count` rows from all over the table, the same ones every time."""
        if count >= self.n_rows:
            return self
        return self.take(np.sort(np.random.default_rng(0).choice(self.n_rows, count, False)))

    def is_mostly_zeros(self) -> bool:
        """Whether a `SparseMatrix` suits it. A gap counts as a filled cell."""
        if self.n_columns < sparse.FEWEST_COLUMNS or self.n_levels.any():
            return False
        allowed = sparse.MOST_FILLED * self.n_rows * self.n_columns
        if issparse(self.data):
            return bool(np.count_nonzero(self.data.data) <= allowed)
        parts = spool.blocks(self.n_rows, self.n_columns)
        counts = accumulate(np.count_nonzero(self.data[part]) for part in parts)
        return all(count <= allowed for count in counts)

    def blocks(self, *, allow_missing: bool = True) -> Iterator[Floats]:
        """Every row in order. Raises a ValueError at a value that can't be learnt from."""
        size = max(1, min(BLOCK_CELLS // self.n_columns, _BLOCK_ROWS))
        for start in range(0, self.n_rows, size):
            block = self.read(slice(start, start + size))
            if not (block.min() >= -LARGEST and block.max() <= LARGEST):  # NaN comes here too
                bad = np.abs(block) > LARGEST if allow_missing else ~(np.abs(block) <= LARGEST)
                for row, column in np.argwhere(bad)[:1]:
                    raise ValueError(self._complaint(block[row, column], start + row, column))
            yield block

    def tensors(self, most: int = _BLOCK_ROWS, *, allow_missing: bool = True) -> Iterator[Any]:
        """As `blocks`, but as `Values`, with at most `most` rows in each."""
        for block in self.blocks(allow_missing=allow_missing):
            yield from torch.from_numpy(block).split(most)

    def check(self, *, allow_missing: bool = True) -> None:
        """Raise a ValueError that names the first cell which can't be learnt from, if any."""
        for _ in self.tensors(allow_missing=allow_missing):
            pass

    def tensors_on(self, device: torch.device, *, allow_missing: bool = True) -> Iterator[Any]:
        """As `tensors`, in larger blocks, which stay in float32 if that holds their values.

        A GPU checks them itself.
        """
        size = min(_CPU_CELLS // self.n_columns, _BLOCK_ROWS)
        size = max(1, size if device.type == "cpu" else _GPU_CELLS // self.n_columns)
        kind = np.float32 if np.can_cast(self.data.dtype, np.float32) else np.float64
        most = min(LARGEST, float(np.finfo(kind).max))
        for start in range(0, self.n_rows, size):
            part = self.data[start : start + size]
            part = np.array(part.toarray() if issparse(part) else part, kind, order="C")
            low, high = (block := torch.from_numpy(part).to(device)).aminmax()
            is_plain = (low >= -most) & (high <= most)  # and so without NaN
            if not is_plain and (not allow_missing or (block.abs() > most).any()):
                self.check(allow_missing=allow_missing)
            yield block

    def scaled_on(self, device: torch.device) -> torch.device:
        """Where `tensors_on(device)` leaves its blocks, and so where their scaling must be."""
        return device

    @property
    def dtype(self) -> torch.dtype:
        """What its rows are answered in."""
        return torch.float32 if self.data.dtype == np.float32 else torch.float64

    def _complaint(self, value: float, row: int, column: int) -> str:
        place = f"column {column if self.names is None else repr(self.names[column])}, row {row}"
        if np.isnan(value):
            return f"NaN in {place}: this model takes no missing values"
        what = "infinity" if np.isinf(value) else f"{value:g}"
        return f"{what} in {place}: values must lie within ±{LARGEST:g}"


class SparseMatrix(Matrix):
    """A table that is mostly zeros, however it is stored. `tensors` gives `SparseRows`."""

    def values(self, index: Any) -> SparseRows:
        return SparseRows(sparse.as_csr(self.data[index]))

    def compact(self) -> Any:
        return sparse.stacked([block.cells for block in self.tensors()] or [self.values([]).cells])

    def tensors_on(self, device: torch.device, *, allow_missing: bool = True) -> Iterator[Any]:
        return self.tensors()

    def scaled_on(self, device: torch.device) -> torch.device:
        """Its rows are projected on the CPU, which leaves little to send."""
        return torch.device("cpu")

    def commonest_columns(self) -> NDArray[np.intp]:
        counts = sum(block.column_sums() for block in self.tensors())
        return np.sort(np.argsort(-counts, stable=True)[:_COMMONEST])

    @property
    def row_size(self) -> int:
        return (
            1 + self.data.nnz // max(self.n_rows, 1) if issparse(self.data) else int(self.n_columns)
        )

    def tensors(self, most: int = _BLOCK_ROWS, *, allow_missing: bool = True) -> Iterator[Any]:
        size = max(1, min(8 * BLOCK_CELLS // max(self.row_size, 1), most))
        for start in range(0, self.n_rows, size):
            block = self.values(slice(start, start + size))
            cells = block.cells
            for place in np.flatnonzero(np.abs(cells.data) > LARGEST)[:1]:
                row = start + np.searchsorted(cells.indptr, place, "right") - 1
                raise ValueError(self._complaint(cells.data[place], row, cells.indices[place]))
            yield block


class Statistics:
    """Each column's count, range, mean and variance over its observed cells, from one pass."""

    def __init__(self, blocks: Iterable[Floats], n_columns: int) -> None:
        self.low, self.high = np.full(n_columns, np.inf), np.full(n_columns, -np.inf)
        count, mean, scatter = np.zeros((3, n_columns))
        for block in blocks:
            self.low = np.fmin(self.low, np.fmin.reduce(block))
            self.high = np.fmax(self.high, np.fmax.reduce(block))
            missing = np.isnan(block)
            seen = np.full(n_columns, len(block))
            if gaps := bool(missing.any()):
                seen -= missing.sum(0)
                block[missing] = 0
            block_mean = block.sum(0) / np.maximum(seen, 1)
            block -= block_mean
            if gaps:
                block[missing] = 0
            # Chan's formula for joining two groups' scatter, which loses no precision.
            share, shift = seen / np.maximum(count + seen, 1), block_mean - mean
            scatter += np.einsum("ij,ij->j", block, block) + shift**2 * count * share
            mean += shift * share
            count += seen
        self._conclude(count, mean, scatter)

    @classmethod
    def of(cls, matrix: Matrix, blocks: Callable[[Matrix], Iterable[Floats]]) -> Self:
        """Of the `blocks` of the whole table that `matrix` stands for."""
        if (shard := matrix.shard) is None:
            return cls(blocks(matrix), matrix.n_columns)
        parts = shard.team.each(lambda: vars(cls(blocks(shard.matrix), matrix.n_columns)))
        count, low, high, mean, variance = (
            np.stack([part[name] for part in parts])
            for name in ("count", "low", "high", "mean", "variance")
        )
        whole, centre = cls((), matrix.n_columns), (count * mean).sum(0) / count.sum(0).clip(1)
        whole.low = np.where(count > 0, low, np.inf).min(0)
        whole.high = np.where(count > 0, high, -np.inf).max(0)
        whole._conclude(count.sum(0), centre, (count * (variance + (mean - centre) ** 2)).sum(0))
        return whole

    def _conclude(self, count: Floats, mean: Floats, scatter: Floats) -> None:
        self.low[count == 0] = self.high[count == 0] = 0
        self.count, self.varies = count, (self.high > self.low) & (scatter > 0)
        self.mean = np.where(self.varies, mean, self.low)
        self.variance = np.where(self.varies, scatter / np.maximum(count, 1), 0)


def gather(blocks: Iterable[NDArray[Any]], n_rows: int) -> NDArray[Any]:
    """The `n_rows` rows of `blocks` as one array, without holding them twice."""
    result, start = np.empty(0), 0
    for block in blocks:
        if start == 0:
            size, cpu = n_rows * block[:1].nbytes, torch.device("cpu")
            require_memory(size, "the result", "pass fewer rows at a time", cpu)
            result = np.empty((n_rows, *block.shape[1:]), block.dtype)
        result[start : start + len(block)] = block
        start += len(block)
    return result
