"""The default mode's niche GA: trigger, select, vary, replace, all with fixed shapes."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding

from neurolcs.neural import genetics
from neurolcs.neural.covering import nearest_rows, neighbourhood_size, taper
from neurolcs.neural.draws import Draws
from neurolcs.neural.gradient import descend
from neurolcs.neural.niches import Niches, Pairs
from neurolcs.neural.rules import TINY, Rules
from neurolcs.neural.settings import Settings

MARGIN = 0.4  #: an offspring only replaces a rule less useful than this share of its parent


@dataclass
class Births:
    """G places for offspring, of which `chosen` are used."""

    row: Tensor  #: (G,) the batch row whose niche the GA ran in
    parent: Tensor  #: (G,)
    slot: Tensor  #: (G,) distinct
    chosen: Tensor  #: (G,) bool


def choose_births(
    rules: Rules, niches: Niches, now: Tensor, share: float, settings: Settings, draws: Draws
) -> Births:
    """Pick niches that are due, by their error; parents, by fitness; and the rules to replace.

    At most `share` of the population is replaced.
    """
    n_rows = len(niches.rule)
    expected = min(share, 0.25) * len(rules)
    count = min(math.ceil(expected), n_rows)

    ages = (now - rules.timestamp[niches.rule]) * niches.matches
    due = genetics.is_due(ages.sum(1), niches.matches.sum(1), settings.ga_threshold)
    need = torch.where(due, niches.error[:, 0].log(), -torch.inf)
    row = genetics.distinct_roulette(need, draws.uniform(n_rows), count)
    niche, members = niches.rule[row], niches.matches[row]
    fired = due[row] & (draws.uniform(count) * count < expected)
    stamps = torch.where(members & fired[:, None], now, 0)
    rules.timestamp.scatter_reduce_(0, niche.flatten(), stamps.flatten(), "amax")

    # Fitness is error ** -ν. The wheel normalises it, so the data's units cancel.
    log_fitness = -settings.fitness_exponent * (rules.error[niche] + TINY).log()
    fitness = torch.where(members, log_fitness, -1e30).softmax(1)
    parent = niche.gather(1, genetics.roulette(fitness, draws.uniform(count, 1)))[:, 0]

    slot = choose_victims(rules, count, draws)
    worthwhile = rules.usefulness[slot] < MARGIN * rules.usefulness[parent]
    return Births(row, parent, slot, fired & worthwhile & (slot != 0))


def choose_victims(rules: Rules, count: int, draws: Draws) -> Tensor:
    """`count` distinct rules, by a roulette that strongly favours those whose niche is crowded."""
    log_weights = -8 * (rules.usefulness + TINY).log()
    log_weights[:1].fill_(-torch.inf)  # the general rule
    return genetics.distinct_roulette(log_weights, draws.uniform(len(rules)), count)


def vary(
    offspring: Rules, x: Tensor, pool: Tensor, n_rules: int, settings: Settings, draws: Draws
) -> None:
    """Mutate copies of G parents in place, towards the rows `x`, (G, I), that they were bred on.

    An offspring first adapts its own rate μ. Each weight of its centre is then jogged with
    probability μ, as in the paper, and it swaps a share μ of its parent's experience for the
    row's neighbourhood in `pool`.
    """
    count, n_hidden, n_inputs = offspring.axes.shape
    rate = genetics.self_adapt(offspring.mutation_rate, draws.normal(count))
    offspring.mutation_rate = rate
    noise = genetics.mutate(
        torch.zeros_like(x), rate[:, None], settings.mutation_size, draws.uniform(2, *x.shape)
    )
    noise *= x != 0  # a constant column stays exact
    offspring.centre.addcmul_(noise, (offspring.error[:, None] / n_inputs).sqrt())

    size = neighbourhood_size(len(pool), n_rules, n_hidden)
    neighbours = nearest_rows(x, pool, size)
    rows, share = embedding(neighbours, pool), taper(size, x.device)
    offspring.centre.lerp_(share @ rows, rate[:, None])
    worth = offspring.experience.clamp(1.0, max(1.0, size / 5))
    offspring.experience = (1 - rate) * worth
    weight = (rate * worth)[:, None] * share
    code = (rows - offspring.centre[:, None]) @ offspring.axes.mT
    pairs = Pairs(torch.arange(count, device=x.device).expand(size, -1).T.reshape(-1, 1), count)
    descend(offspring, pairs, rows.flatten(0, 1), code.view(-1, 1, n_hidden), weight.view(-1, 1))
