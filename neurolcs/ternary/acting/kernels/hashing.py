"""A hash table of rows of words, and grouping rows by it."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from neurolcs.jit import inlined
from neurolcs.ternary.acting.kernels.jit import entry
from neurolcs.ternary.layout import Floats, Words

_MULTIPLIER = -0x61C8864680B583EB  # 2^64 over the golden ratio, as a signed number


@inlined
def find_slot(slots: Words, keys: Words, key: Words) -> int:
    """The slot that holds `key`'s row in `keys`, plus 1, or else the empty slot where it belongs.

    The number of slots is a power of two.
    """
    mixed = 0
    for word in range(len(key)):
        mixed = (mixed ^ key[word] ^ (key[word] >> 32)) * _MULTIPLIER
        mixed ^= mixed >> 32
    slot = mixed & (len(slots) - 1)
    while slots[slot]:
        differs = 0
        for word in range(len(key)):
            differs |= keys[slots[slot] - 1, word] ^ key[word]
        if differs == 0:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return int(slot)


@entry
def _number(rows: Words, slots: Words, numbers: Words, firsts: Words) -> int:
    count = 0
    for row in range(len(rows)):
        slot = find_slot(slots, rows, rows[row])
        if slots[slot]:
            numbers[row] = numbers[slots[slot] - 1]
        else:
            slots[slot], numbers[row], firsts[count] = row + 1, count, row
            count += 1
    return count


def empty_slots(n_keys: int) -> Words:
    return np.zeros(2 << n_keys.bit_length(), np.int64)


def number_rows(*columns: NDArray[Any]) -> tuple[Words, Words]:
    """Number the distinct rows of `columns`, each (n,) or (n, k), in their order of appearance.

    Returns each row's number (n,), and each number's first row.
    """
    tables = [column if column.ndim == 2 else column[:, None] for column in columns]
    rows = np.ascontiguousarray(np.concatenate(tables, axis=1, dtype=np.int64))
    numbers, firsts = np.empty((2, len(rows)), np.int64)
    count = _number(rows, empty_slots(len(rows)), numbers, firsts)
    return numbers, firsts[:count]


def sums(groups: Words, values: NDArray[Any], n_groups: int = 0) -> Floats:
    """The sum of the `values` (n,) of each of the `groups` (n,), which are numbered from 0."""
    return cast(Floats, np.bincount(groups, values, n_groups))
