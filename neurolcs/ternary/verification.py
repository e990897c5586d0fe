"""Checking rules against the remembered transitions (the `verify` addition).

Every rule's `hits` and `misses`, and every niche's `backers`, are kept exact as rules and niches
come and go. A rule is right about a niche if it anticipates that niche's likeliest outcome.
"""

from neurolcs.ternary.genes import anticipates
from neurolcs.ternary.jit import inlined, kernel
from neurolcs.ternary.layout import BITS, CARE, CONDITION, Memory, Record, Rules
from neurolcs.ternary.sieve import collect, sift


@inlined
def n_niches(run: Record) -> int:
    return int(min(run.niches_seen, run.memory_size))


@kernel
def matched_niches(rules: Rules, memory: Memory, run: Record, row: int) -> int:
    """Write the niches that a rule matches to `memory.members`, and count them."""
    condition = rules.genes[row, CONDITION]
    sift(memory.sieve, run.n_bits, n_niches(run), condition[CARE], condition[BITS])
    action = rules.traits[row].action
    return collect(memory.sieve, run.n_bits, n_niches(run), action, memory.members)


@kernel
def examine(rules: Rules, memory: Memory, run: Record, row: int, hasty: int) -> int:
    """Count a rule's hits and misses, if `hasty` up to the first miss. Return a miss, or -1."""
    rule = rules.traits[row]
    rule.hits = rule.misses = 0
    missed = -1
    for index in range(matched_niches(rules, memory, run, row)):
        niche = memory.members[index]
        if anticipates(rules.genes, row, memory.observations[niche], memory.outcomes[niche, 0]):
            rule.hits += 1
        else:
            rule.misses += 1
            missed = niche
            if hasty:
                break
    return missed


@inlined
def note_orphan(memory: Memory, run: Record, niche: int) -> None:
    if memory.niches[niche].backers == 0 and run.n_orphans < len(memory.orphans):
        memory.orphans[run.n_orphans] = niche
        run.n_orphans += 1


@kernel
def _change_backers(rules: Rules, memory: Memory, run: Record, row: int, change: int) -> None:
    for index in range(matched_niches(rules, memory, run, row)):
        memory.niches[memory.members[index]].backers += change
        note_orphan(memory, run, memory.members[index])


@inlined
def back(rules: Rules, memory: Memory, run: Record, row: int, change: int) -> None:
    """Add a rule to its niches' backers (IN), or take it OUT, if it has no misses."""
    if run.verify and rules.traits[row].misses == 0:
        _change_backers(rules, memory, run, row, change)


@inlined
def is_needed(rules: Rules, memory: Memory, run: Record, row: int) -> bool:
    """Whether some niche would be left with no backer if this rule lost a copy."""
    rule = rules.traits[row]
    if run.verify and rule.numerosity == 1 and rule.misses == 0:
        for index in range(matched_niches(rules, memory, run, row)):
            if memory.niches[memory.members[index]].backers == 1:
                return True
    return False


@kernel
def testify(rules: Rules, memory: Memory, run: Record, niche: int, change: int) -> None:
    """Count an unlisted niche for or against the rules that match it (IN), or undo that (OUT)."""
    observation, entry = memory.observations[niche], memory.niches[niche]
    entry.backers = 0
    sift(rules.sieve, run.n_bits, run.size, None, observation)
    for index in range(collect(rules.sieve, run.n_bits, run.size, entry.action, rules.members)):
        row = rules.members[index]
        rule = rules.traits[row]
        if anticipates(rules.genes, row, observation, memory.outcomes[niche, 0]):
            rule.hits += change
            entry.backers += rule.misses == 0
        else:
            if change > 0:
                back(rules, memory, run, row, -change)
            rule.misses += change
            if change < 0:
                back(rules, memory, run, row, -change)
