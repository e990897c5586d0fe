"""A table's rows, handed to a learner one scaled batch at a time."""

import copy
import zlib
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurolcs.neural.devices.distributed import ALONE
from neurolcs.neural.engine.niches import Batch
from neurolcs.neural.inputs.columns import Scaling
from neurolcs.neural.inputs.matrix import BLOCK_CELLS, Matrix
from neurolcs.neural.inputs.near_copies import first_near_copies
from neurolcs.neural.inputs.sparse import SparseRows, Values
from neurolcs.resources import free_memory

_CPU_RESIDENT = 2**28  # bytes; a larger table is scaled batch by batch


class Rows:
    """Scaled float32 batches of `matrix` on `device`, which holds them all if it easily can.

    `targets`, (n, O), are outputs to predict.
    """

    def __init__(
        self,
        matrix: Matrix,
        scaling: Scaling,
        device: torch.device,
        targets: NDArray[Any] | None = None,
    ) -> None:
        self.matrix, self.scaling, self.device = matrix, scaling, device
        self.n_columns, self.has_missing = scaling.n_inputs, False
        self.targets = None if targets is None else torch.tensor(targets).to(device)
        self.labels: NDArray[np.float64] | None = None  #: (n, T) that are to shape an embedding
        self.wants_layout = True  #: False if they get an embedding from elsewhere
        self.weights: Tensor | None = None  #: (n,) each distinct row's copies, if they differ
        self.team = ALONE  #: the ranks that hold these same rows, and learn from them together
        self.own: Rows | None = None  #: this rank's shard, if these are only a sample
        if shard := matrix.shard:
            self.own = shard.team.guarded(lambda: Rows(shard.matrix, scaling, device))
        self._places: Tensor | None = None  # (n,) where that view's rows are in `matrix`
        self._resident: Tensor | None = None
        room = free_memory(device) / 3 if device.type == "cuda" else _CPU_RESIDENT
        if 4 * matrix.n_rows * self.n_columns <= room:
            shape = matrix.n_rows, self.n_columns
            self._resident = torch.empty(shape, dtype=torch.float32, device=device)
        hashes, start = np.empty(matrix.n_rows, np.uint64), 0
        for block in matrix.tensors():
            part = slice(start, start := start + len(block))
            x = scaling.apply(block).float()
            self.has_missing = self.has_missing or bool(x.sum().isnan())
            hashes[part] = row_hashes(x)
            if self._resident is not None:
                self._resident[part] = x.to(device)
        self.hashes = hashes
        #: (n,) for each row, the place of its first copy or near copy; None if none is repeated
        self.first_copy = self._with_near_copies(first_copies(hashes))

    def __len__(self) -> int:
        return int(self.matrix.n_rows if self._places is None else len(self._places))

    def distinct(self) -> Self:
        """One copy of each row, weighted by its number of copies, with their mean target.

        Copies would otherwise be each other's neighbours, and be held out beside their twins.
        """
        if self.first_copy is None:
            return self
        places, group, counts = np.unique(self.first_copy, return_inverse=True, return_counts=True)
        view = copy.copy(self)
        view.first_copy, view._places = None, torch.from_numpy(places).to(self.device)
        if counts.min() < counts.max():
            view.weights = torch.from_numpy(counts).to(self.device)
        if self.targets is not None:
            view.targets = _mean_targets(self.targets.cpu(), group, counts).to(self.device)
        return view

    def take(self, index: Tensor) -> Tensor:
        """(B, D): the rows at `index`, (B,), with NaN for missing values."""
        index = index if self._places is None else self._places[index]
        if self._resident is not None:
            return self._resident.index_select(0, index)
        parts = index.cpu().split(max(1, BLOCK_CELLS // self.matrix.row_size))
        blocks = (self.matrix.values(part.numpy()) for part in parts)
        return torch.cat([self.scaling.apply(block).float().to(self.device) for block in blocks])

    def batch(self, index: Tensor) -> Batch:
        """The rows at `index` and their targets."""
        x, targets = self.take(index), self.targets
        return Batch(x, x[:, :0] if targets is None else targets[index])

    def without_repeats(self, index: Tensor) -> Tensor:
        """`index`, less the rows that repeat an earlier row of the table."""
        if self.first_copy is None:
            return index
        return index[torch.from_numpy(self.first_copy).to(self.device)[index] == index]

    def checksum(self) -> int:
        """Of the targets, and of rows spread evenly through the table."""
        count = min(len(self), max(1, 16 * BLOCK_CELLS // self.matrix.n_columns))
        rows = self.matrix.read(np.linspace(0, len(self) - 1, count, dtype=int))
        y = self.labels if self.targets is None else self.targets.cpu().numpy()
        start = self.matrix.n_whole % 2**32 if self.matrix.shard else len(self)
        return zlib.crc32(rows.data, zlib.crc32(b"" if y is None else y.tobytes(), start))

    def _with_near_copies(self, first: NDArray[np.intp] | None) -> NDArray[np.intp] | None:
        """Near copies must have near outputs too: otherwise what parts them may be the signal."""

        def read(index: NDArray[np.intp]) -> Tensor:
            batch = self.batch(torch.from_numpy(index).to(self.device))
            return torch.cat([batch.x, batch.targets], 1).cpu().nan_to_num_(0.0)

        places = np.arange(len(self)) if first is None else np.unique(first)
        near = first_near_copies(read, places, read(places[:1]).shape[1])
        if near is None:
            return first
        return near if first is None else near[np.searchsorted(places, first)]


def row_hashes(x: Values) -> NDArray[np.uint64]:
    """(B,): a 64-bit hash of each row, as a random linear form of its cells' bits."""
    if isinstance(x, SparseRows):
        bits = np.nan_to_num(x.cells.data, nan=np.inf).astype(np.float32).view(np.uint32)
        return x.row_sums((bits ^ (bits >> 16)) * _factors(x.shape[1])[x.cells.indices])
    cells = (x.nan_to_num(torch.inf) + 0.0).cpu().contiguous()  # -0.0 becomes 0.0
    bits = cells.numpy().view(np.uint32)
    return np.einsum("ij,j->i", bits ^ (bits >> 16), _factors(bits.shape[1]))


def _factors(count: int) -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def first_copies(hashes: NDArray[np.uint64]) -> NDArray[np.intp] | None:
    ordered = np.sort(hashes)
    if (ordered[1:] != ordered[:-1]).all():
        return None
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    return first[group]


def _mean_targets(targets: Tensor, group: NDArray[np.intp], counts: NDArray[np.intp]) -> Tensor:
    """Each group's mean outputs, which least squares can't tell from its rows."""
    sums = torch.zeros(len(counts), targets.shape[1], dtype=torch.float64)
    sums.index_add_(0, torch.from_numpy(group), targets.double())
    return (sums / torch.from_numpy(counts)[:, None]).to(targets.dtype)
