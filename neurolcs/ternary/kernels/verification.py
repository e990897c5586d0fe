"""Checking rules against the remembered transitions (the `verify` addition).

Every rule's `hits` and `misses`, and every niche's `sound_rules`, are kept exact as rules and
niches come and go. A rule is right about a niche if it anticipates that niche's likeliest outcome,
and sound if it has no misses.
"""

from neurolcs.ternary.kernels.genes import anticipates
from neurolcs.ternary.kernels.jit import inlined, kernel
from neurolcs.ternary.kernels.matching import collect, find_matches
from neurolcs.ternary.layout import BITS, CARE, CONDITION, Memory, Record, Rules


@inlined
def n_niches(run: Record) -> int:
    return int(min(run.niches_seen, run.memory_size))


@kernel
def matched_niches(rules: Rules, memory: Memory, run: Record, row: int) -> int:
    """Write the niches that a rule matches to `memory.members`, and count them."""
    condition = rules.genes[row, CONDITION]
    find_matches(memory.match_index, run.n_bits, n_niches(run), condition[CARE], condition[BITS])
    action = rules.traits[row].action
    return collect(memory.match_index, run.n_bits, n_niches(run), action, memory.members)


@kernel
def verify_rule(rules: Rules, memory: Memory, run: Record, row: int, stop_at_miss: int) -> int:
    """Count a rule's hits and misses, and return a niche that it gets wrong, or -1."""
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
            if stop_at_miss:
                break
    return missed


@inlined
def queue_for_cover(memory: Memory, run: Record, niche: int) -> None:
    if memory.niches[niche].sound_rules == 0 and run.n_queued < len(memory.cover_queue):
        memory.cover_queue[run.n_queued] = niche
        run.n_queued += 1


@kernel
def _change_sound_rules(rules: Rules, memory: Memory, run: Record, row: int, change: int) -> None:
    for index in range(matched_niches(rules, memory, run, row)):
        memory.niches[memory.members[index]].sound_rules += change
        queue_for_cover(memory, run, memory.members[index])


@inlined
def count_sound_rule(rules: Rules, memory: Memory, run: Record, row: int, change: int) -> None:
    """If a rule is sound, add it to its niches' counts (IN), or take it OUT."""
    if run.verify and rules.traits[row].misses == 0:
        _change_sound_rules(rules, memory, run, row, change)


@inlined
def is_needed(rules: Rules, memory: Memory, run: Record, row: int) -> bool:
    """Whether some niche would be left with no sound rule if this rule lost a copy."""
    rule = rules.traits[row]
    if run.verify and rule.numerosity == 1 and rule.misses == 0:
        for index in range(matched_niches(rules, memory, run, row)):
            if memory.niches[memory.members[index]].sound_rules == 1:
                return True
    return False


@kernel
def count_niche(rules: Rules, memory: Memory, run: Record, niche: int, change: int) -> None:
    """Count an unlisted niche for or against the rules that match it (IN), or undo that (OUT)."""
    observation, entry = memory.observations[niche], memory.niches[niche]
    entry.sound_rules = 0
    find_matches(rules.match_index, run.n_bits, run.size, None, observation)
    for index in range(
        collect(rules.match_index, run.n_bits, run.size, entry.action, rules.members)
    ):
        row = rules.members[index]
        rule = rules.traits[row]
        if anticipates(rules.genes, row, observation, memory.outcomes[niche, 0]):
            rule.hits += change
            entry.sound_rules += rule.misses == 0
        else:
            if change > 0:
                count_sound_rule(rules, memory, run, row, -change)
            rule.misses += change
            if change < 0:
                count_sound_rule(rules, memory, run, row, -change)
