"""Moving the thresholds of the fittest rules to where their weights do most good.

Breeding can't do this. An offspring is judged beside its parent, which has taken nearly all that
there was to gain, so a rule whose threshold is a little off would never be replaced.
"""

from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor

from neurolcs.neural.engine import operators
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import GENERAL, TINY
from neurolcs.neural.supervised import arcs
from neurolcs.neural.supervised.bins import RING
from neurolcs.neural.supervised.demes import Demes, at, signature_of

_REFINED = 12  # rules of each deme at a time
_MOST_BLOCKS = 8  # of rows that a move is chosen on
_WORTHWHILE = 1.0  # nats, that a move must save


def refined(demes: Demes, codes: arcs.Codes, highest: Tensor, draws: Draws) -> Demes:
    """One end of one test in each of a few rules has moved, where that saves enough loss.

    `highest`, (V,), has each number's highest code, and 0 for a category.
    """
    (n_demes, size), first = demes.fitness.shape, GENERAL + 1
    if size == first:
        return demes
    odds, uniform = demes.fitness[:, first:].log(), draws.uniform(n_demes, size - first)
    places = first + operators.distinct_roulette(odds, uniform, min(_REFINED, size - first))
    conditions, weights = at(demes.conditions, places), at(demes.weights, places)
    slot = (draws.uniform(*places.shape) * arcs.count(conditions)).long()[..., None]
    test = conditions.gather(2, slot)[..., 0]
    others = conditions.scatter(2, slot, arcs.EMPTY).sort().values
    view = arcs.unpack(test).view

    # What each row saves by being inside the rule, to second order, and the sum for each code.
    (residual, curvature, _), by_code = demes.slopes, weights.new_zeros(*places.shape, RING)
    for block, pull, bend in islice(codes.beside(residual, curvature), _MOST_BLOCKS):
        inside = arcs.passes(test, block).float().sub_(0.5)
        saved = (weights @ pull).addcmul_(inside, weights.square() @ bend)
        by_code.scatter_add_(2, block[view].long(), saved.mul_(arcs.match(others, block).float()))
    moved, gain = _best_arcs(test, by_code, highest[view])
    noise = residual.square().sum((1, 2)) / (curvature.sum((1, 2)) + TINY)
    moved = torch.where((gain > _WORTHWHILE * noise[:, None]) & (test != arcs.EMPTY), moved, test)

    if (moved == test).all():
        return demes
    changed = arcs.tidy(conditions.scatter(2, slot, moved[..., None]))
    difference = codes.add_up(
        torch.cat([changed, conditions], 1), torch.cat([weights, -weights], 1)
    )
    trial = replace(
        demes,
        conditions=demes.conditions.scatter(1, places[..., None].expand_as(changed), changed),
        signature=demes.signature.scatter(1, places, signature_of(changed, codes)),
        scores=demes.scores + difference,
    )
    return demes.where_beaten_by(trial)  # the moves were judged alone, and may overshoot together


def _best_arcs(tests: Tensor, by_code: Tensor, highest: Tensor) -> tuple[Tensor, Tensor]:
    """For each of `tests`, the arc with one of its ends that has the greatest sum of `by_code`,
    (..., RING); and how much greater that is than its own.

    No arc may take in both ends of a number's range, as the hole in it would mostly be chance.
    """
    view, first, width = (part.long()[..., None] for part in arcs.unpack(tests))
    last, steps = first + width, torch.arange(arcs.ANY, device=tests.device)
    firsts = torch.cat([first + 0 * steps, last - steps], -1)
    lasts = torch.cat([first + steps, last + 0 * steps], -1)
    upward, downward = (by_code.gather(-1, codes % RING) for codes in (first + steps, last - steps))
    sums = torch.cat([upward.cumsum(-1), downward.cumsum(-1)], -1)
    widths, top = lasts - firsts, highest[..., None]
    has_hole = ((1 - firsts) % RING <= widths) & ((top - firsts) % RING <= widths) & (top > 0)
    most, best = sums.masked_fill(has_hole, -torch.inf).max(-1, keepdim=True)
    moved = arcs.pack(view, firsts.gather(-1, best), lasts.gather(-1, best))
    return moved[..., 0], (most - sums.gather(-1, width))[..., 0]
