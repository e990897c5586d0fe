"""Evolving the shortest code that meets a `target_error`.

A hidden node has a price, in units of error. The price moves until the population's error meets
the target, and rules compete on error plus the price of their nodes.
"""

import torch
from torch import Tensor

from neurolcs.neural.bodies.base import Review
from neurolcs.neural.conditions.region import Regions
from neurolcs.neural.engine.niches import Niches
from neurolcs.neural.engine.settings import Context, Settings

_FEWEST_KEPT = 16  # by shedding, so that the rules still cover the data
_PATIENCE_ON_TARGET, _PATIENCE_OFF_TARGET = 3, 15  # the price needs rounds to find its level


def start(rules: Regions, context: Context) -> None:
    """Widths start at random, and the price at an even share of the target for each input."""
    region, settings = rules.condition, context.settings
    if settings.target_error is not None:
        if settings.evolve:
            region.width[1:] = 1 + context.draws.integers(region.axes.shape[1], len(rules) - 1)
        region.price += settings.target_error * region.variance(rules) / rules.basis.n_inputs


def review(rules: Regions, best: Niches, settings: Settings) -> Review:
    """Aim a little under the target. Once there, the figure is the code's length."""
    region, error = rules.condition, best.error.mean()
    figure = float(error / region.variance(rules))
    if not settings.evolve or settings.target_error is None:
        return Review(error, figure, _PATIENCE_ON_TARGET)
    doubt = float(best.error.std(correction=0) / error) / len(best.error) ** 0.5
    aim = settings.target_error * (1 - min(doubt, 0.1))
    steer(rules, error, aim, gain=1.5)
    width = float(region.width[best.rule].float().mean())
    low = figure < 0.95 * aim and width > 1.05
    high = figure > 1.01 * aim and width < 0.99 * region.axes.shape[1]
    patience = _PATIENCE_OFF_TARGET if low or high else _PATIENCE_ON_TARGET
    return Review(error, width * max(1.0, figure / aim) ** 3, patience)


def upkeep(rules: Regions, capacity: int) -> Tensor:
    """The price of each rule's nodes, on an even share of the rows."""
    return rules.condition.price * (rules.condition.width + 1) / capacity


def evolve(rules: Regions, n_rows: int, context: Context) -> None:
    """Mutate widths, and shed a share of the needless rules: each of two twins looks needless."""
    _mutate(rules, context)
    region, share = rules.condition, min(0.25, 0.5 * n_rows / context.horizon)
    due = upkeep(rules, len(rules)) * (context.now > context.horizon)
    living = region.specialised()
    doomed = living & (rules.usefulness < due) & (context.draws.uniform(len(rules)) < share)
    doomed &= doomed.cumsum(0) <= living.sum() - _FEWEST_KEPT
    region.width.masked_fill_(doomed, 0)
    rules.usefulness.masked_fill_(doomed, 0.0)


def steer(rules: Regions, error: Tensor, target: float, gain: float) -> None:
    """Raise the price while `error` is under the share `target` of the variance, else lower it."""
    price, variance = rules.condition.price, rules.condition.variance(rules)
    ratio = (target * variance / error.clamp_min(1e-30)).pow(gain).clamp(0.5, 2.0)
    price.copy_(torch.minimum(torch.maximum(price * ratio, 1e-6 * variance), variance))


def _mutate(rules: Regions, context: Context) -> None:
    """Offer each rule one node more or less, at its own mutation rate; the fitter form stays.

    Idle nodes go on learning, so a node's variance tells what error it removes.
    """
    region, n_hidden = rules.condition, rules.condition.axes.shape[1]
    whether, direction = context.draws.uniform(2, len(rules))
    grow = direction < 0.5
    node = (region.width - 1 + grow.long()).clamp(0, n_hidden - 1)
    pays = region.spread.gather(1, node[:, None])[:, 0] > region.price
    changed = (region.width + (grow & pays).long() - (~grow & ~pays).long()).clamp(1, n_hidden)
    mutated = region.specialised() & (whether < rules.mutation_rate.clamp_min(0.2))
    region.width.copy_(torch.where(mutated, changed, region.width))
