"""Which rules answer for which rows, and sums over those pairs in either direction."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from neurolcs.neural.devices.blocks import in_blocks
from neurolcs.neural.devices.tracing import is_traced
from neurolcs.neural.engine.portions import Portion

GENERAL = 0  #: the index of the one rule that matches every row and learns from them all
TINY = 1e-12  #: a squared length that is nothing beside scaled data, whose variance is 1


@dataclass
class Niches:
    """For each of B rows, its K best matching rules, best first."""

    rule: Tensor  #: (B, K) int64
    code: Tensor  #: (B, K, H) hidden activations; H is 0 for a condition without hidden nodes
    error: Tensor  #: (B, K) squared error, summed over the outputs
    cost: Tensor  #: (B, K) what they were ranked by
    matches: Tensor  #: (B, K) bool, False in the places that too small a match set leaves over
    match_set_size: Tensor  #: (B,)

    def first(self, k: int) -> "Niches":
        return Niches(**{n: t[:, :k] if t.ndim > 1 else t for n, t in vars(self).items()})

    def at(self, places: Tensor) -> "Niches":
        """The rules at each row's `places`, (B, K)."""
        rows = torch.arange(places.shape[0], device=places.device)[:, None]
        return Niches(**{n: t[rows, places] if t.ndim > 1 else t for n, t in vars(self).items()})

    def with_general(self, code: Tensor, cost: Tensor) -> "Niches":
        """These rules, and last the general one with its `code`, (B, H), and `cost`, (B,)."""
        return Niches(
            rule=pad(self.rule, (0, 1), value=GENERAL),
            code=torch.cat([self.code, code[:, None]], 1),
            error=torch.cat([self.error, cost[:, None]], 1),
            cost=torch.cat([self.cost, cost[:, None]], 1),
            matches=pad(self.matches, (0, 1), value=True),
            match_set_size=self.match_set_size + 1,
        )

    @staticmethod
    def by_blocks(rank: Callable[[Tensor], "Niches"], x: Tensor, size: int) -> "Niches":
        """`rank(x)`, `size` rows at a time."""
        return Niches(*in_blocks(lambda block: vars(rank(block)).values(), size, x))


def squared_lengths(x: Tensor) -> Tensor:
    """(B,) from (B, D), with no copy of `x`."""
    return torch.linalg.vector_norm(x, dim=1).square()


def blend(table: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """For each row b, the sum over k of weights[b, k] * table[index[b, k]]: (B, D)."""
    if is_traced():  # ONNX would make a loop of the bags
        return (weights[:, None] @ table[index])[:, 0]
    return embedding_bag(index, table, per_sample_weights=weights, mode="sum")


class Pairs:
    """The (row, rule) pairs of `rule`, (B, K), grouped by rule.

    Unlike `index_add`, these sums are deterministic on every device.
    """

    def __init__(self, rule: Tensor, n_rules: int) -> None:
        grouped, self.order = rule.flatten().sort(stable=True)
        self.row = self.order // rule.shape[1]
        self.starts = torch.searchsorted(grouped, torch.arange(n_rules, device=rule.device))
        self._plans: dict[tuple[int, int], list[tuple[Tensor, Tensor]]] = {}

    def sum(self, values: Tensor, weights: Tensor) -> Tensor:
        """Each rule's sum of `weights`, (B, K), times `values`, (B, D) or (B, K, D): (N, D)."""
        return self.sums(values, self.grouped(weights[..., None]))[:, 0]

    def total(self, values: Tensor) -> Tensor:
        """Each rule's sum of `values`, (B, K): (N,)."""
        return self.sum(torch.ones_like(values[:, :1]), values)[:, 0]

    def outer(self, left: Tensor, right: Tensor, weights: Tensor) -> Tensor:
        """Each rule's weighted sum of `left`, (B, K, H), times `right`, as in `sum`: (N, H, D)."""
        return self.sums(right, self.grouped(weights[..., None] * left))

    def grouped(self, weights: Tensor) -> Tensor:
        """(H, B K): `weights`, (B, K, H), in the order of their rules."""
        return weights.flatten(0, 1).index_select(0, self.order).T.contiguous()

    def sums(self, values: Tensor, grouped: Tensor) -> Tensor:
        """(N, H, D): as `sum`, for each of H sets of `grouped` weights.

        On a GPU one thread adds up a whole bag, and a rule's may hold every row. So there bags are
        cut into short runs, whose sums are then added up.
        """
        table, width = values.flatten(0, -2).contiguous(), len(grouped)
        if (key := (width, values.ndim)) not in self._plans:
            self._plans[key] = self._plan(self.row if values.ndim == 2 else self.order, width)
        (index, starts), *later = self._plans[key]
        sums = embedding_bag(index, table, starts, mode="sum", per_sample_weights=grouped.flatten())
        for index, starts in later:
            sums = embedding_bag(index, sums, starts, mode="sum")
        return sums.unflatten(0, (width, -1)).transpose(0, 1).contiguous()

    def _plan(self, index: Tensor, width: int) -> list[tuple[Tensor, Tensor]]:
        """For each stage of `width` sums, the rows to add and where each bag of them starts."""

        def repeated(starts: Tensor, length: int) -> Tensor:
            if width == 1:
                return starts
            offsets = torch.arange(width, device=index.device) * length
            return (offsets[:, None] + starts).flatten()

        rows = index if width == 1 else index.repeat(width)
        if index.is_cpu:
            return [(rows, repeated(self.starts, len(index)))]
        runs, first_runs = self._runs
        places = torch.arange(width * len(runs), device=index.device)
        return [(rows, repeated(runs, len(index))), (places, repeated(first_runs, len(runs)))]

    @cached_property
    def _runs(self) -> tuple[Tensor, Tensor]:
        """Where each run starts, and each rule's first run."""
        step = max(1, math.isqrt(len(self.order)))
        cuts = torch.arange(0, len(self.order), step, device=self.order.device)
        cuts_before = (self.starts + step - 1) // step
        rules_before = torch.arange(len(self.starts), device=cuts.device)
        return torch.cat([self.starts, cuts]).sort().values, cuts_before + rules_before


class Batch(NamedTuple):
    x: Tensor  #: (B, I) scaled rows
    targets: Tensor  #: (B, O) what the rules are to predict; O is 0 for an autoencoder


@dataclass
class Lesson:
    """A batch, and the rules that learn from each of its rows."""

    batch: Batch
    x: Tensor  #: (B, I) the rows, with their gaps filled
    ranked: Niches  #: each row's K + 1 best rules, the general one left out
    learners: Niches  #: the first K of those, and then the general rule
    weight: Tensor  #: (B, K + 1) how much of the row each learner takes
    pairs: Pairs  #: the learners' pairs
    #: (B, E) what conditions see of `x`, or (B, K + 1, E) where each fills the gaps for itself
    seen: Tensor
    misses: Tensor  #: (B, K + 1, E) if the body's `appraise` leaves them for its `learn`
    portion: Portion  #: turns sums over these rows into those of all the ranks' batch
