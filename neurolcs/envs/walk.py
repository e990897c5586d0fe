"""A walk through a Gymnasium environment that can be saved and taken up again."""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from numpy.typing import NDArray

from neurolcs.envs.encoding import Encoding

MAX_EPISODE_STEPS = 10_000  # an episode that has not ended by then is cut short
MAX_REWARD = 1e30  # rules hold a reward in 32 bits

#: From an observation and a uniform draw to an action, counted from 0.
Chooser = Callable[[Any, float], int]
#: Is told each next observation and reward, whether the episode ended, and whether it is over.
Watcher = Callable[[Any, float, bool, bool], None]


class Steps(NamedTuple):
    before: NDArray[Any]
    actions: NDArray[np.int64]  #: counted from 0
    after: NDArray[Any]
    rewards: NDArray[np.float64]  #: 0 unless the walk collects them
    ended: NDArray[np.int64]  #: 1 where the episode terminated


class Walk:
    """Each episode has its own seed, so replaying its actions restores the environment.

    The transitions don't depend on how many are asked for at a time, and none crosses a reset.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.rng = np.random.default_rng([seed, 1])
        self.episode = 0
        self.taken: list[int] = []  #: this episode's actions so far, counted from 0
        #: the episodes that are over since `clear_tallies`, their steps and their rewards
        self.tallies = [0, 0, 0.0]
        self.uncollected: list[tuple[Any, ...]] = []
        self._env: Any = None
        self._observation: Any = None

    def enter(
        self, env: gymnasium.Env[Any, Any], resuming: bool = False, with_rewards: bool = False
    ) -> None:
        """Begin a new episode in `env`, or bring it to where the walk was."""
        if not resuming:
            self.episode, self.taken = self.episode + bool(self.taken), []
            self.clear_tallies()
        self._env, self._first = env, int(env.action_space.start)  # type: ignore[attr-defined]
        parts = Encoding.of(env.observation_space).parts
        self._keep = copy if parts is None else parts.numbers  # some write over their array
        self._with_rewards, self.uncollected = with_rewards, []
        self._reset()
        for action in self.taken:
            self._step(action)

    def advance(
        self, n_steps: int, choose: Chooser | None = None, watch: Watcher | None = None
    ) -> None:
        """Walk on, at random or by `choose`."""
        n_actions, rows = int(self._env.action_space.n), self.uncollected
        for draw in self.rng.random(n_steps).tolist():
            before = self._observation
            action = int(draw * n_actions) if choose is None else choose(before, draw)
            reward, ended, cut_short = self._step(action)
            rows.append((before, action, self._observation, reward, ended))
            self.taken.append(action)
            is_over = ended or cut_short or len(self.taken) == MAX_EPISODE_STEPS
            if watch is not None:
                watch(self._observation, reward, ended, is_over)
            if is_over:
                n_episodes, n_taken, earned = self.tallies
                self.tallies = [n_episodes + 1, n_taken + len(self.taken), earned + self._earned]
                self.episode, self.taken = self.episode + 1, []
                self._reset()

    def collect(self) -> Steps:
        """The steps since the last call."""
        *columns, ends = map(np.array, zip(*self.uncollected, strict=True))
        self.uncollected.clear()
        return Steps(*columns, ends.astype(np.int64))  # type: ignore[call-arg]

    def metrics(self) -> dict[str, float]:
        """Means over the episodes tallied, if there are any."""
        n_episodes, n_taken, earned = self.tallies
        if not n_episodes:
            return {}
        return {"episode_return": earned / n_episodes, "episode_length": n_taken / n_episodes}

    def clear_tallies(self) -> None:
        self.tallies = [0, 0, 0.0]

    def export(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "generator": self.rng.bit_generator.state,
            "episode": self.episode,
            "taken": self.taken,
            "tallies": self.tallies,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Walk":
        walk = cls(state["seed"])
        walk.rng.bit_generator.state = state["generator"]
        walk.episode, walk.taken = state["episode"], list(state["taken"])
        walk.tallies = list(state["tallies"])
        return walk

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restore, (self.export(),)  # without the environment

    def _reset(self) -> None:
        self._observation = self._keep(self._env.reset(seed=(self.seed + self.episode) % 2**32)[0])
        self._earned = 0.0

    def _step(self, action: int) -> tuple[float, bool, bool]:
        observation, given, ended, cut_short, _ = self._env.step(action + self._first)
        self._observation, reward = self._keep(observation), 0.0
        if self._with_rewards:
            reward = _checked_reward(given)
            self._earned += reward
        return reward, bool(ended), bool(cut_short)


def _checked_reward(given: Any) -> float:
    try:
        reward = float(given.item() if isinstance(given, np.ndarray) else given)
    except (TypeError, ValueError):
        reward = float("nan")
    if not abs(reward) <= MAX_REWARD:
        raise ValueError(
            f"a reward must be one number, of size at most {MAX_REWARD:g}, but the environment "
            f"gave {given!r}. To learn without rewards, set learn_rewards=False"
        )
    return reward
