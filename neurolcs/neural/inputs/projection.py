"""Scalings that end in a few hundred axes, for rows too wide to show the rules as they are."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from neurolcs.caching import derived
from neurolcs.neural.conditions.subspaces import principal_axes
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import squared_lengths
from neurolcs.neural.inputs.columns import REACH, Levels, Scaling, Tails
from neurolcs.neural.inputs.matrix import Floats, Matrix, SparseMatrix
from neurolcs.neural.inputs.sparse import SparseRows, Values, as_csr, normalised, stacked
from neurolcs.storage import from_saved, saved_as, to_saved

MOST_PIXELS = 4096  #: values in an image that the rules see one by one
_IMAGE_AXES, _SPARSE_AXES = 256, 48  # at least. More keep finer detail, and take longer to find.
_SAMPLE_PIXELS, _SAMPLE_CELLS, _FEWEST_ROWS = 2**25, 2**23, 512  # that the axes are found from
# A stream's call gets new axes if the old hold under this much of their usual share of its rows.
_OUTGROWN, _FEWEST_TO_JUDGE, _NEW_ROWS, _MOST_AXES = 1 / 3, 32, 8192, 512
_KNEE = 0.5  # of a column's usual value, from which more counts by its logarithm
_OTHER_UNIT = 30  # times the usual value, from which a column must be in another unit
_SMOOTHING = 0.5  # times the mean column's filled cells, added to each: lower favours rare ones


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
        return cls(**parts, axes=axes, lost=_distance_outside(x, axes.T).mean())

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
        """`inputs` may lack the axes that a stream has added since."""
        return (inputs.float() @ self.axes[: inputs.shape[1]].to(inputs.device)).to(inputs.dtype)

    def outside(self, x: Values) -> Tensor:
        return _distance_outside(self.whole(x), self.table)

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
            added = _SMOOTHING * usual * (1 - filled) * filled[varies].sum()
            variance += added / max(varies.sum(), 1)
        elif mode == "shared":
            variance = np.full_like(variance, variance.mean())
        varies[varies.argmax()] = True  # so that there is an input
        nothing = torch.zeros(0, dtype=torch.float64)
        parts: dict[str, Any] = {
            "offset": torch.from_numpy(offset),
            "varies": torch.from_numpy(varies),
            "bounds": _bounds(torch.from_numpy(span)),
            "span": torch.from_numpy(span),
            "tails": tails,
            "levels": Levels(nothing.long(), nothing, nothing),
            "mode": "sparse" if mode == "auto" else mode,
        }
        is_known = varies & (variance > 0)
        variance[~is_known] = np.median(variance[is_known]) if is_known.any() else 1
        if (knee := tails.knee.numpy()).any():  # as for the variance, since a word may yet come
            knee[knee == 0] = np.median(knee[knee > 0])
        unit = torch.from_numpy(np.sqrt(variance))
        plain = cls(**parts, unit=unit, axes=nothing, lost=nothing)
        sample = matrix.spread(max(_FEWEST_ROWS, int(_SAMPLE_CELLS * n_rows / (1 + count.sum()))))
        whole = SparseRows(stacked([plain.whole(block).cells for block in sample.tensors()]))
        n_axes = max(_SPARSE_AXES, min(2 * n_hidden, n_hidden + 64))
        axes = _find_axes(normalised(whole), n_axes, 4, seed)  # or long texts would choose them
        length = (whole @ axes.T).double().square().mean().sqrt().clamp_min(1e-6)
        lost = _distance_outside(whole, axes.T).mean() / length**2
        return cls(**parts, unit=unit * length, axes=axes, lost=lost)

    @cached_property
    def numbers(self) -> Tensor:
        return self.varies.nonzero()[:, 0]

    def whole(self, x: Values) -> Any:
        """`SparseRows` stay sparse."""
        return super().whole(x) if isinstance(x, Tensor) else self._known(self._cells(x))

    def uncompressed(self, x: Values) -> Values:
        """As `whole`, but in proportion to the values themselves, and with rare ones no larger."""
        if isinstance(x, Tensor):
            x = ((x - self._centre) / self._usual)[:, self.numbers].clamp(-REACH, REACH)
            return x.to(self.axes.dtype).nan_to_num(0.0)
        return self._known(self._cells(x, compress=False))

    def outside(self, x: Values) -> Tensor:
        """Words that the fit never met count too."""
        cells = self._cells(SparseRows(as_csr(x.numpy())) if isinstance(x, Tensor) else x)
        return (_lengths(cells) - _lengths(self._known(cells) @ self.table)).clamp_min(0)

    def unseen(self, x: Values) -> Tensor:
        return self.outside(x)

    def is_outgrown_by(self, matrix: Matrix) -> bool:
        """Whether the axes hold far less of the rows of `matrix` than they did of the fit's."""
        if matrix.n_rows < _FEWEST_TO_JUDGE or self.n_inputs >= _MOST_AXES:
            return False
        rows = matrix.spread(_FEWEST_ROWS).values(slice(None))
        held, lost = _lengths(self.apply(rows)), self.outside(rows)
        shares = (held / (held + lost))[held + lost > 0]
        return bool(shares.mean() < _OUTGROWN * self.n_inputs / (self.n_inputs + self.lost))

    def extended(self, matrix: SparseMatrix, seed: int) -> "SparseScaling":
        """With the words that `matrix` brings, and more axes for what the old ones leave of it."""
        span = torch.from_numpy(_extent(matrix)[2])
        span = torch.stack([span[0].minimum(self.span[0]), span[1].maximum(self.span[1])])
        varies = self.varies | (span[1] > span[0])
        old = self.axes.new_zeros(self.n_inputs, int(varies.sum()))
        old[:, self.varies[varies]] = self.axes
        wider = replace(self, varies=varies, span=span, bounds=_bounds(span), axes=old)
        x = normalised(wider.whole(matrix.spread(_NEW_ROWS).values(slice(None))))
        new = _find_axes(x, min(_SPARSE_AXES, len(x) // 4), 4, seed)
        _, lengths, new = torch.linalg.svd(new - new @ old.T @ old, full_matrices=False)
        return replace(wider, axes=torch.cat([old, new[lengths > 0.5]]))

    @cached_property
    def _centre(self) -> Tensor:
        """The values that `offset` stands for."""
        return self.tails.expand(self.offset[None])[0]

    @cached_property
    def _usual(self) -> Tensor:
        """The size of a filled cell: one for all columns, except those of plainly larger values.

        Under a `scale` of the user's, it is each column's unit.
        """
        if not (knee := self.tails.knee).any():
            return self.unit
        usual = knee[self.varies].median()
        return torch.where(knee > _OTHER_UNIT * usual, knee, usual) / _KNEE

    def _cells(self, rows: SparseRows, *, compress: bool = True) -> SparseRows:
        """(B, I) scaled."""
        places, values = rows.cells.indices, rows.cells.data
        parts = (self.offset, self.unit) if compress else (self._centre, self._usual)
        offset, unit = (part.numpy() for part in parts)
        values = _compressed(values, self.tails.knee.numpy()[places]) if compress else values
        rows = rows.with_values(np.where(np.isnan(values), offset[places], values) / unit[places])
        if offset.any():
            ones = sparse.csr_array(np.ones((len(rows), 1)))
            rows = SparseRows(rows.cells - ones @ sparse.csr_array((offset / unit)[None]))
        return rows.with_values(rows.cells.data.clip(-REACH, REACH).astype(np.float32))

    def _known(self, rows: SparseRows) -> SparseRows:
        return SparseRows(rows.cells[:, self.numbers.numpy()])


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


def _bounds(span: Tensor) -> Tensor:
    """0, for a column of one sign."""
    signs = span.new_tensor([[-1.0], [1.0]])
    return torch.where(span * signs <= 0, 0, signs * torch.inf)


def _lengths(x: Values) -> Tensor:
    """(B,): squared."""
    if isinstance(x, Tensor):
        return squared_lengths(x).double()
    return torch.from_numpy(x.row_sums(x.cells.data.astype(float) ** 2))


def _distance_outside(x: Values, table: Tensor) -> Tensor:
    return (_lengths(x) - _lengths(x @ table)).clamp_min(0)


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
