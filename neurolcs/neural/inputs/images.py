"""How a row's values make up an image, or a signal, which is an image of one line."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from torch import Tensor

from neurolcs.data.formats.arrays import long_sides
from neurolcs.data.limits import MAX_CHANNELS

SMALLEST_SIDE = 8  #: the longer side must have this many pixels for patches to tell anything
_CHECKED_IMAGES = 100  # whose range is compared with the fit's: more would slow a transform
# How many times wider one range of pixels must be than another to be in other units. Less would
# warn of images that are only dim, and more would miss bytes beside standardised values.
_OTHER_UNITS = 20


class ImageShape(NamedTuple):
    height: int
    width: int
    channels: int = 1
    channels_first: bool = False

    @classmethod
    def parse(cls, sides: Sequence[int]) -> "ImageShape | None":
        """From (h, w), (h, w, c) or torch's (c, h, w). None if `sides` are none of those."""
        if len(sides) == 2 or (len(sides) == 3 and sides[2] <= MAX_CHANNELS):
            return cls(*map(int, sides))  # type: ignore[arg-type]
        if len(sides) == 3 and sides[0] <= MAX_CHANNELS:
            return cls(int(sides[1]), int(sides[2]), int(sides[0]), channels_first=sides[0] > 1)
        return None

    @property
    def size(self) -> int:
        return math.prod(self[:3])

    @property
    def has_patches(self) -> bool:
        return max(self.height, self.width) >= SMALLEST_SIDE

    def planes(self, rows: Tensor) -> Tensor:
        """(B, c, h, w) from (B, I)."""
        if self.channels_first:
            return rows.reshape(-1, self.channels, self.height, self.width)
        return rows.reshape(-1, self.height, self.width, self.channels).permute(0, 3, 1, 2)

    def pictures(self, rows: Tensor) -> Tensor:
        """(B, h, w, 1, 3 or 4) from (B, I). Channels that are no colours are averaged."""
        pictures = self.planes(rows).permute(0, 2, 3, 1)
        return pictures if self.channels in (3, 4) else pictures.mean(3, keepdim=True)


def require_row_shape(sides: Sequence[int], fitted: Sequence[int] | None) -> None:
    """Refuse rows of the shape `sides` if their values are in another order than the fit's were.

    A flat row suits any shape, and a side of 1 changes no order.
    """
    if len(sides) > 1 and fitted and long_sides(sides) != long_sides(fitted):
        raise ValueError(f"each row has shape {tuple(sides)}, but the fit's had {tuple(fitted)}")


def require_row_axis(shape: Sequence[int], fitted: Sequence[int] | None) -> None:
    """Refuse an array of this `shape` if it is one of the fit's rows, rather than a stack."""
    if fitted and shape[0] > 1 and long_sides(shape) == long_sides(fitted):
        raise ValueError(
            f"X has shape {tuple(shape)}, which is that of one image: "
            "pass X[None] to make a stack of it"
        )


def warn_of_other_units(rows: Any, span: Tensor) -> None:
    """Warn if the pixels of `rows`, (n, I), seem to be in other units than the fit's `span`."""
    if issparse(rows):
        return
    pixels = rows[:: 1 + len(rows) // _CHECKED_IMAGES]
    lows, highs = (end.reduce(pixels, axis=1).astype(float) for end in (np.fmin, np.fmax))
    low, high = np.fmin.reduce(lows), np.fmax.reduce(highs)
    fit_low, fit_high = float(span.min()), float(span.max())
    if not (math.isfinite(low) and math.isfinite(high) and 0 < fit_high - fit_low < math.inf):
        return  # there is nothing to compare, as in a model of release 0.1.0
    # Wild cells in a few images don't make them all wide, and a quiet signal keeps its level.
    are_wider = np.mean(highs - lows > _OTHER_UNITS * (fit_high - fit_low)) > 0.5
    are_smaller = _OTHER_UNITS * max(-low, high) < max(-fit_low, fit_high)
    if are_wider or (are_smaller and 0 < _OTHER_UNITS * (high - low) < fit_high - fit_low):
        warnings.warn(
            f"these pixels run from {low:.3g} to {high:.3g}, and the fit's from "
            f"{fit_low:.3g} to {fit_high:.3g}: scale them as the fit's were",
            stacklevel=2,
        )
