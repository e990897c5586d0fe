"""Matching a row against only the rules that serve its part of the data.

A large population's rows fall into a few districts, and most rules never answer in a given one. A
row that its district's rules serve badly may be of a rare kind, and is matched against them all.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from neurolcs.neural.conditions.network import LOCALITY_IN_CODES, Network
from neurolcs.neural.conditions.subspaces import Subspaces
from neurolcs.neural.devices.tracing import is_traced
from neurolcs.neural.engine.niches import GENERAL, Niches, Pairs, squared_lengths
from neurolcs.neural.inputs.basis import Basis
from neurolcs.storage import saved_as

_FEWEST_RULES = 384  # for which lists save more than sorting the rows costs
_DISTRICTS, _ROUNDS = 32, 6  # and of k-means. More districts have shorter lists, and fewer rows.
_SAMPLE_ROWS, _JUDGED_ROWS = 8192, 1024  # that lists are made from, and that try them out
_BEST = 9  # rules of a row, which are as many as any use ranks
_PARTS = (12, 8, 6, 4, 3)  # a list holds one in so many rules: the shortest that is good enough
_MOST_LOST = 0.003  # of the cost of a row's best rules, on rows that the lists were not made from
_SERVED = 0.95  # of the usual rows, whose cost is within the limit: lower is surer, and slower
_FEWEST_ROWS = 256  # in a batch that is worth sorting


@dataclass(frozen=True)
class Shortlists:
    centres: Tensor = saved_as("centres")  #: (G, E) of the districts
    rules: Tensor = saved_as("rules")  #: (G, C) int64, rising, so the general rule is first
    #: (2,) the cost beyond which a row is served badly, as a line in the locality
    limit: Tensor = saved_as("limit")

    @classmethod
    def find(cls, network: Network, x: Tensor) -> "Shortlists | None":
        """From a shuffled sample `x`, (B, I). None if no short list would do."""
        n_rules, x = network.n_rules, x[:_SAMPLE_ROWS]
        if n_rules < _FEWEST_RULES or len(x) < 2 * _JUDGED_ROWS or not network.is_open:
            return None
        seen = network.basis.project(x)
        centres = seen[:_DISTRICTS]
        for _ in range(_ROUNDS):
            pairs, ones = Pairs(_nearest(seen, centres)[:, None], _DISTRICTS), 1 + 0 * seen[:, :1]
            centres = (pairs.sum(seen, ones) + centres) / (pairs.total(ones)[:, None] + 1)
        district, best = _nearest(seen, centres), network.rank(x, _BEST, LOCALITY_IN_CODES)
        # A rule is listed by how often and how well it answers there, and then by its nearness.
        places = district[:, None] * n_rules + best.rule
        votes = (1 + torch.arange(_BEST, device=x.device)).reciprocal().expand_as(best.cost)
        distance = torch.cdist(centres, network.region.centre)
        standing = (distance == distance.amin(0)) + 0.01 / (1 + distance)
        standing[:, GENERAL] = torch.inf
        least, usual = (each[:, 0].quantile(_SERVED) for each in (best.error, best.cost))
        limit = torch.stack([least, (usual - least) / LOCALITY_IN_CODES])

        def listing(rows: slice, length: int) -> "Shortlists":
            counts = Pairs(places[rows], standing.numel()).total(votes[rows]).view_as(standing)
            return cls(centres, (standing + counts).topk(length).indices.sort().values, limit)

        for part in _PARTS:
            trial = listing(slice(_JUDGED_ROWS, None), n_rules // part)
            found = Shortlisted(network, trial)
            cost = found.rank(x[:_JUDGED_ROWS], _BEST, LOCALITY_IN_CODES).cost
            if (cost / best.cost[:_JUDGED_ROWS]).clamp_max(2).mean() < 1 + _MOST_LOST:
                return listing(slice(None), n_rules // part)
        return None

    def lifted(self, basis: Basis) -> "Shortlists":
        """The same, for rules with `basis` multiplied out."""
        return Shortlists(basis.lift(self.centres), self.rules, self.limit)


class Shortlisted(Network):
    """On a CPU, many rows are sorted by district, and each district has a small network. Otherwise
    all the rules are evaluated and the unlisted ones barred, which gives the same answer."""

    def __init__(self, whole: Network, lists: Shortlists) -> None:
        """It shares the weights of `whole`, which matches a row against all the rules."""
        vars(self).update(vars(whole))
        self._whole, self.lists, self._centres = whole, lists, lists.centres.to(whole.layers.dtype)

    @cached_property
    def planes(self) -> Subspaces:
        return self._whole.planes

    def rank(self, x: Tensor, k: int, locality: float = 0.0, *, general: bool = True) -> Niches:
        if is_traced() or not x.is_cpu or len(x) < _FEWEST_ROWS:
            return super().rank(x, k, locality, general=general)
        seen = self.basis.project(x)
        district, order = _nearest(seen, self._centres).sort(stable=True)
        counts = district.bincount(minlength=len(self._centres)).tolist()
        parts = [
            network.rank(rows, k, locality, general=general)
            for network, rows in zip(self._districts, seen[order].split(counts), strict=True)
            if len(rows)
        ]
        back = order.argsort()
        found = Niches(
            **{n: torch.cat([getattr(p, n) for p in parts])[back] for n in vars(parts[0])}
        )
        found.rule = self.lists.rules[district[back, None], found.rule]
        if not self.basis.is_none:  # every rule also misses what lies outside it
            beyond = (squared_lengths(x) - squared_lengths(seen)).clamp_min(0)[:, None]
            found.error, found.cost = found.error + beyond, found.cost + beyond
        if len(rare := (found.cost[:, 0] > self._limit(locality)).nonzero()[:, 0]):
            for name, part in vars(self._whole.rank(x[rare], k, locality, general=general)).items():
                setattr(found, name, getattr(found, name).index_copy(0, rare, part))
        return found

    def complete(self, x: Tensor) -> Tensor:
        """A row with gaps has no sure district."""
        return self._whole.complete(x)

    def _barred(self, x: Tensor, merit: Tensor, locality: float) -> Tensor:
        unlisted = self._unlisted[_nearest(self.basis.project(x), self._centres)]
        cost = squared_lengths(x) - 2 * merit.masked_fill(unlisted, -torch.inf).amax(1)
        return unlisted & (cost <= self._limit(locality))[:, None]

    def _limit(self, locality: float) -> Tensor:
        return self.lists.limit[0] + locality * self.lists.limit[1]

    @cached_property
    def _unlisted(self) -> Tensor:
        """(G, N) bool: True for a rule that is not on a district's list."""
        ones = self._centres.new_ones(len(self._centres), self.n_rules)
        return ones.scatter(1, self.lists.rules, 0.0) > 0

    @cached_property
    def _districts(self) -> list[Network]:
        """They take rows in the basis."""
        rules = self.rules.without_bodies()
        rules.basis = Basis.none(self._centres)
        dtype, priced = self.layers.dtype, self.charge is not None
        return [Network(rules.take(own), dtype, priced) for own in self.lists.rules]


def _nearest(x: Tensor, centres: Tensor) -> Tensor:
    return torch.addmm(centres.square().sum(1), x, centres.T, alpha=-2).argmin(1)
