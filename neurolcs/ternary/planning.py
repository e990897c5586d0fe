"""Breadth-first search through the transitions that the rules anticipate."""

from collections.abc import Callable, Container

import numpy as np
from numpy.typing import NDArray

from neurolcs.ternary.layout import Words

Predictor = Callable[[Words, Words], tuple[Words, NDArray[np.bool_]]]

_ROWS_AT_ONCE = 2**16


def shortest_path(
    predict: Predictor,
    n_actions: int,
    start: Words,
    goal: Words,
    dead_ends: Container[bytes],
    max_states: int,
) -> list[int] | None:
    """The fewest actions that lead from packed observation `start` (W,) to `goal`, or None.

    `predict` maps observations (n, W) and actions (n,) to outcomes and whether a rule matched.
    The search does not go on from `dead_ends`, which are packed observations as bytes.
    """
    target = goal.tobytes()
    came_from: dict[bytes, tuple[bytes, int] | None] = {start.tobytes(): None}
    queue, done = list(came_from), 0
    while target not in came_from:
        if done == len(queue):
            return None
        if len(queue) > max_states:
            raise ValueError(f"no path among the {max_states:,} nearest states: raise max_states")
        batch = queue[done : done + max(1, _ROWS_AT_ONCE // n_actions)]
        done += len(batch)
        sources = [state for state in batch if state not in dead_ends]
        words = np.frombuffer(b"".join(sources), np.int64).reshape(len(sources), len(start))
        actions = np.tile(np.arange(n_actions), len(sources))
        outcomes, matched = predict(words.repeat(n_actions, axis=0), actions)
        for row in np.flatnonzero(matched).tolist():
            if (state := outcomes[row].tobytes()) not in came_from:
                came_from[state] = sources[row // n_actions], row % n_actions
                queue.append(state)
    path = []
    while (step := came_from[target]) is not None:
        target, action = step
        path.append(action)
    return path[::-1]
