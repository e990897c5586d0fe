"""What a committee's linear rule and regions see of a row. Rules of tests see its columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from neurolcs.neural.embedding.alignment import by_column
from neurolcs.neural.embedding.detectors import Detectors
from neurolcs.neural.inputs.columns import Scaling
from neurolcs.neural.inputs.matrix import Matrix, SparseMatrix
from neurolcs.neural.inputs.projection import SparseScaling
from neurolcs.neural.inputs.sparse import SHORTEST, SparseRows, Values, normalised
from neurolcs.neural.inputs.survey import survey

_FEWEST_SHARING = 3  # whole rows' worth of variance that an axis must hold


@dataclass(frozen=True)
class FrontEnd:
    """Both see a table's scaled inputs, or the pooled matches of an image. Of a sparse row, the
    linear rule sees every column and regions see the leading axes, whatever the row's length."""

    scaling: Scaling
    detectors: Detectors | None = None

    @property
    def sees_columns(self) -> bool:
        """Whether each of the regions' inputs stands for one column."""
        return self.detectors is None and not self.scaling.is_projected

    def linear_inputs(self, values: Values, device: torch.device, dtype: torch.dtype) -> Values:
        """(B, D), from the numeric forms `values`, which stay as they are."""
        if isinstance(self.scaling, SparseScaling):
            x = normalised(self.scaling.whole(values))
            return x.to(device, dtype) if isinstance(x, Tensor) else x
        assert isinstance(values, Tensor)
        if self.detectors is not None:
            return self.detectors.code(self.scaling.cleaned(values)).to(dtype)
        return self.scaling.apply(values).nan_to_num(0.0).to(device, dtype)

    def summed_inputs(self, values: Values, device: torch.device, dtype: torch.dtype) -> Values:
        """(B, D) for a sparse table's second linear rule, to which twice the cells count twice."""
        assert isinstance(self.scaling, SparseScaling)
        x = self.scaling.uncompressed(values)
        return x.to(device, dtype) if isinstance(x, Tensor) else x

    def region_inputs(self, x: Values, device: torch.device, dtype: torch.dtype) -> Tensor:
        """(B, E), from the linear rule's inputs."""
        if not isinstance(self.scaling, SparseScaling):
            assert isinstance(x, Tensor)
            return x
        table = self.scaling.table if isinstance(x, SparseRows) else self.scaling.table.to(x)
        return torch.nn.functional.normalize(x @ table, eps=SHORTEST).to(device, dtype)

    def by_column(self, importance: Tensor, *, of_regions: bool = False) -> Tensor:
        """(I,): the `importance` of each input, given to the columns behind it."""
        scaling, n_columns = self.scaling, len(self.scaling.unit)
        if self.detectors is not None:  # a match belongs to no one pixel
            return importance.new_zeros(n_columns)
        if isinstance(scaling, SparseScaling) and of_regions:
            importance = importance @ scaling.axes.square().to(importance.device)
        totals = by_column(importance, scaling.owners.to(importance.device))
        return torch.nn.functional.pad(totals, (0, n_columns - len(totals)))


class FrontEndPlan(NamedTuple):
    """The choices from which a `FrontEnd` is made, once there are rows to fit it to."""

    scale: str
    detectors: Detectors | None = None

    def of(self, matrix: Matrix, seed: int) -> FrontEnd:
        if isinstance(matrix, SparseMatrix):
            return FrontEnd(
                _with_shared_axes(SparseScaling.survey(matrix, self.scale, 0, seed), matrix)
            )
        scaling = survey(matrix, self.scale, allow_missing=True, keeps_gaps=True)
        return FrontEnd(scaling, self.detectors)


def _with_shared_axes(scaling: SparseScaling, matrix: SparseMatrix) -> SparseScaling:
    """Without the axes that hold only a row or two's worth of variance.

    Such an axis mostly describes the rows that it was found from. Held-out rows are among those, so
    it would serve them far better than new rows.
    """
    blocks = (normalised(scaling.whole(block)) @ scaling.table for block in matrix.tensors())
    count = int((torch.stack([b.square().sum(0) for b in blocks]).sum(0) > _FEWEST_SHARING).sum())
    return replace(scaling, axes=scaling.axes[: max(count, 1)])


@dataclass
class Block:
    """B rows to answer for."""

    values: Values  #: (B, I) their numeric forms, in float64 on the CPU
    front_end: FrontEnd
    device: torch.device
    dtype: torch.dtype

    @cached_property
    def for_linear(self) -> Values:
        return self.front_end.linear_inputs(self.values, self.device, self.dtype)

    @cached_property
    def for_sum(self) -> Values:
        return self.front_end.summed_inputs(self.values, self.device, self.dtype)

    @cached_property
    def for_regions(self) -> Tensor:
        return self.front_end.region_inputs(self.for_linear, self.device, self.dtype)
