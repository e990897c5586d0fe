"""Moving the thresholds of the fittest rules to where their weights do most good.

Breeding can't do this. An offspring is judged beside its parent, which has taken nearly all that
there was to gain, so a rule whose threshold is a little off would never be replaced.
"""

from dataclasses import replace

import torch
from torch import Tensor

from neurolcs.neural.engine import operators
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import GENERAL, TINY
from neurolcs.neural.supervised import arcs
from neurolcs.neural.supervised.bins import RING
from neurolcs.neural.supervised.demes import Demes, at, signature_of

_REFINED = 12  # rules of each deme at a time
_WORTHWHILE = 1.0  # nats, that a move must save


def refined(demes: Demes, codes: Tensor, draws: Draws) -> Demes:
    """One end of one test in each of a few rules has moved, where that saves enough loss."""
    (n_demes, size), first = demes.fitness.shape, GENERAL + 1
    if size == first:
        return demes
    odds, uniform = demes.fitness[:, first:].log(), draws.uniform(n_demes, size - first)
    places = first + operators.distinct_roulette(odds, uniform, min(_REFINED, size - first))
    conditions, weights = at(demes.conditions, places), at(demes.weights, places)
    slot = (draws.uniform(*places.shape) * arcs.count(conditions)).long()[..., None]
    test = conditions.gather(2, slot)[..., 0]
    others = arcs.match(conditions.scatter(2, slot, arcs.EMPTY).sort().values, codes).float()
    before = arcs.passes(test, codes).float()

    # What each row saves by being inside the rule, to second order, and the sum for each code.
    residual, curvature, _ = demes.slopes
    saved = (weights @ residual).addcmul_(before - 0.5, weights.square() @ curvature).mul_(others)
    by_code = saved.new_zeros(*places.shape, RING)
    by_code.scatter_add_(2, codes[arcs.unpack(test).view].long(), saved)
    moved, gain = _best_arcs(test, by_code)
    noise = residual.square().sum((1, 2)) / (curvature.sum((1, 2)) + TINY)
    moved = torch.where((gain > _WORTHWHILE * noise[:, None]) & (test != arcs.EMPTY), moved, test)

    after = arcs.passes(moved, codes).float()
    changed = arcs.tidy(conditions.scatter(2, slot, moved[..., None]))
    trial = replace(
        demes,
        conditions=demes.conditions.scatter(1, places[..., None].expand_as(changed), changed),
        signature=demes.signature.scatter(1, places, signature_of(after * others)),
        scores=torch.baddbmm(demes.scores, weights.mT, after.sub_(before).mul_(others)),
    )
    return demes.where_beaten_by(
        trial
    )  # each move was judged alone, and together they may overshoot


def _best_arcs(tests: Tensor, by_code: Tensor) -> tuple[Tensor, Tensor]:
    """For each of `tests`, the arc with one of its ends that has the greatest sum of `by_code`,
    (..., RING); and how much greater that is than its own."""
    view, first, width = (part.long()[..., None] for part in arcs.unpack(tests))
    last, steps = first + width, torch.arange(arcs.ANY, device=tests.device)
    firsts = torch.cat([first + 0 * steps, last - steps], -1)
    lasts = torch.cat([first + steps, last + 0 * steps], -1)
    upward, downward = (by_code.gather(-1, codes % RING) for codes in (first + steps, last - steps))
    sums = torch.cat([upward.cumsum(-1), downward.cumsum(-1)], -1)
    most, best = sums.max(-1, keepdim=True)
    moved = arcs.pack(view, firsts.gather(-1, best), lasts.gather(-1, best))
    return moved[..., 0], (most - sums.gather(-1, width))[..., 0]
