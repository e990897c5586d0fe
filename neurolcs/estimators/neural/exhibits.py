"""The entries of a YCSAE's log that show some of its rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from neurolcs.estimators.neural.assessment import CodeScores
from neurolcs.estimators.neural.streams import as_array
from neurolcs.neural.embedding.detectors import Detectors
from neurolcs.neural.engine.niches import Niches
from neurolcs.neural.inputs.images import ImageShape
from neurolcs.neural.inputs.matrix import Matrix
from neurolcs.neural.inputs.rows import Rows
from neurolcs.neural.protocols import Reducer
from neurolcs.tracking.neural_log import log_patches, log_pictures, log_projector
from neurolcs.tracking.tracker import Tracker

_PROJECTOR_ROWS, _PICTURE_ROWS = 1000, 12


def show_embedding(
    tracker: Tracker, system: Reducer, rows: Rows, y: Any, embed: Callable[[Matrix], NDArray[Any]]
) -> bool:
    """Returns whether `y` had a label for each row."""
    index, best = _spread(system, rows, _PROJECTOR_ROWS)
    labels, points = np.asarray(as_array(y), dtype=object), embed(rows.matrix.take(index))
    known = labels[index].tolist() if labels.shape[:1] == (len(rows),) else None
    log_projector(tracker, system.steps, torch.from_numpy(points), best.rule[:, 0], known)
    return known is not None


def show_scores(tracker: Tracker, system: Reducer, scores: CodeScores | None) -> None:
    if scores is not None:
        figures = {"ycsae": scores["codes"], "pca": scores["pca"], "guess": scores["guess"]}
        tracker.scalars(system.steps, {f"label_score/{n}": v for n, v in figures.items()})


def show_pictures(tracker: Tracker, system: Reducer, rows: Rows, shape: ImageShape) -> None:
    index, best = _spread(system, rows, _PICTURE_ROWS)
    outputs = rows.scaling.undo(system.decode(best.rule[:, 0], best.code[:, 0]).cpu())
    originals = torch.from_numpy(rows.matrix.read(index))
    log_pictures(tracker, system.steps, shape.pictures(originals), shape.pictures(outputs))


def show_patches(tracker: Tracker, system: Reducer, detectors: Detectors | None) -> None:
    if detectors is not None:
        log_patches(tracker, system.steps, detectors.pictures())
        columns = detectors.rules.statistics().items()
        tracker.histograms(system.steps, {f"patches/{name}": column for name, column in columns})


def _spread(system: Reducer, rows: Rows, most: int) -> tuple[NDArray[np.intp], Niches]:
    """Places from all over the table, and the best rule for each."""
    index = np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(np.intp)
    return index, system.best(rows.take(torch.from_numpy(index).to(rows.device)))
