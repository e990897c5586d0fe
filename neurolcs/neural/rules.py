"""The default mode's rules: I–H–(I+1) networks with linear nodes and a radial match output.

    hidden = axes @ (x - centre)
    output = centre + axes.T @ hidden
    match  = 2 ** -|gate_scale * hidden + gate_shift|²,  which fires above 0.5

The encoder and the decoder share `axes`, whose rows are kept orthonormal.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from neurolcs.neural.population import Population

GENERAL = 0  #: the index of the one rule that matches every row and learns from them all
TINY = 1e-12  #: a squared length that is nothing beside scaled data, whose variance is 1


@dataclass
class Rules(Population):
    centre: Tensor  #: (N, I)
    axes: Tensor  #: (N, H, I), in order of falling variance
    gate_scale: Tensor  #: (N, H)
    gate_shift: Tensor  #: (N, H)
    spread: Tensor  #: (N, H) the running variance of each hidden node in the rule's niche
    experience: Tensor  #: (N,) the weight of the rows behind these estimates
    usefulness: Tensor  #: (N,) the running error per row that deleting the rule would add
    width: Tensor  #: (N,) int64, how many hidden nodes are in use; 0 for a rule that was shed

    def in_use(self) -> Tensor:
        """(N, H) bool: which hidden nodes reach the outputs."""
        return torch.arange(self.axes.shape[1], device=self.axes.device) < self.width[:, None]

    def variance(self) -> Tensor:
        """The data's total variance, as the general rule has seen it."""
        return self.error[GENERAL] + self.spread[GENERAL].sum() + TINY

    def radius(self) -> Tensor:
        """(N,): the typical distance from each rule's centre to its rows."""
        return (self.spread.sum(1) + self.error + 1e-4).sqrt()

    def specialised(self) -> Tensor:
        """(N,) bool: the living rules, less the general one."""
        return (self.width > 0) & (torch.arange(len(self), device=self.axes.device) != GENERAL)
