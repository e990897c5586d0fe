"""One coordinate system for all rules: a linear map from the niche code, and a way back."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import torch
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.neural.conditions.network import Network
from neurolcs.neural.conditions.region import Region
from neurolcs.neural.conditions.subspaces import nearest_rows
from neurolcs.neural.devices.distributed import Team
from neurolcs.neural.embedding.alignment import Goals, Tether, align, by_column
from neurolcs.neural.embedding.neighbours import (
    Evidence,
    errors_by_neighbours,
    find_neighbours,
    weigh_neighbours,
)
from neurolcs.neural.embedding.niche_code import NicheCode
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import GENERAL, TINY, Pairs
from neurolcs.neural.engine.observer import Observer
from neurolcs.storage import saved_as

LayoutName = Literal[
    "pca", "tethered", "neighbours", "wide", "patches", "topics", "labels", "frame"
]
STEPS, STEP_SIZE = 160, 0.3  #: of the alignment: more steps are slower, and a little tighter
_FEWEST_ROWS = 32  # to look for neighbours among
_FEWEST_TO_BEND = 500  # rows; on fewer, a small bend is mostly noise
# What neighbours' error must fall to, as a share of their error in PCA's coordinates. A free layout
# is itself noisy, so it needs more evidence where the rows or the columns are few.
_SOME_GAIN, _CLEAR_GAIN, _GREAT_GAIN = 0.98, 0.9, 0.65
_MOST_UNEXPLAINED = 0.5  # of the hidden columns' variance; beyond it, neighbours are mostly noise
_WORST_COLUMN = 1.6  # times PCA's error, that a free layout may cost any one column
_WORTH_KEEPING = 0.85  # of PCA's round-trip error, on rows that the rules have learnt
_ALIKE = 10  # axes are turned together if their variances are within this factor


@dataclass
class Embedding:
    """Maps for all N rules; or for the general rule alone, M = 1, which makes it PCA."""

    weight_names: ClassVar[tuple[str, ...]] = ("maps",)

    maps: Tensor = saved_as("maps")  #: (M, H + 1, H) from a rule's (code, 1) to the embedding
    anchors: Tensor = saved_as("anchors")  #: (M, H) where each rule's centre lies in the embedding
    #: (M, H, H) from an offset from that anchor back to the rule's code
    returns: Tensor = saved_as("returns")
    name: LayoutName = "pca"

    @property
    def is_linear(self) -> bool:
        return len(self.maps) == 1

    @classmethod
    def pca(cls, region: Region) -> "Embedding":
        identity = torch.eye(region.axes.shape[1], dtype=torch.float32, device=region.axes.device)
        return cls(pad(identity, (0, 0, 0, 1))[None], 0 * identity[:1], identity[None])

    @classmethod
    def fit(
        cls,
        network: Network,
        x: Tensor,
        owners: Tensor,
        draws: Draws,
        observer: Observer,
        team: Team,
    ) -> "Embedding":
        """Lay out the sample `x`, (B, D), departing from PCA as far as the evidence allows.

        `owners`, (D,), has the table's column behind each input.
        """
        pca, evidence = cls.pca(network.region), Evidence(1.0, 1.0)
        if len(x) >= _FEWEST_ROWS and network.n_rules > 1:
            evidence = weigh_neighbours(x, owners, network.n_hidden, draws)
        evidence = team.first(lambda: evidence)  # so that rounding can't part the ranks
        has_categories = len(owners.unique()) < len(owners)  # whose clusters PCA blurs
        bends = len(x) >= _FEWEST_TO_BEND and network.n_rules > 1
        may_gain = evidence.over_pca < _SOME_GAIN or (has_categories and bends)
        if not may_gain:
            return pca
        parts = team.by_rows(lambda own: vars(NicheCode.of(network, own)).values(), x)
        code, enough = NicheCode(*parts), _gain_needed(len(x))
        goals = Goals(find_neighbours(x, draws, team), observer=observer, team=team)
        pca_loss = pca._loss(network, x)
        clear = evidence.over_pca < (enough if x.shape[1] > 4 * network.n_hidden else _GREAT_GAIN)
        if clear and evidence.over_variance < _MOST_UNEXPLAINED:
            free = cls._free(network, code, goals, draws)
            worst = _worst_column(code.times(free.maps), code.code[:, -1], x, owners)
            pays = worst < _WORST_COLUMN and free._loss(network, x) < _WORTH_KEEPING * pca_loss
            if team.first(lambda: bool(pays)):
                return free
        if not bends:
            return pca
        tethered = cls._tethered(network, code, x, owners, goals, draws)
        return tethered if tethered._loss(network, x) < pca_loss else pca

    @classmethod
    def _free(cls, network: Network, code: NicheCode, goals: Goals, draws: Draws) -> "Embedding":
        maps = free_maps(network, code, network.n_hidden, goals, STEPS, draws)
        free = cls(maps, 0 * maps[:, -1], 0 * maps[:, :-1], "neighbours")
        free._fit_way_back(network, code)
        return free

    @classmethod
    def _tethered(
        cls,
        network: Network,
        code: NicheCode,
        x: Tensor,
        owners: Tensor,
        goals: Goals,
        draws: Draws,
    ) -> "Embedding":
        """The general rule gives PCA, and the others add what draws neighbours together."""
        region, scores = network.planes, code.code[:, -1]
        axes, spread = region.axes[GENERAL], region.spread[GENERAL]
        scale, turn = 2 * (spread.mean() + TINY).rsqrt(), _towards_columns(axes, spread)
        maps = x.new_zeros(network.n_rules, network.n_hidden + 1, network.n_hidden)
        maps[GENERAL, :-1] = scale * turn
        loadings = turn.T @ axes / scale
        residuals = (x - region.centre[GENERAL] - scores @ axes).square().mean(0)
        tether, places = Tether(loadings, residuals, owners, len(x)), scores @ maps[GENERAL, :-1]
        step_size = _step_sizes(network)
        goals = replace(goals, places=places, tether=tether)
        align(maps, step_size, code, goals, STEPS // 3, draws)
        maps[GENERAL + 1 :] /= tether.strain(code.times(maps) - places).amax().clamp_min(1).sqrt()
        tethered = cls(maps, 0 * maps[:, -1], loadings @ region.axes.mT, "tethered")
        tethered._fit_way_back(network, code)
        return tethered

    def embed(self, network: Network, x: Tensor) -> Tensor:
        """(B, H) from (B, I)."""
        return NicheCode.of(network, x, specialised=not self.is_linear).times(self.maps)

    def invert(self, network: Network, z: Tensor) -> Tensor:
        """(B, I) from (B, H): the mixed outputs of the rules anchored nearest to each point."""
        z = z[:, : network.n_hidden]
        anchors, returns = self.anchors.to(z.dtype), self.returns.to(z.dtype)
        distance = torch.cdist(z, anchors, compute_mode="donot_use_mm_for_euclid_dist")
        if not self.is_linear:
            distance.masked_fill_(~network.region.specialised(), torch.inf)
        distance, rule = distance.topk(min(4, len(anchors)), largest=False)
        share = (-2 * distance.clamp(1e-9, 1e30).log()).softmax(1)
        code = ((z[:, None] - anchors[rule])[..., None, :] @ returns[rule])[..., 0, :]
        if not self.is_linear:  # a regression says nothing of points far outside its niche
            reach = 4 * network.region.spread[rule].sqrt().to(z.dtype)
            code = code.clamp(-reach, reach)
        rows = network.decode(rule, code, share)
        if self.name != "tethered":
            return rows
        # The general rule reads such a layout nearly as PCA would, and steadies the local guesses.
        code = ((z - anchors[GENERAL]) @ returns[GENERAL])[:, None]
        return rows.lerp(network.decode(0 * rule[:, :1] + GENERAL, code), 0.5)

    def follow(self, before: Region, after: Region) -> "Embedding":
        """The same coordinates for the rules `after`: each takes over the nearest old one's map."""
        origin = 0 * after.width[:1]
        if not self.is_linear:
            nearest = nearest_rows(after.centre[1:], before.centre[1:], 1)[:, 0]
            origin = torch.cat([origin, 1 + nearest])
        axes, maps = before.axes[origin], self.maps[origin]
        turn = after.axes[: len(origin)] @ axes.mT
        moved = (after.centre[: len(origin)] - before.centre[origin])[:, None] @ axes.mT
        linear, offset = turn @ maps[:, :-1], maps[:, -1:] + moved @ maps[:, :-1]
        if self.is_linear:  # the nearest rotation, so that it stays PCA
            left, _, right = torch.linalg.svd(linear)
            maps = torch.cat([left @ right, offset], 1)
            return replace(self, maps=maps, anchors=offset[:, 0], returns=(left @ right).mT)
        returns = self.returns[origin] @ turn.mT
        return Embedding(torch.cat([linear, offset], 1), self.anchors[origin], returns, self.name)

    def refine(
        self, network: Network, x: Tensor, places: Tensor, hold: Tensor, draws: Draws
    ) -> None:
        """Adjust the maps to the rows `x`, which keep to `places` as firmly as `hold` says."""
        goals = Goals(find_neighbours(x, draws), places, hold)
        code = NicheCode.of(network, x)
        align(self.maps, _step_sizes(network), code, goals, STEPS // 3, draws)
        self._fit_way_back(network, code)

    def _loss(self, network: Network, x: Tensor) -> Tensor:
        return (self.invert(network, self.embed(network, x[:1024])) - x[:1024]).square().sum()

    def _fit_way_back(self, network: Network, code: NicheCode) -> None:
        """Ridge regression of each rule's code on the embedding, shrunk to what it had."""
        self.anchors = self.embed(network, network.planes.centre)
        offset = code.times(self.maps)[:, None] - self.anchors[code.rule]
        pairs = Pairs(code.rule, len(self.maps))
        scatter = pairs.outer(offset, offset, code.share)
        cross = pairs.outer(offset, code.code, code.share)
        size = scatter.diagonal(dim1=1, dim2=2).mean(1)
        ridge = (0.1 * size + size / (pairs.total(code.share) + 0.1) + 1e-6)[:, None, None]
        scatter += ridge * torch.eye(network.n_hidden, dtype=ridge.dtype, device=ridge.device)
        self.returns = torch.linalg.solve_ex(scatter, cross + ridge * self.returns).result


def free_maps(
    network: Network, code: NicheCode, n_columns: int, goals: Goals, steps: int, draws: Draws
) -> Tensor:
    """(N, H + 1, `n_columns`): start as PCA. Neighbours then move each specialised rule's map."""
    region = network.region
    axes = region.axes[GENERAL, :n_columns].T * 2 * (region.spread[GENERAL, 0] + TINY).rsqrt()
    maps = torch.cat([region.axes, region.centre[:, None]], 1) @ axes
    maps[GENERAL] = 0
    align(maps, _step_sizes(network), code, goals, steps, draws)
    return maps


def _step_sizes(network: Network) -> Tensor:
    """(N, H + 1): a code's weights step in units of its niche's radius.

    The general rule's stay, since they would move every row, shown or not.
    """
    region = network.region
    steps = (0.5 / region.radius(network.rules))[:, None].expand_as(region.spread)
    steps = STEP_SIZE * pad(steps, (0, 1), value=1.0)
    steps[GENERAL] = 0
    return steps


def _gain_needed(n_rows: int) -> float:
    """From a great gain at 100 rows to a clear one at 1,000."""
    progress = min(max(math.log10(n_rows / 100), 0), 1)
    return _GREAT_GAIN + progress * (_CLEAR_GAIN - _GREAT_GAIN)


def _worst_column(points: Tensor, pca_points: Tensor, x: Tensor, owners: Tensor) -> float:
    """The most that any column loses, when it is read from neighbours in a layout and not PCA.

    A layout can spend its few dimensions on combinations of categories, and lose a measurement.
    """
    own, pca = (by_column(errors_by_neighbours(z, x, 10), owners) for z in (points, pca_points))
    return float((own / (pca + 0.01 * by_column(x.var(0), owners).mean())).max())


def _towards_columns(axes: Tensor, spread: Tensor) -> Tensor:
    """(H, H): Kaiser's varimax rotation, after which each axis follows a few columns.

    No distance changes, but trees, which split along axes, gain. An axis is never mixed with a
    much longer one, which would hide it from them.
    """
    variances, blocks, start = spread.tolist(), [], 0
    while start < len(variances):
        end = start + max(1, sum(v * _ALIKE >= variances[start] for v in variances[start:]))
        loadings = axes[start:end].T.cpu()
        turn = torch.eye(end - start, dtype=loadings.dtype)
        for _ in range(30):
            turned = loadings @ turn
            left, _, right = torch.linalg.svd(
                loadings.T @ (turned**3 - turned * (turned**2).mean(0))
            )
            turn = left @ right
        blocks.append(turn)
        start = end
    return torch.block_diag(*blocks).to(axes.device)
