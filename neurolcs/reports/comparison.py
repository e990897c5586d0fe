"""The demo's picture: each method's embedding, its reconstructions, and YCSAE's patches."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from neurolcs.files import replacing
from neurolcs.reports.embedding import plot_embedding, plot_pictures
from neurolcs.reports.patches import plot_patches

if TYPE_CHECKING:
    from neurolcs.estimators.neural.ycsae import YCSAE

_SHOWN = 22


def draw_comparison(
    model: "YCSAE",
    rows: NDArray[Any],
    labels: NDArray[Any],
    points: dict[str, NDArray[Any]],
    outputs: dict[str, NDArray[Any]],
    figures: pd.DataFrame,
    path: Path,
) -> None:
    figure = Figure((9, 6.3), layout="constrained")
    mosaic: Any = [list(points), *([name] * len(points) for name in ("rows", "patches"))]
    axes = figure.subplot_mosaic(mosaic, height_ratios=[3, 1.1, 0.5])
    for name, embedding in points.items():
        plot_embedding(axes[name], embedding, labels)
        error, accuracy = figures[name]
        axes[name].set_title(f"{name}: error {error:.4f}, 5-NN accuracy {accuracy:.1%}")
    strips = {"Test rows": rows, **outputs}
    plot_pictures(axes["rows"], {name: strip[:_SHOWN] for name, strip in strips.items()}, (8, 8))
    plot_patches(axes["patches"], model, count=64)
    axes["patches"].set_title("Some of the patches that YCSAE's rules detect", size=10)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100)
