"""The paper's steps and its GA, compiled by Numba. They compute in the type of the genes.

On the published problems a whole step takes as long as a few calls into torch, so it is not made
of tensor operations. Every hot loop here runs along one array, so it becomes SIMD instructions.
"""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurolcs.jit import Entries, fused, kernel, unordered

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.int64]

entry = Entries([Path(__file__)], "advance", "Compiling the kernels of the paper's mode, once.")

_NO_MATCH = np.float32(-1)  # in the place of an error, which is never negative
_SPECIFICITY_RATE = np.float32(1 / 200)  # the running specificity recalls about 200 rows
_LEAST_SPECIFICITY = np.float32(1e-20)  # so that none fades into subnormal numbers, which are slow
_CACHE_LINE = 16  # in float32s
_ZERO, _ONE = np.float32(0), np.float32(1)  # a plain 1.0 would widen float32 to float64

_LOG2_E = np.float32(math.log2(math.e))
_MOST_POWER = np.float32(60)  # of 2 in a sigmoid, so that the sigmoid's square is a normal float32
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127  # of a float32
#: Adding this to a small float32 rounds it, and leaves it as a biased exponent in the lowest bits.
_ROUNDER = np.float32(1.5 * 2**_MANTISSA_BITS + _EXPONENT_BIAS)
#: Taylor's series of 2 ** f, highest power first. For |f| <= 1/2 it is off by under 2e-7 of it.
_SERIES = tuple(np.float32(math.log(2) ** n / math.factorial(n)) for n in range(6, -1, -1))


class RuleArrays(NamedTuple):
    """Views of the tensors of `SigmoidRules`."""

    error: Floats
    niche_size: Floats
    specificity: Floats
    mutation_rate: Floats
    timestamp: Integers
    genes: Floats


class Block(NamedTuple):
    """T rows, what the N rules make of them, and room to work."""

    columns: Floats  #: (I, T) the rows
    errors: Floats  #: (T, N or more) the norm of each rule's error, or `_NO_MATCH`
    hidden: Floats  #: (H, T) one rule's hidden nodes
    lines: Floats  #: (3, T) that rule's match sums, one output's sums, and its squared errors


def block_of(rows: Floats, n_rules: int, n_hidden: int) -> Block:
    """`rows`, (T, I), which no rule has scored yet."""
    # A rule's errors run down a column. An odd number of cache lines to a row spreads them over
    # all of the cache's sets, even when N is a power of two.
    width = (math.ceil(n_rules / _CACHE_LINE) | 1) * _CACHE_LINE
    shapes = (len(rows), width), (n_hidden, len(rows)), (3, len(rows))
    return Block(rows.T.copy(), *(np.empty(shape, rows.dtype) for shape in shapes))


@fused
def sigmoid(value: Any) -> Any:
    """In float32 the exponential is written out, since a call to the C library is not SIMD."""
    if isinstance(value, np.float32):
        power = min(max(-_LOG2_E * value, -_MOST_POWER), _MOST_POWER)
        rounded = np.float32(power + _ROUNDER)
        fraction = power - (rounded - _ROUNDER)
        series = _SERIES[0]
        for term in _SERIES[1:]:
            series = series * fraction + term
        whole = np.int32(rounded.view(np.int32) << _MANTISSA_BITS).view(np.float32)
        return _ONE / (_ONE + whole * series)
    return 1 / (1 + math.exp(-value))


@fused
def _node_sums(genes: Floats, first: int, inputs: Floats, sums: Floats) -> None:
    """One node's `sums`, (T,), of `inputs`, (K, T). Its K weights and bias start at `first`."""
    count, length = inputs.shape
    bias = genes[first + count]
    for t in range(length):
        sums[t] = bias
    in_fives = count - count % 5  # five terms a pass spare most of the loads and stores of `sums`
    for k in range(0, in_fives, 5):
        at = first + k
        a, b, c, d, e = genes[at], genes[at + 1], genes[at + 2], genes[at + 3], genes[at + 4]
        for t in range(length):
            total = sums[t] + a * inputs[k, t] + b * inputs[k + 1, t] + c * inputs[k + 2, t]
            sums[t] = total + d * inputs[k + 3, t] + e * inputs[k + 4, t]
    for k in range(in_fives, count):
        weight = genes[first + k]
        for t in range(length):
            sums[t] += weight * inputs[k, t]


@kernel
def _score(genes: Floats, rule: int, block: Block, covered: int) -> None:
    """Fill in the `rule`'s errors on the block. It matches the row `covered`, unless that is -1."""
    columns, errors, hidden, lines = block
    (n_inputs, length), n_hidden = columns.shape, len(hidden)
    match, sums, squares = lines[0], lines[1], lines[2]
    for node in range(n_hidden):
        _node_sums(genes, node * (n_inputs + 1), columns, sums)
        values = hidden[node]
        for t in range(length):
            values[t] = sigmoid(sums[t])
    outputs = n_hidden * (n_inputs + 1)
    _node_sums(genes, outputs + n_inputs * (n_hidden + 1), hidden, match)
    if covered >= 0:
        match[covered] = 1  # even if rounding differs from that of covering
    is_used = False
    for t in range(length):
        is_used |= match[t] > 0  # the sigmoid is above 0.5
        squares[t] = 0
    for node in range(n_inputs if is_used else 0):
        _node_sums(genes, outputs + node * (n_hidden + 1), hidden, sums)
        wanted = columns[node]
        for t in range(length):
            gap = sigmoid(sums[t]) - wanted[t]
            squares[t] += gap * gap
    for t in range(length):
        norm = np.sqrt(squares[t])
        sums[t] = norm if match[t] > 0 else _NO_MATCH
    for t in range(length):
        errors[t, rule] = sums[t]


@unordered
def _survey(timestamp: Integers, errors: Floats) -> tuple[int, int, np.float32]:
    """A match set's size, and the sums of its timestamps and of its squared errors."""
    size, stamps, squares = 0, 0, _ZERO
    for rule in range(len(timestamp)):
        matches = errors[rule] >= 0
        size += matches
        stamps += matches * timestamp[rule]
        squares += max(errors[rule], _ZERO) ** 2
    return size, stamps, squares


@kernel
def _credit(rules: RuleArrays, errors: Floats, size: int, learning_rate: float) -> None:
    """The Widrow–Hoff updates of one step."""
    error, niche_size, specificity = rules.error, rules.niche_size, rules.specificity
    rate, observed = error.dtype.type(learning_rate), np.float32(size)
    for rule in range(len(error)):
        matches = np.float32(errors[rule] >= 0)
        error[rule] += matches * rate * (errors[rule] - error[rule])
        niche_size[rule] += matches * rate * (observed - niche_size[rule])
        missed = max(_ONE - matches, _LEAST_SPECIFICITY)
        specificity[rule] += _SPECIFICITY_RATE * (missed - specificity[rule])


@entry
def advance(
    rules: RuleArrays,
    block: Block,
    new: Integers,
    is_cover: bool,
    step: int,
    began: int,
    learning_rate: float,
    ga_threshold: float,
    totals: Floats,
) -> tuple[int, bool]:
    """Score the `new` rules, then take the block's steps from `step` until one needs draws.

    Returns the next step, and whether the GA is due on the one before it. If not, the block has
    ended or nothing matches that step's row. `began` is the time at the block's start, and `totals`
    gains the first three of `credit.COUNTS`.
    """
    for at in range(len(new)):
        _score(rules.genes[new[at]], new[at], block, step if is_cover else -1)
    while step < len(block.errors):
        errors = block.errors[step]
        size, stamps, squares = _survey(rules.timestamp, errors)
        if size == 0:
            break
        _credit(rules, errors, size, learning_rate)
        totals[0] += 1
        totals[1] += squares / size
        totals[2] += size
        step += 1
        if (began + step) * size - stamps > ga_threshold * size:
            return step, True
    return step, False


@kernel
def _spin(edges: Floats, uniform: float) -> int:
    """The slot that a draw picks on a roulette wheel, whose slots end at the rising `edges`."""
    point, slot = (1 - uniform) * edges[-1], 0
    for at in range(len(edges) - 1):
        slot += edges[at] < point
    return slot


@entry
def breed(
    rules: RuleArrays,
    errors: Floats,
    now: int,
    uniform: Floats,
    exponent: float,
    mutation_rate: float,
    mutation_size: float,
    edges: Floats,
    slots: Integers,
) -> None:
    """The niche GA on the match set that `errors` gives. Writes its two offspring's `slots`.

    `uniform` has two draws for the parents and two for the slots, then, for each offspring's
    genes, whether they mutate, and then by how much. `edges`, (N,), is room for a wheel.
    """
    n_rules, n_genes = rules.genes.shape
    least = math.inf
    for rule in range(n_rules):
        if errors[rule] >= 0:
            rules.timestamp[rule] = now
            least = min(least, rules.error[rule])
    # 1 / (ε ** ν + 1), times unit ** ν, so that the best rule's power cannot overflow.
    unit, total = max(least, 1.0), 0.0
    offset = unit**-exponent
    for rule in range(n_rules):
        if errors[rule] >= 0:
            total += 1 / ((rules.error[rule] / unit) ** exponent + offset)
        edges[rule] = total
    mother, father = _spin(edges, uniform[0]), _spin(edges, uniform[1])

    taken = -1
    for child in range(2):
        total = 0.0
        for rule in range(n_rules):
            total += 0.0 if rule == taken else rules.niche_size[rule]
            edges[rule] = total
        taken = slots[child] = _spin(edges, uniform[2 + child])

    # Both parents are read before either slot is written, since a slot may hold a parent.
    one, other, genes = slots[0], slots[1], rules.genes
    for values in (rules.error, rules.niche_size, rules.specificity, rules.mutation_rate):
        values[one], values[other] = values[mother], values[father]
    for gene in range(n_genes):
        genes[one, gene], genes[other, gene] = genes[mother, gene], genes[father, gene]
    for child in range(2):
        rules.timestamp[slots[child]] = now
        whether, how_much = 4 + child * n_genes, 4 + (2 + child) * n_genes
        for gene in range(n_genes):
            if uniform[whether + gene] < mutation_rate:
                genes[slots[child], gene] += (2 * uniform[how_much + gene] - 1) * mutation_size
