"""What each addition, and the GA, contributes: the defaults with one of them switched off."""

import numpy as np
import pandas as pd

from experiments.anticipation.output import options, report, timed, warm_up
from experiments.anticipation.worlds import logged_walk, multiplexer, taxi_split, with_distractors
from neurolcs import MCSL, YCSL, Maze

VARIANTS = {
    "defaults": {},
    "evolve=False": {"evolve": False},
    "replay=0": {"replay": 0},
    "subsumption=False": {"subsumption": False},
    "n_rules=5000": {"n_rules": 5000},
    'anticipation_cover="unchanged"': {"anticipation_cover": "unchanged"},
    "verify=False": {"verify": False},
    "verify=False, wildcard_rate=0.6": {"verify": False, "wildcard_rate": 0.6},
    "cover_action_sets=False": {"cover_action_sets": False},
}


def tasks(seed):
    """Pairs of transitions to train on and to score."""
    maze5, maze4 = Maze.named("maze5"), Maze.named("maze4")
    walk, (most, rest) = logged_walk(maze5, 5000, seed)[:3], taxi_split(seed)
    ten_maps = [np.concatenate([part] * 10) for part in maze4.transitions()]
    return {
        "maze5, 5,000 steps": (walk, maze5.transitions()),
        "maze5, 500 steps": ([part[:500] for part in walk], maze5.transitions()),
        "Taxi, 80%": (most, rest),
        "Taxi, 20%": (rest, most),
        "maze4 + 32 bits": (
            with_distractors(logged_walk(maze4, 5000, seed)[:3], 32, seed),
            with_distractors(ten_maps, 32, seed + 1000),
        ),
        "multiplexer": (multiplexer(10_000, seed), multiplexer(2000, seed + 1000)),
    }


def main():
    arguments = options(__doc__)
    warm_up()
    rows = []
    for seed in range(arguments.seeds):
        problems = tasks(seed)
        for system in (MCSL, YCSL):
            models = {name: system(**changes) for name, changes in VARIANTS.items()}
            for variant, model in (models | {"paper()": system.paper()}).items():
                row = {"system": system.__name__, "variant": variant}
                for task, (train, test) in problems.items():
                    fresh = system(**model.get_params() | {"random_state": seed})
                    seconds = timed(fresh.partial_fit, *train)[1]
                    row[task] = fresh.score(*test)
                    if task == "Taxi, 80%":
                        costs = {"Taxi rules": len(fresh.rules_), "Taxi ms": 1000 * seconds}
                rows.append(row | costs)
    table = pd.DataFrame(rows).groupby(["system", "variant"], sort=False).mean()
    report(table, arguments.out / "ablation.csv")


if __name__ == "__main__":
    main()
