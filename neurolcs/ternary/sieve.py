"""Matching, 64 items to an instruction. One structure serves the rules and the remembered niches.

A sieve is a table of bit sets over items. Row 2 i + v holds the items that accept value v at
input bit i, row 2 L + a those with action a, and the last row the result of the latest search.
A search is an AND of rows, so it keeps nothing about the inputs that it has met.
"""

from neurolcs.ternary.jit import inlined, kernel, lowest_bit
from neurolcs.ternary.layout import Words


@inlined
def bit_at(words: Words, position: int) -> int:
    return int(words[position >> 6] >> (position & 63)) & 1


@inlined
def _mark(sieve: Words, row: int, item: int, value: int) -> None:
    block, shift = item >> 6, item & 63
    sieve[row, block] = (sieve[row, block] & ~(1 << shift)) | (value << shift)


@inlined
def list_item(sieve: Words, n_bits: int, item: int, action: int, listed: int) -> None:
    """Let searches for `action` find the item (1), or not (0)."""
    _mark(sieve, 2 * n_bits + action, item, listed)


@kernel
def file_item(sieve: Words, n_bits: int, item: int, care: Words | None, bits: Words) -> None:
    """Record an item's ternary string. A `care` of None means that it has no #."""
    for position in range(n_bits):
        wild = 0 if care is None else 1 - bit_at(care, position)
        value = bit_at(bits, position)
        _mark(sieve, 2 * position, item, wild | (1 - value))
        _mark(sieve, 2 * position + 1, item, wild | value)


@kernel
def sift(sieve: Words, n_bits: int, n_items: int, care: Words | None, bits: Words) -> None:
    """Find the items, of any action, whose strings overlap the given one."""
    found = sieve[-1]
    n_blocks = (n_items + 63) >> 6
    for block in range(n_blocks):
        found[block] = -1
    for position in range(n_bits):
        if care is None or bit_at(care, position):
            accepting = sieve[2 * position + bit_at(bits, position)]
            for block in range(n_blocks):
                found[block] &= accepting[block]


@inlined
def any_found(sieve: Words, n_bits: int, n_items: int, action: int) -> bool:
    for block in range((n_items + 63) >> 6):
        if sieve[-1, block] & sieve[2 * n_bits + action, block]:
            return True
    return False


@kernel
def collect(sieve: Words, n_bits: int, n_items: int, action: int, members: Words) -> int:
    """Write the found items that have `action` to `members`, in order, and count them."""
    count = 0
    for block in range((n_items + 63) >> 6):
        word = sieve[-1, block] & sieve[2 * n_bits + action, block]
        while word:
            shift = lowest_bit(word)
            word ^= 1 << shift
            members[count] = (block << 6) + shift
            count += 1
    return count
