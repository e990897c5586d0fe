"""What a YCSAE's convolutional rules detect."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from neurolcs.data.names import counted
from neurolcs.reports.page import WHOLE, Picture, Section

if TYPE_CHECKING:
    from neurolcs.estimators.neural.ycsae import YCSAE

_IMAGES_A_LINE, _SIGNALS_A_LINE = 32, 16


def plot_patches(axes: Axes, model: "YCSAE", *, count: int | None = None) -> None:
    """The patch that each rule matches best, for the `count` busiest or for all.

    Those of signals are drawn as curves, one for each channel that is shown.
    """
    if (patches := model.patches_) is None:
        raise ValueError("this model has no rules for patches: fit it on images")
    patches = patches[:count]
    _, height, width, channels = patches.shape
    if min(height, width) == 1:
        line, column = np.divmod(np.arange(len(patches)), _SIGNALS_A_LINE)
        x = column + np.linspace(0, 0.8, height * width)[:, None]
        for values in patches.reshape(len(patches), -1, channels).T:
            axes.plot(x, 0.8 * values - line, color="#1f5f8b", lw=1)
    else:
        spare = -len(patches) % min(_IMAGES_A_LINE, len(patches))
        tiles = np.pad(patches, [(0, spare), (0, 1), (0, 1), (0, 0)], constant_values=1)
        tiles = tiles.reshape(-1, min(_IMAGES_A_LINE, len(patches)), *tiles.shape[1:])
        sheet = tiles.swapaxes(1, 2).reshape(len(tiles) * (height + 1), -1, channels)
        axes.imshow(sheet[..., :3], cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    axes.set_axis_off()


def patches_section(model: "YCSAE") -> Section:
    patches = model.patches_
    assert patches is not None
    text = (
        f"The embedding comes from {counted(len(patches), 'rule')} that each match one kind of "
        f"{patches.shape[1]} × {patches.shape[2]} patch, wherever it lies and at several scales."
    )
    caption = "The patch that each rule matches best, the busiest first"
    height = 3.6 if min(patches.shape[1:3]) == 1 else 1.6
    return Section(
        "Patches", text, [Picture(caption, partial(plot_patches, model=model), WHOLE, height)]
    )
