"""What one rule's strings mean, and the operators that vary them.

A rule's genes are read in the order condition, action bits, anticipation. `rule` is one row of
`Rules.genes`, of shape (2, 2, W).
"""

import math

from numpy.random import Generator

from neurolcs.ternary.kernels.jit import inlined, kernel
from neurolcs.ternary.kernels.matching import bit_at
from neurolcs.ternary.layout import (
    ANTICIPATION,
    BITS,
    CARE,
    CONDITION,
    FIRST_CHILD,
    GENES,
    PARTS,
    SECOND_CHILD,
    SINGLE,
    Record,
    Rules,
    Words,
)

WILDCARD = 2


@inlined
def anticipated(genes: Words, row: int, observation: Words, word: int) -> int:
    passed = observation[word] & ~genes[row, ANTICIPATION, CARE, word]
    return int(passed | genes[row, ANTICIPATION, BITS, word])


@inlined
def anticipates(genes: Words, row: int, observation: Words, outcome: Words) -> bool:
    """Whether a rule's anticipation is `outcome`. A # in it passes the observation through."""
    wrong = anticipated(genes, row, observation, 0) ^ outcome[0]
    for word in range(1, len(observation)):
        if wrong:
            break
        wrong = anticipated(genes, row, observation, word) ^ outcome[word]
    return bool(wrong == 0)


@kernel
def generalises(general: Words, special: Words) -> bool:
    """Whether one rule matches all that another does, and anticipates the same there."""
    for word in range(general.shape[2]):
        care, bits = special[CONDITION, CARE, word], special[CONDITION, BITS, word]
        differs = ~care | (bits ^ general[CONDITION, BITS, word])
        ours, theirs = general[ANTICIPATION, CARE, word], special[ANTICIPATION, CARE, word]
        our_bits = general[ANTICIPATION, BITS, word] | (bits & ~ours)
        their_bits = special[ANTICIPATION, BITS, word] | (bits & ~theirs)
        too_narrow = general[CONDITION, CARE, word] & differs
        if too_narrow | ((ours ^ theirs) & ~care) | (our_bits ^ their_bits):
            return False
    return True


@inlined
def set_symbol(string: Words, position: int, symbol: int) -> None:
    """Write 0, 1 or WILDCARD into a ternary string of shape (2, W)."""
    word, shift = position >> 6, position & 63
    string[CARE, word] = (string[CARE, word] & ~(1 << shift)) | ((1 - (symbol >> 1)) << shift)
    string[BITS, word] = (string[BITS, word] & ~(1 << shift)) | ((symbol & 1) << shift)


@inlined
def random_symbol(draw: float, wildcard_rate: float) -> int:
    """# with probability p#, and otherwise a fair bit."""
    return WILDCARD if draw < wildcard_rate else int(draw >= (1 + wildcard_rate) / 2)


@kernel
def copy_string(string: Words, n_bits: int, source: Words, rate: float, rng: Generator) -> None:
    """Write `source`, with # at `rate`."""
    for position in range(n_bits):
        set_symbol(string, position, WILDCARD if rng.random() < rate else bit_at(source, position))


@inlined
def _swap_tails(first: Words, second: Words, start: int) -> None:
    for word in range(start >> 6, first.shape[1]):
        tail = -1 << max(start - (word << 6), 0)
        for layer in range(2):
            change = (first[layer, word] ^ second[layer, word]) & tail
            first[layer, word] ^= change
            second[layer, word] ^= change


@inlined
def cross(rules: Rules, run: Record, cut: int) -> None:
    """Swap the two children's genes from `cut` on. A rate goes with the first gene it governs."""
    first, second = rules.genes[FIRST_CHILD], rules.genes[SECOND_CHILD]
    starts = (0, run.n_bits, run.n_bits + run.action_bits)
    _swap_tails(first[CONDITION], second[CONDITION], cut)
    _swap_tails(first[ANTICIPATION], second[ANTICIPATION], max(cut - starts[2], 0))
    one, other = rules.traits[FIRST_CHILD], rules.traits[SECOND_CHILD]
    change = (one.action ^ other.action) & (-1 << min(max(cut - starts[1], 0), run.action_bits))
    one.action ^= change
    other.action ^= change
    ours, theirs = rules.log_rates[FIRST_CHILD], rules.log_rates[SECOND_CHILD]
    for index in range(len(ours)):
        if (starts[index] if run.mutation == PARTS else index) >= cut:
            ours[index], theirs[index] = theirs[index], ours[index]


@inlined
def mutate(rules: Rules, run: Record, row: int, rng: Generator) -> None:
    """Adapt a child's rates, if it has any, then redraw its genes and flip its action's bits."""
    log_rates, traits, kind = rules.log_rates[row], rules.traits[row], run.mutation
    shared = rng.standard_normal() if kind == GENES else 0.0
    for index in range(len(log_rates)):
        log_rates[index] = min(log_rates[index] + shared + rng.standard_normal(), 0.0)
    gene, rate = 0, run.mutation_rate
    for part in range(3 - run.of_rewards):  # a payoff that mutated could only be wrong
        if kind in (SINGLE, PARTS):
            rate = math.exp(log_rates[part if kind == PARTS else 0])
        for position in range(run.action_bits if part == 1 else run.n_bits):
            # With u uniform, -log u is exponential: the same test, and no exp for each gene.
            if (
                -rng.standard_exponential() < log_rates[gene]
                if kind == GENES
                else rng.random() < rate
            ):
                if part == 1:
                    traits.action ^= 1 << position
                else:
                    symbol = random_symbol(rng.random(), run.wildcard_rate)
                    set_symbol(rules.genes[row, part >> 1], position, symbol)
            gene += 1
    traits.action %= run.n_actions
