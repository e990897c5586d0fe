"""The default mode's niche GA: trigger, select, vary, replace, all with fixed shapes."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.neural.engine import operators
from neurolcs.neural.engine.niches import GENERAL, TINY, Niches
from neurolcs.neural.engine.population import AnyRules
from neurolcs.neural.engine.portions import Portion
from neurolcs.neural.engine.settings import Context

_REPLACEMENT_MARGIN = 0.4  # an offspring replaces only a rule with less of its parent's usefulness
_MOST_REPLACED = 0.25  # of the population in one step, since offspring don't see each other
_SELF_ADAPTATION = 2  # times the usual step, where a brood is judged: higher is faster, and noisier
_DELETION_PRESSURE = 8  # higher deletes the least useful rule more surely, and explores less


@dataclass
class Births:
    """G places for offspring, of which `chosen` are used."""

    row: Tensor  #: (G,) the batch row whose niche the GA ran in
    parent: Tensor  #: (G,)
    slot: Tensor  #: (G,) distinct
    chosen: Tensor  #: (G,) bool
    niche: Tensor  #: (G, K) the rules of each row's niche
    stamps: Tensor  #: (G, K) the time for those in which the GA ran, and else 0
    counts: list[int]  #: each rank's G


def breed(
    rules: AnyRules,
    niches: Niches,
    x: Tensor,
    pool: Tensor,
    share: float,
    context: Context,
    portion: Portion,
) -> Tensor:
    """Run the GA in the `niches` of the rows `x`, and return how many offspring went in.

    An offspring first adapts its own mutation rate, which then sets how much it varies. The
    fittest of a brood takes the place, so rates are selected by the offspring that they gave.
    Each rank breeds in the niches of its own `portion`, and all take in everyone's offspring.
    """
    births = choose_births(rules, niches, share, context, portion)
    own = replace(context, draws=portion.draws)
    brood, count = rules.condition.brood, len(births.parent)
    offspring = rules.take(births.parent[:, None].expand(-1, brood).flatten())
    normal = own.draws.normal(len(offspring)) * (_SELF_ADAPTATION if brood > 1 else 1)
    offspring.mutation_rate = operators.self_adapt(offspring.mutation_rate, normal)
    gains = offspring.condition.vary(offspring, x[births.row], pool, len(rules), own)
    if gains is not None:
        first = brood * torch.arange(count, device=x.device)
        offspring = offspring.take(first + gains.view(count, brood).argmax(1))
    offspring.body.vary(offspring, rules, own)
    upkeep = offspring.body.upkeep(offspring, len(rules), context)
    if upkeep is not None:
        births.chosen &= _REPLACEMENT_MARGIN * offspring.usefulness > upkeep
    parts = [births.slot, births.chosen, births.niche, births.stamps, *offspring.tensors()]
    slot, chosen, niche, stamps, *tensors = portion.team.joined(parts, births.counts)
    if not portion.team.is_alone:
        _stamp(rules, niche, stamps)
    rules.replace(slot, offspring.made_of(tensors), chosen)
    rules.body.prune(rules, portion.n_rows, context)
    return chosen.sum()


def choose_births(
    rules: AnyRules, niches: Niches, share: float, context: Context, portion: Portion
) -> Births:
    """Pick niches that are due, by their error; parents, by fitness; and the rules to replace.

    At most `share` of the population is replaced.
    """
    n_rows, now = len(niches.rule), context.now
    settings, draws, team = context.settings, portion.draws, portion.team
    quotas = [min(share, _MOST_REPLACED) * len(rules) * part for part in portion.shares]
    counts = [min(max(math.ceil(q), 1), n) for q, n in zip(quotas, portion.sizes, strict=True)]
    expected, count = quotas[team.rank], counts[team.rank]

    ages = (now - rules.timestamp[niches.rule]) * niches.matches
    due = operators.is_due(ages.sum(1), niches.matches.sum(1), settings.ga_threshold)
    need = torch.where(due, niches.error[:, 0].log(), -torch.inf)
    row = operators.distinct_roulette(need, draws.uniform(n_rows), count)
    niche, members = niches.rule[row], niches.matches[row]
    fired = due[row] & (draws.uniform(count) * count < expected)
    stamps = torch.where(members & fired[:, None], now, 0)
    _stamp(rules, niche, stamps)

    # Fitness is error ** -ν. The wheel normalises it, so the data's units cancel.
    log_fitness = -settings.fitness_exponent * (rules.error[niche] + TINY).log()
    fitness = torch.where(members, log_fitness, -1e30).softmax(1)
    parent = niche.gather(1, operators.roulette(fitness, draws.uniform(count, 1)))[:, 0]

    slot = choose_victims(rules, min(sum(counts), len(rules)), context)
    if not team.is_alone:  # they are dealt at random, and the general rule's place stands for none
        slot = pad(slot, (0, sum(counts) - len(slot)), value=GENERAL)
        slot = slot[context.draws.permutation(len(slot))].split(counts)[team.rank]
    worthwhile = rules.usefulness[slot] < _REPLACEMENT_MARGIN * rules.usefulness[parent]
    return Births(row, parent, slot, fired & worthwhile & (slot != GENERAL), niche, stamps, counts)


def choose_victims(rules: AnyRules, count: int, context: Context) -> Tensor:
    """`count` distinct rules, by a roulette that strongly favours those whose niche is crowded.

    Empty places come first.
    """
    log_weights = -_DELETION_PRESSURE * (rules.usefulness + TINY).log()
    log_weights.masked_fill_(~rules.condition.living(rules), 1e4)
    log_weights[: GENERAL + 1].fill_(-torch.inf)
    return operators.distinct_roulette(log_weights, context.draws.uniform(len(rules)), count)


def _stamp(rules: AnyRules, niche: Tensor, stamps: Tensor) -> None:
    rules.timestamp.scatter_reduce_(0, niche.flatten(), stamps.flatten(), "amax")
