"""Steps a second in Woods 10 beside ACS2, time from the command line, and memory on noise."""

import resource
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import psutil

from experiments.anticipation import acs2
from experiments.anticipation.figures import WOODS
from experiments.anticipation.output import options, report, timed, warm_up
from neurolcs import MCSL, YCSL, Maze


def steps_a_second(seed):
    maze = Maze.named("woods10")
    row = {"ACS2": 10_000 / timed(acs2.explore, maze, 10_000, seed)[1]}
    for figure, (system, _, _) in WOODS.items():
        with tempfile.TemporaryDirectory() as folder:
            model = system.paper(figure, random_state=seed, log_dir=folder)
            row[figure] = 400_000 / timed(model.fit, maze, 400_000)[1]
    return row


def command_seconds(*arguments):
    """CPU seconds for a whole `neurolcs maze` process."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "neurolcs", "maze", *arguments, "--out", folder]
        subprocess.run(command, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def noise():
    """Random 64-bit transitions: nothing repeats, and nothing can be learnt."""
    rng, model, rows = np.random.default_rng(0), YCSL(random_state=0), {}
    start = psutil.Process().memory_info().rss
    for _ in range(4):
        before, after = rng.integers(2, size=(2, 75_000, 64), dtype=np.int8)
        seconds = timed(model.partial_fit, before, rng.integers(4, size=75_000), after)[1]
        growth = (psutil.Process().memory_info().rss - start) / 1e6
        rows[model.n_steps_] = {"MB": growth, "steps/s": 75_000 / seconds, "rules": model.n_rules_}
    return pd.DataFrame(rows).T


def main():
    arguments = options(__doc__)
    warm_up()
    report(noise(), arguments.out / "noise.csv")
    rates = pd.DataFrame(map(steps_a_second, range(arguments.seeds))).median()
    table = pd.DataFrame({"steps/s": rates, "times ACS2": rates / rates["ACS2"]})
    report(table, arguments.out / "steps-a-second.csv")

    maze = Maze.named("maze5")
    model, seconds = timed(MCSL(random_state=0).fit, maze)
    times = {"fit(maze5), 50,000 steps": seconds}
    times["the same without rewards"] = timed(MCSL(learn_rewards=False, random_state=0).fit, maze)[
        1
    ]
    rows = np.arange(1_000_000) % len(maze.transitions()[1])
    observations, actions, _ = (part[rows] for part in maze.transitions())
    times["predict, 1 row"] = timed(model.predict, observations[:1], actions[:1])[1]
    times["predict, 1,000,000 rows"] = timed(model.predict, observations, actions)[1]
    times["plan"] = timed(model.plan, observations[-1], maze.goal)[1]
    times["compact"] = timed(model.compact)[1]
    for command in ("maze5", "woods10 --paper", "woods10 --paper --steps 4000000"):
        times[f"neurolcs maze {command}"] = command_seconds(*command.split())
    report(pd.DataFrame({"CPU ms": times}) * 1000, arguments.out / "times.csv")


if __name__ == "__main__":
    main()
