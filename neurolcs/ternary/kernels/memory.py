"""The bounded record of what each (observation, action) has led to."""

from neurolcs.ternary.kernels.jit import inlined, kernel
from neurolcs.ternary.kernels.matching import collect, find_matches, index_action, index_string
from neurolcs.ternary.kernels.verification import count_niche, n_niches
from neurolcs.ternary.layout import IN, N_OUTCOMES, OUT, Memory, Record, Rules, Words

_TOO_UNLIKELY = 1e-8  # a streak less probable than this means that the world has changed


@inlined
def _copy(target: Words, source: Words) -> None:
    for word in range(len(source)):
        target[word] = source[word]


@kernel
def _index_niche(rules: Rules, memory: Memory, run: Record, niche: int, change: int) -> None:
    """Put a niche into the match index and the rules' counts (IN), or take it OUT."""
    action = memory.niches[niche].action
    index_action(memory.match_index, run.n_bits, niche, action, 0)
    if run.verify:
        count_niche(rules, memory, run, niche, change)
    index_action(memory.match_index, run.n_bits, niche, action, int(change > 0))


@inlined
def _outcome_slot(outcomes: Words, counts: Words, outcome: Words) -> int:
    """Where `outcome` is counted. A new one takes the rarest's place, never the likeliest's."""
    rarest = 1
    for slot in range(N_OUTCOMES):
        differs = 0
        for word in range(len(outcome)):
            differs |= outcomes[slot, word] ^ outcome[word]
        if differs == 0:
            return slot
        if slot > 0 and counts[slot] < counts[rarest]:
            rarest = slot
    _copy(outcomes[rarest], outcome)
    counts[rarest] = 0
    return rarest


@kernel
def _count_outcome(memory: Memory, niche: int, outcome: Words) -> int:
    """Count a visit, and return its outcome's slot. After a change, only the streak counts."""
    entry, counts = memory.niches[niche], memory.counts[niche]
    slot = _outcome_slot(memory.outcomes[niche], counts, outcome)
    entry.streak = entry.streak + 1 if slot == entry.latest and counts[slot] else 1
    entry.latest = slot
    counts[slot] += 1
    others = -counts[slot]
    for other in range(N_OUTCOMES):
        others += counts[other]
    if others:
        before = counts[slot] - entry.streak
        if ((before + 0.5) / (before + others + 1)) ** entry.streak < _TOO_UNLIKELY:
            for other in range(N_OUTCOMES):
                counts[other] = entry.streak if other == slot else 0
    return slot


@kernel
def remember(
    rules: Rules, memory: Memory, run: Record, observation: Words, action: int, outcome: Words
) -> tuple[int, bool]:
    """Record a transition. Return its niche, and whether its likeliest outcome is news."""
    find_matches(memory.match_index, run.n_bits, n_niches(run), None, observation)
    known = collect(memory.match_index, run.n_bits, n_niches(run), action, memory.members) > 0
    niche = memory.members[0] if known else run.niches_seen % run.memory_size
    entry, outcomes, counts = memory.niches[niche], memory.outcomes[niche], memory.counts[niche]
    slot = _count_outcome(memory, niche, outcome) if known else 0
    if known and counts[slot] <= counts[0]:
        return niche, False
    if niche < run.niches_seen:
        _index_niche(rules, memory, run, niche, OUT)
    if known:
        counts[0], counts[slot] = counts[slot], counts[0]
        _copy(outcomes[slot], outcomes[0])
    else:
        run.niches_seen += 1
        entry.action, entry.streak = action, 1
        for other in range(N_OUTCOMES):
            counts[other] = other == 0
        _copy(memory.observations[niche], observation)
        index_string(memory.match_index, run.n_bits, niche, None, observation)
    _copy(outcomes[0], outcome)
    entry.latest = 0
    _index_niche(rules, memory, run, niche, IN)
    return niche, True
