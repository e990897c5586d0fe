"""A graph of the states that were seen or are anticipated, with their values."""

import threading
from dataclasses import dataclass

import numpy as np
import torch

from neurolcs.resources import require_memory
from neurolcs.ternary.acting.evidence import BY_CHANCE, estimate_novelty, n_outcomes
from neurolcs.ternary.acting.experience import Experience
from neurolcs.ternary.acting.fields import Fields
from neurolcs.ternary.acting.kernels import values
from neurolcs.ternary.acting.kernels.graph import enter_seen
from neurolcs.ternary.acting.kernels.hashing import empty_slots, number_rows, sums
from neurolcs.ternary.acting.layout import EDGE, HEAD, PAIR, STATE, UNKNOWN, Graph, Guessers
from neurolcs.ternary.acting.pools import find_pools
from neurolcs.ternary.layout import Floats, Record, Words
from neurolcs.ternary.learner import Learner

_EDGES_PER_PAIR = 16  # room for pools' outcomes. Past it, a pair keeps to its own counts
_MAX_COMPANIONS = 4096  # bits. Their table grows with the square
_ROUNDING = 1e-15  # of a value
_QUERY_PAIRS = 2**14  # that rules may add to answer for an observation outside the graph
_MAX_REMEMBERED_ANSWERS = 2**22  # numbers


@dataclass(frozen=True)
class Purpose:
    """What a graph is built for."""

    guessed_pairs: int  #: how many the rules may add, at least
    tolerance: float  #: of values, as a share of the least difference in reward that may matter
    optimism: float  #: standard errors that are added to a value
    tries_the_unknown: bool  #: whether an action with no evidence can be the best


ACTING = Purpose(guessed_pairs=2**17, tolerance=1e-10, optimism=0.0, tries_the_unknown=False)
EXPLORING = Purpose(guessed_pairs=2**11, tolerance=1e-5, optimism=1.0, tries_the_unknown=True)


@dataclass(frozen=True)
class Knowledge:
    """All that a graph is built from."""

    seen: Experience
    era: int
    fields: Fields
    attended: Words
    moves: Learner
    payoffs: Learner
    discount: float


def empty_graph(
    attended: Words, n_states: int, n_actions: int, n_edges: int, n_companions: int
) -> Graph:
    """Pages that stay unused cost nothing."""
    n_words = len(attended)
    n_bytes = n_states * (n_actions * PAIR.itemsize + 16 * n_words)
    what, cpu = f"a plan over {n_states:,} states", torch.device("cpu")
    require_memory(n_bytes, what, "lower memory_size", cpu)
    return Graph(
        head=np.zeros(1, HEAD)[0],
        attended=attended,
        keys=np.zeros((n_states, n_words), np.int64),
        samples=np.zeros((n_states, n_words), np.int64),
        slots=empty_slots(n_states),
        states=np.zeros(n_states, STATE),
        pairs=np.zeros((n_states, n_actions), PAIR),
        edges=np.zeros(n_edges, EDGE),
        queue=np.zeros(n_states, np.int64),
        companions=np.zeros((n_companions, n_words), np.int64),
        scratch=np.zeros((2, n_words), np.int64),
    )


def build_graph(known: Knowledge, purpose: Purpose, spare_states: int) -> tuple[Graph, Guessers]:
    """A graph with its values and room for `spare_states` more, and the rules that filled it."""
    attended, n_actions = known.attended, known.moves.n_actions
    seen = known.seen.latest(attended)
    niches, firsts = number_rows(seen.before & attended, seen.action)
    n_distinct = n_outcomes(niches, seen.outcomes(attended, seen.reward_sides(niches)))
    novelty = estimate_novelty(sums(niches, seen.count), n_distinct)
    # The binary digits of a Discrete mean nothing, so states that share some are no more alike.
    by_chance = np.unique(seen.action[firsts[(n_distinct > 1) & (len(known.fields) > 1)]])
    pools = find_pools(seen[seen.era == known.era], attended, by_chance, max(novelty, BY_CHANCE))
    guessers = Guessers(*known.moves.indexed(), *known.payoffs.indexed(), pools)

    n_seen = len(number_rows(np.concatenate([seen.before, seen.after]) & attended)[1])
    limit = n_seen + max(n_seen, purpose.guessed_pairs // n_actions)
    n_states = limit + spare_states
    per_pair = 1 + _EDGES_PER_PAIR * len(by_chance) / n_actions
    n_edges = 2 * int(len(seen) + n_states * n_actions * per_pair) + 1
    has_companions = known.fields.are_one_hot and known.fields.n_bits <= _MAX_COMPANIONS
    graph = empty_graph(
        attended, n_states, n_actions, n_edges, known.fields.n_bits * has_companions
    )

    head, rewards = graph.head, seen.mean_rewards(niches)
    _set_guide_values(head, rewards, sums(niches, seen.ended) == 0, known.discount)
    head["untried"] = head["fallback"] if purpose.tries_the_unknown else -np.inf
    head["tolerance"] = _tolerance(rewards, purpose.tolerance, known.discount)
    head["discount"], head["optimism"], head["novelty"] = known.discount, purpose.optimism, novelty
    head["one_hot"] = known.fields.are_one_hot
    head["ignores_fields"] = (attended != known.fields.everything).any()
    head["state_limit"], head["target"], head["lure"] = limit, UNKNOWN, 1.0
    stale = (seen.era < known.era).astype(np.int64)
    enter_seen(
        graph, seen.before, seen.action, seen.after, seen.ended, seen.reward, seen.count, stale
    )
    values.expand(graph, guessers)
    return graph, guessers


def _set_guide_values(head: Record, rewards: Floats, goes_on: Words, discount: float) -> None:
    """From each tried pair's mean reward, and whether it never ended an episode."""
    # Idling is taking steps that get nowhere. It costs what steps usually do, and earns nothing.
    step_cost = min(np.median(rewards[goes_on]), 0.0) if goes_on.any() else 0.0
    head["idle_value"] = step_cost / (1 - discount)
    # An action of which nothing is known is taken to give an average reward, and to get nowhere.
    head["fallback"] = rewards.sum() / max(len(rewards), 1) + discount * head["idle_value"]


def _tolerance(rewards: Floats, share: float, discount: float) -> float:
    """A `share` of the usual reward's distance from the next, but more than rounding errors."""
    if len(rewards) == 0:
        return 0.0
    gaps = np.abs(rewards - np.sort(rewards)[len(rewards) // 2])
    largest = np.abs(rewards).max()
    return max(share * gaps[gaps > 0].min(initial=largest), _ROUNDING * largest / (1 - discount))


class Plan:
    """Answers for any observation. None depends on what was asked before it."""

    def __init__(self, known: Knowledge) -> None:
        self.discount = known.discount
        self._spare_states = 1 + _QUERY_PAIRS // known.moves.n_actions
        self._graph, self._guessers = build_graph(known, ACTING, self._spare_states)
        self.pools = self._guessers.pools
        self.ignored_fields = np.flatnonzero(~known.fields.touched(known.attended)).tolist()
        self._remembered: dict[bytes, Floats] = {}
        self._lock = threading.Lock()  # an answer writes to the graph

    def answers(self, observations: Words) -> Floats:
        """(n, 3, A) each action's expected return, expected reward and chance of ending."""
        with self._lock:
            return self._answers(np.array(observations, order="C"))

    def _answers(self, observations: Words) -> Floats:
        answers = np.empty((len(observations), 3, self._graph.pairs.shape[1]))
        row = 0
        while (row := values.read_answers(self._graph, observations, answers, row)) < len(answers):
            key = (observations[row] & self._graph.attended).tobytes()
            if key not in self._remembered:
                if len(self._remembered) * answers[row].size > _MAX_REMEMBERED_ANSWERS:
                    self._remembered.clear()
                self._remembered[key] = self._answer_outside(observations[row : row + 1])
            answers[row] = self._remembered[key]
            row += 1
        return answers

    def _answer_outside(self, observation: Words) -> Floats:
        """Extend the graph from an observation (1, W), answer for it, and undo the extension."""
        graph, head = self._graph, self._graph.head
        n_states, n_edges = int(head["n_states"]), int(head["n_edges"])
        answers = np.empty((1, 3, graph.pairs.shape[1]))
        head["state_limit"] = n_states + self._spare_states
        try:
            values.add_state(graph, observation[0])
            values.expand(graph, self._guessers)
            values.read_answers(graph, observation, answers, 0)
        finally:
            values.remove_states(graph, n_states)
            head["n_edges"], head["n_expanded"] = n_edges, n_states
        return answers[0]
