"""LCSClassifier and LCSRegressor against ExSTraCS, HEROS and xcsf, given ten times our time.

Points are accuracy, or R² for a measurement (against xcsf only), times 100. A peer's set-up is
chosen by short trials on held-out training rows. Neither they nor its inputs' preparation are
charged to it. By default it runs on every untouched table, every fourth tuned table in the
alphabet, three dense sets and the four smallest made-up problems.
"""

import contextlib
import io
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from experiments.prediction import tasks
from experiments.prediction.rule_systems import PEERS
from experiments.protocol import show, start, timed
from experiments.reduction.broad import Task
from experiments.reduction.tables import TABLES, TUNING, UNTOUCHED

SETS = (
    *sorted([*TABLES, *TUNING])[::4],
    *UNTOUCHED,
    *("digits", "pendigits", "letter"),
    *("multiplexer20", "multiplexer37", "parity_bits", "parity_reals"),
)
TIME_FACTOR = 10
TRIAL_SHARE = 0.15  # of a peer's time, for each set-up: longer trials choose better
MOST_HELD = 1_000  # rows that score a trial: more choose better, but two peers predict slowly


def run_peer(method: str, task: Task, seed: int, budget: float, noiseless: bool) -> dict:
    peer, setups, train, test = PEERS[method](task, noiseless)
    y, held, errors = task.y_train, min(MOST_HELD, len(train) // 5), []

    def trial(setup: dict) -> float:
        try:
            predict = peer(train[held:], y[held:], seed, TRIAL_SHARE * budget, **setup)
            points = tasks.plain_points(y[:held], predict(train[:held]), task.is_measurement)
        except Exception as error:
            errors.append(f"{setup}: {error!r}")
            return -np.inf
        return np.nan_to_num(points, nan=-np.inf)

    with contextlib.redirect_stdout(io.StringIO()):
        setup = max(setups, key=trial) if len(setups) > 1 else setups[0]
        predict, seconds = timed(partial(peer, **setup), train, y, seed, budget)
    if not np.isfinite(
        points := tasks.plain_points(task.y_test, predict(test), task.is_measurement)
    ):
        raise ValueError("its predictions are not finite")
    return {"points": points, "seconds": seconds, "setup": setup, "failed trials": errors}


def compare(name: str, task: Task, seed: int, peers: list[str]) -> dict:
    methods = {"LCS": tasks.plain_figures(task, *tasks.fit_rules(task, seed))}
    budget = TIME_FACTOR * methods["LCS"]["seconds"]
    for method in peers:
        if method == "xcsf" or not task.is_measurement:
            arguments = method, task, seed, budget, name.startswith("multiplexer")
            # In a process of its own, because xcsf exits on an error.
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                outcome = pool.submit(run_peer, *arguments)
            error = outcome.exception()
            methods[method] = {"failed": repr(error)} if error else outcome.result()
    return methods


def main() -> None:
    peers = {"nargs": "+", "choices": list(PEERS), "default": list(PEERS)}
    options = start(__doc__, SETS, seeds=1, peers=peers)
    each = partial(compare, peers=options.peers)
    records = tasks.run("rule_peers", options, each, tasks.fit_rules)
    failures = records[records.points.isna()]
    for title, means in tasks.groups(records):
        points = means["points"].filter(["LCS", *PEERS])
        table = points.join(means["seconds"][points.columns].add_suffix(", s")).astype(object)
        for failure in failures[failures.set.isin(table.index)].itertuples():
            table.loc[failure.set, failure.method] = "failed"
            points.loc[failure.set, failure.method] = np.nan
        show(title, table)
        tasks.show_leads(points.LCS, dict(points.drop(columns="LCS")))
    if len(failures):
        show("Failures", failures.set_index("set")[["method", "seed", "failed"]])


if __name__ == "__main__":
    main()
