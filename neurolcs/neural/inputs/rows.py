"""A table's rows, handed to a learner one scaled batch at a time."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import issparse
from torch import Tensor

from neurolcs.neural.engine.niches import Batch
from neurolcs.neural.inputs.scaling import Floats, Scaling
from neurolcs.resources import free_memory, require_memory

LARGEST = 1e150  #: the largest magnitude whose square, summed, float64 can hold
_BLOCK = 2**19  # cells made dense at once
_CPU_RESIDENT = 2**28  # bytes; a larger table is scaled batch by batch


class Table:
    """An array, a memory map or a CSR matrix, read as fresh C-ordered float64 blocks."""

    def __init__(self, data: Any, names: Sequence[str] | None = None) -> None:
        self.data, self.names = data, names
        self.n_rows, self.n_columns = data.shape

    def read(self, index: Any) -> Floats:
        block = self.data[index]
        return np.array(block.toarray() if issparse(block) else block, np.float64, order="C")

    def blocks(self, *, allow_missing: bool = True) -> Iterator[Floats]:
        """Every row in order. Raises a ValueError at a value that can't be learnt from."""
        size = max(1, min(_BLOCK // self.n_columns, 8192))
        for start in range(0, self.n_rows, size):
            block = self.read(slice(start, start + size))
            if not (block.min() >= -LARGEST and block.max() <= LARGEST):  # NaN comes here too
                bad = np.abs(block) > LARGEST if allow_missing else ~(np.abs(block) <= LARGEST)
                for row, column in np.argwhere(bad)[:1]:
                    raise ValueError(self._complaint(block[row, column], start + row, column))
            yield block

    def _complaint(self, value: float, row: int, column: int) -> str:
        place = f"column {column if self.names is None else repr(self.names[column])}, row {row}"
        if np.isnan(value):
            return f"NaN in {place}: this model takes no missing values"
        what = "infinity" if np.isinf(value) else f"{value:g}"
        return f"{what} in {place}: values must lie within ±{LARGEST:g}"


class Rows:
    """Scaled float32 batches of `table` on `device`, which holds them all if it easily can."""

    def __init__(
        self,
        table: Table,
        scaling: Scaling,
        device: torch.device,
        has_missing: bool,
        targets: NDArray[Any] | None = None,
    ) -> None:
        self.table, self.scaling, self.device = table, scaling, device
        self.has_missing = has_missing
        self.n_columns = table.n_columns if scaling.basis is None else len(scaling.basis)
        self.targets = None if targets is None else torch.tensor(targets).to(device)
        self._resident: Tensor | None = None
        room = free_memory(device) / 3 if device.type == "cuda" else _CPU_RESIDENT
        if 4 * table.n_rows * table.n_columns <= room and not issparse(table.data):
            self._resident = torch.empty(
                table.n_rows, self.n_columns, dtype=torch.float32, device=device
            )
            start = 0
            for block in table.blocks():
                self._resident[start : start + len(block)] = self._scale(block)
                start += len(block)

    def __len__(self) -> int:
        return int(self.table.n_rows)

    def take(self, index: Tensor) -> Tensor:
        """(B, I): the rows at `index`, (B,), with NaN for missing values."""
        if self._resident is not None:
            return self._resident.index_select(0, index)
        parts = index.cpu().split(max(1, _BLOCK // self.table.n_columns))
        return torch.cat([self._scale(self.table.read(part.numpy())) for part in parts])

    def batch(self, index: Tensor) -> Batch:
        """The rows at `index`, with their targets if those are rows of outputs, not labels."""
        x, targets = self.take(index), self.targets
        return Batch(x, x[:, :0] if targets is None or targets.ndim == 1 else targets[index])

    def checksum(self) -> int:
        """Of the targets, and of rows spread evenly through the table."""
        count = min(len(self), max(1, 16 * _BLOCK // self.table.n_columns))
        rows = self.table.read(np.linspace(0, len(self) - 1, count, dtype=int))
        targets = b"" if self.targets is None else self.targets.cpu().numpy().tobytes()
        return zlib.crc32(rows.data, zlib.crc32(targets, len(self)))

    def targets_at(self, index: Tensor) -> Tensor | None:
        return None if self.targets is None else self.targets[index]

    def _scale(self, block: Floats) -> Tensor:
        return torch.from_numpy(self.scaling.apply(block)).float().to(self.device)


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
