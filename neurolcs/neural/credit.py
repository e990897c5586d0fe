"""Credit: the running estimates that the GA selects and deletes by."""

import torch
from torch import Tensor

from neurolcs.neural.niches import Niches, Pairs
from neurolcs.neural.rules import TINY, Rules
from neurolcs.neural.settings import Settings


def rank_weights(k: int, settings: Settings, device: torch.device) -> Tensor:
    """(k,): how much of a row each of its k best matching rules learns from. They sum to 1.

    Ranks have no units. Sharing a row among several rules is also what keeps a rule with few
    rows of its own from overfitting them. Rules of different widths need to share less, so that
    short ones can take the easy rows and leave the hard. So do rules that predict.
    """
    widths_vary = settings.target_error is not None and settings.evolve
    reach = 1.0 if widths_vary or settings.algorithm == "prediction" else 2.5
    return (torch.arange(k, device=device, dtype=torch.float32) / -reach).softmax(0)


def assign_credit(
    rules: Rules, pairs: Pairs, niches: Niches, weight: Tensor, loss: Tensor, rate: Tensor
) -> None:
    """Update error, niche size and usefulness in place, by the Widrow–Hoff rule.

    `weight` and `loss` are (B, K), as `pairs` is. Error and niche size move by the batch's share
    of a rule's experience; usefulness moves by `rate`, so it fades in rules that get no rows.
    """
    mass = pairs.total(weight)
    total = (rules.experience + mass).clamp_min(TINY)
    sizes = niches.match_set_size[:, None]
    for estimate, observed in ((rules.error, niches.error), (rules.niche_size, sizes)):
        estimate += (pairs.total(weight * observed) - mass * estimate) / total
    rules.usefulness.lerp_(pairs.total(loss) / len(loss), rate)


def deletion_loss(cost: Tensor, matches: Tensor, weight: Tensor) -> Tensor:
    """(B, K): what a row would lose without each of its K best rules, from (B, K + 1) costs.

    Without a rule, each one ranked after it moves up a place.
    """
    cost = torch.where(matches, cost, 2 * (cost * matches).amax(1, keepdim=True))
    gaps = cost.diff(dim=1).clamp_min(0) * weight
    k = gaps.shape[1]
    return gaps @ gaps.new_ones(k, k).tril()


def widrow_hoff_run(rate: Tensor, *estimates: tuple[Tensor, Tensor]) -> None:
    """Apply T successive updates in place to each (estimate, observed) pair.

    `rate` is (R, T, N), latest first, and a zero skips an update. An estimate is (R N,), and
    what it observed broadcasts to (R, T, N).
    """
    weight, kept = torch.empty_like(rate), rate.new_ones(len(rate), rate.shape[2])
    for this, out in zip(rate.unbind(1), weight.unbind(1), strict=True):
        kept -= torch.mul(this, kept, out=out)
    for estimate, observed in estimates:
        estimate.mul_(kept.flatten()).add_((weight * observed).sum(1).flatten())
