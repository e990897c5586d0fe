"""A stream's first rows, kept until they are enough to fix its columns and their scale."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.sparse import issparse
from torch import Tensor

from neurolcs.data.frames import frame_bytes, frame_from_bytes
from neurolcs.estimators.neural.header import Header
from neurolcs.neural.inputs.sparse import restored_rows, saved_rows, stacked

STEADY_ROWS = 300  #: more would judge rare levels better, and keep a stream unsteady for longer
#: The same for sparse rows and images, whose axes are fixed by their first rows.
STEADY_ROWS_FOR_AXES = 4096
_FEWEST_ROWS = 32  # until then, every call restarts the model
_GROWTH = 1.5  # of the rows between later restarts: less costs more time


@dataclass(frozen=True)
class EarlyRows:
    rows: Any  #: a DataFrame, an array of numbers, or a CSR matrix
    targets: NDArray[Any] | None
    n_started: int  #: how many of them the model last started on

    @classmethod
    def of(cls, rows: Any, targets: NDArray[Any] | None) -> Self:
        return cls(rows.copy(), None if targets is None else targets.copy(), rows.shape[0])

    def extended(self, rows: Any, targets: NDArray[Any] | None) -> Self:
        if targets is not None:
            earlier = self.targets
            if earlier is None:
                earlier = np.full((self.rows.shape[0], targets.shape[1]), np.nan)
            elif earlier.shape[1] != targets.shape[1]:
                raise ValueError(f"y has {targets.shape[1]} columns, but it had {earlier.shape[1]}")
            targets = np.concatenate([earlier, targets])
        if isinstance(rows, pd.DataFrame):
            rows = pd.concat([self.rows, rows], ignore_index=True)
        else:
            rows = stacked([self.rows, rows])
        return replace(self, rows=rows, targets=targets)

    def calls_for_restart(self, steady: int) -> bool:
        """`steady` rows are enough."""
        count = self.rows.shape[0]
        return count <= _FEWEST_ROWS or count >= min(_GROWTH * self.n_started, steady)

    def restarted(self, steady: int) -> Self | None:
        """What is left to keep, once the model has started again on these rows."""
        count = self.rows.shape[0]
        return replace(self, n_started=count) if count < steady else None

    def saved(self) -> dict[str, Tensor]:
        arrays: dict[str, Any] = {"early.n_started": self.n_started}
        if isinstance(self.rows, pd.DataFrame):
            arrays["early.frame"] = np.frombuffer(frame_bytes(self.rows), np.uint8)
        else:
            arrays.update(saved_rows(self.rows, "early.rows"))
        if self.targets is not None:
            arrays["early.targets"] = self.targets
        return {name: torch.tensor(array) for name, array in arrays.items()}

    @classmethod
    def from_saved(cls, tensors: dict[str, Tensor], header: Header) -> Self | None:
        if "early.n_started" not in tensors:
            return None
        if "early.frame" in tensors:
            rows = frame_from_bytes(tensors["early.frame"].numpy().tobytes())
        else:
            rows = restored_rows(tensors, "early.rows")
        if header.inputs is not None and not issparse(rows):
            rows = pd.DataFrame(rows).set_axis(header.inputs, axis=1)
        targets = tensors["early.targets"].numpy() if "early.targets" in tensors else None
        return cls(rows, targets, int(tensors["early.n_started"]))
