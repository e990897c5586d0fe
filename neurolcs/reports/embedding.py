"""Plots of an embedding, and of rows as pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import NDArray

_MOST_NAMED = 20


def plot_embedding(axes: Axes, points: NDArray[Any], labels: Any = None) -> None:
    """Scatter the first two columns of `points`, (n, H), in one colour for each label."""
    x = points[:, 0]
    y = points[:, 1] if points.shape[1] > 1 else np.arange(len(points))
    index, names = pd.factorize(
        pd.Series(np.zeros(len(x)) if labels is None else labels), sort=True
    )
    palette = colormaps["tab10" if len(names) <= 10 else "tab20"]
    colours = np.where(index[:, None] < 0, 0.6, palette(index % palette.N))
    axes.scatter(x, y, c=colours, s=np.clip(6000 / len(x), 2, 24), linewidths=0)
    if 1 < len(names) <= _MOST_NAMED:
        for number, name in enumerate(names):
            place = np.median(x[index == number]), np.median(y[index == number])
            box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.7, "lw": 0}
            axes.text(*place, str(name)[:24], ha="center", bbox=box, parse_math=False)
    axes.set(xticks=[], yticks=[])


def plot_pictures(axes: Axes, strips: dict[str, NDArray[Any]], shape: Sequence[int]) -> None:
    """One named strip of pictures under another. Each is (n, I), on the first one's scale."""
    stack = np.stack(list(strips.values())).astype(float)
    low, high = np.nanmin(stack[0]), np.nanmax(stack[0])
    stack = np.clip((stack - low) / ((high - low) or 1), 0, 1)
    pictures = stack.reshape(*stack.shape[:2], shape[0], shape[1], -1).swapaxes(1, 2)
    pictures = np.pad(pictures, [(0, 0), (1, 1), (0, 0), (1, 1), (0, 0)])
    height = shape[0] + 2
    sheet = pictures.reshape(len(strips) * height, -1, pictures.shape[-1])
    axes.imshow(sheet, cmap="gray_r", vmin=0, vmax=1, interpolation="nearest")
    axes.set_yticks((np.arange(len(strips)) + 0.5) * height - 0.5, list(strips))
    axes.set_xticks([])
    axes.tick_params(length=0)
