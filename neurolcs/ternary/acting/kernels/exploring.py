"""Directed exploration: excursions to doubtful pairs, and the best action in between.

An excursion heads for `head.target` and takes `head.target_action` there. It goes to the pair that
promises most surprises for each step that it takes to get there. `lure` is the doubt of the best
target last seen, and `is_untried` says whether that was never tried.

Excursions get a share of the steps in proportion to the lure: every step earns `credit`, and each
of theirs costs 1. So what is unknown is tried at once, and what the rules are sure of only now and
then. An excursion `is_free` where the best plan gets nowhere.

The values are `is_outdated` after a new outcome. Renewing them takes `work`, which later steps
must pay off before they are renewed again.
"""

import math
from typing import cast

import numpy as np

from neurolcs.jit import inlined, kernel
from neurolcs.ternary.acting.kernels.graph import count_step, has_new_companions, visit
from neurolcs.ternary.acting.kernels.jit import entry
from neurolcs.ternary.acting.kernels.values import action_value, back_up, solve
from neurolcs.ternary.acting.layout import END, UNKNOWN, Graph
from neurolcs.ternary.layout import NO, Record, Words

#: The steps that a surprise is worth. More finds exceptions sooner, and exploits later.
_SURPRISE_WORTH = 4.0
_ALL_STATES = cast(int, np.int64(0))  # the first to solve. A plain 0 would compile it again
_RETRY = 1e-3  # scales the doubt of a pair that has been tried, so that untried ones come first
_ROUTE_DISCOUNT = 0.99  # trades a short route to a target against a safe one
_WORK_PER_STEP = 2000  # pairs backed up, on average, in renewing the values
_ROUTE_SWEEPS = 50
_ROUTE_TOLERANCE = 1e-3  # of a state's nearness, as a share of it


@inlined
def _is_untried(pair: Record) -> bool:
    return bool(pair.provisional or pair.visits == 0)


@inlined
def _doubt(graph: Graph, state: int, action: int) -> float:
    """A pair's doubt. No rule can say what waits in a state unlike any that was visited."""
    pair = graph.pairs[state, action]
    if pair.provisional:
        target = graph.edges[pair.edge].target
        is_unvisited = target >= 0 and not graph.states[target].visited
        if target == UNKNOWN or (is_unvisited and has_new_companions(graph, target, NO)):
            return 1.0
    return float(pair.doubt)


@kernel
def _find_target(graph: Graph, draw: float) -> None:
    """Search outwards for the most doubt per step."""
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
            rate = doubt / states[state].distance
            if not _is_untried(pair):  # a long way pays off over several tries
                rate *= _RETRY * math.sqrt(states[state].distance)
            if rate > best:
                best = rate
                head.target, head.target_action, head.lure = state, action, doubt
                head.is_untried = _is_untried(pair)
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
    head.n_reached = n_reached


@kernel
def _find_route(graph: Graph) -> None:
    """Head each state that was reached for the target, by value iteration."""
    head, states, n_reached = graph.head, graph.states, graph.head.n_reached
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
def _can_afford(head: Record) -> bool:
    return bool(head.credit + _SURPRISE_WORTH * head.lure >= 1)


@kernel
def _is_idle(graph: Graph) -> bool:
    """Whether the best plan from here gets nowhere. The values are renewed first, if need be."""
    head = graph.head
    if head.is_outdated and head.work <= 0:
        head.is_outdated = 0
        solve(graph, _ALL_STATES)
    gain = graph.states[head.state].value - head.idle_value
    return -head.tolerance <= gain <= max(head.fallback - head.idle_value, 0.0) + head.tolerance


@kernel
def _set_out(graph: Graph, draw: float) -> None:
    """Begin an excursion if it can be afforded, or if there is nothing better to do."""
    head = graph.head
    for action in range(graph.pairs.shape[1]):
        if _is_untried(graph.pairs[head.state, action]):
            head.lure, head.is_untried = max(head.lure, _doubt(graph, head.state, action)), 1
    for has_searched in range(2):
        is_promising = head.is_untried or head.lure > head.novelty
        head.is_free = not _can_afford(head) and is_promising and _is_idle(graph)
        if not (head.is_free or _can_afford(head)):
            head.target = UNKNOWN
            return
        if has_searched:
            _find_route(graph)
        else:
            _find_target(graph, draw)


@entry
def choose(graph: Graph, observation: Words, draw: float) -> int:
    """The action to take next, or UNKNOWN in a state to which the rules have yet to be applied.

    A uniform `draw` breaks ties.
    """
    head = graph.head
    head.state = visit(graph, observation)
    if head.state >= head.n_expanded:
        return UNKNOWN
    state, head.work = graph.states[head.state], max(head.work - _WORK_PER_STEP, 0)
    if head.target == UNKNOWN or state.search != head.search or state.nearness == 0:
        _set_out(graph, draw)
    on_excursion = head.target != UNKNOWN
    if not head.is_free:
        head.credit = min(head.credit + min(_SURPRISE_WORTH * head.lure, 1.0) - on_excursion, 1.0)
    if on_excursion:
        head.action = state.heading
    else:
        _is_idle(graph)
        head.action = _best_action(graph, draw)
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
    if is_over:
        head.is_untried = 1  # a new episode may bring others within reach
    n_edges = head.n_edges
    count_step(graph, pair, target, reward)
    head.is_outdated |= head.n_edges > n_edges
    back_up(graph, head.state)
