"""Conditions made of tests on a few columns, with # for the rest.

A test passes an arc of one view's ring of codes (see `bins`). It is packed into one integer, as
view, first code and width, so a condition is a row of integers that can be sorted and compared.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from neurolcs.neural.devices.products import inner_products
from neurolcs.neural.devices.tracing import is_traced
from neurolcs.neural.supervised.bins import RING

MOST_TESTS = 10  #: in a condition: more reach deeper interactions, and are harder to read
ANY = RING - 1  #: the width of #
EMPTY = 2**40 + ANY  #: the # in a place that holds no test. It sorts last.
_BLOCK_ROWS, _MATCHED_AT_ONCE = 4096, 2**19  # on a CPU: rows, and rules times rows


class Arcs(NamedTuple):
    """Tests, unpacked. All three have the same shape."""

    view: Tensor  #: int64
    first: Tensor  #: uint8
    width: Tensor  #: uint8: the codes from `first` to `first + width` pass, round the ring


def pack(view: Tensor, first: Tensor, last: Tensor) -> Tensor:
    """The tests that pass the codes from `first` round to `last`."""
    return (view << 16) + ((first & ANY) << 8) + ((last - first) & ANY)


def unpack(tests: Tensor) -> Arcs:
    return Arcs((tests >> 16) & (2**24 - 1), (tests >> 8).byte(), tests.byte())


def opposite(tests: Tensor) -> Tensor:
    """The tests that pass just the codes that `tests` fail. They must not be #."""
    first = tests >> 8
    return pack(tests >> 16, first + (tests & ANY) + 1, first - 1)


def count(conditions: Tensor) -> Tensor:
    """(...,): the tests in each of `conditions`, (..., K)."""
    return (conditions != EMPTY).sum(-1)


def passes(tests: Tensor, codes: Tensor) -> Tensor:
    """(..., B) uint8: 1 for the rows of `codes`, (V, B), that pass each of `tests`, (...)."""
    if is_traced():  # ONNX has few operations on bytes
        view, first, width = tests // RING**2 % 2**24, tests // RING % RING, tests % RING
        offsets = codes.int()[view] + (RING - first.int()[..., None])
        return (offsets % RING <= width.int()[..., None]).int()
    view, first, width = unpack(tests.reshape(-1, 1))
    found = codes.index_select(0, view[:, 0]).sub_(first).le_(width)  # bytes wrap round
    return found.view(*tests.shape, codes.shape[1])


def match(conditions: Tensor, codes: Tensor) -> Tensor:
    """(..., B) uint8: the match sets of tidy `conditions`, (..., K), in one batched pass."""
    longest = max(1, int((conditions != EMPTY).flatten(0, -2).any(0).sum()))
    return passes(conditions[..., :longest], codes).amin(-2)


def made_to_match(tests: Tensor, codes: Tensor) -> Tensor:
    """`tests`, (..., K), turned to their opposites where their own row, (..., V), fails them."""
    view, first, width = unpack(tests)
    return torch.where(codes.gather(-1, view) - first > width, opposite(tests), tests)


def tidy(conditions: Tensor) -> Tensor:
    """`conditions`, (..., K), sorted, and without the tests that a narrower one implies."""
    conditions = conditions.sort().values
    inner, outer = conditions[..., None], conditions[..., None, :]
    reach = (((inner >> 8) - (outer >> 8)) & ANY) + (inner & ANY)
    lies_within = (inner >> 16 == outer >> 16) & (reach <= outer & ANY)
    places = torch.arange(conditions.shape[-1], device=conditions.device)
    implied = (lies_within & ((inner != outer) | (places[:, None] < places))).any(-2)
    return conditions.masked_fill(implied, EMPTY).sort().values


class Codes:
    """A table's codes, (V, n), matched in pieces that the processor's cache can hold."""

    def __init__(self, whole: Tensor) -> None:
        self.whole, self.size = whole, _BLOCK_ROWS if whole.is_cpu else whole.shape[1]
        self.blocks = [block.contiguous() for block in whole.split(self.size, 1)]
        self._n_rules = max(64, _MATCHED_AT_ONCE // self.blocks[0].shape[1])

    def beside(self, *tables: Tensor) -> Iterator[tuple[Tensor, ...]]:
        """Each block, with its rows of `tables`, (..., n)."""
        return zip(self.blocks, *(table.split(self.size, -1) for table in tables), strict=True)

    def sums(self, conditions: Tensor, table: Tensor) -> Tensor:
        """(G, N, Q): of `table`, (G, Q, n), over the rows that `conditions`, (G, N, K), match."""
        sums = table.new_zeros(*conditions.shape[:2], table.shape[1])
        for block, rows in self.beside(table):
            parts = conditions.split(self._n_rules, 1)
            sums += torch.cat([inner_products(match(p, block).float(), rows) for p in parts], 1)
        return sums

    def add_up(self, conditions: Tensor, weights: Tensor) -> Tensor:
        """(G, O, n): the `weights`, (G, N, O), of the `conditions` that match each row."""
        totals = []
        for block in self.blocks:
            total = weights.new_zeros(len(weights), weights.shape[2], block.shape[1])
            for part, own in zip(
                *(t.split(self._n_rules, 1) for t in (conditions, weights)), strict=True
            ):
                total.baddbmm_(own.mT, match(part, block).to(weights.dtype))
            totals.append(total)
        return torch.cat(totals, 2)
