"""How a run is measured: steps and CPU time to the first of three passing checks in a row."""

from contextlib import suppress
from functools import cache
from time import process_time
from typing import NamedTuple

import numpy as np

from experiments.acting.tasks import TARGET, Task

CPU_CAP = 20.0  #: seconds of learning, after which a run stops at its next failing check
STEP_CAP = 2_000_000
GROWTH = 1.15  #: from one check's step to the next's: resolution against the cost of checking
IN_A_ROW = 3  #: passing checks, so that one lucky policy doesn't count

_environment = cache(Task.make)  # every run starts with a seeded reset


class Result(NamedTuple):
    reached: bool
    steps: int  #: to the first check of the passing ones, or else to the last check
    seconds: float
    best_share: float


class Finished(Exception):
    """Raised by a check to stop the learner."""


class Judge:
    """Checks a policy on a geometric schedule, with a clock that stops while it does."""

    def __init__(self, task, cpu_cap=CPU_CAP, step_cap=STEP_CAP):
        self.task, self.cpu_cap, self.step_cap = task, cpu_cap, step_cap
        #: every check is at a multiple of this, which is coarser where there is more to learn
        self.grid = 50 if len(task.observations) * task.n_actions < 500 else 200
        self.steps, self.due = 0, self.grid
        self.passes, self.best_share, self.seconds = [], -np.inf, 0.0
        self.result = None
        self._resumed = process_time()

    def check(self, policy):
        """Judge `policy()`, the actions for the task's observations after `due` steps."""
        self.seconds += process_time() - self._resumed
        self.steps, share = self.due, self.task.share(policy())
        self.best_share = max(self.best_share, share)
        self.passes = [*self.passes, (self.steps, self.seconds)] if share >= TARGET else []
        if len(self.passes) == IN_A_ROW:
            self._finish(True, *self.passes[0])
        if not self.passes and (self.steps >= self.step_cap or self.seconds >= self.cpu_cap):
            self._finish(False, self.steps, self.seconds)
        self.skip_to(self.due + 1)
        self._resumed = process_time()

    def skip_to(self, step):
        """Leave out the checks before `step`."""
        while self.due < step:
            self.due += self.grid * max(1, round(self.due * (GROWTH - 1) / self.grid))

    def _finish(self, *outcome):
        self.result = Result(*outcome, self.best_share)
        raise Finished


def measure(train, task, seed, **caps):
    """The Result of `train(env, seed, judge)`, which goes on until a check stops it."""
    env = _environment(task)
    judge = Judge(task, **caps)
    with suppress(Finished):
        train(env, seed, judge)
    return judge.result


def warm_up(train, task):
    """Import and compile everything, so that no measurement includes that."""
    measure(train, task, 0, step_cap=0)


def play(agent, perceive, env, seed, judge):
    """Train a peer that has `choose`, `learn` and `policy`, on what `perceive` makes of `env`."""
    choose, learn = agent.choose, agent.learn
    state = perceive(env.reset(seed=seed)[0])
    while True:
        for _ in range(judge.due - judge.steps):
            action = choose(state)
            observation, reward, ended, cut_short, _ = env.step(action)
            following = perceive(observation)
            learn(state, action, float(reward), following, bool(ended), cut_short)
            state = perceive(env.reset()[0]) if ended or cut_short else following
        judge.check(agent.policy)


def remembering(encode):
    """`encode` as a function of an environment's observations, run once for each distinct one."""
    known = {}

    def perceive(observation):
        key = observation.tobytes() if type(observation) is np.ndarray else observation
        if key not in known:
            known[key] = encode(np.ravel(observation))
        return known[key]

    return perceive
