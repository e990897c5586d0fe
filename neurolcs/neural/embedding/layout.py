"""One coordinate system for all rules: a linear map from the niche code, and a way back."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.neural.conditions.network import Network
from neurolcs.neural.conditions.region import Region
from neurolcs.neural.conditions.subspaces import nearest_rows
from neurolcs.neural.embedding.alignment import Goals, align
from neurolcs.neural.embedding.neighbours import find_neighbours, neighbours_help
from neurolcs.neural.embedding.niche_code import NicheCode
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import Pairs
from neurolcs.neural.engine.population import GENERAL, TINY
from neurolcs.storage import saved_as

STEPS, STEP_SIZE = 110, 0.3
_WORTH_KEEPING = 0.85  # of PCA's round-trip error, on rows that the rules have learnt
_FEWEST_ROWS = 32  # to look for neighbours among


@dataclass
class Embedding:
    """Maps for all N rules; or for the general rule alone, M = 1, which makes it PCA."""

    maps: Tensor = saved_as("maps")  #: (M, H + 1, H) from a rule's (code, 1) to the embedding
    anchors: Tensor = saved_as("anchors")  #: (M, H) where each rule's centre lies in the embedding
    #: (M, H, H) from an offset from that anchor back to the rule's code
    returns: Tensor = saved_as("returns")

    @property
    def is_linear(self) -> bool:
        return len(self.maps) == 1

    @classmethod
    def pca(cls, region: Region) -> "Embedding":
        identity = torch.eye(region.axes.shape[1], dtype=torch.float32, device=region.axes.device)
        return cls(pad(identity, (0, 0, 0, 1))[None], 0 * identity[:1], identity[None])

    @classmethod
    def fit(cls, network: Network, x: Tensor, labels: Tensor | None, draws: Draws) -> "Embedding":
        """Align the rules on the sample `x`, (B, I), or keep to PCA if neighbours tell no more."""
        region, pca = network.region, cls.pca(network.region)
        useful = len(x) >= _FEWEST_ROWS and neighbours_help(x, network.n_hidden, draws)
        neighbours = find_neighbours(x, draws) if useful and network.n_rules > 1 else None
        if neighbours is None and labels is None:
            return pca
        # Start as PCA. Neighbours then move each rule's own map; labels alone mostly move the
        # general rule's, as niches mean little where neighbours do.
        scale = 2 * (region.spread[GENERAL, 0] + TINY).rsqrt()
        maps = torch.cat([region.axes, region.centre[:, None]], 1) @ (
            region.axes[GENERAL].T * scale
        )
        step_size = STEP_SIZE * _step_sizes(network)
        idle = slice(GENERAL + 1, None) if neighbours is None else GENERAL
        maps[idle] = 0
        step_size[idle] *= 0.002 if neighbours is None else 0.0
        embedding = cls(maps, 0 * maps[:, -1], 0 * maps[:, :-1])
        code = NicheCode.of(network, x)
        align(maps, step_size, code, Goals(neighbours, labels), STEPS, draws)
        embedding._fit_way_back(network, code)
        if labels is None and embedding._loss(network, x) > _WORTH_KEEPING * pca._loss(network, x):
            return pca  # as on heavy tails, which a layout of neighbours squeezes
        return embedding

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
        return network.decode(rule, code, share)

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
            return Embedding(torch.cat([left @ right, offset], 1), offset[:, 0], (left @ right).mT)
        returns = self.returns[origin] @ turn.mT
        return Embedding(torch.cat([linear, offset], 1), self.anchors[origin], returns)

    def refine(self, network: Network, x: Tensor, goals: Goals, draws: Draws) -> None:
        """Adjust the maps to the rows `x` while they keep to `goals.places`."""
        goals.neighbours = find_neighbours(x, draws)
        code = NicheCode.of(network, x)
        step_size = STEP_SIZE * _step_sizes(network)
        step_size[GENERAL] = 0  # it would move the rows that this batch does not show
        align(self.maps, step_size, code, goals, STEPS // 2, draws)
        self._fit_way_back(network, code)

    def _loss(self, network: Network, x: Tensor) -> Tensor:
        return (self.invert(network, self.embed(network, x[:1024])) - x[:1024]).square().sum()

    def _fit_way_back(self, network: Network, code: NicheCode) -> None:
        """Ridge regression of each rule's code on the embedding, shrunk to what it had."""
        self.anchors = self.embed(network, network.region.centre)
        offset = code.times(self.maps)[:, None] - self.anchors[code.rule]
        pairs = Pairs(code.rule, len(self.maps))
        scatter = pairs.outer(offset, offset, code.share)
        cross = pairs.outer(offset, code.code, code.share)
        size = scatter.diagonal(dim1=1, dim2=2).mean(1)
        ridge = (0.1 * size + size / (pairs.total(code.share) + 0.1) + 1e-6)[:, None, None]
        scatter += ridge * torch.eye(network.n_hidden, dtype=ridge.dtype, device=ridge.device)
        self.returns = torch.linalg.solve_ex(scatter, cross + ridge * self.returns).result


def _step_sizes(network: Network) -> Tensor:
    """(N, H + 1): a code's weights step in units of its niche's radius."""
    region = network.region
    return pad(
        (0.5 / region.radius(network.rules))[:, None].expand_as(region.spread), (0, 1), value=1.0
    )
