"""What the values of a `y` stand for, and how to tell where the user has not said."""

from typing import NamedTuple

import numpy as np

from neurolcs.neural.inputs.matrix import Floats
from neurolcs.neural.supervised.examples import Labelled
from neurolcs.neural.supervised.losses import Loss, loss_for

MOST_CLASSES = 2000
NAME_UNIT = 2.0**400  #: a label that is no number stands as its hash times this, beyond any number
UNLABELLED = -1  #: scikit-learn's mark for a row with no class
FEW_LABELS = 20  #: whole numbers, up to which they are classes whatever they are
_JUDGED_ROWS, _JUDGED_CELLS = 8192, 2**21  # that are searched for a trend in the labels


class Target(NamedTuple):
    """Classes, or measurements."""

    n_columns: int
    classes: Floats | None  #: the sorted values of `y` that are classes, or None for measurements

    @property
    def loss(self) -> Loss:
        if self.classes is None:
            return loss_for(self.n_columns, has_classes=False)
        return loss_for(len(self.classes), has_classes=True)

    def differs(self, other: "Target") -> bool:
        if self.classes is None or other.classes is None:
            return self.classes is not other.classes
        return not np.array_equal(self.classes, other.classes)

    def known(self, rows: Labelled) -> Labelled:
        """The rows that have one of the classes, with its place for `y`."""
        if self.classes is None:
            return rows
        if not (is_known := np.isin(rows.y[:, 0], self.classes)).all():
            rows = rows.take(np.flatnonzero(is_known))
        return Labelled(
            rows.matrix, np.searchsorted(self.classes, rows.y).astype(float), rows.weight
        )


def judge_target(rows: Labelled) -> Target:
    """For one column of labels that has no gaps."""
    values = np.unique(rows.y)
    if values[0] == UNLABELLED and values[-1] > 1:  # but -1 and 1 are a pair of opposites
        values = values[1:]
    if are_names(rows) or len(values) <= 2:
        return Target(1, values[:MOST_CLASSES])
    if len(values) > MOST_CLASSES:
        return Target(1, None)
    if (values % 1).any() or (len(values) > FEW_LABELS and not count_from_the_start(values)):
        return Target(1, None)
    is_few = len(values) <= FEW_LABELS or (2 * len(values) <= len(rows) and not _has_trend(rows))
    return Target(1, values if is_few else None)


def are_names(rows: Labelled) -> bool:
    return bool(rows.y.max() >= NAME_UNIT)


def count_from_the_start(values: Floats) -> bool:
    """Whether these distinct whole numbers run from 0 or 1 with few left out, as classes' do."""
    return bool(values.min() in (0, 1) and values.max() < 2 * len(values))


def _has_trend(rows: Labelled) -> bool:
    """Whether the labels' order accounts for most of how their rows differ, as for ages or counts.

    Both are sums of squares, less what chance would give them.
    """
    matrix = rows.matrix.only(rows.matrix.commonest_columns())
    count = min(len(rows), _JUDGED_ROWS, max(256, _JUDGED_CELLS // matrix.n_columns))
    places = np.linspace(0, len(rows) - 1, count).astype(int)
    x = matrix.read(places)
    x = np.nan_to_num(x - np.nansum(x, 0) / np.isfinite(x).sum(0).clip(min=1))
    x /= x.std(0) + 1e-300
    _, label, counts = np.unique(rows.y[places, 0], return_inverse=True, return_counts=True)
    sums, chance = np.zeros((len(counts), x.shape[1])), x.var(0).sum()
    np.add.at(sums, label, x)
    between = (sums**2).sum(1) @ (1 / counts) - (len(counts) - 1) * chance
    order = label - label.mean()
    along = ((order @ x) ** 2).sum() / (order @ order) - chance
    return bool(along > max(between / 2, 2 * chance))
