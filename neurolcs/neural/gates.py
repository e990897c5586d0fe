"""Setting the match outputs, so that each fires in its rule's niche and little elsewhere."""

import torch
from torch import Tensor

from neurolcs.neural.draws import Draws
from neurolcs.neural.network import Network
from neurolcs.neural.rules import Rules

MATCH_SHARE = 0.42  #: the share of the population that is to match a row, on average
_SYNTHETIC_ROWS = 96
_FLOOR = 1e-7  # on variances, for niches of identical rows


def fit_gates(rules: Rules, x: Tensor, draws: Draws) -> Tensor:
    """Set the match weights in place, and return (N,): the share of `x` that each rule misses.

    `x`, (B, I), is a few recent rows. A gate is the likelihood ratio of two Gaussians on the
    hidden layer: the rule's own niche, and the data at large. One threshold, in standard
    deviations of each rule's own niche, then sets the size of the match sets. The data at large
    is sampled from the population, so a batch of one class does not bend the others' gates.
    """
    network = Network(rules)
    hidden = network.project(torch.cat([imagine(network, _SYNTHETIC_ROWS, draws), x]))[:, :-1]
    mean = hidden[:_SYNTHETIC_ROWS].mean(0)
    variance = (hidden[:_SYNTHETIC_ROWS] - mean).square_().mean(0) + _FLOOR
    own = rules.spread.T + rules.error * (0.1 / network.n_hidden) + _FLOOR  # all (H, N)
    in_use = rules.in_use().T
    scale = torch.maximum(1 / own - 1 / variance, 0.05 / own).sqrt()
    shift = mean / variance / scale * in_use
    scale = scale * in_use

    inside = scale.square() * own
    typical = (inside + shift.square()).sum(0)
    deviation = (2 * inside * (inside + 2 * shift.square())).sum(0).sqrt() + _FLOOR
    network.gate_scale, network.gate_shift = scale.contiguous(), shift.contiguous()
    radius = network.radius(hidden[-max(len(x), 64) :])
    scores = (radius - typical) / deviation
    specialised = rules.specialised()
    scores = torch.where(specialised, scores, torch.inf).flatten()
    if len(scores) > 8192:
        scores = scores.index_select(0, draws.integers(len(scores), 8192))
    wanted = (MATCH_SHARE * (specialised.sum() + 1) - 1).clamp_min(0.2) / len(rules)
    threshold = scores.sort().values.index_select(0, (wanted * len(scores)).long().view(1))

    narrowing = (typical + deviation * threshold.clamp(-1e6, 1e6)).clamp_min(_FLOOR).rsqrt()
    narrowing = narrowing * specialised
    rules.gate_scale.copy_((scale * narrowing).T)
    shed = (rules.width == 0)[:, None]
    rules.gate_shift.copy_(torch.where(shed, 1.0, (shift * narrowing).T))
    return (radius[-len(x) :] * narrowing.square() >= 1).float().mean(0)


def imagine(network: Network, count: int, draws: Draws) -> Tensor:
    """Rows drawn from the rules' own models of their niches."""
    rules = network.rules
    rule = draws.integers(len(rules), count)
    code = draws.normal(count, network.n_hidden) * rules.spread[rule].sqrt()
    noise = (rules.error[rule, None] / network.n_inputs).sqrt()
    rows = network.decode(rule[:, None], code[:, None])
    return rows.addcmul_(draws.normal(*rows.shape), noise)
