"""Tabular peers, compiled: Q-learning, and a model-based learner that explores by optimism."""

import numpy as np
from numba import boolean, float64, int64, njit, typeof
from numba.experimental import jitclass

from experiments.acting.protocol import play, remembering
from experiments.acting.tasks import END, PATTERNS

GENERATOR = typeof(np.random.default_rng())
MAX_LINKS = 2**20  #: distinct (state, action, next state)s: more than any task has
MAX_SWEEPS = 1000  #: of value iteration for one judged policy; the next goes on from there


@njit
def _greedy(values, rng):
    """The place of the highest value, with ties broken at random."""
    best, ties = 0, 1
    for action in range(1, len(values)):
        if values[action] > values[best]:
            best, ties = action, 1
        elif values[action] == values[best]:
            ties += 1
            if rng.random() * ties < 1:
                best = action
    return best


@jitclass
class QLearning:
    """Epsilon-greedy Q-learning, whose rate on a pair's nth visit is `rate / n**decay`."""

    values: float64[:, ::1]
    visits: float64[:, ::1]
    rng: GENERATOR
    rate: float64
    decay: float64
    epsilon: float64
    discount: float64

    def __init__(self, n_states, n_actions, rng, rate, decay, epsilon, initial, discount):
        self.values = np.full((n_states, n_actions), float(initial))
        self.visits = np.zeros((n_states, n_actions))
        self.rng, self.rate, self.decay = rng, rate, decay
        self.epsilon, self.discount = epsilon, discount

    def choose(self, state):
        if self.rng.random() < self.epsilon:
            return int(self.rng.random() * self.values.shape[1])
        return _greedy(self.values[state], self.rng)

    def learn(self, state, action, reward, following, ended, cut_short):
        target = reward if ended else reward + self.discount * self.values[following].max()
        self.visits[state, action] += 1
        rate = self.rate / self.visits[state, action] ** self.decay
        self.values[state, action] += rate * (target - self.values[state, action])

    def policy(self):
        """The best action among those tried."""
        return np.where(self.visits > 0, self.values, -np.inf).argmax(axis=1)


@jitclass
class ModelBased:
    """Counts transitions, and acts greedily on optimistic values of the counted model.

    A pair tried fewer than `known` times is worth `optimism`, as in R-max. After that it gets
    `bonus / sqrt(n)`, as in MBIE-EB. States whose values have moved by more than `tolerance` wait
    in a queue, and after each step up to `backups` of them pass the change to their predecessors.
    """

    visits: float64[:, ::1]
    rewards: float64[:, ::1]  # summed over the visits
    futures: float64[:, ::1]  # the successors' `passed_on` values, summed over the visits
    values: float64[:, ::1]
    passed_on: float64[::1]
    certain: float64[::1]  # the states' values without optimism, as of the last `policy`
    links: int64[:, ::1]  # state, action, next state, count, the link before it to that state
    last_link: int64[::1]  # to each state
    n_links: int64
    queue: int64[::1]
    queued: boolean[::1]
    head: int64
    tail: int64
    rng: GENERATOR
    known: int64
    bonus: float64
    discount: float64
    backups: int64
    tolerance: float64

    def __init__(
        self, n_states, n_actions, rng, known, optimism, bonus, discount, backups, tolerance
    ):
        shape = n_states, n_actions
        self.visits, self.rewards, self.futures = np.zeros(shape), np.zeros(shape), np.zeros(shape)
        self.values = np.full(shape, float(optimism))
        self.passed_on, self.certain = np.full(n_states, float(optimism)), np.zeros(n_states)
        self.links = np.empty((min(MAX_LINKS, n_states**2 * n_actions), 5), np.int64)
        self.last_link, self.n_links = np.full(n_states, -1), 0
        self.queue, self.queued = np.zeros(n_states, np.int64), np.zeros(n_states, np.bool_)
        self.head = self.tail = 0
        self.rng, self.known, self.bonus, self.discount = rng, known, bonus, discount
        self.backups, self.tolerance = backups, tolerance

    def choose(self, state):
        return _greedy(self.values[state], self.rng)

    def learn(self, state, action, reward, following, ended, cut_short):
        visits, rewards, futures, values = self.visits, self.rewards, self.futures, self.values
        passed_on, links, queue, queued = self.passed_on, self.links, self.queue, self.queued

        def best(state):
            value = values[state, 0]
            for action in range(1, values.shape[1]):
                value = max(value, values[state, action])
            return value

        def revalue(state, action):
            n = visits[state, action]
            if n >= self.known:
                total = rewards[state, action] + self.discount * futures[state, action]
                values[state, action] = total / n + self.bonus / np.sqrt(n)
                if not queued[state] and abs(best(state) - passed_on[state]) > self.tolerance:
                    queue[self.tail % len(queue)], queued[state] = state, True
                    self.tail += 1

        visits[state, action] += 1
        rewards[state, action] += reward
        if not ended:
            futures[state, action] += passed_on[following]
            self._count(state, action, following)
        revalue(state, action)
        for _ in range(self.backups):
            if self.head == self.tail:
                break
            changed = queue[self.head % len(queue)]
            self.head, queued[changed] = self.head + 1, False
            change = best(changed) - passed_on[changed]
            passed_on[changed] += change
            link = self.last_link[changed]
            while link >= 0:
                futures[links[link, 0], links[link, 1]] += links[link, 3] * change
                revalue(links[link, 0], links[link, 1])
                link = links[link, 4]

    def _count(self, state, action, following):
        links, link = self.links, self.last_link[following]
        while link >= 0 and (links[link, 0] != state or links[link, 1] != action):
            link = links[link, 4]
        if link < 0:
            link, self.n_links = self.n_links, self.n_links + 1
            links[link] = state, action, following, 0, self.last_link[following]
            self.last_link[following] = link
        links[link, 3] += 1

    def policy(self):
        """Greedy in the counted model, avoiding untried pairs and states never acted in."""
        links, visits, certain = self.links, self.visits, self.certain
        worst = min(0, (self.rewards / np.maximum(visits, 1)).min()) / (1 - self.discount)
        for _ in range(MAX_SWEEPS):
            values, moved = self.rewards.copy(), 0.0
            for link in range(self.n_links):
                future = links[link, 3] * certain[links[link, 2]]
                values[links[link, 0], links[link, 1]] += self.discount * future
            for state in range(len(certain)):
                best = worst
                for action in range(visits.shape[1]):
                    n = visits[state, action]
                    values[state, action] = values[state, action] / n if n else -np.inf
                    best = max(best, values[state, action])
                moved, certain[state] = max(moved, abs(best - certain[state])), best
            if moved <= 1e-5 * np.abs(certain).mean():
                break
        return values.argmax(axis=1)


def _agent(kind, task, seed, settings):
    rng = np.random.default_rng([seed, 1])  # not the environment's stream
    numbers = {name: float(value) for name, value in settings.items()}  # so it compiles once
    return kind(len(task.observations), task.n_actions, rng, **numbers)


def train(kind, env, seed, judge, **settings):
    """Train in the environment, with a row of the table for each of the task's observations."""
    observations = judge.task.observations
    rows = observations.reshape(len(observations), -1).tolist()
    numbers = {tuple(row): number for number, row in enumerate(rows)}
    perceive = remembering(lambda row: numbers.get(tuple(row.tolist()), END))
    play(_agent(kind, judge.task, seed, settings), perceive, env, seed, judge)


def simulate(kind, env, seed, judge, **settings):
    """As `train`, but in the task's true model, which is many times quicker for tuning."""
    task, model = judge.task, judge.task.model
    agent, rng = _agent(kind, task, seed, settings), np.random.default_rng(seed)
    bits = len(PATTERNS) if task.extra else 1, task.extra == "noise"
    place = END, 0, 0
    while True:
        place = _simulate(agent, model, *bits, rng, judge.due - judge.steps, *place)
        judge.check(agent.policy)


@njit
def _draw(chances, rng):
    left = rng.random()
    for outcome, chance in enumerate(chances):
        left -= chance
        if left < 0:
            return outcome
    return chances.argmax()


@njit
def _simulate(agent, model, n_patterns, noisy, rng, n_steps, state, pattern, age):
    for _ in range(n_steps):
        if state == END or age == model.horizon:
            state, pattern, age = _draw(model.starts, rng), int(rng.random() * n_patterns), 0
        before = pattern * len(model.observations) + model.seen[state]
        action = agent.choose(before)
        outcome = state, action, _draw(model.chances[state, action], rng)
        state, age = model.successors[outcome], age + 1
        if noisy:
            pattern = int(rng.random() * n_patterns)
        after = pattern * len(model.observations) + model.seen[state]
        reward = model.rewards[outcome]
        agent.learn(before, action, reward, after, state == END, age == model.horizon)
    return state, pattern, age
