"""Plots of an embedding, and of rows as pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Text
from numpy.typing import ArrayLike, NDArray

from neurolcs.data.names import counted
from neurolcs.data.wording import plain
from neurolcs.estimators.neural.assessment import is_measurement
from neurolcs.neural.inputs.images import ImageShape
from neurolcs.reports.curves import pulled_in
from neurolcs.reports.page import LITERAL

MOST_NAMED, _MOST_CYCLED = 20, 12
_GREY, _MISSING = (0.75, 0.75, 0.75, 0.6), "#f2a9a0"
_TAG = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.8, "linewidth": 1.2}
_TAG_GAP = 0.25  # of a tag's height, kept clear on each side
_UNDER_TAG, _OWN_SHARE = 9, 0.5  # a tag misleads unless more of these nearest points are its own
_BLANK_SHARE = 0.2  # of the pixels at the lowest value, past which they are a background
_LEGEND_CHARACTERS = 66  # that fit in one line of a legend


def plot_embedding(
    axes: Axes, points: ArrayLike, labels: Any = None, *, cycle: bool = False
) -> None:
    """Scatter the first two columns of `points`, (n, H), or a lone one against random jitter.

    Far points are drawn at the edge, so they can't squeeze the others. Labels that are
    measurements get a colour bar. Of other `labels`, (n,), the 20 commonest get a colour, and the
    rest are grey. They are named by tags, or by a legend if the labels are mixed up or their tags
    would touch. With `cycle`, all are classes, the colours repeat, and the 12 commonest are tagged
    where there is room.
    """
    points = np.asarray(points, float).reshape(len(np.asarray(points)), -1)[:, :2]
    inside = pulled_in(points)
    x = inside[:, 0]
    y = inside[:, 1] if points.shape[1] > 1 else np.random.default_rng(0).random(len(x))
    dots: Any = {"s": np.clip(9000 / len(x), 3, 24), "linewidths": 0, "rasterized": True}
    axes.set(xticks=[], yticks=[], ylabel="" if points.shape[1] > 1 else "random jitter")
    if n_far := int((np.abs(inside - points) > 0).any(1).sum()):
        axes.set_xlabel(f"{counted(n_far, 'far point')} drawn at the edge", size=8, loc="right")
    if labels is None:
        axes.scatter(x, y, **dots)
        return
    labels = known_labels(labels)
    if len(labels) != len(x):
        raise ValueError(f"there are {len(labels):,} labels for {len(x):,} points")
    if is_measurement(labels) and not cycle:
        shades, values = colormaps["viridis"].with_extremes(bad=_GREY), labels.to_numpy(float)
        drawn = axes.scatter(x, y, c=pulled_in(values), cmap=shades, plotnonfinite=True, **dots)
        ends = "max" if drawn.norm.vmax < np.nanmax(values) else "neither"
        if drawn.norm.vmin > np.nanmin(values):
            ends = "both" if ends == "max" else "min"
        axes.figure.colorbar(drawn, ax=axes, fraction=0.05, pad=0.02, extend=ends)
        return
    counts = commonest(labels)
    names = sorted(counts.index[: None if cycle else MOST_NAMED], key=str)
    index = pd.Index(names, dtype=object).get_indexer(labels.astype(object))
    palette = colormaps["tab10" if len(names) <= 10 else "tab20"]
    colours = np.where(index[:, None] < 0, _GREY, palette(index % palette.N))
    # The grey points lie underneath, and next those of a label that would otherwise hide the rest.
    is_majority = 2 * np.bincount(index + 1)[index + 1] > len(index)
    order = np.lexsort((~is_majority, index >= 0))
    axes.scatter(x[order], y[order], c=colours[order], **dots)
    axes.autoscale_view()
    tags, n_astray = [], 0
    for place in map(names.index, counts.index[: _MOST_CYCLED if cycle else MOST_NAMED]):
        middle = np.median(x[index == place]), np.median(y[index == place])
        nearest = np.argsort(np.hypot(x - middle[0], y - middle[1]))[:_UNDER_TAG]
        n_astray += np.mean(index[nearest] == place) <= _OWN_SHARE
        frame: Any = {"bbox": _TAG | {"edgecolor": palette(place % palette.N)}, **LITERAL}
        tags.append(axes.text(*middle, plain(names[place], 24), ha="center", va="center", **frame))
    covering = _covering(tags)
    if (covering or n_astray) and not cycle:
        covering = tags
        _add_legend(axes, [plain(name, 24) for name in names], palette(np.arange(len(names))))
    for tag in covering:
        tag.remove()


def _covering(tags: list[Text]) -> list[Text]:
    """The tags that must go so that none touches an earlier one."""
    taken: list[Any] = []
    covering = []
    for tag in tags:
        box = tag.get_window_extent()
        box = box.padded(_TAG_GAP * box.height)
        if box.count_overlaps(taken):
            covering.append(tag)
        else:
            taken.append(box)
    return covering


def _add_legend(axes: Axes, names: list[str], colours: NDArray[Any]) -> None:
    """Name the colours under the plot."""
    marks = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours]
    legend = axes.legend(
        marks,
        names,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.04),
        ncols=max(1, _LEGEND_CHARACTERS // (max(map(len, names)) + 5)),
        fontsize=9,
        frameon=False,
        handletextpad=0,
        columnspacing=0.5,
    )
    for text in legend.get_texts():
        text.set(**LITERAL)


def known_labels(labels: Any) -> pd.Series:
    """`labels`, (n,), with NaN for the empty ones."""
    series = pd.Series(np.asarray(labels, dtype=object))
    return series.mask(series.isin([""])).infer_objects()


def commonest(labels: pd.Series) -> pd.Series:
    """The count of each label, the largest first and ties in order of appearance."""
    return labels.value_counts(sort=False).sort_values(ascending=False, kind="stable")


def plot_pictures(
    axes: Axes,
    strips: dict[str, NDArray[Any]],
    shape: Sequence[int],
    titles: Sequence[str] = (),
) -> None:
    """One named strip of pictures under another. Each is (n, I), on the first one's scale.

    `titles` head the n columns. Missing values are pink. Grey pictures with a blank background
    are drawn as ink on paper, and others as photographs.
    """
    stack = np.stack(list(strips.values())).astype(float)
    low, high = np.fmin.reduce(stack[0], axis=None), np.fmax.reduce(stack[0], axis=None)
    stack = np.clip((stack - low) / ((high - low) or 1), 0, 1)
    if not (image := shape if isinstance(shape, ImageShape) else ImageShape.parse(shape)):
        raise ValueError("shape must be (height, width), with any channels first or last")
    pictures = image.pictures(torch.from_numpy(stack)).unflatten(0, stack.shape[:2]).numpy()
    pictures = pictures.swapaxes(1, 2)
    pictures = np.pad(pictures, [(0, 0), (1, 1), (0, 0), (1, 1), (0, 0)])
    height, width = image.height + 2, image.width + 2
    sheet = pictures.reshape(len(strips) * height, -1, pictures.shape[-1])
    is_ink = np.mean(stack[0] == 0) > _BLANK_SHARE
    shades = colormaps["gray_r" if is_ink else "gray"].with_extremes(bad=_MISSING)
    if sheet.shape[-1] > 1:
        gaps = np.isnan(sheet).any(-1, keepdims=True)
        sheet = np.where(gaps, shades.get_bad()[: sheet.shape[-1]], sheet)
    axes.imshow(sheet, cmap=shades, vmin=0, vmax=1, interpolation="nearest")
    axes.set_yticks((np.arange(len(strips)) + 0.5) * height - 0.5, list(strips), **LITERAL)
    axes.set_xticks((np.arange(len(titles)) + 0.5) * width - 0.5, titles, **LITERAL)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
