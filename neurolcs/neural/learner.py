"""One training step of the default mode: match, credit, descend, evolve, set the gates."""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.neural import covering, credit, evolution, missing, ranks, structure
from neurolcs.neural.draws import Draws
from neurolcs.neural.gates import fit_gates
from neurolcs.neural.gradient import descend
from neurolcs.neural.network import Network
from neurolcs.neural.niches import Niches, Pairs
from neurolcs.neural.rules import GENERAL, TINY, Rules
from neurolcs.neural.settings import Settings

NICHE = 8  #: how many of a row's best matching rules learn from it
LOCALITY = 0.05
TOTALS = ("rows", "error", "match_set_size", "unmatched", "offspring", "covers")


class Learner:
    """A population and the state of its training.

    `horizon` is the number of rows over which rules are judged: a pass over a small table.
    `step` changes tensors in place, has fixed shapes and never waits for the device.
    """

    def __init__(self, rules: Rules, horizon: int, settings: Settings, draws: Draws) -> None:
        self.rules, self.horizon, self.settings, self.draws = rules, horizon, settings, draws
        self.now = rules.timestamp.new_zeros(())  #: rows learnt from
        self.memory = rules.error.new_full((), horizon)  #: rows that weights recall
        self.price = rules.error.new_zeros(())  #: of a hidden node; see `structure`
        self.held_out_error = rules.error.new_zeros(())  #: per row
        self.totals = rules.error.new_zeros(len(TOTALS))  #: since they were last read

    @classmethod
    def cover(
        cls, pool: Tensor, n_rules: int, horizon: int, settings: Settings, draws: Draws
    ) -> "Learner":
        """Start with the general rule, and a rule covering each of the first rows of `pool`."""
        n_hidden = min(settings.n_components, pool.shape[1])
        parts = [covering.cover_all(pool[:2048], n_hidden, draws)]
        if n_rules > 1:
            seeds = pool[torch.arange(n_rules - 1, device=pool.device) % len(pool)]
            size = covering.neighbourhood_size(len(pool), n_rules, n_hidden)
            parts.append(covering.cover(seeds, pool, size, n_hidden, draws))
        rules = Rules.join(parts)
        rules.experience.fill_(len(pool) / n_rules / 2)
        rules.experience[:1].fill_(len(pool))
        rules.niche_size.fill_(n_rules / 2)
        rules.mutation_rate.fill_(settings.mutation_rate)
        rules.timestamp.fill_(horizon // 2)  # the GA waits until usefulness means something
        fit_gates(rules, pool[-128:], draws)
        learner = cls(rules, horizon, settings, draws)
        if settings.target_error is not None:
            if settings.evolve:
                rules.width[1:] = 1 + draws.integers(n_hidden, n_rules - 1)
            learner.price += settings.target_error * rules.variance() / pool.shape[1]
        learner.totals[-1:].fill_(n_rules)
        return learner

    def network(self, dtype: torch.dtype = torch.float32, rules: Rules | None = None) -> Network:
        priced = self.settings.target_error is not None
        return Network(rules or self.rules, dtype, self.price if priced else None)

    def step(self, x: Tensor, pool: Tensor, *, gaps: bool, turnover: float) -> Tensor:
        """Learn from the batch `x`, (B, I), and return (B,) bool: the rows that no rule matched.

        `gaps` says that `x` may hold NaN. Offspring take their neighbourhoods from `pool`, and
        replace at most the share `turnover` of the population in a horizon.
        """
        rules, network = self.rules, self.network()
        absent = x.isnan() if gaps else None
        x = missing.complete(network, x) if gaps else x
        ranked = self._rank(network, x)
        niches = ranked.first(ranked.rule.shape[1] - 1)
        weight = credit.rank_weights(niches.rule.shape[1], self.settings, x.device) * niches.matches
        loss = credit.deletion_loss(ranked.cost, ranked.matches, weight)

        learners = _with_general(rules, x, niches)
        weight, loss = pad(weight, (0, 1), value=1.0), pad(loss, (0, 1))
        seen = x
        if absent is not None:
            seen = missing.mask_out(network, x, absent, learners.rule, learners.code)
            learners.error = (learners.error - (seen - x[:, None]).square().sum(2)).clamp_min(TINY)
        pairs = Pairs(learners.rule, len(rules))
        rules.experience *= (-len(x) / self.memory).exp()
        self.now += len(x)
        rate = -math.expm1(-len(x) / self.horizon) / -(self.now.float() / -self.horizon).expm1()
        credit.assign_credit(rules, pairs, learners, weight, loss, rate.clamp_max(1.0))
        descend(rules, pairs, seen, learners.code, weight)

        births = x.new_zeros(())
        if self.settings.evolve and turnover and len(rules) > 1:
            births = self._breed(x, pool, niches, turnover * len(x) / self.horizon)
        missed = fit_gates(rules, x[:96], self.draws)
        rules.specificity.lerp_(missed, rate.clamp_max(1.0))
        unmatched = ranked.match_set_size == 0
        error = torch.where(learners.matches, learners.error, torch.inf).amin(1).sum()
        sizes = (ranked.match_set_size + 1).sum()
        counts = (x.new_full((), len(x)), error, sizes, unmatched.sum(), births, x.new_zeros(()))
        self.totals += torch.stack([count.float() for count in counts])
        return unmatched

    def cover_rows(self, x: Tensor, pool: Tensor) -> None:
        """Cover the first few of the unmatched rows `x`, in place of the least useful rules."""
        rules = self.rules
        x = x[: min(len(rules) - 1, len(rules) // 50 + 1)]
        if len(x) == 0:
            return
        size = covering.neighbourhood_size(len(pool), len(rules), rules.axes.shape[1])
        new = covering.cover(x, pool, size, rules.axes.shape[1], self.draws)  # matches anything
        new.niche_size.fill_(1.0)
        new.mutation_rate.fill_(self.settings.mutation_rate)
        new.timestamp += self.now
        new.usefulness += rules.usefulness.mean()
        slots = evolution.choose_victims(rules, len(x), self.draws)
        rules.replace(slots, new)
        self.totals[-1:] += len(x)

    def drop_shed(self) -> None:
        """Remove the rules that were shed, so that the rest are numbered without gaps."""
        living = self.rules.width.nonzero()[:, 0]
        if len(living) < len(self.rules):
            self.rules = self.rules.take(living)

    def restore_places(self, capacity: int) -> None:
        """Give the GA back the empty places up to `capacity`."""
        count = len(self.rules)
        if capacity > count:
            places = torch.arange(capacity, device=self.now.device)
            self.rules = rules = self.rules.take(places.clamp_max(count - 1))
            rules.width[count:] = rules.usefulness[count:] = rules.gate_scale[count:] = 0
            rules.gate_shift[count:] = 1.0

    def _rank(self, network: Network, x: Tensor) -> Niches:
        rank = partial(network.rank, k=NICHE + 1, locality=LOCALITY, general=False)
        return ranks.rank_in_shares(rank, x) if self.settings.distributed else rank(x)

    def _breed(self, x: Tensor, pool: Tensor, niches: Niches, share: float) -> Tensor:
        rules, settings, draws = self.rules, self.settings, self.draws
        births = evolution.choose_births(rules, niches, self.now, share, settings, draws)
        offspring = rules.take(births.parent)
        evolution.vary(offspring, x[births.row], pool, len(rules), settings, draws)
        if settings.target_error is not None:
            rent = structure.rent(offspring, self.price, self.horizon)
            births.chosen &= evolution.MARGIN * offspring.usefulness > rent
        rules.replace(births.slot, offspring, births.chosen)
        if settings.target_error is not None:
            structure.mutate_widths(rules, self.price, draws)
            rent = structure.rent(rules, self.price, self.horizon) * (self.now > self.horizon)
            structure.shed(rules, rent, min(0.25, 0.5 * len(x) / self.horizon), draws)
        return births.chosen.sum()


def _with_general(rules: Rules, x: Tensor, niches: Niches) -> Niches:
    """`niches` with the general rule in one more place, the last."""
    offset = x - rules.centre[GENERAL]
    code = offset @ rules.axes[GENERAL].T
    error = (offset.square().sum(1) - code.square().sum(1)).clamp_min(TINY)[:, None]
    return Niches(
        rule=pad(niches.rule, (0, 1), value=GENERAL),
        code=torch.cat([niches.code, code[:, None]], 1),
        error=torch.cat([niches.error, error], 1),
        cost=torch.cat([niches.cost, error], 1),
        matches=pad(niches.matches, (0, 1), value=True),
        match_set_size=niches.match_set_size + 1,
    )
