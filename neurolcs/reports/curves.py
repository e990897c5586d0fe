"""Plots that suit every kind of model: its log, and the statistics of its rules."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from neurolcs.data.names import counted
from neurolcs.tracking.tracker import read_metrics

Log = Sequence[Mapping[str, float]]
_MOST_POINTS, _MOST_MARKED, _BINS = 1000, 30, 30
# A value is far out if it lies past the bulk by over half the bulk's span. The bulk leaves this
# share out at each end: more would put small clusters on the edge, and less would miss outliers.
_TAIL, _REACH = 0.02, 0.5


def plot_curves(axes: Axes, log: Log | str | os.PathLike[str], names: Sequence[str]) -> None:
    """A line for each metric of `names` that is in `log`: a run folder, or its records."""
    records = read_metrics(log) if isinstance(log, str | os.PathLike) else log
    for name in [names] if isinstance(names, str) else names:
        points = np.array([(record["step"], record[name]) for record in records if name in record])
        if len(points) > _MOST_POINTS:
            points = np.array([part.mean(0) for part in np.array_split(points, _MOST_POINTS)])
        if len(points):
            marker = "." if len(points) <= _MOST_MARKED else ""
            axes.plot(*points.T, marker=marker, label=name.replace("_", " "))
    axes.set_xlabel("step")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.locator_params(nbins=5)
    if axes.lines:
        axes.legend(frameon=False)


def plot_rule_statistic(axes: Axes, rules: pd.DataFrame, column: str) -> None:
    """A histogram of one `column` of `rules`, which is a model's `describe_rules()`.

    Far values are counted at its ends, so they can't squeeze the others into one bar.
    """
    values = rules[column].to_numpy(float)
    values, title = values[np.isfinite(values)], column.replace("_", " ")
    if len(values) and (n_far := int(((inside := pulled_in(values)) != values).sum())):
        values, title = inside, f"{title} ({counted(n_far, 'far rule')} at the edge)"
    low, high = (values.min(), values.max()) if len(values) else (0, 0)
    if (values % 1 == 0).all() and high - low < _BINS:
        edges = np.arange(low - 0.5, high + 1)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    else:
        margin = 1e-4 * max(abs(low), abs(high))  # equal values still need a bin of some width
        edges = np.linspace(low - margin, high + margin, _BINS + 1)
        axes.locator_params(axis="x", nbins=5)
    axes.stairs(*np.histogram(values, edges), fill=True)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set(xlabel=title, ylabel="rules")


def pulled_in(values: NDArray[Any]) -> NDArray[Any]:
    """`values`, (n,) or (n, k), with those that lie far out in a column moved to a limit."""
    low = np.nanquantile(values, _TAIL, axis=0, method="higher")
    high = np.nanquantile(values, 1 - _TAIL, axis=0, method="lower")
    reach = np.where(high > low, _REACH * (high - low), np.inf)
    return np.asarray(np.clip(values, low - reach, high + reach))
