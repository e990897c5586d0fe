"""Rows that are copies of each other but for a little noise, as after rounding or augmentation.

No fixed distance marks them, since the rows of a large, narrow table are close anyway. They show
as a gap in the distances: many rows have others within some radius, and next to none just beyond.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurolcs.neural.inputs.matrix import BLOCK_CELLS

Places = NDArray[np.intp]
Reader = Callable[[Places], Tensor]  #: gives the scaled rows at some places, on the CPU, gapless

_PROBES = 128  # rows whose distances to a sample are counted: more would find rarer copies
_SAMPLE_ROWS, _SAMPLE_CELLS = 2**13, 2**21  # of that sample
_FEWEST_PROBES = 16  # that must have a near copy: fewer could be chance
_FEWEST_GROUPS = 32  # a group with more than one in this many rows is a cluster
_GAP = 5  # the radii out to which there must be next to no rows
_STRAYS = 0.05  # the pairs that may lie in that gap, as a share of the pairs within the radius
_RADII = torch.logspace(-5, 1, 61, dtype=torch.float64, device="cpu")  # tried, in scaled units
# Rows are hashed by their cell in a random grid. With cells this many radii wide along this many
# directions, about half of the near copies meet in each round.
_CELL, _DIRECTIONS, _ROUNDS = 8, 8, 16


def first_near_copies(read: Reader, places: Places, n_columns: int) -> Places | None:
    """For each of `places`, that of its first near copy. None if the table has no such copies."""
    if len(places) < _FEWEST_GROUPS:
        return None
    rng = np.random.default_rng(0)
    count = min(len(places), _SAMPLE_ROWS, max(2 * _PROBES, _SAMPLE_CELLS // n_columns))
    radius = _radius(read(rng.choice(places, count, replace=False)).double())
    if radius is None:
        return None
    first = np.arange(len(places))
    for _ in range(_ROUNDS):
        leaders, group = np.unique(first, return_inverse=True)
        first = leaders[_join(read, places[leaders], n_columns, radius, rng)][group]
    return places[first]


def _radius(sample: Tensor) -> float | None:
    """The greatest distance at which the rows of `sample` are near copies, if there is one."""
    distance = torch.cdist(sample[:_PROBES], sample).fill_diagonal_(torch.inf)
    n_probes = (distance.amin(1)[:, None] <= _RADII).sum(0)
    if not (n_probes >= _FEWEST_PROBES).any():
        return None
    ordered = np.sort(distance.numpy(), axis=None)
    within, around = (np.searchsorted(ordered, r.numpy(), "right") for r in (_RADII, _GAP * _RADII))
    is_small = within * _FEWEST_GROUPS <= len(ordered)
    is_small[0] = True  # the least radius is rounding, however many rows it holds
    found = (n_probes >= _FEWEST_PROBES).numpy() & is_small & (around <= (1 + _STRAYS) * within)
    return float(_RADII.numpy()[found][-1]) if found.any() else None


def _join(
    read: Reader, places: Places, n_columns: int, radius: float, rng: np.random.Generator
) -> Places:
    """Point each row at the first in its cell of a random grid if that is near, else at itself."""
    own, size = np.arange(len(places)), max(1, BLOCK_CELLS // n_columns)
    directions = rng.normal(size=(n_columns, _DIRECTIONS)) / (_CELL * radius)
    shift, factors = rng.random(_DIRECTIONS), rng.integers(2**63, size=_DIRECTIONS)
    cells = [
        np.floor(read(places[start : start + size]).numpy() @ directions + shift).astype(np.int64)
        @ factors
        for start in range(0, len(places), size)
    ]
    _, leaders, cell = np.unique(np.concatenate(cells), return_index=True, return_inverse=True)
    followers = own[leaders[cell] != own]
    for start in range(0, len(followers), size):
        rows = followers[start : start + size]
        ahead = leaders[cell[rows]]
        # Twice the radius is still well inside the gap, and takes in the noisiest copies.
        near = ((read(places[rows]) - read(places[ahead])).norm(dim=1) <= 2 * radius).numpy()
        own[rows[near]] = ahead[near]
    return own
