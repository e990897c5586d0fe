"""Roulette-wheel selection over a whole rulebase, by way of sums over blocks of 64 rules."""

from neurolcs.ternary.jit import kernel, vectorised
from neurolcs.ternary.layout import Floats


@vectorised
def _total(weights: Floats, count: int) -> float:
    total = 0.0
    for index in range(count):
        total += weights[index]
    return total


@kernel
def _walk(weights: Floats, count: int, target: float) -> tuple[int, float]:
    """The slot in which `target` falls, and how far into it. Rounding never picks an empty one."""
    last = 0
    for index in range(count):
        if weights[index] > 0:
            if target < weights[index]:
                return index, target
            target -= weights[index]
            last = index
    return last, weights[last]


@kernel
def spin(weights: Floats, block_sums: Floats, count: int, draw: float) -> int:
    """Pick one of `count` slots with a uniform `draw`. Weights past `count` must be zero."""
    n_blocks = (count + 63) >> 6
    for block in range(n_blocks):
        if block_sums[block] < 0:
            block_sums[block] = _total(weights[block << 6 :], 64)
    total = _total(block_sums, n_blocks)
    if total == 0:
        return int(draw * count)
    block, rest = _walk(block_sums, n_blocks, draw * total)
    return (block << 6) + _walk(weights[block << 6 :], 64, rest)[0]
