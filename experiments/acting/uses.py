"""Food that moves, the time that `act` takes, and what each part of acting contributes."""

from contextlib import ExitStack
from functools import partial
from time import perf_counter
from unittest.mock import patch

import numpy as np
import pandas as pd

from experiments.acting.benchmark import train_ours
from experiments.acting.protocol import measure
from experiments.acting.tasks import MAIN, TARGET, TASKS, maze_task
from experiments.anticipation.output import options, report, timed
from neurolcs import YCSL, Maze
from neurolcs.ternary.acting import agent, explorer, plan, pools

BEFORE_MOVE, CHECK_EVERY, AFTER_MOVE = 10_000, 100, 5000
ABLATED_STEPS = 40_000
#: times the usual number of seeds, which is more where runs are short
ABLATED_TASKS = {"taxi-fields": 5, "blackjack": 1, "maze5": 5, "maze5+noise": 1}


def moved_food(maze, seed):
    """The maze with its food in another cell, from which all places still look different."""
    for row, column in np.random.default_rng(seed).permutation(maze.cells):
        rows = [list(line.replace("F", "*")) for line in maze.layout.grid]
        rows[row][column] = "F"
        moved = Maze.from_text("\n".join(map("".join, rows)))
        percepts, layout = moved.layout.percepts, moved.layout
        reached = layout.food
        for _ in percepts:
            reached = reached | reached[layout.successors].any(1)
        if len(np.unique(percepts, axis=0)) == len(percepts) and reached.all():
            return moved


def recovery(name, seed):
    """The share just after the food has moved, and the steps from which it stays passing."""
    old = TASKS[name].make()
    new = maze_task("moved", partial(moved_food, old, seed))
    model = YCSL(exploration="directed", random_state=seed).fit(old, BEFORE_MOVE)
    shares, env = [], new.make()
    for _ in range(AFTER_MOVE // CHECK_EVERY):
        shares.append(new.share(model.act(new.observations)))
        model.explore(env, CHECK_EVERY)
    failing = np.flatnonzero(np.array(shares) < TARGET)
    steps = CHECK_EVERY * (failing.max(initial=-1) + 1)
    return {"maze": name, "share": shares[0], "steps": steps, "recovered": shares[-1] >= TARGET}


def act_times(task, n_steps=3000):
    """Milliseconds for the first call after learning, and for later calls on one observation."""
    env = task.make()
    model = YCSL(exploration="directed", random_state=0).fit(env, n_steps)
    first, seconds = timed(model.act, env.reset(seed=0)[0])[1], []
    for _ in range(2000):
        observation, started = env.reset()[0], perf_counter()
        model.act(observation)
        seconds.append(perf_counter() - started)
    later = {"median": np.median(seconds), "99th percentile": np.quantile(seconds, 0.99)}
    return 1000 * pd.Series({"first": first, **later})


def _no_guesses(known_as, *fields):
    """Knowledge whose rules for payoffs are none, so that no untried pair gets a guess."""
    known = known_as(*fields)
    blank = type(known.payoffs)(
        known.payoffs.settings, known.moves.n_bits, known.moves.n_actions, 0
    )
    blank.run["steps"] = known.payoffs.steps
    return known_as(**vars(known) | {"payoffs": blank})


def _consult_nothing(self, moves, payoffs, consult=explorer.Explorer.consult):
    consult(self, moves, type(payoffs)(payoffs.settings, moves.n_bits, moves.n_actions, 0))


ABLATIONS = {
    "nothing": [],
    "guesses": [
        (agent, "Knowledge", partial(_no_guesses, plan.Knowledge)),
        (explorer.Explorer, "consult", _consult_nothing),
    ],
    "pools": [(pools, "_specialise", lambda *_: [])],
    "ignoring fields": [(agent, "attended_bits", lambda seen, fields, _: fields.everything)],
    "deciding fields": [(explorer, "_spare_the_familiar", lambda *_: None)],
}


def ablated(task, replacements, n_seeds, system=YCSL):
    """The geometric mean of the steps to a passing policy, or infinity if most runs fail."""
    with ExitStack() as stack:
        for replacement in replacements:
            stack.enter_context(patch.object(*replacement))
        train = partial(train_ours, system)
        results = [measure(train, task, seed, step_cap=ABLATED_STEPS) for seed in range(n_seeds)]
    if sum(result.reached for result in results) < n_seeds / 2:
        return np.inf
    return round(np.exp(np.log([result.steps for result in results]).mean()))


def at_random(exploration, **parameters):
    return YCSL(**parameters)


def main():
    arguments = options(__doc__, "runs/acting")
    act_times(MAIN["taxi-fields"])  # compiles
    report(pd.DataFrame({n: act_times(t) for n, t in MAIN.items()}).T, arguments.out / "act.csv")
    mazes = "maze5", "maze6", "random10"
    runs = pd.DataFrame([recovery(name, seed) for name in mazes for seed in range(arguments.seeds)])
    table = runs.groupby("maze").agg(
        {"share": "median", "steps": ["median", "max"], "recovered": "sum"}
    )
    report(table, arguments.out / "moved-food.csv")
    table = pd.DataFrame(columns=list(ABLATED_TASKS))
    for name, times in ABLATED_TASKS.items():
        n_seeds = times * arguments.seeds
        for without, replacements in ABLATIONS.items():
            table.loc[without, name] = ablated(MAIN[name], replacements, n_seeds)
        table.loc["direction", name] = ablated(MAIN[name], [], n_seeds, at_random)
    report(table, arguments.out / "ablation.csv")


if __name__ == "__main__":
    main()
