"""A population is a dataclass of tensors that share their first axis, the rule axis."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass
class Population:
    """What rules of every kind record. Subclasses add their weights."""

    error: Tensor  #: (N,) ε, the running error on the rows of its niche
    niche_size: Tensor  #: (N,) σ, the running size of the match sets that it joins
    specificity: Tensor  #: (N,) the running share of rows that it does not match
    mutation_rate: Tensor  #: (N,) μ
    timestamp: Tensor  #: (N,) int64, when the GA last ran in a niche that held it

    def __len__(self) -> int:
        return len(self.error)

    def statistics(self) -> dict[str, Tensor]:
        names = ("error", "niche_size", "specificity", "mutation_rate")
        return {name: getattr(self, name) for name in names}

    def take(self, index: Tensor) -> Self:
        """Copies of the rules at `index`, (G,)."""
        return type(self)(**{k: v.index_select(0, index) for k, v in vars(self).items()})

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(**{k: torch.cat([getattr(part, k) for part in parts]) for k in vars(parts[0])})

    def to(self, device: torch.device) -> Self:
        return type(self)(**{k: v.to(device, copy=True) for k, v in vars(self).items()})

    def replace(self, slots: Tensor, newcomers: Self, chosen: Tensor | None = None) -> None:
        """Write `newcomers` over the distinct `slots`, (G,), but only where `chosen`, (G,)."""
        for name, tensor in vars(self).items():
            new = getattr(newcomers, name)
            if chosen is not None:
                mask = chosen.view(-1, *[1] * (tensor.ndim - 1))
                new = torch.where(mask, new, tensor.index_select(0, slots))
            tensor.index_copy_(0, slots, new)


def prefixed(**parts: object) -> dict[str, Tensor]:
    """The tensors of several dataclasses, each named `part.field`."""
    return {f"{part}.{k}": v for part, fields in parts.items() for k, v in vars(fields).items()}


def section(tensors: dict[str, Tensor], part: str, device: torch.device) -> dict[str, Tensor]:
    """The fields of one `part` of what `prefixed` gave, on `device`."""
    names = [name for name in tensors if name.startswith(f"{part}.")]
    return {name.removeprefix(f"{part}."): tensors[name].to(device) for name in names}
