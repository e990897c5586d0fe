"""Calling two classifier systems that learn from rewards: pyalcs's ACS2 and xcsf's XCS.

Both start their estimates near zero, so both take a `scale` for the rewards, and an `offset` that
is added to every value without changing which policy is best.
"""

import numpy as np
from gymnasium.spaces import Discrete, MultiBinary, Tuple

from experiments.acting.protocol import play, remembering

NEIGHBOUR_BITS = 16  #: a maze's eight neighbours, before any extra bits
#: With extra bits, checking XCS costs more than training it, and it is far from passing by here.
#: Its best share there is that of the later checks only.
FIRST_SLOW_CHECK = 10_000
NEVER = 10**9  #: steps


def _shaped(reward, ended, scale, offset, discount):
    """The reward that makes each value `scale * value + offset`: shaping by a flat potential."""
    return scale * reward + offset * (1 if ended else 1 - discount)


class _ACS2:
    """pyalcs's exploring trial, except that a time limit doesn't count as the end of rewards."""

    def __init__(self, task, space, seed, scale, offset, **settings):
        from experiments.anticipation import acs2  # which exits if pyalcs is missing

        self.acs2, self.task, self.is_maze = acs2, task, isinstance(space, MultiBinary)
        n_symbols = len(self.encode(np.ravel(task.observations[0])))
        self.system = acs2.ACS2(n_symbols, task.n_actions, 1, seed, **settings)
        self.shaping = scale, offset, self.system.config.gamma
        self.over = acs2.Perception(["over"] * n_symbols)
        self.match_set = self.table = None

    def encode(self, row):
        """A symbol for each field, neighbour or extra bit."""
        if self.is_maze:
            row = (*self.acs2.symbols(row[None, :NEIGHBOUR_BITS], 2)[0], *row[NEIGHBOUR_BITS:])
        return self.acs2.Perception(list(map(str, row)))

    def choose(self, state):
        if self.match_set is None:
            self.match_set = self.system.population.form_match_set(state)
        return int(self.system.choose(self.match_set))

    def learn(self, state, action, reward, following, ended, cut_short):
        if ended and following is state:  # ACS2 never prefers an action that changes nothing
            following = self.over
        action_set, population = self.match_set.form_action_set(action), self.system.population
        match_set = self.acs2.ClassifiersList() if ended else population.form_match_set(following)
        reward = _shaped(reward, ended, *self.shaping)
        self.system.update(match_set, action_set, state, action, following, reward)
        self.match_set = None if ended or cut_short else match_set

    def policy(self):
        """What pyalcs would exploit, for all observations at once. With no rule, action 0."""
        if self.table is None:
            self.table = np.array([list(self.encode(np.ravel(o))) for o in self.task.observations])
        rules = [rule for rule in self.system.population if rule.does_anticipate_change()]
        rules.sort(key=lambda rule: -rule.fitness * rule.num)
        wildcard, n_symbols = self.system.config.classifier_wildcard, self.table.shape[1]
        conditions = np.array([*(list(rule.condition) for rule in rules), [wildcard] * n_symbols])
        matches = np.ones((len(self.table), len(conditions)), bool)
        for column, tests in zip(self.table.T, conditions.T, strict=True):
            symbols, rows = np.unique(column, return_inverse=True)
            matches &= ((symbols[:, None] == tests) | (tests == wildcard))[rows]
        return np.array([*(rule.action for rule in rules), 0])[matches.argmax(1)]


#: how XCS sees a field's value, given the field's size
CODES = {
    "binary": lambda value, size: value >> np.arange(int(size - 1).bit_length()) & 1,
    "one-hot": lambda value, size: value == np.arange(size),
    "thermometer": lambda value, size: value > np.arange(size - 1),
}


class _XCS:
    """xcsf's multi-step XCS, with ternary conditions and constant predictions, always exploring.

    `wild` is covering's chance of a wildcard, and a `theta_ea` of 0 turns the GA off. With both at
    0 there is a rule for each observation and action, which makes it a kind of Q-learning.
    """

    def __init__(self, task, space, seed, code, scale, offset, wild, theta_ea, **settings):
        import xcsf

        self.task, self.code, self.sizes = task, CODES[code], _field_sizes(space)
        self.system = xcsf.XCS(
            x_dim=len(self.encode(np.ravel(task.observations[0]))),
            y_dim=1,
            n_actions=task.n_actions,
            omp_num_threads=1,
            random_state=seed + 1,
            pop_init=False,
            action={"type": "integer"},
            condition={"type": "ternary", "args": {"bits": 1, "p_dontcare": wild}},
            prediction={"type": "constant"},
            m_probation=10_000 if theta_ea else NEVER,
            ea={"theta_ea": theta_ea or NEVER, "subsumption": True},
            **settings,
        )
        self.shaping = scale, offset, self.system.internal_params()["gamma"]
        self.table = None
        self.system.init_trial()

    def encode(self, row):
        if self.sizes is None:
            return row.astype(float)
        return np.concatenate(list(map(self.code, row, self.sizes)), dtype=float)

    def choose(self, state):
        self.system.init_step()
        return self.system.decision(state, True)

    def learn(self, state, action, reward, following, ended, cut_short):
        self.system.update(_shaped(reward, ended, *self.shaping), ended)
        self.system.end_step()
        if ended or cut_short:
            self.system.end_trial()
            self.system.init_trial()

    def policy(self):
        """The best action, without covering. An exact zero means that nothing is known."""
        if self.table is None:
            self.table = np.array([self.encode(np.ravel(o)) for o in self.task.observations])
        values = self.system.predict(self.table, cover=np.zeros(1))
        return np.where(values == 0, -np.inf, values).argmax(1)


def _field_sizes(space):
    """None if the observations are bits already."""
    if isinstance(space, Tuple):
        return [field.n for field in space]
    return [space.n] if isinstance(space, Discrete) else getattr(space, "nvec", None)


def _train(kind, env, seed, judge, **settings):
    agent = kind(judge.task, env.observation_space, seed, **settings)
    play(agent, remembering(agent.encode), env, seed, judge)


def train_acs2(env, seed, judge, **settings):
    _train(_ACS2, env, seed, judge, **settings)


def train_xcs(env, seed, judge, **settings):
    if judge.task.extra and judge.step_cap > FIRST_SLOW_CHECK:
        judge.skip_to(FIRST_SLOW_CHECK)
    _train(_XCS, env, seed, judge, **settings)
