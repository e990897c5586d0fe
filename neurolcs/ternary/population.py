"""Putting a new rule into the rulebase: subsumption, deletion and the rulebase's size."""

from numpy.random import Generator

from neurolcs.ternary.credit import weigh
from neurolcs.ternary.genes import generalises
from neurolcs.ternary.jit import inlined, kernel
from neurolcs.ternary.layout import (
    BITS,
    CARE,
    CONDITION,
    DELETION,
    IN,
    OUT,
    Memory,
    Record,
    Rules,
)
from neurolcs.ternary.roulette import spin
from neurolcs.ternary.sieve import collect, file_item, list_item, sift
from neurolcs.ternary.verification import back, is_needed, n_niches

COPIES_PER_NICHE = 8  # the size of a growing rulebase
_SPARE_COPIES = 64
_DELETION_TRIES = 16
_PROVEN = 20  # updates without a mistake, after which an unverified rule may subsume


@inlined
def copy_rule(rules: Rules, source: int, target: int) -> None:
    for part in range(2):
        for layer in range(2):
            for word in range(rules.genes.shape[3]):
                rules.genes[target, part, layer, word] = rules.genes[source, part, layer, word]
    for index in range(rules.log_rates.shape[1]):
        rules.log_rates[target, index] = rules.log_rates[source, index]
    rules.traits[target] = rules.traits[source]


@inlined
def index_rule(rules: Rules, run: Record, row: int) -> None:
    """Enter a rule in the sieve and on the roulette wheels."""
    condition = rules.genes[row, CONDITION]
    file_item(rules.sieve, run.n_bits, row, condition[CARE], condition[BITS])
    list_item(rules.sieve, run.n_bits, row, rules.traits[row].action, 1)
    run.n_uncovered += rules.traits[row].uncovered
    weigh(rules, run, row)


@inlined
def _vacate(rules: Rules, run: Record, row: int) -> None:
    list_item(rules.sieve, run.n_bits, row, rules.traits[row].action, 0)
    run.n_uncovered -= rules.traits[row].uncovered
    rules.traits[row].numerosity = 0
    weigh(rules, run, row)


@kernel
def _close_gap(rules: Rules, run: Record, row: int) -> None:
    """Move the last rule into a vacated row."""
    run.size -= 1
    if row < run.size:
        copy_rule(rules, run.size, row)
        index_rule(rules, run, row)
        _vacate(rules, run, run.size)


@inlined
def subsumes(rules: Rules, run: Record, general: int, special: int) -> bool:
    rule = rules.traits[general]
    return bool(
        rule.misses == 0
        and (run.verify or rule.experience >= _PROVEN)
        and rule.action == rules.traits[special].action
        and generalises(rules.genes[general], rules.genes[special])
    )


@kernel
def _overlapping(rules: Rules, run: Record, row: int) -> int:
    condition = rules.genes[row, CONDITION]
    sift(rules.sieve, run.n_bits, run.size, condition[CARE], condition[BITS])
    return collect(rules.sieve, run.n_bits, run.size, rules.traits[row].action, rules.members)


@inlined
def _make_room(rules: Rules, memory: Memory, run: Record, urgent: int, rng: Generator) -> int:
    """Delete one copy if the rulebase is full. Return a row for a new rule, or -1 to give up.

    A niche's last backer is spared. If nothing else turns up, only an `urgent` rule gets in:
    above the usual size, or at that backer's cost when `max_rules` is reached.
    """
    usual = COPIES_PER_NICHE * n_niches(run) + _SPARE_COPIES if run.growing else run.max_rules
    if run.copies < min(usual, run.max_rules):
        return int(run.size)
    row, needed = 0, True
    for _ in range(_DELETION_TRIES):
        row = spin(rules.wheels[DELETION], rules.block_sums[DELETION], run.size, rng.random())
        needed = is_needed(rules, memory, run, row)
        if not needed:
            break
    if needed and not urgent:
        return -1
    if needed and run.copies < run.max_rules:
        return int(run.size)
    run.copies -= 1
    if rules.traits[row].numerosity > 1:
        rules.traits[row].numerosity -= 1
        weigh(rules, run, row)
        return int(run.size)
    back(rules, memory, run, row, OUT)
    _vacate(rules, run, row)
    return row


@kernel
def _absorb(rules: Rules, memory: Memory, run: Record, child: int) -> None:
    """Take the rules that a child subsumes out of the rulebase, and give it their copies."""
    for index in range(_overlapping(rules, run, child) - 1, -1, -1):
        row = rules.members[index]
        if subsumes(rules, run, child, row):
            rules.traits[child].numerosity += rules.traits[row].numerosity
            back(rules, memory, run, row, OUT)
            _vacate(rules, run, row)
            _close_gap(rules, run, row)


@kernel
def insert(
    rules: Rules, memory: Memory, run: Record, child: int, urgent: int, rng: Generator
) -> None:
    """Add the rule in a child row. With `verify`, it must have been examined."""
    row = _make_room(rules, memory, run, urgent, rng)
    if row < 0:
        return
    run.copies += 1
    if run.subsumption:
        if row < run.size:
            _close_gap(rules, run, row)
        for index in range(_overlapping(rules, run, child)):
            host = rules.members[index]
            if subsumes(rules, run, host, child):
                rules.traits[host].numerosity += 1
                weigh(rules, run, host)
                return
    back(rules, memory, run, child, IN)
    if run.subsumption:
        _absorb(rules, memory, run, child)
        row = run.size
    run.size = max(run.size, row + 1)
    copy_rule(rules, child, row)
    index_rule(rules, run, row)
