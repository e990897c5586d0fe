"""pyalcs's ACS2, at its default settings, behind `partial_fit` and `score`.

pyalcs installs top-level `tests` and `examples` packages, so keep it in a folder of its own:

    pip install --target /tmp/pyalcs pyalcs numpy
    export PYALCS=/tmp/pyalcs
"""

import os
import random
import sys
from functools import cache

import numpy as np
import torch

from neurolcs.ternary.packing import pack
from neurolcs.ternary.rulebase import Rulebase

sys.path.append(os.environ.get("PYALCS", ""))
try:
    from lcs import Perception
    from lcs.agents.acs2 import ACS2 as Agent
    from lcs.agents.acs2 import ClassifiersList, Configuration
    from lcs.strategies.action_selection import choose_action
except ImportError:
    sys.exit(__doc__)


def symbols(bits, width):
    """Rows of bits as tuples of symbols of `width` bits. ACS2's usual is one for each neighbour."""
    return list(
        map(
            tuple, (bits.reshape(len(bits), -1, width) @ 2 ** np.arange(width)).astype(str).tolist()
        )
    )


def _seed(seed):
    random.seed(seed)  # pyalcs draws from the global generators
    np.random.seed(seed)  # noqa: NPY002


class ACS2:
    """The calls that `lcs.agents.acs2.ACS2` makes in an exploring trial, on logged transitions.

    `partial_fit` leaves out reward updates, which saves it time and doesn't change its model.
    """

    def __init__(self, n_bits, n_actions, width, seed, ga=False, **settings):
        _seed(seed)
        self.config = Configuration(n_bits // width, n_actions, do_ga=ga, **settings)
        self.population, self.width, self.time = ClassifiersList(), width, 0
        self._perception = cache(Perception)

    def partial_fit(self, observations, actions, next_observations):
        population = self.population
        rows = self._perceive(observations), actions.tolist(), self._perceive(next_observations)
        previous = match_set = None
        for before, action, after in zip(*rows, strict=True):
            if before is not previous:
                match_set = population.form_match_set(before)
            action_set = match_set.form_action_set(action)
            previous, match_set = after, population.form_match_set(after)
            self.update(match_set, action_set, before, action, after)
        return self

    def choose(self, match_set):
        """Its own epsilon-greedy choice, with its biases towards actions that it knows least."""
        return choose_action(match_set, self.config.number_of_possible_actions, self.config.epsilon)

    def update(self, match_set, action_set, before, action, after, reward=None):
        """Learn from one step. `match_set` is that of `after`, and empty if the episode ended."""
        config, sets = self.config, (self.population, match_set, action_set)
        self.time += 1
        ClassifiersList.apply_alp(*sets, before, action, after, self.time, config.theta_exp, config)
        if reward is not None:
            ClassifiersList.apply_reinforcement_learning(
                action_set, reward, match_set.get_maximum_fitness(), config.beta, config.gamma
            )
        if config.do_ga:
            rates = config.theta_ga, config.mu, config.chi, config.theta_as
            ClassifiersList.apply_ga(
                self.time, *sets, after, *rates, config.do_subsumption, config.theta_exp
            )

    def score(self, observations, actions, next_observations):
        """The share of transitions that the highest-quality rule in [A] gets right."""
        match_set = cache(lambda row: self.population.form_match_set(self._perception(row)))
        right = []
        rows = self._perceive(observations), actions.tolist(), self._perceive(next_observations)
        for before, action, after in zip(*rows, strict=True):
            action_set = [rule for rule in match_set(tuple(before)) if rule.action == action]
            best = max(action_set, key=lambda rule: rule.q, default=None)
            right.append(best is not None and best.does_anticipate_correctly(before, after))
        return float(np.mean(right))

    def n_reliable(self):
        """The rules whose quality is above ACS2's threshold, which its papers count."""
        return sum(rule.is_reliable() for rule in self.population)

    def rulebase(self):
        """Its rules as ternary strings over bits, in the form that our compaction takes."""

        def ternary(string):
            wild = np.array([symbol == self.config.classifier_wildcard for symbol in string])
            values = np.array(
                [0 if w else int(symbol) for symbol, w in zip(string, wild, strict=True)]
            )
            bits = values[:, None] >> np.arange(self.width) & 1
            return [np.repeat(~wild, self.width), bits.ravel()]

        strings = np.array([[ternary(r.condition), ternary(r.effect)] for r in self.population])
        actions = torch.tensor([rule.action for rule in self.population])
        sizes = strings.shape[-1], self.config.number_of_possible_actions
        unused = [None] * 8  # the estimates, which compaction doesn't read
        return Rulebase(*sizes, torch.from_numpy(pack(strings)), actions, *unused)

    def _perceive(self, bits):
        return [self._perception(row) for row in symbols(bits, self.width)]


class _Trials:
    """A Maze in the form that pyalcs's own loop expects, at next to no cost."""

    def __init__(self, maze, rng):
        self.percepts = [Perception(row) for row in symbols(maze.layout.percepts, 2)]
        self.successors, self.starts = maze.layout.successors.tolist(), maze.starts.tolist()
        self.action_space, self.rng = maze.action_space, rng

    def reset(self):
        self.place, self.steps = self.rng.choice(self.starts), 0
        return self.percepts[self.place]

    def step(self, action):
        self.place, self.steps = self.successors[self.place][action], self.steps + 1
        return self.percepts[self.place], 0, self.steps == 50, {}


def explore(maze, n_steps, seed):
    """Run pyalcs's own agent at random in a maze whose episodes last 50 steps."""
    _seed(seed)
    agent = Agent(Configuration(8, 8, epsilon=1.0))
    agent.explore(_Trials(maze, random.Random(seed)), n_steps // 50)
