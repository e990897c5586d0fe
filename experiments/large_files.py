"""Fit and transform a large .npy, Parquet file and DataLoader, each under a cap on the heap.

Linux only. It needs three times --gigabytes of room in the temporary folder, and as much memory
as --gigabytes for the last run, which reads the table whole and has no cap.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

N_FEATURES, N_CLUSTERS, N_FACTORS, N_COMPONENTS = 1000, 16, 8, 8
GROUP_ROWS, BATCH_ROWS = 100_000, 1024


def make_files(folder, n_rows):
    """One table of float32 as .npy and as Parquet: noisy clusters, and their number as a label."""
    import pyarrow as pa
    from pyarrow import parquet

    random = np.random.default_rng(0)
    centres = random.standard_normal((N_CLUSTERS, N_FEATURES), np.float32)
    axes = random.standard_normal((N_FACTORS, N_FEATURES), np.float32) / 4
    array = np.lib.format.open_memmap(folder / "table.npy", "w+", "f4", (n_rows, N_FEATURES + 1))
    schema = pa.schema({f"x{j}": pa.float32() for j in range(N_FEATURES + 1)})
    with parquet.ParquetWriter(folder / "table.parquet", schema, use_dictionary=False) as writer:
        for start in range(0, n_rows, GROUP_ROWS):
            group = array[start : start + GROUP_ROWS]
            for rows in np.array_split(group, -(-len(group) // BATCH_ROWS)):
                rows[:, -1] = cluster = random.integers(N_CLUSTERS, size=len(rows))
                factors = random.standard_normal((len(rows), N_FACTORS), np.float32)
                noise = random.random((len(rows), N_FEATURES), np.float32)
                rows[:, :-1] = centres[cluster] + factors @ axes + noise
            columns = np.empty(group.shape[::-1], np.float32)
            for row in range(0, len(group), BATCH_ROWS):
                columns[:, row : row + BATCH_ROWS] = group[row : row + BATCH_ROWS].T
            writer.write_table(pa.table(list(columns), schema=schema))


def from_python(source, action, folder, n_rules):
    """One action of a YCSAE, on a DataLoader over the .npy file or on all of it in memory."""
    from torch.utils.data import DataLoader

    import neurolcs

    X = np.load(folder / "table.npy", mmap_mode=None if source == "whole" else "r")[:, :-1]
    if source == "loader":
        batches = [slice(start, start + BATCH_ROWS) for start in range(0, len(X), BATCH_ROWS)]
        X = DataLoader(X, batch_size=None, sampler=batches, collate_fn=np.array)
    saved = folder / f"{source}.safetensors"
    if action == "fit":
        model = neurolcs.YCSAE(N_COMPONENTS, n_rules=n_rules, random_state=0, device="cpu")
        model.fit(X).save(saved)
    else:
        np.save(folder / f"{source}-codes.npy", neurolcs.load(saved).transform(X))


def measure(arguments, cap):
    """Run Python with `arguments`. Return its seconds, its CPU seconds and its peak heap in MB."""

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))

    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=output,
            stderr=subprocess.STDOUT,
            preexec_fn=limit if cap else None,
        )
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = max(peak, process.memory_info().data)  # what RLIMIT_DATA counts, and the stack
            time.sleep(0.01)
        if ended[1]:
            output.seek(0)
            raise SystemExit(f"{' '.join(map(str, arguments))} failed:\n{output.read()}")
    return time.perf_counter() - started, ended[2].ru_utime + ended[2].ru_stime, peak / 1e6


def commands(source, folder, n_rules):
    """The arguments that fit `source`, and those that transform it."""
    if source in ("loader", "whole"):
        common = ["-m", __spec__.name, "--rules", n_rules, "--child", source]
        return {action: [*common, action, folder] for action in ("fit", "transform")}
    table, run = folder / f"table.{source}", folder / source
    settings = ["--components", N_COMPONENTS, "--rules", n_rules, "--label", f"x{N_FEATURES}"]
    actions = {
        "fit": [table, *settings, "--out", run],
        "transform": [run, table, "--out", folder / f"{source}-codes.parquet"],
    }
    return {
        name: ["-m", "neurolcs", name, *rest, "--device", "cpu"] for name, rest in actions.items()
    }


def read_codes(source, folder):
    import pandas as pd

    if source in ("loader", "whole"):
        return np.load(folder / f"{source}-codes.npy")
    return pd.read_parquet(folder / f"{source}-codes.parquet").to_numpy()[:, -N_COMPONENTS:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=4.0, help="of features in each file")
    parser.add_argument("--cap", type=float, default=1.5, help="on the heap, in GB")
    parser.add_argument("--rules", type=int, default=32)
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        return from_python(*given.child[:2], Path(given.child[2]), given.rules)
    n_rows, sources = int(given.gigabytes * 1e9) // (4 * N_FEATURES), ("npy", "parquet", "loader")
    with tempfile.TemporaryDirectory() as name:
        make_files(folder := Path(name), n_rows)
        sizes = (f"{file.name} {file.stat().st_size / 1e9:.2f} GB" for file in folder.iterdir())
        print(f"{n_rows:,} rows, {N_FEATURES:,} features, {given.rules} rules:", ", ".join(sizes))
        print(f"{'source':8} {'action':9} {'cap GB':>6} {'seconds':>8} {'CPU s':>7} {'heap MB':>8}")
        for source in (*sources, "whole"):
            cap = given.cap if source in sources else 0
            for action, arguments in commands(source, folder, given.rules).items():
                seconds, cpu, peak = measure(arguments, int(cap * 1e9))
                figures = f"{cap or 'none':>6} {seconds:8.1f} {cpu:7.1f} {peak:8,.0f}"
                print(f"{source:8} {action:9} {figures}", flush=True)
        whole = read_codes("whole", folder)
        for source in sources:
            gap = np.abs(read_codes(source, folder) - whole).max()
            print(f"{source}: the codes differ from those of the whole table by at most {gap:g}")


if __name__ == "__main__":
    main()
