"""The graph that directed exploration steers by between two reviews."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from neurolcs.ternary.acting.attention import deciding_bits
from neurolcs.ternary.acting.kernels import exploring, values
from neurolcs.ternary.acting.kernels.hashing import number_rows
from neurolcs.ternary.acting.layout import HEAD, OUTCOME, POOL, UNKNOWN, Graph, Guessers, Pools
from neurolcs.ternary.acting.plan import EXPLORING, Knowledge, build_graph, empty_graph
from neurolcs.ternary.layout import Words
from neurolcs.ternary.learner import Learner


class Explorer:
    """It counts each step at once, and consults the rules about each state once."""

    def __init__(self, graph: Graph, pools: Pools, last_step: int) -> None:
        self._graph, self._pools, self.last_step = graph, pools, last_step

    @classmethod
    def build(cls, known: Knowledge, last_step: int, previous: Self | None) -> Self:
        """One with room for the steps up to `last_step`, each of which may meet two new states."""
        n_steps = last_step - known.payoffs.steps
        graph, guessers = build_graph(known, EXPLORING, spare_states=2 * n_steps)
        if known.fields.are_one_hot:
            _spare_the_familiar(graph, known)
        if previous is not None:
            graph.head["credit"] = previous._graph.head["credit"]
        return cls(graph, guessers.pools, last_step)

    def choose(self, observation: Words, draw: float) -> int:
        """The action to take. It is negative in a new state, until `consult` is called."""
        return exploring.choose(self._graph, observation, draw)

    def consult(self, moves: Learner, payoffs: Learner) -> None:
        """Apply the rules to the states that have been met since they were last consulted."""
        values.expand(self._graph, Guessers(*moves.indexed(), *payoffs.indexed(), self._pools))

    def observe(self, observation: Words, reward: float, ended: bool, is_over: bool) -> None:
        exploring.observe(self._graph, observation, reward, ended, is_over)

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """The rules that it was built from have moved on since, so a checkpoint holds it whole."""
        graph = self._graph
        state = dict(zip(HEAD.names or (), graph.head.item(), strict=True))
        state |= {"state_room": len(graph.states), "edge_room": len(graph.edges)}
        state["last_step"] = self.last_step
        return state, {name: torch.tensor(table) for name, table in self._tables().items()}

    @classmethod
    def restore(cls, state: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        room = state["state_room"], arrays["pairs.edge"].shape[1], state["edge_room"]
        graph = empty_graph(arrays["attended"].copy(), *room, len(arrays["companions"]))
        for sample in arrays["samples"]:
            values.add_state(graph, sample.copy())
        for name in HEAD.names or ():
            graph.head[name] = state[name]
        conditions, changes = arrays["pools.conditions"], arrays["pools.changes"]
        traits, outcomes = np.zeros(len(conditions), POOL), np.zeros(len(changes), OUTCOME)
        pools = Pools(conditions.copy(), traits, changes.copy(), outcomes)
        explorer = cls(graph, pools, state["last_step"])
        for name, table in explorer._tables().items():
            if table.shape != arrays[name].shape:
                raise TypeError(f"explorer.{name} has shape {arrays[name].shape}")
            table[...] = arrays[name]
        limits = {"edges.target": state["n_states"] - 1, "states.heading": room[1] - 1}
        limits |= dict.fromkeys(("pairs.edge", "edges.next"), state["n_edges"])
        for name, limit in limits.items():  # the kernels check no bounds
            if ((arrays[name] < UNKNOWN) | (arrays[name] > max(limit, 0))).any():
                raise TypeError(f"explorer.{name} is out of range")
        return explorer

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restore, self.export()

    def _tables(self) -> dict[str, Any]:
        """Views of all that is in use and can't be derived."""
        graph, pools = self._graph, self._pools
        n_states, n_edges = int(graph.head["n_states"]), int(graph.head["n_edges"])
        tables = {"attended": graph.attended, "samples": graph.samples[:n_states]}
        tables |= {"companions": graph.companions}
        tables |= {"pools.conditions": pools.conditions, "pools.changes": pools.changes}
        for name, records in {
            "states": graph.states[:n_states],
            "pairs": graph.pairs[:n_states],
            "edges": graph.edges[: n_edges + 1],
            "pools": pools.traits,
            "pools.outcomes": pools.outcomes,
        }.items():
            tables |= {f"{name}.{field}": records[field] for field in records.dtype.names or ()}
        return tables


def _spare_the_familiar(graph: Graph, known: Knowledge) -> None:
    """Lower the doubt of a pair if its action was tried where all that matters to it was the same.

    A taxi that has driven east from a square needn't do so again with each passenger.
    """
    seen, n_states = known.seen[known.seen.era == known.era], int(graph.head["n_states"])
    for action in np.unique(seen.action):
        taken = seen[seen.action == action]
        bits, n_alike = deciding_bits(taken, known.fields, known.attended)
        if n_alike:
            kinds = number_rows(np.concatenate([taken.before, graph.keys[:n_states]]) & bits)[0]
            pairs = graph.pairs[:n_states, action]
            is_familiar = kinds[len(taken) :] <= kinds[: len(taken)].max()
            pairs["doubt"][is_familiar & (pairs["visits"] == 0) & (pairs["edge"] > 0)] /= (
                1 + n_alike
            )
