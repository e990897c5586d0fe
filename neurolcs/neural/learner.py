"""One training step of the default mode: match, credit, descend, evolve, set the gates."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.neural import covering, credit, evolution, missing, structure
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
        device = draws.device
        self.now = torch.zeros((), dtype=torch.int64, device=device)  #: rows learnt from
        self.memory = torch.full((), float(horizon), device=device)  #: rows that weights recall
        self.price = torch.zeros((), device=device)  #: of a hidden node; see `structure`
        self.totals = torch.zeros(len(TOTALS), device=device)  #: since they were last read
        self.origin = torch.arange(len(rules), device=device)  #: each rule's ancestor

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
            learner.price += settings.target_error * learner.variance() / pool.shape[1]
        learner.totals[-1:].fill_(n_rules)
        return learner

    def network(self, dtype: torch.dtype = torch.float32) -> Network:
        priced = self.settings.target_error is not None
        return Network(self.rules, dtype, self.price if priced else None)

    def variance(self) -> Tensor:
        """The data's total variance, as the general rule has seen it."""
        return self.rules.error[GENERAL] + self.rules.spread[GENERAL].sum() + TINY

    def step(self, x: Tensor, pool: Tensor, *, gaps: bool, breed: bool) -> Tensor:
        """Learn from the batch `x`, (B, I), and return (B,) bool: the rows that no rule matched.

        `gaps` says that `x` may hold NaN. Offspring take their neighbourhoods from `pool`.
        """
        rules, network = self.rules, self.network()
        absent = x.isnan() if gaps else None
        x = missing.complete(network, x) if gaps else x
        ranked = self._rank(network, x)
        niches = ranked.first(ranked.rule.shape[1] - 1)
        weight = credit.rank_weights(niches.rule.shape[1], x.device) * niches.matches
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
        rate = -math.expm1(-len(x) / self.horizon) / -(self.now / -self.horizon).expm1()
        credit.assign_credit(rules, pairs, learners, weight, loss, rate.clamp_max(1.0))
        descend(rules, pairs, seen, learners.code, weight)

        births = self._breed(x, pool, niches) if breed and niches.rule.shape[1] else x.new_zeros(())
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
        self.origin[slots] = self.origin[covering.nearest_rows(x, rules.centre, 1)[:, 0]]
        rules.replace(slots, new)
        self.totals[-1:] += len(x)

    def drop_shed(self) -> None:
        """Remove the rules that were shed, so that the rest are numbered without gaps."""
        living = self.rules.width.nonzero()[:, 0]
        if len(living) < len(self.rules):
            self.rules, self.origin = self.rules.take(living), self.origin[living]

    def restore_places(self, capacity: int) -> None:
        """Give the GA back the empty places up to `capacity`, and start a new lineage."""
        count = len(self.rules)
        self.origin = torch.arange(capacity, device=self.now.device).clamp_max(count - 1)
        if capacity > count:
            self.rules = self.rules.take(self.origin)
            self.rules.width[count:] = self.rules.usefulness[count:] = 0
            self.rules.gate_scale[count:], self.rules.gate_shift[count:] = 0.0, 1.0

    def _rank(self, network: Network, x: Tensor) -> Niches:
        return network.rank(x, NICHE + 1, LOCALITY, general=False)

    def _breed(self, x: Tensor, pool: Tensor, niches: Niches) -> Tensor:
        rules, settings, draws = self.rules, self.settings, self.draws
        births = evolution.choose_births(rules, niches, self.now, self.horizon, settings, draws)
        offspring = rules.take(births.parent)
        evolution.vary(offspring, x[births.row], pool, len(rules), settings, draws)
        rules.replace(births.slot, offspring, births.chosen)
        ancestor = self.origin[torch.where(births.chosen, births.parent, births.slot)]
        self.origin.index_copy_(0, births.slot, ancestor)
        if settings.target_error is not None:
            structure.mutate_widths(rules, self.price, draws)
            share = min(0.25, 0.5 * len(x) / self.horizon)
            structure.shed(
                rules, self.price * (self.now > self.horizon), self.horizon, share, draws
            )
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
