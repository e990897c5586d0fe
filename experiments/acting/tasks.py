"""The tasks, each with the true model that gives any policy's expected return exactly.

`python -m experiments.acting.tasks` checks the models against episodes in the environments.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import product
from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import MultiBinary, MultiDiscrete
from gymnasium.wrappers import TransformObservation
from numba import njit

from experiments.anticipation.worlds import random_maze
from neurolcs import Maze
from neurolcs.envs.maze import EPISODE_STEPS, FOOD_REWARD

TARGET = 0.98  #: the share of the way from a random policy's return to the optimum that passes
MAZE_DISCOUNT = 0.95  #: without one, every path that ends in time would be optimal
END = -1  #: the successor of a step that ends the episode
#: every value of the six bits that some tasks add to their observations
PATTERNS = np.array(list(product((0, 1), repeat=6)), np.int8)
CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}


class Model(NamedTuple):
    """A task's states, without any extra bits. The first three are (states, actions, outcomes)."""

    chances: np.ndarray
    successors: np.ndarray
    rewards: np.ndarray
    starts: np.ndarray  #: each state's chance of being the first
    seen: np.ndarray  #: each state's row in `observations`
    observations: np.ndarray
    horizon: int
    discount: float


def _tabulate(starts, outcomes, observe, n_actions, horizon, discount=1.0):
    """The Model of all states within reach of `starts`, a dictionary of their chances.

    `outcomes(state, action)` lists (chance, next state, reward, ended), as Gymnasium's `P` does.
    """
    states, numbers, entries = list(starts), {state: i for i, state in enumerate(starts)}, {}
    for number, state in enumerate(states):
        for action in range(n_actions):
            for k, (chance, following, reward, ended) in enumerate(outcomes(state, action)):
                if not ended and following not in numbers:
                    numbers[following] = len(states)
                    states.append(following)
                entries[number, action, k] = chance, END if ended else numbers[following], reward
    places = np.array(list(entries))
    tables = np.zeros((3, *places.max(0) + 1))
    tables[:, *places.T] = np.array(list(entries.values())).T
    observations, seen = np.unique(list(map(observe, states)), axis=0, return_inverse=True)
    first = np.array([starts.get(state, 0.0) for state in states])
    moves = tables[0], tables[1].astype(np.int64), tables[2]
    return Model(*moves, first, seen, observations, horizon, discount)


def _toy_model(env):
    toy, observe = env.unwrapped, getattr(env, "observation", int)
    starts = {state: chance for state, chance in enumerate(toy.initial_state_distrib) if chance}
    sizes = toy.action_space.n, env.spec.max_episode_steps
    return _tabulate(starts, lambda state, action: toy.P[state][action], observe, *sizes)


def _maze_model(maze):
    layout = maze.layout

    def outcomes(place, action):
        following = layout.successors[place, action]
        return [(1.0, following, FOOD_REWARD * layout.ends[following], layout.ends[following])]

    starts = dict.fromkeys(maze.starts, 1 / len(maze.starts))
    sizes = maze.action_space.n, EPISODE_STEPS, MAZE_DISCOUNT
    return _tabulate(starts, outcomes, layout.percepts.__getitem__, *sizes)


def _deal(total, soft, card):
    """A hand's total after one more card, and whether it then counts an ace as 11."""
    hard = total - 10 * soft + card
    soft = (soft or card == 1) and hard <= 11
    return hard + 10 * soft, soft


@cache
def _dealer_scores(total, soft, n_cards):
    """The chances of the dealer's final scores, with 0 for bust and 22 for a natural."""
    if total >= 17:
        return {0 if total > 21 else 22 if (total, n_cards) == (21, 2) else total: 1.0}
    scores = Counter()
    for card, chance in CARDS.items():
        for score, then in _dealer_scores(*_deal(total, soft, card), n_cards + 1).items():
            scores[score] += chance * then
    return scores


def _blackjack_model(env):
    """Sutton and Barto's rules: the player's natural beats 21, and the dealer's only draws."""
    assert env.unwrapped.sab

    def outcomes(state, hit):
        total, shown, soft, natural = state
        if hit:
            hands = ((chance, *_deal(total, soft, card)) for card, chance in CARDS.items())
            return [(p, (t, shown, s, False), -float(t > 21), t > 21) for p, t, s in hands]
        return [
            (chance, None, score < 22 if natural else np.sign(total - min(score, 21)), True)
            for score, chance in _dealer_scores(*_deal(0, False, shown), 1).items()
        ]

    starts = Counter()
    for first, second, shown in product(CARDS, repeat=3):
        total, soft = _deal(*_deal(0, False, first), second)
        starts[total, shown, soft, total == 21] += CARDS[first] * CARDS[second] * CARDS[shown]
    return _tabulate(starts, outcomes, lambda state: state[:3], 2, horizon=22)  # no hand is longer


class ExtraBits(gymnasium.Wrapper):
    """Six random bits after the observation, drawn at each reset and, if `noisy`, each step."""

    def __init__(self, env, noisy):
        super().__init__(env)
        self.observation_space = MultiBinary(env.observation_space.n + PATTERNS.shape[1])
        self.noisy = noisy

    def reset(self, *, seed=None, options=None):
        observation, info = self.env.reset(seed=seed, options=options)
        return self._extend(observation, redraw=True), info

    def step(self, action):
        observation, *rest = self.env.step(action)
        return self._extend(observation, self.noisy), *rest

    def _extend(self, observation, redraw):
        if redraw:
            self.bits = PATTERNS[int(self.np_random.random() * len(PATTERNS))]
        return np.concatenate([observation, self.bits])


@njit(cache=True)
def _mean_return(chances, successors, rewards, starts, horizon, discount, policies):
    """Backward induction for each of some (states, actions) tables of probabilities."""
    total = 0.0
    for policy in policies:
        weights = policy[:, :, None] * chances
        immediate = (weights * rewards).sum(2).sum(1)
        links = [
            (s, successors[s, a, k], discount * weights[s, a, k])
            for s, a, k in np.ndindex(weights.shape)
            if weights[s, a, k] > 0 and successors[s, a, k] != END
        ]
        values = immediate
        for _ in range(horizon - 1):
            values, later = immediate.copy(), values
            for state, following, weight in links:
                values[state] += weight * later[following]
        total += (starts * values).sum()
    return total / len(policies)


@dataclass(frozen=True)
class Task:
    """An environment, the observations in which an agent acts, and a judge of its actions."""

    name: str
    plain: Callable[[], gymnasium.Env]  #: the environment without extra bits
    describe: Callable[[gymnasium.Env], Model]
    extra: str | None = None  #: "static" or "noise"

    def make(self):
        return ExtraBits(self.plain(), self.extra == "noise") if self.extra else self.plain()

    @cached_property
    def model(self):
        return self.describe(self.plain())

    @property
    def n_actions(self):
        return self.model.chances.shape[1]

    @cached_property
    def observations(self):
        """Every observation that can call for an action, a row each, by pattern of extra bits."""
        plain = self.model.observations
        if not self.extra:
            return plain
        return np.hstack([np.tile(plain, (len(PATTERNS), 1)), PATTERNS.repeat(len(plain), 0)])

    @cached_property
    def optimum(self):
        """The best expected return of an agent that knows the state and the steps that remain."""
        model = self.model
        values = np.zeros(len(model.starts))
        for _ in range(model.horizon):
            later = model.discount * np.append(values, 0)[model.successors]
            values = (model.chances * (model.rewards + later)).sum(2).max(1)
        return float(model.starts @ values)

    @cached_property
    def random(self):
        """The expected return of uniformly random actions."""
        return self._value(np.full((1, *self.model.chances.shape[:2]), 1 / self.n_actions))

    def expected_return(self, actions):
        """Of the policy that takes `actions` in `observations`."""
        actions = np.asarray(actions).reshape(len(self.observations))
        by_pattern = actions.reshape(-1, len(self.model.observations))[:, self.model.seen]
        policies = np.eye(self.n_actions)[by_pattern]
        return self._value(policies.mean(0, keepdims=True) if self.extra == "noise" else policies)

    def share(self, actions):
        """The expected return, on a scale from 0 for random actions to 1 for the optimum."""
        return (self.expected_return(actions) - self.random) / (self.optimum - self.random)

    def _value(self, policies):
        model = self.model
        return _mean_return(
            *model[:4], model.horizon, model.discount, np.ascontiguousarray(policies)
        )


def _taxi_fields(**options):
    taxi = gymnasium.make("Taxi-v4", **options)
    fields = np.array([list(taxi.unwrapped.decode(state)) for state in range(500)])
    return TransformObservation(taxi, lambda s: fields[s].copy(), MultiDiscrete([5, 5, 5, 4]))


def _toy(name, env_id, **options):
    return Task(name, partial(gymnasium.make, env_id, **options), _toy_model)


def maze_task(name, make, extra=None):
    layout = cache(lambda: make().layout)
    return Task(name, lambda: Maze(layout()), _maze_model, extra)


def _by_name(*tasks):
    return {task.name: task for task in tasks}


#: The tasks on which MCSL's and YCSL's reward learning was developed.
MAIN = _by_name(
    _toy("taxi", "Taxi-v4"),
    Task("taxi-fields", _taxi_fields, _toy_model),
    _toy("cliff", "CliffWalking-v1", max_episode_steps=200),
    _toy("lake", "FrozenLake-v1"),
    Task("blackjack", partial(gymnasium.make, "Blackjack-v1"), _blackjack_model),
    maze_task("maze5", partial(Maze.named, "maze5")),
    maze_task("maze5+static", partial(Maze.named, "maze5"), "static"),
    maze_task("maze5+noise", partial(Maze.named, "maze5"), "noise"),
)
#: Held out, but for one choice: the default discount was raised after lake8 was run.
UNTOUCHED = _by_name(
    maze_task("maze6", partial(Maze.named, "maze6")),
    maze_task("woods14", partial(Maze.named, "woods14")),
    maze_task("random9", partial(random_maze, 7, 9)),
    maze_task("random10", partial(random_maze, 7, 10)),
    maze_task("random9+static", partial(random_maze, 7, 9), "static"),
    maze_task("random10+noise", partial(random_maze, 7, 10), "noise"),
    # In the usual 200 steps, the best policy found that can't see the clock has a share of 0.978.
    _toy("lake8", "FrozenLake8x8-v1", max_episode_steps=400),
    Task("rainy-taxi-fields", partial(_taxi_fields, is_rainy=True), _toy_model),
    _toy("slippery-cliff", "CliffWalking-v1", is_slippery=True, max_episode_steps=200),
)
TASKS = MAIN | UNTOUCHED


def _planned(task, discount):
    """The policy that is best at `discount` with no time limit, by value iteration."""
    model = task.model
    values = np.zeros(model.chances.shape[:2])
    for _ in range(2000):
        later = discount * np.append(values.max(1), 0)[model.successors]
        values = (model.chances * (model.rewards + later)).sum(2)
    actions = np.zeros(len(model.observations), int)
    actions[model.seen] = values.argmax(1)
    return np.resize(actions, len(task.observations))


def _played_returns(task, actions, n_steps):
    """The returns of whole episodes in the environment, until `n_steps` have been taken."""
    keys = [tuple(np.ravel(observation)) for observation in task.observations]
    env, policy = task.make(), dict(zip(keys, actions.tolist(), strict=True))
    env.reset(seed=0)
    while n_steps > 0:
        observation, rewards, over = env.reset()[0], [], False
        while not over:
            observation, reward, *ends, _ = env.step(policy[tuple(np.ravel(observation))])
            rewards.append(reward)
            over = any(ends)
        n_steps -= len(rewards)
        yield task.model.discount ** np.arange(len(rewards)) @ rewards


def main():
    rng = np.random.default_rng(0)
    for task in TASKS.values():
        best = max((_planned(task, g) for g in (0.95, 0.99, 0.995, 0.999)), key=task.share)
        line = f"{task.name:18} random {task.random:9.3f}  optimum {task.optimum:8.3f}"
        line += f"  planned share {task.share(best):.4f}  exact, played:"
        assert task.share(best) >= TARGET, line
        slips = rng.integers(task.n_actions, size=len(best))
        for actions in best, np.where(rng.random(len(best)) < 0.1, slips, best):
            played = np.array(list(_played_returns(task, actions, 30_000)))
            exact, error = task.expected_return(actions), played.std() / len(played) ** 0.5
            line += f"  {exact:.3f}, {played.mean():.3f} ± {error:.3f}"
            assert abs(exact - played.mean()) <= 4 * error + 1e-6, line
        print(line, flush=True)


if __name__ == "__main__":
    main()
