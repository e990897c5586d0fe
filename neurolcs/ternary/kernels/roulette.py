"""Roulette-wheel selection over a whole rulebase, by way of sums over blocks of 64 rules.

Weights are whole numbers, so the sums stay exact however often they are adjusted, and a reloaded
learner rebuilds them to the last bit.
"""

from neurolcs.ternary.kernels.jit import inlined, kernel, unsigned
from neurolcs.ternary.layout import Rules, Words


@inlined
def set_weight(rules: Rules, wheel: int, row: int, weight: int) -> None:
    slot = unsigned(row)
    rules.block_sums[wheel, slot >> unsigned(6)] += weight - rules.wheels[wheel, slot]
    rules.wheels[wheel, slot] = weight


@kernel
def spin(weights: Words, block_sums: Words, n_rules: int, draw: float) -> int:
    """Pick a row with a uniform `draw`. If every weight is zero, all are as likely."""
    total = 0
    for block in range((n_rules + 63) >> 6):
        total += block_sums[block]
    if total == 0:
        return int(draw * n_rules)
    target, block = min(int(draw * total), total - 1), 0
    while target >= block_sums[unsigned(block)]:
        target -= block_sums[unsigned(block)]
        block += 1
    row = block << 6
    while target >= weights[unsigned(row)]:
        target -= weights[unsigned(row)]
        row += 1
    return row
