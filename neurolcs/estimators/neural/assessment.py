"""Whether a model's codes are any good: a label predicted from them, beside PCA's and a guess."""

from typing import Any, TypedDict

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from neurolcs.estimators.neural.labels import label_keys
from neurolcs.neural.conditions import subspaces
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.inputs.rows import Rows
from neurolcs.neural.protocols import Reducer

NEIGHBOURS = 15
_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 8000, 2**22, 20  # more rows are more exact, and slower
_MOST_CLASSES = 20  # among numbers that don't count from 0 or 1


class CodeScores(TypedDict):
    metric: str  #: "accuracy", or "R²" for a measurement
    codes: float
    pca: float
    guess: float  #: of the commonest class, or of the mean
    n_rows: int  #: that were held out


def is_measurement(labels: pd.Series) -> bool:
    """Whether `labels` are over 20 different numbers, and do not count classes from 0 or 1."""
    if labels.dtype.kind not in "iuf" or (count := labels.nunique()) <= _MOST_CLASSES:
        return False
    whole = (labels.dropna() % 1 == 0).all()
    return not (whole and labels.min() in (0, 1) and labels.max() < 2 * count)


def assess(system: Reducer, rows: Rows, y: Any) -> CodeScores | None:
    """Predict a quarter of the labels from their rows' neighbours among the rest.

    If labels shaped the layout, it is made again without that quarter's. None if there are too few.
    """
    keys = label_keys(y, len(rows))
    draws = Draws(system.draws.seed, torch.device("cpu"))
    order = rows.without_repeats(draws.permutation(len(rows)).to(rows.device)).cpu()
    order = order[~np.isnan(keys[order.numpy()])][: min(_MOST_ROWS, _MOST_CELLS // rows.n_columns)]
    if len(order) < _FEWEST_ROWS:
        return None
    x, labels, held = rows.take(order.to(rows.device)), keys[order.numpy()], len(order) // 4
    if rows.targets is not None:
        hidden = keys.copy()
        twins = np.arange(len(rows)) if rows.first_copy is None else rows.first_copy
        hidden[np.isin(twins, order[:held].numpy())] = np.nan
        system = system.realigned(rows.labelled(hidden))
    filled = x.nan_to_num(0.0).cpu()
    n_axes = min(system.settings.n_components, x.shape[1])
    axes = subspaces.pca(filled[held:], n_axes, draws)[0].axes[0]
    measured = is_measurement(pd.Series(np.asarray(y, dtype=object).ravel()).infer_objects())
    truth, known = labels[:held], labels[held:]

    def score(votes: NDArray[Any]) -> float:
        """`votes` has a row of known labels for each held-out row, or one for them all."""
        if measured:
            return float(1 - np.mean((votes.mean(1) - truth) ** 2) / (truth.var() or 1.0))
        return float(np.mean(torch.from_numpy(votes).mode(1).values.numpy() == truth))

    def score_of(points: torch.Tensor) -> float:
        points, count = points - points.mean(0), min(NEIGHBOURS, max(1, len(known) // 20))
        return score(known[subspaces.nearest_rows(points[:held], points[held:], count).numpy()])

    codes = score_of(system.embed(x).cpu())
    return CodeScores(
        metric="R²" if measured else "accuracy",
        codes=codes,
        pca=codes if system.layout == "pca" else score_of(filled @ axes.T),
        guess=score(known[None]),
        n_rows=held,
    )
