"""A wide embedding: a few columns that the niches lay out, and principal axes for the rest.

The first columns draw neighbours together, which parts clusters so that a linear model can tell
them apart. The others keep the detail by which near rows differ. The rows that it is made from are
a table's inputs, the directions of sparse rows, or the pooled matches of images.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.caching import FieldsOnly, derived
from neurolcs.neural.conditions.network import Network
from neurolcs.neural.conditions.region import Region, Regions
from neurolcs.neural.conditions.subspaces import pca, principal_axes
from neurolcs.neural.devices.products import Product
from neurolcs.neural.embedding.alignment import Goals
from neurolcs.neural.embedding.layout import STEPS, free_maps
from neurolcs.neural.embedding.maps import Maps
from neurolcs.neural.embedding.neighbours import (
    SEARCH_DIMENSIONS,
    find_neighbours,
    nonlinear_share,
    steady_axes,
)
from neurolcs.neural.embedding.niche_code import NicheCode
from neurolcs.neural.embedding.side_rules import learn_regions
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import TINY
from neurolcs.neural.engine.observer import Observer
from neurolcs.neural.engine.population import Rules
from neurolcs.neural.engine.settings import Settings
from neurolcs.storage import from_saved, saved_as, to_saved

MOST_NARROW_COMPONENTS = 12  #: components, up to which the autoencoders' own layout serves a table
SAMPLE_ROWS, AXES_ROWS = 2**14, 3072  #: that it is made from, and that its axes are found on
# A chart's columns: at most, in a narrow code and in a wide one; and as a share of a wide one.
# More part clusters further, and displace more detail.
_NARROW_CHART, _WIDE_CHART, _CHART_SHARE = 6, 12, 0.25
_CHART_LENGTH = 0.8  # beside that of H principal axes: longer suits clusters, and blurs detail
_FEWEST_NODES, _CHART_WEIGHTS = 4, 3328  # for a rule; and of all rules, for one of its columns
_CHART_STEPS = 60  # are enough beside principal axes, which keep the detail
_FEWEST_ROWS = 500  # for a chart beside principal axes; on fewer it is mostly noise
_FEWEST_ALONE = 32  # for a narrow code, which can't do without one
_WORTH_A_CHART = 0.15  # the `nonlinear_share`; it is under 0 for Gaussian rows
# Images count as plain, as spectra are, if this many principal axes leave under this share of their
# variance. Such a code keeps those axes, in at most this share of its columns.
_PLAIN_AXES, _PLAIN_REST, _PLAIN_SHARE = 12, 0.05, 0.75
_IMAGE_AXES = 192  # that the steadiest are sought among


@dataclass(frozen=True)
class Chart(FieldsOnly):
    """Small rules for the leading scores, and a linear map from their niche code."""

    weight_names: ClassVar[tuple[str, ...]] = ("maps",)

    rules: Regions = saved_as("rules")
    maps: Tensor = saved_as("maps")  #: (N, h + 1, K)

    @classmethod
    def fit(cls, scores: Tensor, settings: Settings, draws: Draws, observer: Observer) -> Self:
        x, width = scores[:, :SEARCH_DIMENSIONS], settings.n_components
        n_columns = min(math.ceil(width * _CHART_SHARE), _WIDE_CHART)
        n_columns = min(width, _NARROW_CHART) if width <= MOST_NARROW_COMPONENTS else n_columns
        n_hidden = min(
            max(settings.n_components, _FEWEST_NODES), MOST_NARROW_COMPONENTS, x.shape[1] // 2
        )
        n_rules = min(len(x), _CHART_WEIGHTS) // (n_hidden + 1)
        rules = learn_regions(x, n_hidden, n_rules, settings, draws)
        network = Network(rules)
        code = NicheCode.of(network, x)
        goals = Goals(neighbours=find_neighbours(x, draws), observer=observer)
        steps = _CHART_STEPS if settings.n_components > MOST_NARROW_COMPONENTS else STEPS
        maps = free_maps(network, code, n_columns, goals, steps, draws)
        length = _CHART_LENGTH**2 * scores[:, : settings.n_components].var(0).sum()
        return cls(rules, maps * (length / (code.times(maps).var(0).sum() + TINY)).sqrt())

    def columns(self, scores: Tensor) -> Tensor:
        """(B, K)."""
        if scores.dtype not in self._networks:
            self._networks[scores.dtype] = Network(self.rules, scores.dtype)
        x = scores[:, : self.rules.basis.n_inputs].contiguous()
        return NicheCode.of(self._networks[x.dtype], x).times(self.maps)

    @derived
    def _networks(self) -> dict[torch.dtype, Network]:
        return {}


@dataclass(frozen=True)
class WideLayout(FieldsOnly):
    """`centre` and `axes` are on the model's device, as is the chart."""

    weight_names: ClassVar[tuple[str, ...]] = ("axes",)

    centre: Tensor = saved_as("centre")  #: (F,)
    axes: Tensor = saved_as("axes")  #: (E, F) to scores, of which the leading have a variance of 1
    maps: Maps = saved_as("maps")
    chart: Chart | None = None

    @classmethod
    def fit(
        cls,
        blocks: Iterable[Tensor],
        inputs: Tensor,
        settings: Settings,
        draws: Draws,
        observer: Observer,
        *,
        n_tones: int = 0,
        may_chart: bool = True,
        needs_chart: bool = False,
    ) -> Self | None:
        """From a shuffled sample, in `blocks`, (B, F). The first has `AXES_ROWS` rows, or all.

        The way back is fitted to the `inputs` of the first rows. The result is None if the layout
        `needs_chart` and there is nothing for one to find. Images end in `n_tones` features.
        """
        draws.restart(5)
        first, n_components = next(blocks := iter(blocks)), settings.n_components
        centre, n_kept = first.mean(0), max(SEARCH_DIMENSIONS, n_components)
        count = min(max(n_kept, _IMAGE_AXES * bool(n_tones)), first.shape[1])
        axes = principal_axes(first - centre, count, draws, passes=2, spare=16)
        product = Product(axes)
        scores = torch.cat([product.apply(block - centre) for block in chain([first], blocks)])
        turn = steady_axes(scores, draws) if n_tones else torch.eye(count).to(scores)
        turn = turn[:, :n_kept]
        turn = turn / ((scores @ turn[:, :SEARCH_DIMENSIONS]).square().mean() + TINY).sqrt()
        scores, axes = scores @ turn, turn.T @ axes
        if n_tones and (count := _count_plain_axes(inputs, n_components, draws)):
            plain = _tone_axes(first - centre, n_tones, count, draws)
            scores = torch.cat([(first - centre) @ plain.T, scores[: len(first)]], 1)
            axes, inputs, may_chart = torch.cat([plain, axes]), inputs[: len(first)], False

        fewest = _FEWEST_ROWS if n_components > MOST_NARROW_COMPONENTS else _FEWEST_ALONE
        if may_chart and len(scores) >= fewest and nonlinear_share(scores) > _WORTH_A_CHART:
            chart = Chart.fit(scores, settings, draws, observer)
        elif needs_chart:
            return None
        else:
            chart = None
        scores = scores[: len(inputs)]
        columns = chart.columns(scores) if chart else scores[:, :0]
        columns, x, inputs = (each.cpu().double() for each in (columns, scores, inputs))
        on_cpu = Draws(draws.seed, torch.device("cpu"))
        maps = Maps.fit(columns, x[:, :n_components], inputs, n_components, on_cpu)
        return cls(centre, axes.contiguous(), maps, chart)

    def embed(self, x: Tensor) -> Tensor:
        """(B, H) from (B, F)."""
        scores = self._product.apply(x - self.centre.to(x.dtype))
        columns = self.chart.columns(scores) if self.chart else scores[:, :0]
        return self.maps.embed(columns, scores)

    def export(self) -> dict[str, Tensor]:
        return to_saved(self) | (to_saved(self.chart, "chart") if self.chart else {})

    @classmethod
    def restore(cls, tensors: dict[str, Tensor], device: torch.device) -> Self:
        placed, chart = {name: tensor.to(device) for name, tensor in tensors.items()}, None
        if "chart.maps" in tensors:
            rules = Rules.restore_conditions(Region, placed, "chart.rules")
            chart = Chart(rules, placed["chart.maps"])
        return from_saved(cls, placed, maps=from_saved(Maps, tensors, "maps"), chart=chart)

    @derived
    def _product(self) -> Product:
        return Product(self.axes)


def _count_plain_axes(inputs: Tensor, n_components: int, draws: Draws) -> int:
    count = min(_PLAIN_AXES, int(_PLAIN_SHARE * n_components), len(inputs) // 8)
    if count == 0:
        return 0
    planes, rest = pca(inputs[:AXES_ROWS], min(count, inputs.shape[1]), draws)
    return count if rest < _PLAIN_REST * (rest + planes.spread.sum()) else 0


def _tone_axes(x: Tensor, n_tones: int, count: int, draws: Draws) -> Tensor:
    """(count, F): the principal axes of the tones, along which `x` has a mean variance of 1."""
    planes = pca(x[:, -n_tones:], min(count, n_tones), draws)[0]
    axes = planes.axes[0] / (planes.spread.mean() + TINY).sqrt()
    return pad(axes, (x.shape[1] - n_tones, 0))
