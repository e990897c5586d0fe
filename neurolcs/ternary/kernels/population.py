"""Putting a new rule into the rulebase: subsumption, deletion and the rulebase's size."""

from numpy.random import Generator

from neurolcs.ternary.kernels.credit import update_weights
from neurolcs.ternary.kernels.genes import generalises
from neurolcs.ternary.kernels.jit import inlined, kernel
from neurolcs.ternary.kernels.matching import collect, find_matches, index_action, index_string
from neurolcs.ternary.kernels.roulette import spin
from neurolcs.ternary.kernels.verification import count_sound_rule, is_needed, n_niches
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
    """Enter a rule in the match index and on the roulette wheels."""
    condition = rules.genes[row, CONDITION]
    index_string(rules.match_index, run.n_bits, row, condition[CARE], condition[BITS])
    index_action(rules.match_index, run.n_bits, row, rules.traits[row].action, 1)
    run.n_uncovered += rules.traits[row].uncovered
    update_weights(rules, run, row)


@inlined
def _unindex_rule(rules: Rules, run: Record, row: int) -> None:
    index_action(rules.match_index, run.n_bits, row, rules.traits[row].action, 0)
    run.n_uncovered -= rules.traits[row].uncovered
    rules.traits[row].numerosity = 0
    update_weights(rules, run, row)


@kernel
def _close_gap(rules: Rules, run: Record, row: int) -> None:
    """Move the last rule into a vacated row."""
    run.size -= 1
    if row < run.size:
        copy_rule(rules, run.size, row)
        index_rule(rules, run, row)
        _unindex_rule(rules, run, run.size)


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
    find_matches(rules.match_index, run.n_bits, run.size, condition[CARE], condition[BITS])
    return collect(rules.match_index, run.n_bits, run.size, rules.traits[row].action, rules.members)


@inlined
def _make_room(rules: Rules, memory: Memory, run: Record, urgent: int, rng: Generator) -> int:
    """Delete one copy if the rulebase is full. Return a row for a new rule, or -1 to give up.

    A niche's last sound rule is spared. If nothing else turns up, only an `urgent` rule gets in:
    above the usual size, or at that rule's cost when `max_rules` is reached.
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
        update_weights(rules, run, row)
        return int(run.size)
    count_sound_rule(rules, memory, run, row, OUT)
    _unindex_rule(rules, run, row)
    return row


@kernel
def _subsume_others(rules: Rules, memory: Memory, run: Record, child: int) -> None:
    """Take the rules that a child subsumes out of the rulebase, and give it their copies."""
    for index in range(_overlapping(rules, run, child) - 1, -1, -1):
        row = rules.members[index]
        if subsumes(rules, run, child, row):
            rules.traits[child].numerosity += rules.traits[row].numerosity
            count_sound_rule(rules, memory, run, row, OUT)
            _unindex_rule(rules, run, row)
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
            subsumer = rules.members[index]
            if subsumes(rules, run, subsumer, child):
                rules.traits[subsumer].numerosity += 1
                update_weights(rules, run, subsumer)
                return
    count_sound_rule(rules, memory, run, child, IN)
    if run.subsumption:
        _subsume_others(rules, memory, run, child)
        row = run.size
    run.size = max(run.size, row + 1)
    copy_rule(rules, child, row)
    index_rule(rules, run, row)
