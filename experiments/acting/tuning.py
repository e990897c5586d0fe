"""Choosing each peer's settings for each task, on seeds that the benchmark doesn't report.

A search starts from the best of a few guesses, tries every change of one setting, and then random
changes of up to three, until its CPU time is spent. It keeps whatever passes in fewer steps.
"""

import random
from functools import partial
from time import process_time
from typing import NamedTuple

import numpy as np

from experiments.acting import rule_peers, tabular
from experiments.acting.protocol import measure, warm_up

FIRST_SEED = 1000
SAME_STEPS = 1.02  #: settings that differ by less than this factor are told apart by CPU time
CPU_CAP, STEP_CAP = 6.0, 300_000  #: for one run: below the benchmark's, to try more settings


class Search(NamedTuple):
    train: object
    grid: dict  #: each setting's values, of which the first is its first guess
    guesses: list  #: other starting points, as changes to the first
    n_seeds: int
    seconds: float


class Score(NamedTuple):
    steps: float  #: the geometric mean of the middle third of the runs; infinite if any failed
    seconds: float
    best_share: float

    def beats(self, other):
        if self.steps == other.steps == np.inf:
            return self.best_share > other.best_share
        if other.steps / SAME_STEPS < self.steps < other.steps * SAME_STEPS:
            return self.seconds < 0.8 * other.seconds
        return self.steps < other.steps


def _multiples(unit, *factors):
    return list(dict.fromkeys(float(f"{unit * factor:.3g}") + 0 for factor in factors))


def _prize(task):
    """The size of the best reward, which is the unit of the settings that are values."""
    return abs(task.model.rewards.max())


def _is_deterministic(task):
    return task.model.chances.shape[2] == 1


def _tabular_effort(task):
    """Seeds and seconds. A tiny task's runs are cheap and vary most, so they get most seeds."""
    return 6 if task.extra else 60 if len(task.observations) < 15 else 15, 15


def _q_learning(task):
    initial = _multiples(_prize(task), 1, 0, 0.1, 0.25, 0.5, 0.75, 1.5, 3, -0.25, -1)
    grid = {
        "rate": [1, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02],
        "decay": [0, 0.2, 0.35, 0.5, 0.6, 0.7, 0.85, 1],
        "epsilon": [0, 0.02, 0.1, 0.3, 0.6, 1],
        "initial": initial + _multiples(task.optimum, 0.5, 0.8, 1),
        "discount": [0.95, 0.3, 0.5, 0.7, 0.8, 0.9, 0.98, 0.99, 0.995, 0.999, 1],
    }
    guesses = [
        {"initial": 0, "epsilon": 1},
        {"initial": initial[4], "epsilon": 0.6, "discount": 0.9},
        {"initial": 0, "epsilon": 0.1},
        {"rate": 0.2, "discount": 0.99},
        {"decay": 0.5, "epsilon": 0.1, "discount": 0.995},
        {"decay": 1, "epsilon": 1, "initial": 0, "discount": 1},
    ]
    train = partial(tabular.simulate, tabular.QLearning)
    return Search(train, grid, guesses, *_tabular_effort(task))


def _model_based(task):
    grid = {
        "known": [1, 2, 3, 5, 10, 20, 40, 100, 1000],
        "optimism": _multiples(_prize(task), 1, 0, 0.5, 0.8, 2, 10, 100),
        "bonus": _multiples(_prize(task), 0, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 2, 5),
        "discount": [0.95, 0.5, 0.7, 0.8, 0.9, 0.98, 0.99, 0.995, 0.999],
        "backups": [100, 1, 3, 10, 30, 1000],
        "tolerance": _multiples(_prize(task), 1e-3, 1e-4, 1e-2, 0.05),
    }
    guesses = [
        {"optimism": grid["optimism"][-2]},
        {"known": 10, "discount": 0.99},
        {"bonus": grid["bonus"][3], "discount": 0.995, "backups": 10},
        {"bonus": grid["bonus"][1], "discount": 0.999, "backups": 30},
        {"bonus": grid["bonus"][-2], "discount": 0.99, "backups": 10},
    ]
    train = partial(tabular.simulate, tabular.ModelBased)
    return Search(train, grid, guesses, *_tabular_effort(task))


def _acs2(task):
    costly = task.model.rewards.min() < 0
    grid = {
        "beta": [0.5, 0.3] if _is_deterministic(task) else [0.05, 0.15, 0.02],
        "epsilon": [0.5, 0.2, 0.8] if costly else [1, 0.8],
        "gamma": [0.8, 0.9, 0.6] if task.model.discount < 1 else [0.9, 0.99],
        "scale": _multiples(1 / _prize(task), *((1, 100) if costly else (1000, 1))),
        "offset": [0, 10] if costly else [0],
        "ga": [False, True],
    }
    return Search(rule_peers.train_acs2, grid, [], 2, 35)


def _xcs(task):
    exact = _is_deterministic(task)
    grid = {
        "beta": [1, 0.5, 0.2] if exact else [0.05, 0.1, 0.02, 0.01, 0.005],
        "p_explore": [0.1, 0, 0.5, 1] if exact else [0.5, 0.1, 1],
        "gamma": [0.8, 0.5, 0.9, 0.95] if task.model.discount < 1 else [0.99, 0.9, 0.95],
        "offset": [0, -1.1, -0.6, 0.5],
        "wild": [0, 0.1, 0.3],
        "theta_ea": [0, 25, 200],
        "pop_size": [5000, 1000],
        "e0": [0.005, 0.5],
        "code": ["binary"] if task.model.discount < 1 else list(rule_peers.CODES),
        "scale": _multiples(1 / _prize(task), 1),
    }
    evolving = {"beta": 0.2 if exact else 0.02, "p_explore": 1, "wild": 0.3}
    guesses = [{"p_explore": 1, "beta": 1 if exact else 0.005}]
    guesses += [evolving | {"theta_ea": theta} for theta in (25, 200)]
    sizes = (2, 25) if len(task.observations) > 100 else (6, 6)
    return Search(rule_peers.train_xcs, grid, guesses, *sizes)


SEARCHES = {"Q-learning": _q_learning, "model-based": _model_based, "ACS2": _acs2, "xcsf": _xcs}


def _score(search, task, settings, step_cap):
    train, results, third = partial(search.train, **settings), [], search.n_seeds // 3
    for seed in range(FIRST_SEED, FIRST_SEED + search.n_seeds):
        results.append(measure(train, task, seed, cpu_cap=CPU_CAP, step_cap=step_cap))
        passes = sum(result.reached for result in results)
        if len(results) - passes > min(third, passes + 2):
            return Score(np.inf, np.inf, np.mean([result.best_share for result in results]))
    middle = sorted(results, key=lambda r: (not r.reached, r.steps))[third : len(results) - third]
    return Score(*np.exp(np.log([result[1:] for result in middle]).mean(0)))


def _changes(search):
    rng = random.Random(0)
    for rank in range(1, max(map(len, search.grid.values()))):
        yield from ({k: values[rank]} for k, values in search.grid.items() if rank < len(values))
    while True:
        names = rng.sample(list(search.grid), rng.randint(1, 3))
        yield {name: rng.choice(search.grid[name]) for name in names}


def tune(peer, task):
    """The best settings found, their Score, and how many settings were tried."""
    search = SEARCHES[peer](task)
    first = {name: values[0] for name, values in search.grid.items()}
    warm_up(partial(search.train, **first), task)
    end, changes = process_time() + search.seconds, _changes(search)
    guesses = [first | guess for guess in [{}, *search.guesses]]
    best, best_score, tried = first, Score(np.inf, np.inf, -np.inf), []
    while guesses or process_time() < end:
        settings = guesses.pop(0) if guesses else best | next(changes)
        if settings not in tried:
            tried.append(settings)
            score = _score(search, task, settings, min(2 * best_score.steps, STEP_CAP))
            if score.beats(best_score):
                best, best_score = settings, score
    return best, best_score, len(tried)
