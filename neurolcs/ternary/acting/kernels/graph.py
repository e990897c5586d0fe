"""Filling the graph: with what was seen, and with what the rules anticipate elsewhere."""

import math

import numpy as np

from neurolcs.jit import inlined, kernel
from neurolcs.ternary.acting.kernels.hashing import find_slot
from neurolcs.ternary.acting.kernels.jit import entry
from neurolcs.ternary.acting.layout import END, UNKNOWN, Graph, Guessers, Pools
from neurolcs.ternary.kernels.genes import anticipated
from neurolcs.ternary.kernels.jit import count_bits, lowest_bit
from neurolcs.ternary.kernels.matching import collect, find_matches
from neurolcs.ternary.layout import ANTICIPATION, BITS, CARE, YES, Floats, Record, Rules, Words

#: A guess with more doubt than this adds no state. Higher fills the graph with states that don't
#: exist, and lower leaves out routes that do.
_CREDIBLE = 1 / 3


@kernel
def state_of(graph: Graph, observation: Words, limit: int) -> int:
    """An observation's state. A new one is added if there are fewer than `limit`."""
    key, head = graph.scratch[0], graph.head
    for word in range(len(key)):
        key[word] = observation[word] & graph.attended[word]
    slot = find_slot(graph.slots, graph.keys, key)
    if graph.slots[slot] == 0:
        if head.n_states >= limit:
            return UNKNOWN
        for word in range(len(key)):
            graph.keys[head.n_states, word] = key[word]
            graph.samples[head.n_states, word] = observation[word]
        graph.states[head.n_states].value = head.idle_value
        for action in range(graph.pairs.shape[1]):
            _clear(graph.pairs[head.n_states, action])
        head.n_states += 1
        graph.slots[slot] = head.n_states
    return int(graph.slots[slot] - 1)


@kernel
def has_new_companions(graph: Graph, state: int, learn: int) -> bool:
    """Whether two of a state's fields have values that no visited state has had together."""
    key, is_new = graph.keys[state], len(graph.companions) == 0
    for word in range(len(key) * (not is_new)):
        left = key[word]
        while left:
            met = graph.companions[(word << 6) + lowest_bit(left)]
            for other in range(len(key)):
                is_new |= key[other] & ~met[other] != 0
                met[other] |= key[other] * learn
            left &= left - 1
    return is_new


@kernel
def visit(graph: Graph, observation: Words) -> int:
    state = state_of(graph, observation, len(graph.states))
    if not graph.states[state].visited:
        graph.states[state].visited = 1
        has_new_companions(graph, state, YES)
    return state


@inlined
def _clear(pair: Record) -> None:
    pair.edge = pair.provisional = 0
    pair.visits = pair.weight = pair.reward = pair.scatter = pair.trust = 0.0
    pair.doubt = 1.0


@inlined
def _link(graph: Graph, pair: Record, target: int, weight: float) -> None:
    graph.head.n_edges += 1
    edge = graph.edges[graph.head.n_edges]
    edge.target, edge.next, edge.weight = target, pair.edge, weight
    pair.edge = graph.head.n_edges


@inlined
def _residual_doubt(head: Record, pair: Record) -> float:
    """The chance of a new outcome under a Dirichlet process, as in `evidence.py`.

    Where fields are ignored, it is at least the chance that one has shown only half its values.
    And if the reward varies, one may be the cause, to the extent that the visits can't yet show.
    """
    doubt: float = head.novelty / (pair.weight + head.novelty)
    if head.ignores_fields:
        unshown = 0.5 / math.sqrt(pair.visits) if pair.scatter else 0.0  # a share's standard error
        doubt = max(doubt, 0.5 ** min(pair.visits, 64.0), unshown)
    return doubt


@kernel
def count_outcome(graph: Graph, pair: Record, target: int, reward: float, count: float) -> None:
    """Add `count` visits to a pair."""
    edge = pair.edge
    while edge and graph.edges[edge].target != target:
        edge = graph.edges[edge].next
    if edge:
        graph.edges[edge].weight += count
    else:
        _link(graph, pair, target, count)
    pair.visits += count
    pair.weight += count
    gap = reward - pair.reward
    pair.reward += gap * (count / pair.weight)
    pair.scatter += gap * gap * count * (1 - count / pair.weight)
    pair.doubt, pair.trust = _residual_doubt(graph.head, pair), 1.0


@inlined
def count_step(graph: Graph, pair: Record, target: int, reward: float) -> None:
    if pair.provisional:
        _clear(pair)
    count_outcome(graph, pair, target, reward, 1.0)


@entry
def enter_seen(
    graph: Graph,
    before: Words,
    actions: Words,
    after: Words,
    ended: Words,
    rewards: Floats,
    counts: Floats,
    stale: Words,
) -> None:
    """Enter the remembered transitions. `stale` ones are from before the world last changed."""
    for row in range(len(actions)):
        pair = graph.pairs[visit(graph, before[row]), actions[row]]
        target = END if ended[row] else visit(graph, after[row])
        count_outcome(graph, pair, target, rewards[row], counts[row])
        if stale[row]:
            pair.provisional, pair.doubt = 1, 1.0


@kernel
def _apply_pools(graph: Graph, pools: Pools, state: int) -> None:
    """Give each of a state's pairs the outcomes of the first pool that matches it."""
    sample, outcome, done = graph.samples[state], graph.scratch[1], -1
    for index in range(len(pools.traits)):
        pool, differs = pools.traits[index], 0
        for word in range(len(sample)):
            condition = pools.conditions[index, :, word]
            differs |= (sample[word] & condition[CARE]) ^ condition[BITS]
        pair = graph.pairs[state, pool.action]
        fits = graph.head.n_edges + pool.stop - pool.start < len(graph.edges) // 2
        if differs or pool.action == done or pair.provisional or not fits:
            continue
        done, pair.edge = pool.action, 0
        pair.weight, pair.reward, pair.scatter = pool.weight, pool.reward, pool.scatter
        pair.doubt = _residual_doubt(graph.head, pair) if pair.visits else 1 / pool.n_niches
        pair.trust = 1.0 if pair.visits else 1 - pair.doubt
        limit = graph.head.state_limit if 1 - pair.trust <= _CREDIBLE else 0
        for row in range(pool.start, pool.stop):
            for word in range(len(sample)):
                outcome[word] = sample[word] ^ pools.changes[row, word]
            target = END if pools.outcomes[row].ended else state_of(graph, outcome, limit)
            _link(graph, pair, target, pools.outcomes[row].weight)


@kernel
def _best_rule(
    rules: Rules, run: Record, action: int, observation: Words, compared: Words
) -> tuple[int, float]:
    """The sound rule of [A] with most hits, and the doubt that it is right about `compared` bits.

    A rule with h hits was made from one of them, so its doubt is 1 / h. The best rule that says
    otherwise adds to that by its own hits. The match index holds [M].
    """
    count = collect(rules.match_index, run.n_bits, run.size, action, rules.members)
    best, hits, rival_hits = -1, 0, 1
    for index in range(count):
        rule = rules.traits[rules.members[index]]
        if rule.misses == 0 and rule.hits > hits:
            best, hits = rules.members[index], rule.hits
    for index in range(count):
        row = rules.members[index]
        if rules.traits[row].misses == 0 and rules.traits[row].hits > rival_hits:
            for word in range(len(observation)):
                ours = anticipated(rules.genes, best, observation, word)
                differs = ours ^ anticipated(rules.genes, row, observation, word)
                if differs & (-1 if run.of_rewards else compared[word]):
                    rival_hits = rules.traits[row].hits
    return best, rival_hits / max(hits + rival_hits - 1, 1)


@kernel
def _guess(graph: Graph, guessers: Guessers, state: int, action: int) -> None:
    """Give a pair the payoff that the evolved rules anticipate, and the next state if they can."""
    sample, outcome, attended = graph.samples[state], graph.scratch[1], graph.attended
    row, doubt = _best_rule(guessers.payoffs, guessers.payoffs_run, action, sample, attended)
    if doubt == 1:
        return
    payoff, target = guessers.payoffs.genes[row, ANTICIPATION, BITS, 0], END
    if not payoff & 1:
        row, other = _best_rule(guessers.moves, guessers.moves_run, action, sample, attended)
        target, gained = UNKNOWN, 0
        if other < 1:
            for word in range(len(sample)):
                outcome[word] = anticipated(guessers.moves.genes, row, sample, word)
                gained += count_bits(outcome[word]) - count_bits(sample[word])
            if not (graph.head.one_hot and gained):  # or else it spells no observation
                doubt = 1 - (1 - doubt) * (1 - other)
                limit = graph.head.state_limit if doubt <= _CREDIBLE else 0
                target = state_of(graph, outcome, limit)
    pair = graph.pairs[state, action]
    pair.reward = np.int32(payoff >> 1).view(np.float32)
    pair.provisional, pair.weight, pair.doubt, pair.trust = 1, 1.0, doubt, 1 - doubt
    _link(graph, pair, target, 1.0)


@kernel
def expand_from(graph: Graph, guessers: Guessers, first: int) -> None:
    """Apply the rules to the states from `first` on, and to those that they add."""
    state, moves, payoffs = first, guessers.moves, guessers.payoffs
    while state < graph.head.n_states:
        _apply_pools(graph, guessers.pools, state)
        matched, sample = False, graph.samples[state]
        for action in range(graph.pairs.shape[1]):
            if graph.pairs[state, action].edge == 0:
                if not matched:
                    n_bits, matched = guessers.moves_run.n_bits, True
                    find_matches(moves.match_index, n_bits, guessers.moves_run.size, None, sample)
                    n_rules = guessers.payoffs_run.size
                    find_matches(payoffs.match_index, n_bits, n_rules, None, sample)
                _guess(graph, guessers, state, action)
        state += 1
