"""Plots of an embedding, and of rows as pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from neurolcs.reports.text import LITERAL, plain

MOST_NAMED, _MOST_CYCLED = 20, 12
_GREY, _MISSING = (0.75, 0.75, 0.75, 0.6), "#f2a9a0"
_TAG = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.8, "linewidth": 1.2}


def plot_embedding(
    axes: Axes, points: ArrayLike, labels: Any = None, *, cycle: bool = False
) -> None:
    """Scatter the first two columns of `points`, (n, H), or a lone one against random jitter.

    Labels that are measurements get a colour bar. Of other `labels`, (n,), the 20 commonest get a
    colour and a tag, and the rest are grey. With `cycle`, all are classes, the colours repeat,
    and the 12 commonest are tagged.
    """
    points = np.asarray(points).reshape(len(np.asarray(points)), -1)
    x = points[:, 0]
    y = points[:, 1] if points.shape[1] > 1 else np.random.default_rng(0).random(len(x))
    dots: Any = {"s": np.clip(9000 / len(x), 3, 24), "linewidths": 0, "rasterized": True}
    axes.set(xticks=[], yticks=[], ylabel="" if points.shape[1] > 1 else "random jitter")
    if labels is None:
        axes.scatter(x, y, **dots)
        return
    labels = known_labels(labels)
    if len(labels) != len(x):
        raise ValueError(f"there are {len(labels):,} labels for {len(x):,} points")
    if is_measurement(labels) and not cycle:
        shades = colormaps["viridis"].with_extremes(bad=_GREY)
        drawn = axes.scatter(x, y, c=labels.astype(float), cmap=shades, plotnonfinite=True, **dots)
        axes.figure.colorbar(drawn, ax=axes, fraction=0.05, pad=0.02)
        return
    counts = commonest(labels)
    names = sorted(counts.index[: None if cycle else MOST_NAMED], key=str)
    index = pd.Index(names, dtype=object).get_indexer(labels.astype(object))
    palette = colormaps["tab10" if len(names) <= 10 else "tab20"]
    colours = np.where(index[:, None] < 0, _GREY, palette(index % palette.N))
    order = np.argsort(index >= 0, stable=True)  # the grey ones lie underneath
    axes.scatter(x[order], y[order], c=colours[order], **dots)
    for name in counts.index[: _MOST_CYCLED if cycle else MOST_NAMED][::-1]:
        place = names.index(name)
        middle = np.median(x[index == place]), np.median(y[index == place])
        tag = _TAG | {"edgecolor": palette(place % palette.N)}
        axes.text(*middle, plain(name, 24), ha="center", va="center", bbox=tag, **LITERAL)


def known_labels(labels: Any) -> pd.Series:
    """`labels`, (n,), with NaN for the empty ones."""
    series = pd.Series(np.asarray(labels, dtype=object))
    return series.mask(series.isin([""])).infer_objects()


def commonest(labels: pd.Series) -> pd.Series:
    """The count of each label, the largest first and ties in order of appearance."""
    return labels.value_counts(sort=False).sort_values(ascending=False, kind="stable")


def is_measurement(labels: pd.Series) -> bool:
    """Whether `labels` are over 20 different numbers, and do not count classes from 0 or 1."""
    if labels.dtype.kind not in "iuf" or (count := labels.nunique()) <= MOST_NAMED:
        return False
    whole = (labels.dropna() % 1 == 0).all()
    return not (whole and labels.min() in (0, 1) and labels.max() < 2 * count)


def plot_pictures(
    axes: Axes,
    strips: dict[str, NDArray[Any]],
    shape: Sequence[int],
    titles: Sequence[str] = (),
) -> None:
    """One named strip of pictures under another. Each is (n, I), on the first one's scale.

    `titles` head the n columns. Missing values are pink.
    """
    stack = np.stack(list(strips.values())).astype(float)
    low, high = np.fmin.reduce(stack[0], axis=None), np.fmax.reduce(stack[0], axis=None)
    stack = np.clip((stack - low) / ((high - low) or 1), 0, 1)
    pictures = stack.reshape(*stack.shape[:2], shape[0], shape[1], -1).swapaxes(1, 2)
    pictures = np.pad(pictures, [(0, 0), (1, 1), (0, 0), (1, 1), (0, 0)])
    height, width = shape[0] + 2, shape[1] + 2
    sheet = pictures.reshape(len(strips) * height, -1, pictures.shape[-1])
    shades = colormaps["gray_r"].with_extremes(bad=_MISSING)
    if sheet.shape[-1] > 1:
        gaps = np.isnan(sheet).any(-1, keepdims=True)
        sheet = np.where(gaps, shades.get_bad()[: sheet.shape[-1]], sheet)
    axes.imshow(sheet, cmap=shades, vmin=0, vmax=1, interpolation="nearest")
    axes.set_yticks((np.arange(len(strips)) + 0.5) * height - 0.5, list(strips), **LITERAL)
    axes.set_xticks((np.arange(len(titles)) + 0.5) * width - 0.5, titles, **LITERAL)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
