"""Where the experiments put their tables and pictures."""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from neurolcs import MCSL, Maze


def options(description, out="runs/anticipation"):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=Path(out))
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    return arguments


def warm_up():
    """Import and compile everything, so that no measurement includes that."""
    with tempfile.TemporaryDirectory() as folder:
        MCSL(log_dir=folder).fit(Maze.named("woods1"), 100).compact()


def timed(function, *arguments):
    """The function's result, and the CPU seconds that it took."""
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def logged_fits(make_model, train, n_seeds):
    """The metrics that `train(model)` logs, for each seed: a table with a `seed` column."""
    logs = []
    for seed in range(n_seeds):
        with tempfile.TemporaryDirectory() as folder:
            train(make_model().set_params(random_state=seed, log_dir=folder))
            logs.append(pd.read_json(Path(folder, "metrics.jsonl"), lines=True).assign(seed=seed))
    return pd.concat(logs)


def band(axes, log, metric, scale=1, **style):
    """Draw a metric's mean over the seeds, within a band from the lowest to the highest."""
    spread = log.groupby("step")[metric].agg(["mean", "min", "max"]) / scale
    (line,) = axes.plot(spread.index / 1000, spread["mean"], linewidth=1.2, **style)
    axes.fill_between(
        spread.index / 1000, spread["min"], spread["max"], color=line.get_color(), alpha=0.2, lw=0
    )


def grid(n_rows, n_columns, **shared):
    figure = Figure(figsize=(3.1 * n_columns, 2.3 * n_rows + 0.5), layout="constrained")
    return figure, figure.subplots(n_rows, n_columns, squeeze=False, **shared).ravel()


def save(figure, path):
    """Write a picture, with one legend for all its panels."""
    labelled = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        labelled |= dict(zip(labels, handles, strict=True))
    figure.legend(labelled.values(), labelled, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=80)


def report(table, path):
    table.to_csv(path)
    print(f"\n{path.stem}\n{table.round(3).to_string()}", flush=True)
