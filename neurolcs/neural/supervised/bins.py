"""The codes that tests see: each column's values as bytes on a ring.

A number's codes rise with its value, from 1. Code 0 is a gap, and lies between the highest and the
lowest. So one arc of the ring is an interval, its outside, a gap, or either of those with a gap.

A category's levels have no order, so each deme lays them out by what they say of the target in its
own training rows. An arc is then a set of like levels. A column as one deme sees it is a *view*.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurolcs.caching import FieldsOnly
from neurolcs.neural.devices.tracing import count_below
from neurolcs.neural.inputs.matrix import Floats
from neurolcs.neural.inputs.sparse import Values, columns_of
from neurolcs.neural.supervised.examples import Examples
from neurolcs.storage import saved_as

RING, GAP = 256, 0
MOST_CODES = RING - 2  #: for a column's values. One is left over, so that no arc is the whole ring.
BEFORE_LEVELS = 2  #: the entries of a view's table for a gap and for an unseen level
_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 2**22  # that are sorted to place the edges
_PRIOR_ROWS = 10.0  # rows of no effect that are added to each level, so that rare ones lie midway


@dataclass(frozen=True)
class Bins(FieldsOnly):
    """V views: first of the numbers, flags and dates, and then each deme's of the categories."""

    column: Tensor = saved_as("column")  #: (V,) int64, the column behind each view
    edges: Tensor = saved_as("edges")  #: (numbers, E) float64, rising, and inf where there is none
    #: (numbers,) uint8, the code for a gap: the median's, if the fit saw no gap in the column
    fill: Tensor = saved_as("fill")
    tables: Tensor = saved_as("tables")  #: (V - numbers, 2 + L) uint8, the code of each level

    @classmethod
    def of(cls, examples: Examples, residual: Tensor) -> Self:
        """`residual`, (demes, O, n), is 0 for the rows that a deme holds out."""
        tested = examples.rows.matrix.commonest_columns()
        tested = tested[:1] if examples.front_end.detectors else tested  # images get no tests
        matrix = examples.rows.matrix.only(tested)
        numbers, categories = np.flatnonzero(matrix.n_levels == 0), np.flatnonzero(matrix.n_levels)
        count = min(_SAMPLE_ROWS, max(1000, _SAMPLE_CELLS // matrix.n_columns))
        ordered = np.sort(matrix.read(slice(count))[:, numbers].T, 1)
        ordered[~examples.scaling.varies.numpy()[tested[numbers]]] = 0  # rounding is no signal
        cuts = [_edges(values[~np.isnan(values)]) for values in ordered]
        edges = np.full((len(cuts), max(map(len, cuts), default=0) + 1), np.inf)
        for row, own in zip(edges, cuts, strict=True):
            row[: len(own)] = own
        has_gaps = np.any([np.isnan(block).any(0) for block in matrix.blocks()], 0)[numbers]
        middle = 1 + (edges < ordered[:, [ordered.shape[1] // 2]]).sum(1)

        size = BEFORE_LEVELS + int(matrix.n_levels.max())
        tables = torch.zeros(len(categories), len(residual), size, dtype=torch.uint8)
        cells = np.concatenate([block[:, categories] for block in matrix.blocks()])
        entries = _entries(torch.from_numpy(cells)).T
        for table, entry, n_levels in zip(
            tables, entries, matrix.n_levels[categories], strict=True
        ):
            own = table[:, : BEFORE_LEVELS + n_levels]
            own[:] = _lay_out(entry, own.shape[1], residual.cpu(), examples.training.cpu())
            if n_levels == 2:  # as in a flag, a new value counts as the commoner
                own[:, 1] = own[:, BEFORE_LEVELS + int((entry == 3).sum() > (entry == 2).sum())]
            if entry.all():  # no gap was seen, so one is as an unseen level
                own[:, 0] = own[:, 1]
        column = tested[np.r_[numbers, categories.repeat(len(residual))]]
        fill = np.where(has_gaps, GAP, middle).astype(np.uint8)
        owners, cuts_at, fills = map(torch.from_numpy, (column, edges, fill))
        return cls(owners, cuts_at, fills, tables.flatten(0, 1))

    @property
    def n_numbers(self) -> int:
        return len(self.edges)

    def views(self, n_demes: int) -> Tensor:
        """(demes, I): the views that each deme may test."""
        numbers = torch.arange(self.n_numbers).expand(n_demes, -1)
        categories = torch.arange(self.n_numbers, len(self.column)).view(-1, n_demes).T
        return torch.cat([numbers, categories], 1)

    def encode(self, block: Values) -> Tensor:
        """(V, B) uint8 from the numeric forms `block`, (B, I)."""
        cells = columns_of(block, self.column).detach().T.contiguous()
        numbers, categories = cells[: self.n_numbers], cells[self.n_numbers :]
        codes = torch.where(
            numbers.isnan(), self.fill[:, None], count_below(self.edges, numbers) + 1
        )
        entries = _entries(categories).clamp_max(self.tables.shape[1])
        return torch.cat([codes.byte(), self._lookup.gather(1, entries)])

    def only(self, views: Tensor) -> "Bins":
        """Just these `views`, which are in rising order."""
        numbers, rest = views[views < self.n_numbers], views[views >= self.n_numbers]
        tables = self.tables[rest - self.n_numbers]
        return Bins(self.column[views], self.edges[numbers], self.fill[numbers], tables)

    def passed_by(self, test: int) -> NDArray[np.bool_]:
        """What passes a packed test: a gap and then each bin of a number, or as in `tables`."""
        view, first, width = test >> 16, (test >> 8) % RING, test % RING
        if view >= self.n_numbers:
            codes = self._lookup[view - self.n_numbers].numpy()
        else:
            codes = np.r_[int(self.fill[view]), 1 : int(self.n_codes[view]) + 1]
        return (codes.astype(int) - first) % RING <= width

    def marks(self) -> Tensor:
        """(V, RING): for each code, the sum of random numbers that stand for its values."""
        size = max(RING, self.tables.shape[1])
        columns, owner = self.column.unique(return_inverse=True)
        numbers = torch.from_numpy(
            np.random.default_rng(0).integers(1, 2**40, (len(columns), size))
        )
        own, codes = numbers[owner[: self.n_numbers], :RING], torch.arange(RING)
        lowest, highest = (self.fill != GAP).long(), self.n_codes[: self.n_numbers]
        own = own * ((codes >= lowest[:, None]) & (codes <= highest[:, None]))
        levels = numbers[owner[self.n_numbers :], : self.tables.shape[1]] * (self.tables > 0)
        by_code = own.new_zeros(len(levels), RING).scatter_add_(1, self.tables.long(), levels)
        return torch.cat([own, by_code])

    @cached_property
    def _lookup(self) -> Tensor:
        """`tables` and one entry more, with the levels that a stream has added since as unseen."""
        tables = torch.nn.functional.pad(self.tables, (0, 1))
        return torch.where(tables > 0, tables, tables[:, 1:2])

    @cached_property
    def n_codes(self) -> Tensor:
        """(V,): each view's highest code."""
        return torch.cat([1 + self.edges.isfinite().sum(1), self.tables.amax(1).long()])


def _entries(cells: Tensor) -> Tensor:
    return cells.nan_to_num(-BEFORE_LEVELS).long() + BEFORE_LEVELS


def _edges(ordered: Floats) -> Floats:
    """Between every two values if they are few. Otherwise some cut the rows evenly and some cut
    the different values evenly, so that neither a pile of equal values nor a tail is missed."""
    steps = np.flatnonzero(np.diff(ordered) > 1e-300)
    if len(steps) >= MOST_CODES:
        shares = np.linspace(0, 1, MOST_CODES // 2 + 1)[1:-1]
        by_rows = np.searchsorted(steps, shares * len(ordered)).clip(max=len(steps) - 1)
        steps = steps[np.union1d(by_rows, (shares * len(steps)).astype(int))]
    return _roundest(ordered[steps], ordered[steps + 1])


def _roundest(low: Floats, high: Floats) -> NDArray[np.float64]:
    """A number with few digits in the middle half of each gap, so that a rule reads well."""
    unit = 10.0 ** np.floor(np.log10((high - low) / 2))
    return np.asarray(np.round((low + high) / 2 / unit) * unit)


def _lay_out(entry: Tensor, size: int, residual: Tensor, training: Tensor) -> Tensor:
    """(demes, size): codes in the order of the levels' mean residuals, along their main axis."""
    count = training.new_zeros(len(training), 1, size).index_add_(2, entry, training)
    mean = residual.new_zeros(*residual.shape[:2], size).index_add_(2, entry, residual)
    mean /= count + _PRIOR_ROWS
    spread, axis = mean * count.sqrt(), mean.square().sum(2, keepdim=True)
    for _ in range(8):  # power iteration
        axis = torch.nn.functional.normalize(spread @ (spread.mT @ axis), dim=1, eps=1e-30)
    rank = (axis.mT @ mean)[:, 0].argsort(dim=1, stable=True).argsort(dim=1)
    return (1 + rank * min(size, MOST_CODES) // size).byte()
