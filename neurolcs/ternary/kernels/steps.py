"""The learning loop, and the only compiled functions that Python calls."""

from numpy.random import Generator

from neurolcs.ternary.kernels.covering import cover_action_set, cover_anticipations, cover_match_set
from neurolcs.ternary.kernels.credit import count_copies, reinforce, score_action_set
from neurolcs.ternary.kernels.ga import evolve, is_due
from neurolcs.ternary.kernels.jit import entry, inlined, kernel
from neurolcs.ternary.kernels.matching import (
    any_found,
    collect,
    find_matches,
    index_action,
    index_string,
)
from neurolcs.ternary.kernels.memory import remember
from neurolcs.ternary.kernels.population import index_rule
from neurolcs.ternary.kernels.verification import (
    count_sound_rule,
    n_niches,
    queue_for_cover,
    verify_rule,
)
from neurolcs.ternary.layout import IN, NO, Memory, Record, Rules, Words

_FULL_REPLAY_SIZE = 1000  # with more distinct rules than this, a surprise buys fewer replays


@inlined
def _match(rules: Rules, run: Record, observation: Words) -> int:
    """Form [M] in the match index. Write its actions to `rules.members`, and count them."""
    find_matches(rules.match_index, run.n_bits, run.size, None, observation)
    count = 0
    for action in range(run.n_actions):
        if any_found(rules.match_index, run.n_bits, run.size, action):
            rules.members[count] = action
            count += 1
    return count


@inlined
def _choose(rules: Rules, run: Record, n_matched: int, draw: float) -> int:
    """One of [M]'s actions, or any if it has none or if an empty [A] would be covered."""
    if n_matched == 0 or run.cover_action_sets:
        return int(draw * run.n_actions)
    return int(rules.members[int(draw * n_matched)])


@kernel
def _action_set(rules: Rules, run: Record, observation: Words, action: int) -> int:
    find_matches(rules.match_index, run.n_bits, run.size, None, observation)
    return collect(rules.match_index, run.n_bits, run.size, action, rules.members)


@kernel
def _cover_queued_niches(rules: Rules, memory: Memory, run: Record, rng: Generator) -> None:
    """Cover the niches that have no sound rule. Any that this displaces wait for a visit."""
    for index in range(run.n_queued):
        niche = memory.cover_queue[index]
        entry = memory.niches[niche]
        if entry.sound_rules == 0:
            observation, outcome = memory.observations[niche], memory.outcomes[niche, 0]
            cover_action_set(rules, memory, run, observation, entry.action, outcome, rng)


@kernel
def _update(
    rules: Rules,
    memory: Memory,
    run: Record,
    niche: int,
    outcome: Words,
    count: int,
    rng: Generator,
) -> bool:
    """Cover, reinforce and evolve a niche's [A]. Return whether it lacked a right rule."""
    observation, action = memory.observations[niche], memory.niches[niche].action
    if run.n_uncovered:
        cover_anticipations(rules, memory, run, count, observation, outcome, rng)
    surprised = False
    if run.verify:
        queue_for_cover(memory, run, niche)
        surprised = run.n_queued > 0
    elif run.cover_action_sets or run.replay:
        surprised = score_action_set(rules, count, observation, outcome)[0] == 0
    if surprised and run.cover_action_sets:
        if run.verify:
            _cover_queued_niches(rules, memory, run, rng)
        else:
            cover_action_set(rules, memory, run, observation, action, outcome, rng)
        count = _action_set(rules, run, observation, action)
    run.clock += 1
    copies = count_copies(rules, run, count)
    waited = reinforce(rules, run, count, copies, observation, outcome)
    if run.evolve and is_due(run, copies, waited, rng):
        evolve(rules, memory, run, count, rng)
    run.n_queued = 0
    return surprised


@kernel
def _replay(rules: Rules, memory: Memory, run: Record, rng: Generator) -> None:
    for _ in range(run.replay * _FULL_REPLAY_SIZE // max(run.size, _FULL_REPLAY_SIZE)):
        niche = int(rng.random() * n_niches(run))
        count = _action_set(rules, run, memory.observations[niche], memory.niches[niche].action)
        _update(rules, memory, run, niche, memory.outcomes[niche, 0], count, rng)


@entry
def learn(
    rules: Rules,
    memory: Memory,
    run: Record,
    percepts: Words,
    successors: Words,
    places: Words,
    actions: Words,
    rng: Generator,
) -> None:
    """Take one step from each of `places` (n,), which are rows of `percepts` (P, W).

    With `actions` (n,), place p led to `successors[p, 0]`. With none, each action a is drawn from
    those of [M], and leads to `successors[p, a]`.
    """
    for step in range(len(places)):
        observation = percepts[places[step]]
        n_matched = _match(rules, run, observation)
        action = actions[step] if len(actions) else _choose(rules, run, n_matched, rng.random())
        outcome = percepts[successors[places[step], 0 if len(actions) else action]]
        if n_matched == 0 and not run.cover_action_sets:
            cover_match_set(rules, memory, run, observation, action, rng)
            _match(rules, run, observation)
        count = collect(rules.match_index, run.n_bits, run.size, action, rules.members)
        if run.steps >= run.tally_from:
            right_share, fittest_right = score_action_set(rules, count, observation, outcome)
            run.tallied += 1
            run.right_share += right_share
            run.fittest_right += fittest_right
            run.actions_matched += n_matched
        run.steps += 1
        niche, news = remember(rules, memory, run, observation, action, outcome)
        if news and run.verify:  # checking the rules has used `rules.members`
            count = _action_set(rules, run, observation, action)
        if _update(rules, memory, run, niche, outcome, count, rng):
            _replay(rules, memory, run, rng)


@entry
def propose(rules: Rules, run: Record, observation: Words, draw: float) -> int:
    """The action that `learn` would choose with this draw."""
    return _choose(rules, run, _match(rules, run, observation), draw)


@entry
def build_indexes(rules: Rules, memory: Memory, run: Record) -> None:
    """Fill blank match indexes and wheels from the rules and niches."""
    run.n_uncovered = 0
    for row in range(run.size):
        index_rule(rules, run, row)
    for niche in range(n_niches(run)):
        index_string(memory.match_index, run.n_bits, niche, None, memory.observations[niche])
        index_action(memory.match_index, run.n_bits, niche, memory.niches[niche].action, 1)


@entry
def recount(rules: Rules, memory: Memory, run: Record) -> None:
    """Count hits, misses and sound rules from nothing, after the rules were replaced."""
    for niche in range(n_niches(run)):
        memory.niches[niche].sound_rules = 0
    for row in range(run.size):
        verify_rule(rules, memory, run, row, NO)
        count_sound_rule(rules, memory, run, row, IN)
