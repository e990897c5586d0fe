"""Directed exploration: excursions to doubtful pairs, and the best action in between.

An excursion heads for `head.target` and takes `head.target_action` there. It goes to the pair that
promises most surprises for each step that it takes to get there. Excursions get a share of all
steps that equals their target's doubt: every step earns that much `credit`, and each of theirs
costs 1. So what is unknown is tried at once, and what rules are sure of only now and then. `lure`
is the doubt of the best target last seen.
"""

import math

from neurolcs.jit import inlined, kernel
from neurolcs.ternary.acting.kernels.graph import count_step, visit
from neurolcs.ternary.acting.kernels.jit import entry
from neurolcs.ternary.acting.kernels.values import action_value, back_up
from neurolcs.ternary.acting.layout import END, UNKNOWN, Graph
from neurolcs.ternary.layout import Record, Words

_RETRY = 1e-3  # scales the doubt of a pair that has been tried, so that untried ones come first
_ROUTE_DISCOUNT = 0.99  # trades a short route to a target against a safe one
_ROUTE_SWEEPS = 50
_ROUTE_TOLERANCE = 1e-3  # of a state's nearness, as a share of it


@inlined
def _is_untried(pair: Record) -> bool:
    return bool(pair.provisional or pair.visits == 0)


@inlined
def _doubt(graph: Graph, state: int, action: int) -> float:
    """A pair's doubt. No rule can say what waits in a state that was never visited."""
    pair = graph.pairs[state, action]
    doubt = pair.doubt
    if pair.provisional and pair.visits == 0:
        target = graph.edges[pair.edge].target
        if target == UNKNOWN or (target >= 0 and not graph.states[target].visited):
            return max(doubt, graph.head.k_new)
    return float(doubt)


@kernel
def _find_target(graph: Graph, draw: float) -> int:
    """Search outwards for the most doubt per step. Return how many states were reached."""
    head, states, n_actions = graph.head, graph.states, graph.pairs.shape[1]
    head.search += 1
    graph.queue[0] = head.state
    states[head.state].search, states[head.state].distance = head.search, 1.0
    n_reached, done, depth, end_of_depth, best = 1, 0, 1, 1, 0.0
    while done < n_reached and best * depth < 1:
        state = graph.queue[done]
        for turn in range(n_actions):
            action = (turn + int(draw * n_actions)) % n_actions
            pair, doubt = graph.pairs[state, action], _doubt(graph, state, action)
            rate = doubt / states[state].distance * (1.0 if _is_untried(pair) else _RETRY)
            if rate > best:
                best = rate
                head.target, head.target_action, head.lure = state, action, doubt
            index = pair.edge
            while index:
                edge = graph.edges[index]
                if edge.target >= 0 and states[edge.target].search != head.search:
                    reached = states[edge.target]
                    reached.search = head.search
                    reached.distance = states[state].distance + pair.weight / edge.weight
                    graph.queue[n_reached] = edge.target
                    n_reached += 1
                index = edge.next
        done += 1
        if done == end_of_depth:
            depth, end_of_depth = depth + 1, n_reached
    return n_reached


@kernel
def _find_route(graph: Graph, n_reached: int) -> None:
    """Head each state that was reached for the target, by value iteration."""
    head, states = graph.head, graph.states
    for place in range(n_reached):
        states[graph.queue[place]].nearness = 0.0
    states[head.target].nearness, states[head.target].heading = 1.0, head.target_action
    for _ in range(_ROUTE_SWEEPS * (head.target != head.state)):
        settled = True
        for place in range(n_reached - 1, -1, -1):
            state = states[graph.queue[place]]
            for action in range(graph.pairs.shape[1]):
                pair, total = graph.pairs[graph.queue[place], action], 0.0
                index = pair.edge
                while index:
                    edge = graph.edges[index]
                    if edge.target >= 0 and states[edge.target].search == head.search:
                        total += edge.weight * states[edge.target].nearness
                    index = edge.next
                nearness = _ROUTE_DISCOUNT * total / max(pair.weight, 1.0)
                if nearness > state.nearness:
                    settled &= nearness < state.nearness * (1 + _ROUTE_TOLERANCE)
                    state.nearness, state.heading = nearness, action
        if settled:
            break


@inlined
def _best_action(graph: Graph, draw: float) -> int:
    n_actions, best, chosen = graph.pairs.shape[1], -math.inf, 0
    for turn in range(n_actions):
        action = (turn + int(draw * n_actions)) % n_actions
        value = action_value(graph, graph.head.state, action, False)
        if value > best + graph.head.tolerance:
            best, chosen = value, action
    return chosen


@inlined
def _is_worthwhile(graph: Graph, is_idle: bool) -> bool:
    """Whether an excursion can be afforded. It costs nothing where nothing better is known."""
    head = graph.head
    return bool(head.credit + head.k_worth * head.lure >= 1 or (is_idle and head.lure > head.novelty))


@entry
def choose(graph: Graph, observation: Words, draw: float) -> int:
    """The action to take next. A uniform `draw` breaks ties."""
    head = graph.head
    head.state = visit(graph, observation)
    back_up(graph, head.state)
    state = graph.states[head.state]
    gain = state.value - head.idle_value
    is_idle = -head.tolerance <= gain <= max(head.fallback - head.idle_value, 0.0) + head.tolerance
    if state.search != head.search or state.nearness == 0:
        head.target = UNKNOWN
    if head.target == UNKNOWN:
        for action in range(graph.pairs.shape[1]):
            if _is_untried(graph.pairs[head.state, action]):
                head.lure = max(head.lure, _doubt(graph, head.state, action))
        if _is_worthwhile(graph, is_idle):
            n_reached = _find_target(graph, draw)
            if _is_worthwhile(graph, is_idle):
                _find_route(graph, n_reached)
            else:
                head.target = UNKNOWN
    on_excursion = head.target != UNKNOWN
    if not (on_excursion and is_idle):
        head.credit = min(head.credit + min(head.k_worth * head.lure, 1.0) - on_excursion, 1.0)
    head.action = state.heading if on_excursion else _best_action(graph, draw)
    return int(head.action)


@entry
def observe(graph: Graph, observation: Words, reward: float, ended: bool, is_over: bool) -> None:
    """Count the outcome of the chosen action. An episode `is_over` if it ended or was cut short."""
    head = graph.head
    pair, target = graph.pairs[head.state, head.action], END
    if not ended:
        target = visit(graph, observation)
    if is_over or _is_untried(pair) or head.state == head.target:
        head.target = UNKNOWN
    count_step(graph, pair, target, reward)
    back_up(graph, head.state)
