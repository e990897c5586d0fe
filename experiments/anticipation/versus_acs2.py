"""MCSL, YCSL and ACS2 on the same transitions: steps and CPU time to a right map."""

import pandas as pd

from experiments.anticipation.acs2 import ACS2
from experiments.anticipation.output import options, report, timed, warm_up
from experiments.anticipation.worlds import STANDARD, logged_walk, random_maze
from neurolcs import MCSL, YCSL, Maze

N_STEPS, CHECK_EVERY = 20_000, 100


def checks(model, walk, whole_map):
    """Yield the steps so far, the CPU seconds spent learning, and whether the map is right."""
    seconds = 0
    for stop in range(CHECK_EVERY, N_STEPS + 1, CHECK_EVERY):
        seconds += timed(model.partial_fit, *(part[stop - CHECK_EVERY : stop] for part in walk))[1]
        yield stop, seconds, model.score(*whole_map) == 1


def run_ours(model, walk, whole_map):
    history = pd.DataFrame(checks(model, walk, whole_map), columns=["steps", "seconds", "right"])
    first = history.loc[history.right.idxmax()]
    row = {"steps": first.steps, "ms": 1000 * first.seconds} if first.right else {}
    row |= {"reached": first.right, "right_at_end": history.right.iloc[-1]}
    row["never_lapsed"] = history.right[first.name :].all()
    row["right_from"] = history.steps[~history.right].max() + CHECK_EVERY
    return row | {"right_compacted": model.compact().score(*whole_map) == 1}


def run_acs2(model, walk, whole_map):
    for steps, seconds, right in checks(model, walk, whole_map):
        if right:
            return {"steps": steps, "ms": 1000 * seconds, "reached": True}
    return {"reached": False}


def main():
    arguments = options(__doc__)
    warm_up()
    mazes = {name: Maze.named(name) for name in (*STANDARD, "woods1")}
    mazes |= {f"random{size}": random_maze(0, size) for size in (7, 9, 10)}
    rows = []
    for name, maze in mazes.items():
        for seed in range(arguments.seeds):
            data = logged_walk(maze, N_STEPS, seed)[:3], maze.transitions()
            peer = ACS2(16, 8, width=2, seed=seed)
            results = {s.__name__: run_ours(s(random_state=seed), *data) for s in (MCSL, YCSL)}
            results["ACS2"] = run_acs2(peer, *data)
            rows += [{"maze": name, "system": system, **row} for system, row in results.items()]
    runs = pd.DataFrame(rows).set_index(["maze", "system"]).astype(float)
    runs = runs.groupby(["maze", "system"], sort=False)
    table = runs[["steps", "right_from", "ms"]].median()
    table["times_faster"] = table.ms.xs("ACS2", level="system").div(table.ms, level="maze")
    counts = runs[["reached", "never_lapsed", "right_at_end", "right_compacted"]].sum(min_count=1)
    report(table.join(counts), arguments.out / "versus-acs2.csv")


if __name__ == "__main__":
    main()
