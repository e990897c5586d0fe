"""The environments of the benchmarks, and transitions logged in them."""

import gymnasium
import numpy as np

from neurolcs import Maze

STANDARD = ("woods14", "maze4", "maze5", "maze6")


def logged_walk(env, n_steps, seed):
    """A random walk: observations, actions, next observations, and where episodes ended."""
    rng = np.random.default_rng(seed)
    observation, rows = env.reset(seed=seed)[0], []
    for action in rng.integers(env.action_space.n, size=n_steps).tolist():
        following, _, ended, cut_short, _ = env.step(action)
        rows.append((observation, action, following, ended or cut_short))
        observation = env.reset()[0] if ended or cut_short else following
    return tuple(map(np.array, zip(*rows, strict=True)))


def random_maze(seed, size):
    """A walled square with 35% trees, in which no two cells look alike and all reach the food."""
    rng = np.random.default_rng([seed, size])
    while True:
        inside = np.where(rng.random((size - 2, size - 2)) < 0.35, "O", "*")
        inside[tuple(rng.integers(size - 2, size=2))] = "F"
        maze = Maze.from_text("\n".join(map("".join, np.pad(inside, 1, constant_values="O"))))
        percepts = maze.layout.percepts
        if len(np.unique(percepts, axis=0)) == len(percepts) and distances(maze).max() < np.inf:
            return maze


def distances(maze):
    """The true number of steps to food from each of `maze.cells`."""
    layout = maze.layout
    steps = np.where(layout.food, 0, np.inf)
    for _ in steps:
        steps = np.minimum(steps, 1 + steps[layout.successors].min(1))
    return steps[maze.starts]


def taxi_split(seed):
    """Taxi's 3,000 transitions, as 19 bits in four one-hot fields: 80% to train on, 20% to test."""
    taxi = gymnasium.make("Taxi-v4").unwrapped

    def bits(state):
        fields = zip(taxi.decode(state), (5, 5, 5, 4), strict=True)
        return np.concatenate([np.eye(size, dtype=np.int8)[value] for value, size in fields])

    rows = [
        (bits(state), action, bits(outcomes[0][1]))
        for state, moves in taxi.P.items()
        for action, outcomes in moves.items()
    ]
    columns = list(map(np.array, zip(*rows, strict=True)))
    parts = np.split(np.random.default_rng(seed).permutation(len(rows)), [len(rows) * 4 // 5])
    return [tuple(column[part] for column in columns) for part in parts]


def with_distractors(transitions, n_bits, seed):
    """Add random bits that no action changes, so that no observation is ever met twice."""
    before, actions, after = transitions
    noise = np.random.default_rng(seed).integers(2, size=(len(actions), n_bits), dtype=np.int8)
    return np.hstack([before, noise]), actions, np.hstack([after, noise])


def multiplexer(n_steps, seed):
    """20 random bits. The one action copies the bit that the first three address to the last."""
    before = np.random.default_rng(seed).integers(2, size=(n_steps, 20), dtype=np.int8)
    after = before.copy()
    after[:, -1] = before[np.arange(n_steps), 3 + before[:, :3] @ [4, 2, 1]]
    return before, np.zeros(n_steps, int), after
