"""Who answers when the target is unknown: match outputs and fitness decide."""

import torch
from torch import Tensor

from neurolcs.neural.network import Network
from neurolcs.neural.niches import Niches
from neurolcs.neural.rules import GENERAL, TINY, Rules

_MATCH_SET = 12  # the mean size that the gates aim for
_SHARPNESS = 6.0


class GatedNetwork(Network):
    """Ranks rules by their match outputs alone.

    The general rule matches every row, and is ranked as a rule would be at `general_radius`.
    """

    def __init__(self, rules: Rules, dtype: torch.dtype, general_radius: float) -> None:
        super().__init__(rules, dtype)
        self.general_radius = general_radius

    def _rank(self, x: Tensor, k: int, locality: float, general: bool) -> Niches:
        hidden = self.project(x)[:, :-1]
        radius = self.radius(hidden)
        radius[:, GENERAL].fill_(self.general_radius if general else 1e30)
        cost, rule = radius.topk(k, largest=False)
        code = hidden.gather(2, rule[:, None].expand(-1, self.n_hidden, -1)).mT
        return Niches(rule, code, torch.zeros_like(cost), cost, cost < 1, (radius < 1).sum(1))


def votes(rules: Rules, niches: Niches, exponent: float) -> Tensor:
    """(B, K) shares: a power of the match output, times fitness, among the rules that match."""
    error = rules.error[niches.rule].to(niches.cost.dtype) + 0.1 * rules.error.mean() + TINY
    score = -_SHARPNESS * niches.cost - exponent * error.log()
    nearest = torch.arange(score.shape[1], device=score.device) == 0
    return torch.where(niches.matches | nearest, score, -torch.inf).softmax(1)


def fit_round_gates(rules: Rules, x: Tensor) -> Tensor:
    """Make each gate an ellipsoid about its niche, and return (N,): the share of `x` it misses."""
    variance = rules.spread + rules.spread.mean(1, keepdim=True) + 1e-4
    rules.gate_scale.copy_(variance.rsqrt())
    rules.gate_scale[GENERAL].zero_()
    network = Network(rules)
    radius = network.radius(network.project(x)[:, :-1])
    place = min(_MATCH_SET, len(rules) // 3 + 1, len(rules) - 1)
    threshold = radius.topk(place + 1, largest=False).values[:, -1].mean()
    threshold = threshold.clamp(len(variance[0]) / 2, len(variance[0]) * 100)
    rules.gate_scale *= threshold.rsqrt()
    return (radius >= threshold).float().mean(0)
