"""With a target error: evolving each rule's number of hidden nodes, and shedding rules.

A hidden node has a price, in units of error. `steer` moves the price until the population's
error meets the target, and rules compete on error plus the price of their nodes.
"""

import torch
from torch import Tensor

from neurolcs.neural.draws import Draws
from neurolcs.neural.rules import Rules

_RENT = 1.0  # of the price of its nodes on an even share of the rows


def mutate_widths(rules: Rules, price: Tensor, draws: Draws) -> None:
    """Offer each rule one node more or less, with its own mutation rate; the fitter form stays.

    Idle nodes go on learning, so a node's variance tells what error it removes.
    """
    n_hidden = rules.axes.shape[1]
    whether, direction = draws.uniform(2, len(rules))
    grow = direction < 0.5
    node = (rules.width - 1 + grow.long()).clamp(0, n_hidden - 1)
    pays = rules.spread.gather(1, node[:, None])[:, 0] > price
    change = (grow & pays).long() - (~grow & ~pays).long()
    mutated = rules.specialised() & (whether < rules.mutation_rate.clamp_min(0.2))
    rules.width.copy_(torch.where(mutated, (rules.width + change).clamp(1, n_hidden), rules.width))


def rent(rules: Rules, price: Tensor, capacity: int) -> Tensor:
    """(N,): the error per row that each rule must save to keep its place."""
    return _RENT * price * (rules.width + 1) / capacity


def shed(rules: Rules, rent: Tensor, share: float, draws: Draws) -> None:
    """Delete about `share` of the rules that save less error than their `rent`.

    Only a share goes at a time, because each of two twins looks needless beside the other.
    """
    living = rules.specialised()
    doomed = living & (rules.usefulness < rent) & (draws.uniform(len(rules)) < share)
    doomed &= doomed.cumsum(0) <= living.sum() - 16  # so that gates still cover the data
    rules.width.masked_fill_(doomed, 0)
    rules.usefulness.masked_fill_(doomed, 0.0)


def steer(price: Tensor, error: Tensor, target: float, variance: Tensor, gain: float) -> None:
    """Raise `price` in place while `error` is under `target` of `variance`, else lower it."""
    ratio = (target * variance / error.clamp_min(1e-30)).pow(gain).clamp(0.5, 2.0)
    price.copy_(torch.minimum(torch.maximum(price * ratio, 1e-6 * variance), variance))
