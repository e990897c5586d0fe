"""MCSL, YCSL and their peers learning from rewards: steps and CPU time to a good policy.

A policy passes when its exact expected return is 98% of the way from random to optimal. The table
gives medians over the seeds, and ">" marks one that is only known to be above what is shown.
ACS2 needs pyalcs: see experiments/anticipation/acs2.py.
"""

import argparse
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd

from experiments.acting import rule_peers, tabular
from experiments.acting.protocol import CPU_CAP, STEP_CAP, Result, measure, warm_up
from experiments.acting.settings import SETTINGS
from experiments.acting.tasks import TARGET, TASKS
from experiments.acting.tuning import tune
from experiments.anticipation.output import report, timed
from neurolcs import MCSL, YCSL

OURS = {"MCSL": MCSL, "YCSL": YCSL}
PEERS = {
    "Q-learning": partial(tabular.train, tabular.QLearning),
    "model-based": partial(tabular.train, tabular.ModelBased),
    "ACS2": rule_peers.train_acs2,
    "xcsf": rule_peers.train_xcs,
}


def train_ours(system, env, seed, judge):
    """One `fit`, which the judge stops from its callback."""
    model = system(exploration="directed", log_every=judge.grid, random_state=seed)

    def check(progress):
        if progress.step >= judge.due:
            judge.check(lambda: model.act(judge.task.observations))

    model.fit(env, 2 * STEP_CAP, callback=check)


def unlogged(system, task, seed, result):
    """`result` with the time of the same fit without a callback, and of then making its plan."""
    model = system(exploration="directed", random_state=seed)
    seconds = timed(model.fit, task.make(), result.steps)[1]
    seconds += timed(model.act, task.observations[0])[1]
    if result.reached and task.share(model.act(task.observations)) < TARGET:
        raise RuntimeError(f"{task.name}, seed {seed}: the fit differs without its callback")
    return result._replace(seconds=seconds)


def runs(learner, task, arguments):
    """Yield each seed and its Result, until so many have failed that the median must."""
    if learner in OURS:
        train = partial(train_ours, OURS[learner])
    else:
        train = partial(PEERS[learner], **SETTINGS[learner][task.name])
    warm_up(train, task)
    failures = 0
    for seed in range(arguments.seeds):
        result = measure(train, task, seed, cpu_cap=arguments.cap)
        if learner in OURS:
            result = unlogged(OURS[learner], task, seed, result)
        yield seed, result
        failures += not result.reached
        if failures > arguments.seeds / 2:
            return


def _marked(value, form, above, below=False):
    return "?" if above and below else "> " * above + "< " * below + format(value, form)


def summary(rows, n_seeds):
    """The medians for each task and learner, and each peer's divided by those of ours."""
    groups = dict(iter(rows.groupby(["task", "learner"], sort=False)))
    medians, capped, table = {}, {}, {}
    for key, group in groups.items():
        costs = np.zeros((n_seeds, 2))  # a seed that wasn't run might have cost nothing
        costs[: len(group)] = group[["steps", "seconds"]]
        medians[key], capped[key] = np.median(costs, 0), int((~group.reached).sum()) >= n_seeds / 2
    for (task, learner), group in groups.items():
        key = task, learner
        row = table[key] = {
            "reached": f"{group.reached.sum()}/{len(group)}",
            "best share": f"{group.best_share.median():.3f}",
            "steps": _marked(medians[key][0], ",.0f", capped[key]),
            "CPU s": _marked(medians[key][1], ".3f", capped[key]),
        }
        for ours in OURS:
            if learner in PEERS and (task, ours) in groups:
                ratios = medians[key] / medians[task, ours]
                for cost, ratio in zip(("steps", "CPU"), ratios, strict=True):
                    row[f"{cost}/{ours}"] = _marked(ratio, ",.2f", capped[key], capped[task, ours])
    return pd.DataFrame.from_dict(table, orient="index").fillna("").rename_axis(["task", "learner"])


def options():
    parser = argparse.ArgumentParser(description=__doc__)
    add, learners = parser.add_argument, [*OURS, *PEERS]
    add("--only", nargs="+", choices=TASKS, default=list(TASKS), metavar="TASK")
    add("--learners", nargs="+", choices=learners, default=learners)
    add("--seeds", type=int, default=10)
    add("--out", type=Path, default=Path("runs/acting"))
    add("--cap", type=float, default=CPU_CAP, help="CPU seconds for one run")
    add("--tune", action="store_true", help="only print the peers' best rows for settings.py")
    return parser.parse_args()


def main():
    arguments = options()
    pairs = [(TASKS[name], learner) for name in arguments.only for learner in arguments.learners]
    if arguments.tune:
        for task, peer in pairs:
            if peer in PEERS:
                settings, score, n_tried = tune(peer, task)
                row = f'"{task.name}": {tuple(settings.values())},'
                print(f"{peer}  {row}  # {score.steps:.0f} steps; {n_tried} tried", flush=True)
        return
    arguments.out.mkdir(parents=True, exist_ok=True)
    rows, columns, start = [], ["task", "learner", "seed", *Result._fields], process_time()
    for task, learner in pairs:
        if learner in OURS or task.name in SETTINGS[learner]:
            for seed, result in runs(learner, task, arguments):
                rows.append((task.name, learner, seed, *result))
                pd.DataFrame(rows, columns=columns).to_csv(arguments.out / "runs.csv", index=False)
            print(f"{process_time() - start:5.0f} s  {task.name}  {learner}", flush=True)
    if not rows:
        raise SystemExit("these learners have no settings for these tasks: see --tune")
    table = summary(pd.DataFrame(rows, columns=columns), arguments.seeds)
    report(table, arguments.out / "versus-peers.csv")


if __name__ == "__main__":
    main()
