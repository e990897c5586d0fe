"""A sample of a table, passed through an autoencoder and through PCA."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from neurolcs.data.table import Table
from neurolcs.reports.coverage import Floats
from neurolcs.reports.page import LITERAL

_DECADES = 8  # that a histogram spans at most
_LOWEST = 0.01  # the share of the errors that joins the first bin, so a tiny one adds no decades


@dataclass(frozen=True)
class Sample:
    """n rows of a table that has `n_rows`."""

    table: Table
    places: NDArray[np.int64]  #: (n,) where they are in the whole table, from 0
    n_rows: int


@dataclass(frozen=True)
class Reconstruction:
    """The dictionaries have an entry for "YCSAE" and one for "PCA"."""

    sample: Sample
    rows: Floats  #: (n, I) the features' numeric forms, as are the `outputs`
    winners: NDArray[np.int64]  #: (n,)
    points: dict[str, Floats]  #: (n, H)
    planes: dict[str, Floats]  #: (n, 2) or (n, 1): the points, in the plane that varies most
    outputs: dict[str, Floats]  #: (n, I)
    errors: dict[str, Floats]  #: (n,) in scaled units, over the observed cells; NaN if none is
    misses: Floats  #: (n, I) the part of YCSAE's squared error that each cell makes
    pca_components: int  #: behind PCA's outputs: one more than H, for the rule's index

    def mean_error(self, method: str, rows: Any = slice(None)) -> float:
        return float(pd.Series(self.errors[method][rows]).mean())


def largest(values: Floats, count: int) -> list[int]:
    """The places of the largest `values` above zero."""
    return [int(i) for i in np.argsort(-values, stable=True)[:count] if values[i] > 0]


def plot_errors(axes: Axes, errors: Mapping[str, ArrayLike]) -> None:
    """A histogram of each named method's errors, (n,), on a logarithmic axis."""
    columns = {name: np.asarray(values, float) for name, values in errors.items()}
    columns = {name: values[np.isfinite(values)] for name, values in columns.items()}
    pooled = np.concatenate(list(columns.values()))
    high = 1.01 * pooled.max(initial=0) or 1.0
    low = np.clip(np.quantile(np.append(pooled, high), _LOWEST), high / 10**_DECADES, high / 100)
    edges = np.geomspace(low, high, 41)
    counts = [np.histogram(values.clip(low), edges)[0] for values in columns.values()]
    steps = [axes.stairs(heights, edges, fill=True, alpha=0.6) for heights in counts]
    axes.set(xscale="log", xlabel="a row's mean squared error", ylabel="rows")
    axes.minorticks_off()
    for text in axes.legend(steps, list(columns), frameon=False).get_texts():
        text.set(**LITERAL)
