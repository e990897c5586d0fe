"""What convolutional rules see: small patches of an image at several scales, normalised.

A patch loses its mean and most of its contrast, and is then whitened, as in Coates, Ng and Lee
(2011). Without that, rules would spend themselves on brightness and on the smoothest gradients.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from neurolcs.caching import FieldsOnly
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import TINY
from neurolcs.neural.inputs.images import ImageShape
from neurolcs.storage import saved_as

_SIDE, _FEWEST_PIXELS = 4, 12  # a patch is square, or on a thin image, long enough to hold these
_MOST_PLACES = 1024  # at one scale: a finer one is sampled with a stride
_MOST_CELLS = 6  # along a side of the pooling grid: more tell where better, and forgive less shift
_COARSE_CELLS, _FINE_CELLS, _OTHER_WEIGHT = 3, 2, 0.6  # of the scales beside the main one
_FAINT = 0.05  # of the mean contrast: a patch with less is not brought up to the others
_WHITENING = 0.1  # of the mean variance, added to each axis's: lower sharpens noise too
_BLANK = 0.03  # how often a blank patch is drawn, beside one of the usual contrast


class Scale(NamedTuple):
    """The images at one size."""

    planes: Tensor  #: (B, c, h, w)
    stride: int
    grid: tuple[int, int]  #: the cells that matches are pooled in
    weight: float


@dataclass(frozen=True)
class Patches(FieldsOnly):
    """A patch has P values, by channel, line and column. Tensors are on the CPU."""

    sides: Tensor = saved_as("sides")  #: (4,) int64, an `ImageShape`
    level: Tensor = saved_as("level")  #: (c,) float64, each channel's mean
    unit: Tensor = saved_as("unit")  #: 0-d float64, the pixels' deviation from it
    faint: Tensor = saved_as("faint")  #: 0-d, the variance that is added to a patch's own
    whitening: Tensor = saved_as("whitening")  #: (P, P)

    @classmethod
    def of(cls, rows: Tensor, shape: ImageShape, count: int, draws: Draws) -> tuple[Self, Tensor]:
        """For images like `rows`, (B, I). Also returns up to `count` of their patches, (n, P).

        Those with more contrast are drawn more often, or most would be background.
        """
        level = shape.planes(rows).mean((0, 2, 3))
        unit = (shape.planes(rows) - level[:, None, None]).square().mean().sqrt()
        none = torch.zeros((), dtype=torch.float32)
        patches = cls(torch.tensor(shape), level, torch.where(unit > 0, unit, 1), none, none)
        found = [patches._centred(scale).flatten(0, 2) for scale in patches.scales(rows, none)]
        contrast = [each.square().mean(1) for each in found]
        patches = replace(patches, faint=_FAINT * torch.cat(contrast).mean() + TINY)
        chosen = []
        for each, variance in zip(found, contrast, strict=True):
            odds = variance / (variance + patches.faint)
            keys = draws.uniform(len(each)).cpu().log() / (odds + _BLANK * odds.mean() + TINY)
            chosen.append(each[keys.topk(min(count // len(found), len(each))).indices])
        x = patches._normalised(torch.cat(chosen))
        spread, axes = torch.linalg.eigh(x.double().T.cov(correction=0))
        whitening = (axes * (spread.abs() + _WHITENING * spread.mean() + TINY).rsqrt()).float()
        whitening /= (x @ whitening).square().mean().sqrt().clamp_min(1e-6)
        return replace(patches, whitening=whitening), x @ whitening

    @cached_property
    def shape(self) -> ImageShape:
        height, width, channels, channels_first = self.sides.tolist()
        return ImageShape(height, width, channels, bool(channels_first))

    @property
    def patch_shape(self) -> ImageShape:
        height, width, channels, _ = self.shape
        sides = [min(height, _SIDE), min(width, _SIDE)]
        longer = int(width >= height)
        sides[longer] = min(max(_SIDE, _FEWEST_PIXELS // min(sides)), max(height, width))
        return ImageShape(sides[0], sides[1], channels, channels_first=True)

    def scales(self, rows: Tensor, like: Tensor) -> Iterator[Scale]:
        """The images `rows`, (B, I), halved for as long as they hold two patches side by side.

        The main scale is the first that needs no stride. All take the type and device of `like`.
        """
        planes = (self.shape.planes(rows) - self.level[:, None, None]) / self.unit
        planes, patch = planes.clamp(-1e6, 1e6).to(like), self.patch_shape[:2]
        is_past_main = False
        while True:
            sides = planes.shape[2:]
            halves = [2 if side >= 4 * own else 1 for side, own in zip(sides, patch, strict=True)]
            n_places, n_long = math.prod(sides), sum(side > _SIDE for side in sides)
            stride = math.ceil((n_places / _MOST_PLACES) ** (1 / max(n_long, 1)))
            most = _FINE_CELLS if stride > 1 else _COARSE_CELLS if is_past_main else _MOST_CELLS
            lines, columns = (min(most, round(1.2 * math.sqrt(side))) for side in sides)
            weight = 1.0 if most == _MOST_CELLS else _OTHER_WEIGHT
            yield Scale(planes, stride, (lines, columns), weight)
            if max(halves) == 1:
                return
            planes, is_past_main = avg_pool2d(planes, halves, ceil_mode=True), stride == 1

    def seen(self, scale: Scale) -> Tensor:
        """(B, h, w, P): the patch about each place, as the rules see it."""
        x = self._normalised(self._centred(scale))
        return x @ self.whitening.to(x.device)

    def as_pixels(self, x: Tensor) -> Tensor:
        """(N, P) patches from what the rules see of them."""
        return x.cpu() @ torch.linalg.pinv(self.whitening)

    def _centred(self, scale: Scale) -> Tensor:
        height, width = self.patch_shape[:2]
        margins = (width - 1) // 2, width // 2, (height - 1) // 2, height // 2
        x = pad(scale.planes, margins, "replicate")
        x = x.unfold(2, height, scale.stride).unfold(3, width, scale.stride)
        x = x.permute(0, 2, 3, 1, 4, 5).flatten(3)
        return x - x.mean(3, keepdim=True)

    def _normalised(self, x: Tensor) -> Tensor:
        return x * (x.square().mean(-1, keepdim=True) + self.faint.to(x.device)).rsqrt()
