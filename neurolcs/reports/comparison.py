"""The demo's picture: each method's embedding, above its reconstructions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from neurolcs.files import replacing
from neurolcs.reports.embedding import plot_embedding, plot_pictures

_SHOWN = 22


def draw_comparison(
    rows: NDArray[Any],
    labels: NDArray[Any],
    points: dict[str, NDArray[Any]],
    outputs: dict[str, NDArray[Any]],
    figures: pd.DataFrame,
    shape: Sequence[int],
    path: Path,
) -> None:
    figure = Figure((9, 5.4), layout="constrained")
    axes = figure.subplot_mosaic([list(points), ["rows"] * len(points)], height_ratios=[3, 1.1])
    for name, embedding in points.items():
        plot_embedding(axes[name], embedding, labels)
        error, accuracy = figures[name]
        axes[name].set_title(f"{name}: error {error:.4f}, 5-NN accuracy {accuracy:.1%}")
    strips = {"Test rows": rows, **outputs}
    plot_pictures(axes["rows"], {name: strip[:_SHOWN] for name, strip in strips.items()}, shape)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100)
