"""Convolutional rules: a population that learns patches, and its matches pooled over an image."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from neurolcs.caching import FieldsOnly, derived
from neurolcs.neural.conditions.network import Network
from neurolcs.neural.conditions.region import Region, Regions
from neurolcs.neural.devices.blocks import cached_rows, in_blocks
from neurolcs.neural.embedding.side_rules import learn_regions
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import GENERAL, TINY
from neurolcs.neural.engine.population import Rules
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.inputs.images import ImageShape
from neurolcs.neural.inputs.patches import Patches, Scale
from neurolcs.storage import from_saved, saved_as, to_saved

N_RULES = 128  #: more tell finer patterns apart, and cost time and columns in step
_PATCHES = 10_000  # that are learnt from
_THRESHOLD = 0.8  # deviations above a patch's mean merit, from which a rule matches: about a fifth
_TONE_CELLS = 64  # that an image's brightness and colour are averaged in, as patches lose those
_TONE_SHARE = 0.05  # of the matches' variance, that is given to them
_LENGTH = 5.0  # the code's usual length, which suits scikit-learn's default regularisation
_SAMPLE_ROWS, _SAMPLE_CELLS = 512, 2**20  # of the images that all this is worked out from


@dataclass(frozen=True)
class Detectors(FieldsOnly):
    """Their code has F columns: each rule's matches in each cell of each scale, and then tones."""

    patches: Patches = saved_as("patches")
    rules: Regions = saved_as("rules")  #: on the model's device, as the rest are
    centre: Tensor = saved_as("centre")  #: (F,)
    gain: Tensor = saved_as("gain")  #: (F,)

    @staticmethod
    def sample_size(shape: ImageShape) -> int:
        return min(_SAMPLE_ROWS, max(32, _SAMPLE_CELLS // shape.size))

    @classmethod
    def fit(cls, rows: Tensor, shape: ImageShape, settings: Settings, draws: Draws) -> Self:
        """From a sample of images, (B, I), in float64 on the CPU and with no gaps."""
        draws.restart(4)
        patches, x = Patches.of(rows, shape, _PATCHES, draws)
        rules = learn_regions(x, 1, N_RULES, settings, draws)
        one = rules.error.new_ones(())
        plain = cls(patches, rules, 0 * one, one)
        code = plain.code(rows)
        spread = code.var(0, correction=0)
        is_tone = torch.arange(len(spread), device=one.device) >= len(spread) - plain.n_tones
        shares = _TONE_SHARE * is_tone / (spread @ is_tone.float() + TINY)
        shares += ~is_tone / (spread @ (~is_tone).float() + TINY)
        return replace(plain, centre=code.mean(0), gain=(_LENGTH * shares.sqrt()).clamp_max(1e4))

    @classmethod
    def restore(cls, tensors: dict[str, Tensor], device: torch.device) -> Self:
        placed = {name: tensor.to(device) for name, tensor in tensors.items()}
        rules = Rules.restore_conditions(Region, placed, "rules")
        return from_saved(cls, placed, patches=from_saved(Patches, tensors, "patches"), rules=rules)

    def export(self) -> dict[str, Tensor]:
        return to_saved(self)

    @property
    def n_columns(self) -> int:
        return len(self.centre)

    def code(self, rows: Tensor) -> Tensor:
        """(B, F) float32 on the device, for the images `rows`, (B, I), which have no gaps."""
        size = cached_rows(64 * len(self.rules), self.centre.device)
        return in_blocks(lambda block: [self._code(block)], size, rows)[0]

    def column_names(self) -> list[str]:
        names, shape = [], self.patches.shape
        for number, scale in enumerate(
            self.patches.scales(torch.zeros(1, shape.size), self.centre)
        ):
            cells = range(scale.grid[0] * scale.grid[1])
            rules = range(len(self.rules))
            names += [f"scale{number}_cell{c}_rule{rule}" for c in cells for rule in rules]
        return names + [f"tone{place}" for place in range(self.n_tones)]

    def pictures(self) -> Tensor:
        """(N - 1, h, w, c): the patch at each specialised rule's centre, the busiest first.

        Each is stretched to fill the range from 0 to 1, about a middle of 0.5.
        """
        order = self.rules.experience[GENERAL + 1 :].argsort(descending=True, stable=True)
        pixels = self.patches.as_pixels(self.rules.condition.centre[GENERAL + 1 :][order])
        pixels = 0.5 + pixels / (2 * pixels.abs().amax(1, keepdim=True) + TINY)
        return self.patches.patch_shape.pictures(pixels)

    def _code(self, rows: Tensor) -> Tensor:
        """The root makes a strong match in one place count for less than some in many."""
        scales = list(self.patches.scales(rows, self.centre))
        matches = torch.cat(
            [s.weight * self._pooled(s).flatten(1).clamp_min(TINY).sqrt_() for s in scales], 1
        )
        tones = _pool(scales[0].planes.permute(0, 2, 3, 1), self._tone_grid).flatten(1)
        return torch.cat([normalize(matches), tones], 1).sub(self.centre).mul_(self.gain)

    def _pooled(self, scale: Scale) -> Tensor:
        """(B, lines, columns, N). A rule matches a patch by how far its merit stands out."""

        def block(planes: Tensor) -> list[Tensor]:
            x = self.patches.seen(scale._replace(planes=planes))
            merit = self._network.merits(x.flatten(0, 2))
            merit -= merit.mean(1, keepdim=True)
            least = torch.linalg.vector_norm(merit, dim=1, keepdim=True)
            merit = merit.sub(least, alpha=_THRESHOLD / merit.shape[1] ** 0.5).relu_()
            return [_pool(merit.unflatten(0, x.shape[:3]), scale.grid)]

        n_places = math.prod(scale.planes.shape[2:]) // scale.stride
        size = max(1, cached_rows(len(self.rules) // 2, scale.planes.device) // max(n_places, 1))
        return in_blocks(block, size, scale.planes)[0]

    @property
    def _tone_grid(self) -> tuple[int, int]:
        height, width = self.patches.shape[:2]
        lines = min(height, max(round(_TONE_CELLS**0.5), _TONE_CELLS // width))
        return lines, min(width, _TONE_CELLS // lines)

    @property
    def n_tones(self) -> int:
        return self._tone_grid[0] * self._tone_grid[1] * self.patches.shape.channels

    @derived
    def _network(self) -> Network:
        return Network(self.rules, self.centre.dtype)


def _pool(values: Tensor, grid: tuple[int, int]) -> Tensor:
    """(B, lines, columns, N) from (B, h, w, N)."""
    sizes = zip(values.shape[1:3], grid, strict=True)
    down, across = (torch.from_numpy(_windows(*pair)).to(values) for pair in sizes)
    return across @ (down @ values.flatten(2)).unflatten(2, values.shape[2:])


@cache
def _windows(n_places: int, n_cells: int) -> NDArray[np.float32]:
    """(cells, places): Gaussian windows that overlap, so that a small shift changes little."""
    offsets = (np.arange(n_places) + 0.5) * n_cells / n_places - 0.5 - np.arange(n_cells)[:, None]
    weights = np.exp(-2 * offsets**2) * (np.abs(offsets) < 2)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
