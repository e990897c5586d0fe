"""Scalings that end in a few hundred axes, for rows too wide to show the rules as they are."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from neurolcs.caching import derived
from neurolcs.neural.conditions.subspaces import principal_axes
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.inputs.columns import REACH, Levels, Scaling, Tails
from neurolcs.neural.inputs.matrix import Floats, Matrix, SparseMatrix
from neurolcs.neural.inputs.sparse import SparseRows, Values, normalised, stacked
from neurolcs.storage import from_saved, saved_as, to_saved

MOST_PIXELS = 4096  #: values in an image that the rules see one by one
_IMAGE_AXES, _SPARSE_AXES = 256, 48  # at least. More keep finer detail, and take longer to find.
_SAMPLE_PIXELS, _SAMPLE_CELLS, _FEWEST_ROWS = 2**25, 2**23, 512  # that the axes are found from
_KNEE = 0.5  # of a column's usual value, from which more counts by its logarithm
_DOUBT = 0.5  # times the mean column's filled cells, added to each: lower gives rare ones more say


@dataclass(frozen=True)
class Projected(Scaling):
    """Rules see the inputs' coordinates along `axes`. A gap counts as its column's usual value."""

    weight_names: ClassVar[tuple[str, ...]] = ("axes",)

    axes: Tensor = saved_as("axes", kw_only=True)  #: (E, D) float32, orthonormal
    lost: Tensor = saved_as("lost", kw_only=True)  #: 0-d, the usual squared distance from them

    @classmethod
    def of(cls, scaling: Scaling, matrix: Matrix, n_hidden: int, seed: int) -> "Projected":
        """The principal axes of large images."""
        sample = matrix.spread(max(_FEWEST_ROWS, _SAMPLE_PIXELS // matrix.n_columns))
        x = torch.cat([scaling.apply(block).float().nan_to_num_(0.0) for block in sample.tensors()])
        parts = {field.name: getattr(scaling, field.name) for field in fields(scaling)}
        axes = _find_axes(x, max(_IMAGE_AXES, 2 * n_hidden), 2, seed)
        return cls(**parts, axes=axes, lost=_outside(x, axes.T).mean())

    @property
    def n_inputs(self) -> int:
        return len(self.axes)

    @property
    def is_projected(self) -> bool:
        return True

    def per_input(self, error: float) -> float:
        return (error * self.n_inputs + self.usually_outside) / len(self.owners)

    @property
    def usually_outside(self) -> float:
        return float(self.lost)

    def whole(self, x: Values) -> Values:
        """(B, D) float32: the inputs before they are projected."""
        return super().apply(x).to(self.axes.dtype).nan_to_num(0.0)

    def apply(self, x: Values, *, gaps_are_levels: bool = True) -> Tensor:
        return (self.whole(x) @ self.table).to(self.unit.dtype)

    def unprojected(self, x: Tensor) -> Tensor:
        return torch.as_tensor(self.whole(x), dtype=torch.float64)

    def lift(self, inputs: Tensor) -> Tensor:
        return (inputs.float() @ self.axes.to(inputs.device)).to(inputs.dtype)

    def outside(self, x: Values) -> Tensor:
        return _outside(self.whole(x), self.table)

    @derived
    def table(self) -> Tensor:
        """(D, E): the axes, laid out for multiplying."""
        return self.axes.T.contiguous()


@dataclass(frozen=True)
class SparseScaling(Projected):
    """Zeros stay zeros: only a column that is mostly filled has an offset. An empty one has no
    input."""

    @classmethod
    def survey(cls, matrix: SparseMatrix, mode: str, n_hidden: int, seed: int) -> "SparseScaling":
        """For "auto", a value counts by the logarithm of how many times its column's usual one it
        is. So word counts and TF-IDF come out alike.

        A column is then divided by the root of its filled cells, as in correspondence analysis,
        but with more cells added to each. Without them this would be standardising, which lets the
        rarest words drown the rest.
        """
        tails, n_rows = Tails.untouched(matrix.n_columns), matrix.n_rows
        count, size, span = _extent(matrix)
        if mode == "auto":
            tails.knee[:] = torch.from_numpy(_KNEE * size / count.clip(min=1))
        filled, (mean, square) = count / n_rows, _sums(matrix, tails.knee.numpy()) / n_rows
        offset, varies = np.where(filled > 0.5, mean, 0), span[1] > span[0]
        variance = (square - mean**2).clip(min=1e-14 * square)
        if mode == "auto":
            usual = square / filled.clip(min=1e-30)
            variance += _DOUBT * usual * (1 - filled) * filled[varies].sum() / max(varies.sum(), 1)
        elif mode == "shared":
            variance = np.full_like(variance, variance.mean())
        varies[varies.argmax()] = True  # so that there is an input
        nothing = torch.zeros(0, dtype=torch.float64)
        parts: dict[str, Any] = {
            "offset": torch.from_numpy(offset),
            "varies": torch.from_numpy(varies),
            "bounds": torch.from_numpy(np.where(span * [[1], [-1]] >= 0, 0, [[-np.inf], [np.inf]])),
            "span": torch.from_numpy(span),
            "tails": tails,
            "levels": Levels(nothing.long(), nothing, nothing),
            "mode": "sparse" if mode == "auto" else mode,
        }
        unit = torch.from_numpy(np.sqrt(np.where(varies & (variance > 0), variance, 1)))
        plain = cls(**parts, unit=unit, axes=nothing, lost=nothing)
        sample = matrix.spread(max(_FEWEST_ROWS, int(_SAMPLE_CELLS * n_rows / (1 + count.sum()))))
        whole = SparseRows(stacked([plain.whole(block).cells for block in sample.tensors()]))
        n_axes = max(_SPARSE_AXES, min(2 * n_hidden, n_hidden + 64))
        axes = _find_axes(normalised(whole), n_axes, 4, seed)  # or long texts would choose them
        length = (whole @ axes.T).double().square().mean().sqrt().clamp_min(1e-6)
        lost = _outside(whole, axes.T).mean() / length**2
        return cls(**parts, unit=unit * length, axes=axes, lost=lost)

    @cached_property
    def numbers(self) -> Tensor:
        return self.varies.nonzero()[:, 0]

    def whole(self, x: Values) -> Any:
        """`SparseRows` stay sparse."""
        if isinstance(rows := x, Tensor):
            return super().whole(x)
        places, values = rows.cells.indices, rows.cells.data
        offset, unit, knee = (part.numpy() for part in (self.offset, self.unit, self.tails.knee))
        values = np.where(np.isnan(values), offset[places], _compressed(values, knee[places]))
        cells = rows.with_values(values / unit[places]).cells
        if offset.any():
            ones = sparse.csr_array(np.ones((len(rows), 1)))
            cells = cells - ones @ sparse.csr_array((offset / unit)[None])
        rows = SparseRows(cells[:, self.numbers.numpy()])
        return rows.with_values(rows.cells.data.clip(-REACH, REACH).astype(np.float32))

    def unseen(self, x: Values) -> Tensor:
        return self.outside(x)


def export_scaling(scaling: Scaling) -> tuple[str, dict[str, Tensor]]:
    """The name of its kind, and its tensors."""
    tensors = to_saved(scaling, "scale")
    tensors |= {} if scaling.basis is None else {"scale.basis": scaling.basis}
    return next(name for name, kind in _KINDS.items() if type(scaling) is kind), tensors


def restore_scaling(kind: str, tensors: dict[str, Tensor], mode: str, keeps_gaps: bool) -> Scaling:
    given = {"mode": mode, "keeps_gaps": keeps_gaps, "basis": tensors.get("scale.basis")}
    return from_saved(_KINDS[kind], tensors, "scale", **given)


_KINDS: dict[str, type[Scaling]] = {
    "columns": Scaling,
    "projected": Projected,
    "sparse": SparseScaling,
}


def _find_axes(x: Values, count: int, passes: int, seed: int) -> Tensor:
    draws = Draws(seed, torch.device("cpu"))
    return principal_axes(x, min(count, x.shape[1]), draws, passes, spare=8).contiguous()


def _outside(x: Values, table: Tensor) -> Tensor:
    if isinstance(x, Tensor):
        length = torch.linalg.vector_norm(x, dim=1).double().square()
    else:
        length = torch.from_numpy(x.row_sums(x.cells.data.astype(float) ** 2))
    return (length - (x @ table).double().square().sum(1)).clamp_min(0)


def _compressed(values: Any, knee: Any) -> Any:
    """As `Tails.compress`, about a median of 0."""
    return np.where(knee > 0, knee * np.arcsinh(values / np.where(knee > 0, knee, 1)), values)


def _filled(matrix: SparseMatrix) -> Iterator[tuple[SparseRows, Floats]]:
    """Blocks of rows less their gaps, with their cells' values."""
    for block in matrix.tensors():
        np.nan_to_num(block.cells.data, copy=False)
        block.cells.eliminate_zeros()
        yield block, block.cells.data


def _extent(matrix: SparseMatrix) -> tuple[Floats, Floats, Floats]:
    """Each column's filled cells, the sum of their sizes, and (2, I) its range."""
    count, size = np.zeros((2, matrix.n_columns))
    span = np.outer([np.inf, -np.inf], np.ones(matrix.n_columns))
    for block, values in _filled(matrix):
        count, size = count + block.column_sums(), size + block.column_sums(np.abs(values))
        np.minimum.at(span[0], block.cells.indices, values)
        np.maximum.at(span[1], block.cells.indices, values)
    with_zero = span[0].clip(max=0), span[1].clip(min=0)
    return count, size, np.where(count < matrix.n_rows, with_zero, span)


def _sums(matrix: SparseMatrix, knee: Floats) -> Floats:
    """(2, I): of each column's compressed values, and of their squares."""
    sums = np.zeros((2, matrix.n_columns))
    for block, values in _filled(matrix):
        values = _compressed(values, knee[block.cells.indices])
        sums += [block.column_sums(values), block.column_sums(values**2)]
    return sums
