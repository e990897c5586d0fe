"""One training step of the default mode: match, credit, descend, evolve, set the gates."""

import math
from functools import partial
from typing import ClassVar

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

LOCALITY = 0.05
TOTALS = ("rows", "error", "match_set_size", "unmatched", "offspring", "covers")


class Learner:
    """A population and the state of its training.

    `horizon` is the number of rows over which rules are judged: a pass over a small table.
    `step` changes tensors in place, has fixed shapes and never waits for the device.
    """

    rules_class: type[Rules] = Rules
    niche = 8  #: how many of a row's best matching rules learn from it
    #: the numbers that are saved beside the rules, with their first values
    scalars: ClassVar[dict[str, float]] = {"memory": 1.0, "price": 0.0, "held_out_error": 0.0}
    memory: Tensor  #: the rows that weights recall
    price: Tensor  #: of a hidden node; see `structure`
    held_out_error: Tensor  #: per row

    def __init__(self, rules: Rules, horizon: int, settings: Settings, draws: Draws) -> None:
        self.rules, self.horizon, self.settings, self.draws = rules, horizon, settings, draws
        self.now = rules.timestamp.new_zeros(())  #: rows learnt from
        for name, value in self.scalars.items():
            setattr(self, name, rules.error.new_full((), value))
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
        learner = cls(rules, horizon, settings, draws)
        learner.totals[-1:].fill_(n_rules)
        return learner

    def network(self, dtype: torch.dtype = torch.float32, rules: Rules | None = None) -> Network:
        priced = self.settings.target_error is not None
        return Network(rules or self.rules, dtype, self.price if priced else None)

    def prepare(self, batch: Tensor) -> None:
        """Finish the rules that `cover` began."""
        rules, settings = self.rules, self.settings
        self.fit_gates(batch[-128:])
        if settings.target_error is not None:
            if settings.evolve:
                rules.width[1:] = 1 + self.draws.integers(rules.axes.shape[1], len(rules) - 1)
            self.price += settings.target_error * rules.variance() / batch.shape[1]

    def fit_gates(self, x: Tensor) -> Tensor:
        return fit_gates(self.rules, x, self.draws)

    def test(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """(B,) twice: each held-out row's rule, and its error."""
        best = missing.best_rules(self.network(), batch)
        return best.rule[:, 0], best.error[:, 0]

    def is_cooling(self) -> bool:
        """Whether steps are still too long for the held-out error to show if it has stalled."""
        return False

    def settle(self, x: Tensor) -> None:
        """End a fit: make the general rule the PCA of the sample `x`, and set the gates on it."""
        general = covering.cover_all(x, self.rules.axes.shape[1], self.draws)
        for name in ("centre", "axes", "spread", "error"):
            getattr(self.rules, name)[GENERAL] = getattr(general, name)[0]
        self.rules.specificity.copy_(self.fit_gates(x[:512]))

    def step(self, batch: Tensor, pool: Tensor, *, gaps: bool, turnover: float) -> Tensor:
        """Learn from `batch`, (B, I), and return (B,) bool: the rows that no rule matched.

        `gaps` says that it may hold NaN. Offspring take their neighbourhoods from `pool`, and
        replace at most the share `turnover` of the population in a horizon.
        """
        rules, network = self.rules, self.network()
        x = missing.complete(network, batch) if gaps else batch[:, : network.n_inputs]
        ranked = self._rank(network, x)
        niches = ranked.first(ranked.rule.shape[1] - 1)
        learners = _with_general(rules, x, niches)
        weight = credit.rank_weights(niches.rule.shape[1], self.settings, x.device) * niches.matches
        weight, pairs = pad(weight, (0, 1), value=1.0), Pairs(learners.rule, len(rules))
        seen = x
        if gaps:
            seen = missing.mask_out(network, x, batch.isnan(), learners.rule, learners.code)
            learners.error = (learners.error - (seen - x[:, None]).square().sum(2)).clamp_min(TINY)
        loss, error = self._appraise(batch, ranked, learners, pairs, weight)

        rules.experience *= (-len(x) / self.memory).exp()
        self.now += len(x)
        rate = -math.expm1(-len(x) / self.horizon) / -(self.now.float() / -self.horizon).expm1()
        credit.assign_credit(rules, pairs, learners, weight, pad(loss, (0, 1)), rate.clamp_max(1))
        descend(rules, pairs, seen, learners.code, weight)
        births = x.new_zeros(())
        if self.settings.evolve and turnover and len(rules) > 1:
            births = self._breed(x, pool, niches, turnover * len(x) / self.horizon)
        self._conclude()
        rules.specificity.lerp_(self.fit_gates(x[:96]), rate.clamp_max(1))

        unmatched, none = ranked.match_set_size == 0, x.new_zeros(())
        sizes = learners.match_set_size.sum()
        counts = (none + len(x), error.sum(), sizes, unmatched.sum(), births, none)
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
        rules.replace(slots, self._newcomers(new, x))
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
        rank = partial(network.rank, k=self.niche + 1, locality=LOCALITY, general=False)
        return ranks.rank_in_shares(rank, x) if self.settings.distributed else rank(x)

    def _appraise(
        self, batch: Tensor, ranked: Niches, learners: Niches, pairs: Pairs, weight: Tensor
    ) -> tuple[Tensor, Tensor]:
        """(B, K): what each row would lose without each of its rules; and (B,): its error."""
        loss = credit.deletion_loss(ranked.cost, ranked.matches, weight[:, :-1])
        return loss, torch.where(learners.matches, learners.error, torch.inf).amin(1)

    def _vary(self, offspring: Rules, x: Tensor, pool: Tensor) -> None:
        evolution.vary(offspring, x, pool, len(self.rules), self.settings, self.draws)

    def _newcomers(self, new: Rules, x: Tensor) -> Rules:
        """Covering rules for the rows `x`, as this learner's kind of rule."""
        return new

    def _conclude(self) -> None:
        """Whatever must follow a step's changes to the rules."""

    def _breed(self, x: Tensor, pool: Tensor, niches: Niches, share: float) -> Tensor:
        rules, settings, draws = self.rules, self.settings, self.draws
        births = evolution.choose_births(rules, niches, self.now, share, settings, draws)
        offspring = rules.take(births.parent)
        self._vary(offspring, x[births.row], pool)
        if settings.target_error is not None:
            rent = structure.rent(offspring, self.price, len(rules))
            births.chosen &= evolution.MARGIN * offspring.usefulness > rent
        rules.replace(births.slot, offspring, births.chosen)
        if settings.target_error is not None:
            structure.mutate_widths(rules, self.price, draws)
            rent = structure.rent(rules, self.price, len(rules)) * (self.now > self.horizon)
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
