"""Whether a model's codes are any good: a label predicted from them, beside PCA's and a guess."""

from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from neurolcs.estimators.neural.labels import label_keys, target_columns
from neurolcs.neural.conditions import subspaces
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.inputs.matrix import Matrix
from neurolcs.neural.inputs.rows import Rows
from neurolcs.neural.protocols import Reducer
from neurolcs.neural.supervised.targets import FEW_LABELS, count_from_the_start

_VOTERS = 15  # neighbours that predict a row's label: more are steadier, and blur small classes
_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 8000, 2**22, 20  # more rows are more exact, and slower


class CodeScores(TypedDict):
    metric: str  #: "accuracy", or "R²" for a measurement
    codes: float
    pca: float
    guess: float  #: of the commonest class, or of the mean
    n_rows: int  #: that were held out


def is_measurement(labels: pd.Series) -> bool:
    """Whether `labels` are over 20 different numbers, and do not count classes from 0 or 1."""
    if labels.dtype.kind not in "iuf" or labels.nunique() <= FEW_LABELS:
        return False
    values = labels.dropna().unique().astype(float)
    return bool((values % 1).any()) or not count_from_the_start(values)


def assess(
    system: Reducer, rows: Rows, y: Any, embed: Callable[[Matrix], NDArray[Any]] | None
) -> CodeScores | None:
    """Predict a quarter of the first target's labels from their rows' neighbours among the rest.

    `embed` is None if the embedding is just PCA. The result is None if there are too few labels.
    """
    keys = label_keys(y, len(rows))[:, 0]
    draws = Draws(system.draws.seed, torch.device("cpu"))
    order = rows.without_repeats(draws.permutation(len(rows)).to(rows.device)).cpu()
    order = order[~np.isnan(keys[order.numpy()])][: min(_MOST_ROWS, _MOST_CELLS // rows.n_columns)]
    if len(order) < _FEWEST_ROWS:
        return None
    x, labels, held = rows.take(order.to(rows.device)), keys[order.numpy()], len(order) // 4
    filled = x.nan_to_num(0.0).cpu()
    n_axes = min(system.settings.n_components, x.shape[1])
    axes = subspaces.pca(filled[held:], n_axes, draws)[0].axes[0]
    measured = is_measurement(
        pd.Series(np.asarray(target_columns(y)[0], dtype=object)).infer_objects()
    )
    truth, known = labels[:held], labels[held:]

    def score(votes: NDArray[Any]) -> float:
        """`votes` has a row of known labels for each held-out row, or one for them all."""
        if measured:
            return float(1 - np.mean((votes.mean(1) - truth) ** 2) / (truth.var() or 1.0))
        return float(np.mean(torch.from_numpy(votes).mode(1).values.numpy() == truth))

    def score_of(points: torch.Tensor) -> float:
        points, count = points - points.mean(0), min(_VOTERS, max(1, len(known) // 20))
        return score(known[subspaces.nearest_rows(points[:held], points[held:], count).numpy()])

    pca = score_of(filled @ axes.T)
    return CodeScores(
        metric="R²" if measured else "accuracy",
        codes=score_of(torch.from_numpy(embed(rows.matrix.take(order.numpy())))) if embed else pca,
        pca=pca,
        guess=score(known[None]),
        n_rows=held,
    )
