"""Matching, 64 items to an instruction. One structure serves the rules and the remembered niches.

A match index is a table of bit sets over items. Row 2 i + v holds the items that accept value v at
input bit i, row 2 L + a those with action a, and the last row the result of the latest search.
A search is an AND of rows, so it keeps nothing about the inputs that it has met.
"""

from neurolcs.ternary.kernels.jit import count_bits, inlined, kernel, lowest_bit, unsigned
from neurolcs.ternary.layout import SLACK, Words


@inlined
def bit_at(words: Words, position: int) -> int:
    return int(words[position >> 6] >> (position & 63)) & 1


@inlined
def _mark(match_index: Words, row: int, item: int, value: int) -> None:
    block, shift = item >> 6, item & 63
    match_index[row, block] = (match_index[row, block] & ~(1 << shift)) | (value << shift)


@inlined
def index_action(match_index: Words, n_bits: int, item: int, action: int, listed: int) -> None:
    """Let searches for `action` find the item (1), or not (0)."""
    _mark(match_index, 2 * n_bits + action, item, listed)


@kernel
def index_string(
    match_index: Words, n_bits: int, item: int, care: Words | None, bits: Words
) -> None:
    """Record an item's ternary string. A `care` of None means that it has no #."""
    for position in range(n_bits):
        wild = 0 if care is None else 1 - bit_at(care, position)
        value = bit_at(bits, position)
        _mark(match_index, 2 * position, item, wild | (1 - value))
        _mark(match_index, 2 * position + 1, item, wild | value)


@kernel
def find_matches(
    match_index: Words, n_bits: int, n_items: int, care: Words | None, bits: Words
) -> None:
    """Find the items, of any action, whose strings overlap the given one."""
    found = match_index[-1]
    n_blocks = (n_items + 63) >> 6
    for block in range(n_blocks):
        found[block] = -1
    a = b = c = d = -1  # rows are taken four at a time, in one pass over `found`
    waiting = 0
    for position in range(n_bits):
        if care is None or bit_at(care, position):
            a, b, c, d = 2 * position + bit_at(bits, position), a, b, c
            waiting += 1
        if waiting == 4 or (waiting and position == n_bits - 1):
            rows = (
                match_index[a],
                match_index[b if b >= 0 else a],
                match_index[c if c >= 0 else a],
                match_index[d if d >= 0 else a],
            )
            for block in range(n_blocks):
                found[block] &= rows[0][block] & rows[1][block] & rows[2][block] & rows[3][block]
            waiting = 0


@inlined
def any_found(match_index: Words, n_bits: int, n_items: int, action: int) -> bool:
    for block in range((n_items + 63) >> 6):
        if match_index[-1, block] & match_index[2 * n_bits + action, block]:
            return True
    return False


@kernel
def collect(match_index: Words, n_bits: int, n_items: int, action: int, members: Words) -> int:
    """Write the found items that have `action` to `members`, in order, and count them.

    Up to SLACK more places are overwritten: a fixed number of writes to a block is much faster
    than a branch that can't be predicted.
    """
    found, offering, count = match_index[-1], match_index[2 * n_bits + action], 0
    for block in range((n_items + 63) >> 6):
        word = unsigned(found[block] & offering[block])
        end = count + count_bits(word)
        while True:
            for offset in range(SLACK):
                members[unsigned(count + offset)] = (block << 6) + lowest_bit(word)
                word &= word - unsigned(1)
            count += SLACK
            if count >= end:
                break
        count = end
    return count
