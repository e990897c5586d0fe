"""A plot of what an autoencoder's main rules cover."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.sparse import issparse

from neurolcs.data.columns import used
from neurolcs.data.frames import as_pandas, is_frame, read_frame
from neurolcs.data.table import Table
from neurolcs.data.wording import cell, plain
from neurolcs.neural.inputs.matrix import Matrix
from neurolcs.reports.coverage import (
    MAIN_RULES,
    Coverage,
    Floats,
    coverage_of_rows,
    coverage_of_rules,
)
from neurolcs.reports.embedding import plot_pictures
from neurolcs.reports.page import LITERAL

if TYPE_CHECKING:
    from neurolcs.estimators.neural.ycsae import YCSAE

MOST_COLUMNS = 14
_DARK = 0.6  # the contrast past which a cell's text is white
_CELL_CHARACTERS = 13  # of a level's name


def plot_rules(axes: Axes, model: "YCSAE", X: Any = None, *, count: int = MAIN_RULES) -> None:
    """The `count` busiest rules: as pictures if the model has an `image_shape`, or else as their
    usual values in the columns that set them apart.

    With rows `X`, (n, I), these are measured. Without, they are the rules' own estimates.
    """
    if X is None:
        coverage = coverage_of_rules(model, count)
    else:
        winners = model.encode(X)[0]
        coverage = coverage_of_rows(model, _numeric_forms(model, X), winners, count)
    plot_coverage(axes, coverage, model.image_shape_)


def _numeric_forms(model: "YCSAE", X: Any) -> Floats:
    """The features of rows that the model has accepted, so their columns are in its order."""
    if not isinstance(X, Table):
        X = X.toarray() if issparse(X) else X
        X = np.reshape(X, (len(X), -1)) if np.ndim(X) > 2 else X
        frame = as_pandas(X) if is_frame(X) else pd.DataFrame(X)
        columns = model.columns_ if frame.shape[1] == len(model.columns_) else used(model.columns_)
        if not {column.name for column in used(columns)} <= set(map(str, frame.columns)):
            frame = frame.set_axis([column.name for column in columns], axis=1)
        X = read_frame(frame, columns=model.columns_)
    return Matrix(X.values).read(slice(None))


def plot_coverage(axes: Axes, coverage: Coverage, image_shape: Any = None) -> None:
    titles = [title.replace(" ", "\n") for title in coverage.titles()]
    if image_shape:
        plot_pictures(axes, coverage.pictures, image_shape, titles)
        return
    columns = np.sort(np.argsort(-np.square(coverage.contrast).sum(0), stable=True)[:MOST_COLUMNS])
    shades = coverage.contrast[:, columns].T
    axes.pcolormesh(shades, cmap="RdBu_r", vmin=-1, vmax=1, edgecolors="white", lw=1)
    centred: Any = {"ha": "center", "va": "center", "in_layout": False, **LITERAL}
    for (row, group), shade in np.ndenumerate(shades):
        j = int(columns[row])
        lines = [cell(coverage.usual[group, j], coverage.features[j], coverage.spread[j])]
        if coverage.features[j].levels and not np.isnan(coverage.usual[group, j]):
            lines = [plain(lines[0], _CELL_CHARACTERS), f"{coverage.level_share[group, j]:.0%}"]
        elif coverage.features[j].kind == "date" and ":" in lines[0]:
            lines = lines[0].split(" ", 1)
        size = min(9, 84 / max(map(len, lines)))
        colour = "white" if abs(shade) > _DARK else "black"
        axes.text(group + 0.5, row + 0.5, "\n".join(lines), color=colour, size=size, **centred)
    labels = [plain(coverage.features[j].name, 30) for j in columns]
    axes.set_yticks(np.arange(len(columns)) + 0.5, labels, **LITERAL)
    axes.set_xticks(np.arange(len(titles) + 1) + 0.5, ["All rows", *titles])
    axes.set(ylim=(len(columns), 0), frame_on=False)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
