"""A random walk through a Gymnasium environment that can be saved and taken up again."""

from collections.abc import Callable
from copy import copy
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

MAX_EPISODE_STEPS = 10_000  # an episode that has not ended by then is cut short

Transitions = tuple[NDArray[Any], NDArray[np.int64], NDArray[Any]]


class Walk:
    """Each episode has its own seed, so replaying its actions restores the environment.

    The transitions don't depend on how many are asked for at a time, and none crosses a reset.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.rng = np.random.default_rng([seed, 1])
        self.episode = 0
        self.taken: list[int] = []  #: this episode's actions so far, counted from 0
        self._env: gymnasium.Env[Any, Any] | None = None
        self._observation: Any = None

    def enter(self, env: gymnasium.Env[Any, Any], resuming: bool = False) -> None:
        """Begin a new episode in `env`, or bring it to where the walk was."""
        if self.taken and not resuming:
            self.episode, self.taken = self.episode + 1, []
        self._env, self._first = env, int(env.action_space.start)  # type: ignore[attr-defined]
        self._reset(env)
        for action in self.taken:
            self._observation = copy(env.step(action + self._first)[0])

    def take(self, n_steps: int, choose: Callable[[Any, float], int] | None = None) -> Transitions:
        """Walk on, at random or by `choose(observation, uniform draw)`. Actions count from 0."""
        env: Any = self._env
        n_actions, before, actions, after = int(env.action_space.n), [], [], []
        for draw in self.rng.random(n_steps).tolist():
            action = int(draw * n_actions) if choose is None else choose(self._observation, draw)
            observation, _, ended, cut_short, _ = env.step(action + self._first)
            before.append(self._observation)
            self._observation = copy(observation)  # some environments write over their array
            after.append(self._observation)
            actions.append(action)
            self.taken.append(action)
            if ended or cut_short or len(self.taken) == MAX_EPISODE_STEPS:
                self.episode, self.taken = self.episode + 1, []
                self._reset(env)
        return np.array(before), np.array(actions, np.int64), np.array(after)

    def export(self) -> dict[str, Any]:
        state = self.rng.bit_generator.state
        return {"seed": self.seed, "generator": state, "episode": self.episode, "taken": self.taken}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Walk":
        walk = cls(state["seed"])
        walk.rng.bit_generator.state = state["generator"]
        walk.episode, walk.taken = state["episode"], list(state["taken"])
        return walk

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restore, (self.export(),)  # without the environment

    def _reset(self, env: gymnasium.Env[Any, Any]) -> None:
        self._observation = copy(env.reset(seed=(self.seed + self.episode) % 2**32)[0])
