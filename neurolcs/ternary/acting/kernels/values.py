"""Value iteration over the graph, and the answers that are read from it."""

import math

from neurolcs.jit import inlined, kernel
from neurolcs.ternary.acting.kernels.graph import expand_from, state_of
from neurolcs.ternary.acting.kernels.hashing import find_slot
from neurolcs.ternary.acting.kernels.jit import entry
from neurolcs.ternary.acting.layout import END, UNKNOWN, Graph, Guessers
from neurolcs.ternary.layout import Floats, Words

_HORIZONS = 25  # after so many times 1 / (1 - discount) sweeps, e^-25 of any error is left


@inlined
def action_value(graph: Graph, state: int, action: int, repeated: bool) -> float:
    """A pair's expected return, plus `optimism` standard errors.

    With `repeated`, the action is taken again for as long as the state stays the same. That has
    the same fixed point, and reaches it in far fewer sweeps.
    """
    head, pair = graph.head, graph.pairs[state, action]
    if pair.edge == 0:
        return float(head.untried)
    total = squares = staying = 0.0
    best, index = -math.inf, pair.edge
    while index:
        edge = graph.edges[index]
        value = 0.0 if edge.target == END else head.worst_value
        if edge.target >= 0:
            value = graph.states[edge.target].value
        total += edge.weight * value
        squares += edge.weight * value * value
        staying += edge.weight * (edge.target == state)
        best, index = max(best, value), edge.next
    later, reward = total / pair.weight, pair.reward
    if head.optimism and (pair.scatter or graph.edges[pair.edge].next):
        # A pool vouches for a pair less than the pair's own visits would, so their counts meet
        # halfway, at the geometric mean.
        n_visits = math.sqrt(pair.weight * max(pair.visits, 1.0))
        scale = head.optimism / math.sqrt(pair.weight * n_visits)
        later = min(later + scale * math.sqrt(max(squares - total * later, 0.0)), best)
        reward += scale * math.sqrt(pair.scatter)
    # A wrong guess leads nowhere, or at best to the worst of the visited states.
    if_wrong, gain = head.fallback, head.worst_value - head.idle_value
    if gain > 0:
        if_wrong = max(if_wrong, head.idle_value + head.discount * gain)
    value = pair.trust * (reward + head.discount * later) + (1 - pair.trust) * if_wrong
    if repeated and staying == pair.weight:
        loop = pair.trust * head.discount
        value = (pair.trust * reward + (1 - pair.trust) * if_wrong) / (1 - loop)
    return float(value)


@inlined
def back_up(graph: Graph, state: int) -> float:
    """Bring a state's value up to date, and return by how much it moved."""
    best = -math.inf
    for action in range(graph.pairs.shape[1]):
        best = max(best, action_value(graph, state, action, True))
    if best == -math.inf:
        best = graph.head.fallback
    moved = abs(best - graph.states[state].value)
    graph.states[state].value = best
    return float(moved)


@kernel
def solve(graph: Graph, first: int) -> None:
    """Sweep the states from `first` on, forwards and backwards in turn, until they settle.

    They start from idling's value, because good news crosses the graph in a sweep or two, while a
    value that is too high only shrinks by the discount.
    """
    head = graph.head
    for state in range(first, head.n_states):
        graph.states[state].value = head.idle_value
    if first == 0:
        head.worst_value = head.idle_value
    for sweep in range(int(_HORIZONS / (1 - head.discount))):
        moved, worst = 0.0, math.inf
        for index in range(head.n_states - first):
            state = first + index if sweep & 1 else head.n_states - 1 - index
            moved = max(moved, back_up(graph, state))
            if graph.states[state].visited:
                worst = min(worst, graph.states[state].value)
        if first == 0 and head.idle_value < worst < math.inf:
            head.worst_value = worst
        head.work += (head.n_states - first) * graph.pairs.shape[1]
        if moved <= head.tolerance:
            break


@entry
def expand(graph: Graph, guessers: Guessers) -> None:
    """Apply the rules to the states that are new since the last call, and find their values."""
    first = graph.head.n_expanded
    expand_from(graph, guessers, first)
    graph.head.n_expanded = graph.head.n_states
    solve(graph, first)


@entry
def read_answers(graph: Graph, observations: Words, answers: Floats, start: int) -> int:
    """Write `answers` (n, 3, A) from row `start` on: each action's value, reward and end.

    Stops at an observation that is no state of the graph, and returns its row. A pair of which
    nothing is known gets NaN for the last two.
    """
    for row in range(start, len(observations)):
        state = state_of(graph, observations[row], 0)
        if state == UNKNOWN:
            return row
        for action in range(graph.pairs.shape[1]):
            pair, ending = graph.pairs[state, action], 0.0
            index = pair.edge
            while index:
                ending += graph.edges[index].weight * (graph.edges[index].target == END)
                index = graph.edges[index].next
            answers[row, 0, action] = action_value(graph, state, action, False)
            answers[row, 1, action] = pair.reward if pair.edge else math.nan
            answers[row, 2, action] = ending / pair.weight if pair.edge else math.nan
    return len(observations)


@entry
def add_state(graph: Graph, observation: Words) -> None:
    state_of(graph, observation, len(graph.states))


@entry
def remove_states(graph: Graph, first: int) -> None:
    """Take out the states from `first` on. The last goes first, as the hash table needs."""
    while graph.head.n_states > first:
        graph.head.n_states -= 1
        graph.slots[find_slot(graph.slots, graph.keys, graph.keys[graph.head.n_states])] = 0
