"""The niche code: each rule owns a block of H + 1 columns, and a row fills a few blocks."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.neural.conditions.network import LOCALITY_IN_CODES, Network
from neurolcs.neural.engine.niches import GENERAL, Niches, blend

BLOCKS = 8  #: how many specialised rules share a row
SHARPNESS = 2  #: higher gives the best rule more of a row, and a less smooth code


@dataclass
class NicheCode:
    """For each of B rows, K rules with their codes and their shares of the row."""

    rule: Tensor  #: (B, K) int64
    code: Tensor  #: (B, K, H)
    share: Tensor  #: (B, K)

    @classmethod
    def from_niches(cls, niches: Niches) -> "NicheCode":
        """Share each row by relative cost. The last place sets the zero, and so has no share."""
        usable = niches.matches | (niches.match_set_size == 0)[:, None]
        weight = torch.where(usable, (niches.cost[:, :1] / niches.cost) ** SHARPNESS, 0.0)
        weight = (weight - (1 - 1e-3) * weight[:, -1:]).clamp_min(0)
        share = weight / weight.sum(1, keepdim=True).clamp_min(1e-30)
        return cls(niches.rule, niches.code, share)

    @classmethod
    def of(cls, network: Network, x: Tensor, *, specialised: bool = True) -> "NicheCode":
        """The best matching rules of each row, if `specialised`, and last the general rule."""
        code = network.general(x)[0][:, None]
        rule = torch.full_like(x[:, :1], GENERAL, dtype=torch.int64)
        parts = [cls(rule, code, torch.ones_like(x[:, :1]))]
        if specialised:
            local = cls.from_niches(network.rank(x, BLOCKS + 1, LOCALITY_IN_CODES, general=False))
            local.code = network.visible(local.rule, local.code)
            parts.insert(0, local)
        return cls(**{n: torch.cat([getattr(p, n) for p in parts], 1) for n in vars(parts[0])})

    def columns(self) -> Tensor:
        """(B, K(H + 1)): the columns that each row fills."""
        width = self.code.shape[2] + 1
        offsets = torch.arange(width, device=self.rule.device)
        return (self.rule[..., None] * width + offsets).flatten(1)

    def values(self) -> Tensor:
        """(B, K(H + 1)): (code, 1) times the share, for each rule."""
        return (pad(self.code, (0, 1), value=1.0) * self.share[..., None]).flatten(1)

    def times(self, maps: Tensor) -> Tensor:
        """(B, D): the niche code times `maps`, (N, H + 1, D)."""
        return blend(maps.flatten(0, 1).to(self.code.dtype), self.columns(), self.values())
