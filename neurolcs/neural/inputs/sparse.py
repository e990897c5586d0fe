"""Tables that are wide and mostly zeros, whose time and memory follow the cells that are not."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

#: A table counts as sparse from this many columns, if at most this share of its cells is not zero.
#: A narrower or fuller one costs little as it is, and its rules can then see every column.
FEWEST_COLUMNS, MOST_FILLED = 256, 0.1
SHORTEST = 0.01  #: a scaled row that is shorter counts as empty, so that its gradient stays modest


class SparseRows:
    """B rows of a CSR matrix, which multiply tensors from either side as a (B, I) tensor would."""

    def __init__(self, cells: sparse.csr_array) -> None:
        self.cells, self._is_flipped = cells, False
        self._bags: dict[object, tuple[Tensor, Tensor, Tensor]] = {}  # shared with the transpose

    @property
    def shape(self) -> tuple[int, int]:
        n_rows, n_columns = self.cells.shape
        return (n_columns, n_rows) if self._is_flipped else (n_rows, n_columns)

    @property
    def T(self) -> "SparseRows":
        """The transpose, which is only for multiplying."""
        twin = SparseRows(self.cells)
        twin._is_flipped, twin._bags = not self._is_flipped, self._bags
        return twin

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Tensor | slice) -> "SparseRows":
        return SparseRows(self.cells[rows.cpu().numpy() if isinstance(rows, Tensor) else rows])

    def __matmul__(self, table: Tensor) -> Tensor:
        """(B, K) from `table`, (I, K), on its device and in its type."""
        if (key := (self._is_flipped, table.device, table.dtype)) not in self._bags:
            cells = self.cells.T.tocsr() if self._is_flipped else self.cells
            columns, starts, values = (
                torch.from_numpy(part).to(table.device)
                for part in (cells.indices, cells.indptr[:-1], cells.data)
            )
            self._bags[key] = columns, starts.to(columns.dtype), values.to(table.dtype)
        columns, starts, values = self._bags[key]
        table = table.contiguous()
        return embedding_bag(columns, table, starts, mode="sum", per_sample_weights=values)

    def __rmatmul__(self, left: Tensor) -> Tensor:
        """(..., I) from `left`, (..., B)."""
        return (self.T @ left.flatten(0, -2).T).T.contiguous().unflatten(0, left.shape[:-1])

    def with_values(self, values: NDArray[Any]) -> "SparseRows":
        """The same cells, holding `values`."""
        cells = self.cells
        return SparseRows(sparse.csr_array((values, cells.indices, cells.indptr), cells.shape))

    def row_sums(self, values: NDArray[Any]) -> NDArray[Any]:
        """(B,): the sums of `values`, which has one for each cell."""
        starts, sums = self.cells.indptr, np.zeros(len(self), values.dtype)
        is_filled = np.diff(starts) > 0
        sums[is_filled] = np.add.reduceat(values, starts[:-1][is_filled])
        return sums

    def column_sums(self, values: NDArray[Any] | None = None) -> NDArray[np.float64]:
        """(I,): the same for columns. With no `values`, the cells are counted."""
        return np.bincount(self.cells.indices, values, self.shape[1]).astype(float)


Values = Tensor | SparseRows  #: (B, I) rows


def as_csr(rows: Any) -> sparse.csr_array:
    """A float64 copy of any table, which stores each cell that is not zero once, in order."""
    cells = sparse.csr_array(rows if sparse.issparse(rows) else np.asarray(rows, float))
    cells = cells.astype(np.float64)
    cells.sum_duplicates()
    cells.eliminate_zeros()
    return cells


def normalised(x: Values) -> Values:
    """Each row with a length of 1, unless it is empty."""
    if isinstance(x, Tensor):
        return normalize(x, eps=SHORTEST)
    length = np.sqrt(x.row_sums(x.cells.data.astype(float) ** 2)).clip(min=SHORTEST)
    return x.with_values((x.cells.data / length.repeat(np.diff(x.cells.indptr))).astype(np.float32))


def columns_of(values: Values, places: Tensor) -> Tensor:
    """(B, K): the columns at `places`, dense."""
    if isinstance(values, Tensor):
        return values[:, places]
    return torch.from_numpy(values.cells[:, places.numpy()].toarray())


def mean_squares(x: Values, like: Tensor) -> Tensor:
    """(I,): of each column, on the device of `like`."""
    if isinstance(x, Tensor):
        return x.square().mean(0)
    return torch.from_numpy(x.column_sums(x.cells.data**2) / len(x)).to(like)


def stacked(parts: Sequence[Any]) -> Any:
    """Arrays one below another. If any is sparse, so is the result."""
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)


def saved_rows(rows: Any, name: str) -> Iterator[tuple[str, NDArray[Any]]]:
    """An array or a CSR matrix, as named arrays for a model file."""
    if sparse.issparse(rows):
        for part in ("data", "indices", "indptr", "shape"):
            yield f"{name}.{part}", np.asarray(getattr(rows, part))
    else:
        yield name, rows


def restored_rows(tensors: dict[str, Tensor], name: str) -> Any:
    """Undo `saved_rows`."""
    if name in tensors:
        return tensors[name].numpy()
    parts = (tensors[f"{name}.{part}"].numpy() for part in ("data", "indices", "indptr"))
    return sparse.csr_array(tuple(parts), tuple(tensors[f"{name}.shape"].tolist()))
