"""Labelled rows, made ready to learn from: copies merged, a sample drawn, and folds dealt.

Every part of a committee learns once for each fold, from the rows outside it. So each row gets a
prediction from parts that never saw it.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import issparse
from torch import Tensor

from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.inputs.columns import Scaling
from neurolcs.neural.inputs.matrix import Floats, Matrix
from neurolcs.neural.inputs.near_copies import first_near_copies
from neurolcs.neural.inputs.rows import row_hashes
from neurolcs.neural.inputs.sparse import SparseRows, Values, stacked
from neurolcs.neural.inputs.survey import misread_rows
from neurolcs.neural.supervised.front_end import FrontEnd, FrontEndPlan
from neurolcs.neural.supervised.losses import Classes, Loss

Places = NDArray[np.intp]
#: A fit learns from at most this many rows, cells of the table, and rows times outputs.
MOST_ROWS, MOST_CELLS, MOST_OUTPUTS = 2**18, 2**26, 2**25
#: For sparse rows it is this many filled cells, and for images, cells of their pooled matches.
MOST_FILLED, MOST_MATCHES = 2**23, 2**28
_FEWEST_SAMPLED, _MOST_FOLDS = 4096, 10  # rows, whatever those limits; and each fold costs time
_SKETCHED = 16  # random axes of sparse rows, along which near copies are sought
_SORTED_BY = 8  # columns; further ones would seldom break a tie
_OFTEN, _NEARLY_ALL = 5, 0.9  # copies, and the share of the rows that has so many
_TRUTH_TABLE = 32  # rows: a table of every combination, up to this size, has none to hold out
_PLAUSIBLE = 0.05  # of a row's copies, that chance must account for if they are separate cases


@dataclass(frozen=True)
class Labelled:
    """Rows as the user gave them."""

    matrix: Matrix
    y: Floats  #: (n, T) the places of classes, or measurements
    weight: Floats  #: (n,)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, places: Places) -> "Labelled":
        return Labelled(self.matrix.take(places), self.y[places], self.weight[places])

    def checksum(self) -> int:
        return zlib.crc32(np.c_[self.y, self.weight].tobytes(), zlib.crc32(self.hashes.data))

    @cached_property
    def hashes(self) -> NDArray[np.uint64]:
        return np.concatenate([row_hashes(block) for block in self.matrix.tensors()])


@dataclass
class Examples:
    """n rows in a random order. Tensors are on the learner's device, in float32."""

    rows: Labelled
    loss: Loss
    front_end: FrontEnd
    x: Tensor  #: (n, E) what regions see, with the mean in any gaps
    for_linear: Values  #: (n, D)
    outputs: Tensor  #: (outputs, n) one-hot classes, or standardised measurements
    centre: Tensor  #: (O,) float64 on the CPU: a score in the user's units is centre + unit * score
    unit: Tensor
    weight: Tensor  #: (n,) with a mean of 1
    fold: Tensor  #: (n,) int64
    n_folds: int

    @classmethod
    def of(
        cls, rows: Labelled, loss: Loss, plan: FrontEndPlan, settings: Settings, draws: Draws
    ) -> Self:
        """Neither the order of `rows` matters, nor whether a weight is written as copies."""
        rng, has_classes = np.random.default_rng(draws.seed), isinstance(loss, Classes)
        n_cells = MOST_FILLED if issparse(rows.matrix.data) else MOST_CELLS
        room = min(MOST_ROWS, n_cells // rows.matrix.row_size, MOST_OUTPUTS // loss.n_outputs)
        room = min(room, MOST_MATCHES // plan.detectors.n_columns) if plan.detectors else room
        rows = _copies_as_weights(_subsample(rows, max(room, _FEWEST_SAMPLED), has_classes, rng))
        if not has_classes:  # one mistyped target would outweigh all the other rows' errors
            rows = rows.take(np.flatnonzero(~misread_rows(rows.y)))
        leading = rows.matrix.leading(_SORTED_BY).T
        order = np.lexsort([rows.hashes, *rows.y.T, *leading[::-1]])
        rows = rows.take(order[rng.permutation(len(rows))])

        front_end = plan.of(rows.matrix, draws.seed)
        for_linear = _inputs(rows.matrix, front_end.linear_inputs, draws.device)
        x = front_end.region_inputs(for_linear, draws.device, torch.float32)
        weight = rows.weight / rows.weight.mean()
        centre, unit = np.zeros(loss.n_scores), np.ones(loss.n_scores)
        if not has_classes:
            centre = np.average(rows.y, 0, weight)
            unit = np.sqrt(np.average((rows.y - centre) ** 2, 0, weight))
            unit[unit == 0] = 1
        y = torch.from_numpy(rows.y if has_classes else (rows.y - centre) / unit).float()

        n_folds = round(1 / max(settings.validation_fraction, 1 / _MOST_FOLDS))
        fold = _assign_folds(rows, _sketch(for_linear, rng), n_folds)
        tensors = loss.outputs(y), torch.from_numpy(weight).float(), torch.from_numpy(fold)
        outputs, weights, folds = (each.to(draws.device) for each in tensors)
        units = torch.from_numpy(centre), torch.from_numpy(unit)
        return cls(rows, loss, front_end, x, for_linear, outputs, *units, weights, folds, n_folds)

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def scaling(self) -> Scaling:
        return self.front_end.scaling

    @cached_property
    def wanted(self) -> Tensor:
        return self.loss.wanted(self.outputs)

    @cached_property
    def prior(self) -> Tensor:
        return self.loss.prior(self.outputs, self.weight)

    @cached_property
    def is_held_out(self) -> Tensor:
        """(folds, n) bool."""
        return self.fold == torch.arange(self.n_folds, device=self.fold.device)[:, None]

    @cached_property
    def training(self) -> Tensor:
        """(folds, 1, n): the weights of the rows that are learnt from while a fold is held out."""
        return (self.weight * ~self.is_held_out)[:, None]

    @cached_property
    def judged(self) -> Tensor:
        """(n,): the rows' weights when held out. It is 0 where no other fold has a row's class."""
        if not isinstance(self.loss, Classes):
            return self.weight
        is_taught = self.training[:, 0] @ self.outputs.T > 0
        return self.weight * is_taught[self.fold, self.outputs.argmax(0)]

    def for_sum(self) -> Values:
        return _inputs(self.rows.matrix, self.front_end.summed_inputs, self.weight.device)

    def held_out(self, values: Tensor) -> Tensor:
        """(O, n) from (folds, O, n): each row's values from the time when it was held out."""
        return values.gather(0, self.fold.expand(1, values.shape[1], -1))[0]

    def mean_loss(self, scores: Tensor) -> float:
        """Of `scores`, (O, n)."""
        return float(self.loss.slopes(scores, self.wanted).loss @ self.judged) / len(self)

    def error(self, scores: Tensor) -> float:
        """The mean squared error of each output. For classes, that is Brier's score."""
        misses = self.loss.predictions(scores) - self.outputs
        return float(misses.square().mean(0) @ self.weight) / len(self)


def _inputs(matrix: Matrix, see: Callable[..., Values], device: torch.device) -> Values:
    blocks = (see(block, device, torch.float32) for block in matrix.tensors())
    first = next(blocks)
    if isinstance(first, SparseRows):
        return SparseRows(stacked([first.cells, *(block.cells for block in blocks)]))  # type: ignore[union-attr]
    x, start = first.new_empty(matrix.n_rows, first.shape[1]), 0
    for block in chain([first], blocks):
        x[start : (start := start + len(block))] = block  # type: ignore[assignment]
    return x


def _sketch(x: Values, rng: np.random.Generator) -> Tensor:
    """Dense rows at about the distances that those of `x` have."""
    if isinstance(x, Tensor):
        return x
    return x @ torch.from_numpy(rng.standard_normal((x.shape[1], _SKETCHED), np.float32))


def _subsample(rows: Labelled, room: int, has_classes: bool, rng: np.random.Generator) -> Labelled:
    """The rows that have weight. Of too many, the common classes lose some and gain in weight."""
    places = np.flatnonzero(rows.weight)
    if len(places) <= room:
        return rows if len(places) == len(rows) else rows.take(places)
    classes = rows.y[places, 0].astype(int) if has_classes else 0 * places
    counts = np.bincount(classes)
    ordered = np.sort(counts)
    quota = ((room - ordered.cumsum() + ordered) / np.arange(len(counts), 0, -1)).max()
    chance = np.minimum(quota / counts[classes], 1)
    chosen = rng.random(len(places)) < chance
    sample = rows.take(places[chosen])
    return Labelled(sample.matrix, sample.y, sample.weight / chance[chosen])


def _copies_as_weights(rows: Labelled) -> Labelled:
    """Copies of a row become its weight, or they would be held out beside their twins.

    But where columns have few values, separate cases look alike by chance, and so will new ones.
    Rows then stay apart. So they do if nearly every row has come up often, in uneven numbers.
    A small truth table has no row to spare, so it is repeated for every fold to hold all of it.
    """
    _, first, group, counts = np.unique(rows.hashes, True, True, True)
    if len(first) == len(rows) > _TRUTH_TABLE:
        return rows
    if np.mean(counts[group] >= _OFTEN) > _NEARLY_ALL and counts.std() > counts.mean() ** 0.5 / 2:
        return rows
    by_chance = np.full(len(rows), np.log(len(rows)))  # the log of each row's expected copies
    for column in rows.matrix.only(rows.matrix.commonest_columns()).columns():
        _, value, alike = np.unique(column, return_inverse=True, return_counts=True)
        by_chance += np.log(alike[value] / len(rows))
        if by_chance.max() < np.log(_PLAUSIBLE):  # and it can only fall
            break
    is_truth_table = rows.matrix.n_columns > 1 and np.allclose(by_chance, 0)
    if is_truth_table and len(first) == len(rows):
        return rows.take(np.tile(first, _TRUTH_TABLE))
    is_separate = by_chance > np.log(_PLAUSIBLE * counts[group])
    keys = np.c_[np.where(is_separate, -1 - np.arange(len(rows)), group), rows.y]
    _, first, group = np.unique(keys, return_index=True, return_inverse=True, axis=0)
    kept = rows.take(first)
    return Labelled(kept.matrix, kept.y, np.bincount(group.ravel(), rows.weight).astype(float))


def _assign_folds(rows: Labelled, x: Tensor, n_folds: int) -> NDArray[np.int64]:
    """Deal rows to the folds in the order of their targets. Near copies stay together."""
    fold = np.empty(len(rows), np.int64)
    fold[np.argsort(rows.y[:, 0], kind="stable")] = np.arange(len(rows)) % n_folds
    _, places, counts = np.unique(rows.hashes, return_index=True, return_counts=True)
    places = np.sort(places[counts == 1])
    near = first_near_copies(
        lambda index: x[torch.from_numpy(index).to(x.device)].cpu(), places, x.shape[1]
    )
    if near is not None:
        fold[places] = fold[near]
    return fold
