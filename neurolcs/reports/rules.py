"""A plot of what an autoencoder's main rules cover."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from neurolcs.data.names import generated
from neurolcs.reports.coverage import MAIN_RULES, Coverage, coverage_of_rows, coverage_of_rules
from neurolcs.reports.embedding import plot_pictures
from neurolcs.reports.text import LITERAL, number, plain

if TYPE_CHECKING:
    from neurolcs.estimators.neural.ycsae import YCSAE

MOST_COLUMNS = 14
_DARKEST = 3.0  # standard deviations


def plot_rules(axes: Axes, model: "YCSAE", X: Any = None, *, count: int = MAIN_RULES) -> None:
    """The `count` busiest rules: as pictures if the model has an `image_shape`, or else as their
    means in the columns that set them apart.

    With rows `X`, (n, I), these are measured. Without, they are the rules' own estimates.
    """
    names = column_names(model)
    if X is None:
        coverage = coverage_of_rules(model, names, count)
    else:
        coverage = coverage_of_rows(model, np.asarray(X, float), model.encode(X)[0], names, count)
    plot_coverage(axes, coverage, model.image_shape)


def column_names(model: "YCSAE") -> list[str]:
    return list(getattr(model, "feature_names_in_", generated(model.n_features_in_)))


def plot_coverage(axes: Axes, coverage: Coverage, image_shape: Any = None) -> None:
    titles = [title.replace(" ", "\n") for title in coverage.titles()]
    if image_shape:
        plot_pictures(axes, coverage.pictures, image_shape, titles)
        return
    contrast = coverage.contrast()
    columns = np.sort(np.argsort(-np.square(contrast).sum(0), stable=True)[:MOST_COLUMNS])
    shades = np.pad(contrast[:, columns], [(1, 0), (0, 0)]).T
    means = np.vstack([coverage.mean, coverage.centre])[:, columns].T
    axes.pcolormesh(shades, cmap="RdBu_r", vmin=-_DARKEST, vmax=_DARKEST, edgecolors="white", lw=1)
    for (row, place), mean in np.ndenumerate(means):
        text = number(mean, 3 * float(coverage.deviation[columns[row]]))
        colour = "white" if abs(shades[row, place]) > 0.6 * _DARKEST else "black"
        size = min(9, 72 / len(text))
        centred: Any = {"ha": "center", "va": "center", "in_layout": False}
        axes.text(place + 0.5, row + 0.5, text, color=colour, size=size, **centred)
    labels = [plain(coverage.names[column], 30) for column in columns]
    axes.set_yticks(np.arange(len(columns)) + 0.5, labels, **LITERAL)
    axes.set_xticks(np.arange(len(titles) + 1) + 0.5, ["All rows", *titles])
    axes.set(ylim=(len(columns), 0), frame_on=False)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
