"""One process beside several gloo ranks, each with one thread and its own shard.

    python -m experiments.performance.ranks --data FOLDER --sets curved fashion70k

"curved" is made here, and any other set is an .npz file with `X` and `y`. The wall times need an
idle core for each rank. The slowest rank's CPU time stands in for them on a busy machine, but
leaves out the waits. The defaults take under 3 minutes.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from experiments.protocol import show, start
from experiments.synthetic import curved_classes
from neurolcs import YCSAE

CURVED_ROWS, CURVED_COLUMNS, TEST_ROWS, COMPONENTS = 400_000, 100, 10_000, 8
#: whether the rows are sorted by class, and the first shard's size over each other one's
CASES = {"even": (False, 1), "sorted": (True, 1), "unequal": (False, 3), "both": (True, 3)}


def load(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    if name == "curved":
        return curved_classes(CURVED_ROWS + TEST_ROWS, CURVED_COLUMNS)
    with np.load(folder / f"{name}.npz") as file:
        X, y = file["X"], file["y"]
    order = np.random.default_rng(0).permutation(len(X))
    return X[order].reshape(len(X), -1), y[order]


def fit(X: np.ndarray, test: np.ndarray, seed: int, distributed: bool) -> dict[str, float]:
    YCSAE(2, device="cpu").fit(test[:300])  # the libraries' first calls are slow
    model = YCSAE(COMPONENTS, random_state=seed, device="cpu", distributed=distributed)
    if distributed:
        torch.distributed.barrier()
    wall, cpu = time.perf_counter(), time.process_time()
    model.fit(X)
    times = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    return times | {"error": -model.score(test), "steps": model.n_steps_, "rules": model.n_rules_}


def run_rank(rank: int, n_ranks: int, folder: Path, seed: int) -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)
    store = (folder / "store").as_uri()
    torch.distributed.init_process_group("gloo", store, rank=rank, world_size=n_ranks)
    figures = fit(np.load(folder / f"{rank}.npy"), np.load(folder / "test.npy"), seed, True)
    (folder / f"{rank}.json").write_text(json.dumps(figures))
    torch.distributed.destroy_process_group()


def fit_on_ranks(shards: list[np.ndarray], test: np.ndarray, seed: int) -> list[dict[str, float]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for stem, rows in [*enumerate(shards), ("test", test)]:
            np.save(folder / f"{stem}.npy", rows)
        torch.multiprocessing.spawn(run_rank, (len(shards), folder, seed), len(shards))
        return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(len(shards))]


def compare(ranks: list[dict[str, float]], alone: dict[str, float]) -> dict[str, object]:
    wall, cpu = (max(rank[name] for rank in ranks) for name in ("wall", "cpu"))
    return {
        "wall s": wall,
        "CPU s": ", ".join(f"{rank['cpu']:.1f}" for rank in ranks),
        "speed by wall": alone["wall"] / wall,
        "speed by CPU": alone["cpu"] / cpu,
        "test error": ranks[0]["error"],
        "over one process's": f"{ranks[0]['error'] / alone['error'] - 1:+.1%}",
        "rows learnt": float(ranks[0]["steps"]),
        "rules": ranks[0]["rules"],
    }


def main() -> None:
    cases = {"nargs": "+", "choices": list(CASES), "default": ["even", "both"]}
    options = start(__doc__, ["curved"], 1, ranks={"type": int, "default": 2}, cases=cases)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    for name in options.sets:
        X, y = load(options.data, name)
        n_tested, lines = min(TEST_ROWS, len(X) // 5), {}
        test, X, y = X[:n_tested], X[n_tested:], y[n_tested:]
        for seed in range(options.seeds):
            alone = fit(X, test, seed, False)
            lines[f"one process, seed {seed}"] = compare([alone], alone)
            for case in options.cases:
                is_sorted, first = CASES[case]
                rows = X[np.argsort(y, stable=True)] if is_sorted else X
                ends = np.arange(first, first + options.ranks)
                ranks = fit_on_ranks(np.split(rows, ends[:-1] * len(X) // ends[-1]), test, seed)
                lines[f"{case}, seed {seed}"] = compare(ranks, alone)
        title = f"{name}, {len(X):,} × {X.shape[1]}, on {options.ranks} ranks"
        show(title, pd.DataFrame.from_dict(lines, "index"))


if __name__ == "__main__":
    main()
