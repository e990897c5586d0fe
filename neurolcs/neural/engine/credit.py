"""Credit: the running estimates that the GA selects and deletes by."""

import torch
from torch import Tensor

from neurolcs.neural.engine.niches import TINY, Lesson
from neurolcs.neural.engine.population import AnyRules

#: each count of a training step, as logs name them
COUNTS = ("rows", "error", "match_set_size", "unmatched", "offspring", "covers")


def rank_weights(k: int, decay: float, device: torch.device) -> Tensor:
    """(k,): how much of a row each of its k best matching rules learns from. They sum to 1.

    The weight falls by a factor of e over `decay` places. Ranks have no units. Sharing a row is
    also what keeps a rule with few rows of its own from overfitting them.
    """
    return (torch.arange(k, device=device, dtype=torch.float32) / -decay).softmax(0)


def assign_credit(rules: AnyRules, lesson: Lesson, loss: Tensor, rate: Tensor) -> Tensor:
    """Update the rules' estimates in place, by the Widrow–Hoff rule. Returns (N,): the weight
    of the rows that each rule took.

    `loss` is (B, K), as the lesson's learners are. Error and niche size move by the batch's share
    of a rule's experience; usefulness moves by `rate`, so it fades in rules that get no rows.
    """
    pairs, weight, niches = lesson.pairs, lesson.weight, lesson.learners
    terms = weight, weight * niches.error, weight * niches.match_set_size[:, None], loss
    mass, errors, sizes, losses = lesson.portion.sum(*map(pairs.total, terms))
    total = (rules.experience + mass).clamp_min(TINY)
    for estimate, observed in ((rules.error, errors), (rules.niche_size, sizes)):
        estimate += (observed - mass * estimate) / total
    rules.usefulness.lerp_(losses / lesson.portion.n_rows, rate)
    return mass


def deletion_loss(cost: Tensor, matches: Tensor, weight: Tensor) -> Tensor:
    """(B, K): what a row would lose without each of its K best rules, from (B, K + 1) costs.

    Without a rule, each one ranked after it moves up a place.
    """
    cost = torch.where(matches, cost, 2 * (cost * matches).amax(1, keepdim=True))
    gaps = cost.diff(dim=1).clamp_min(0) * weight
    k = gaps.shape[1]
    return gaps @ gaps.new_ones(k, k).tril()
