"""How a row's values make up an image, or a signal, which is an image of one line."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from neurolcs.data.limits import MAX_CHANNELS

SMALLEST_SIDE = 8  #: the longer side must have this many pixels for patches to tell anything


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
    if len(sides) > 1 and fitted and [n for n in sides if n > 1] != [n for n in fitted if n > 1]:
        raise ValueError(f"each row has shape {tuple(sides)}, but the fit's had {tuple(fitted)}")
