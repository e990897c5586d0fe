"""Time and peak memory of each public operation, on one core. Linux only; about 6 minutes."""

import ctypes
import gzip
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

import neurolcs
from experiments.protocol import show, start, timed
from experiments.synthetic import curved_classes
from neurolcs import YCSAE, LCSClassifier

FASHION = Path("/usr/share/datasets/fashion-mnist")  # from Debian's dataset-fashion-mnist
ASKED_ROWS = 20_000


def table(name: str) -> tuple[np.ndarray, np.ndarray]:
    if name[0].isdigit():
        return curved_classes(*map(int, name.split("x")))
    if name == "mixed":
        X, y = curved_classes(100_000, 20)
        kinds = {f"kind{j}": pd.Categorical(X[:, j::5].argmax(1)) for j in range(5)}
        return pd.DataFrame(X).rename(columns=str).assign(**kinds), y

    def read(kind: str, header: int) -> np.ndarray:
        files = [FASHION / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k")]
        return np.frombuffer(b"".join(gzip.open(f).read()[header:] for f in files), np.uint8)

    shape = (28, 28) if name == "images" else (784,)
    return read("images-idx3", 16).reshape(-1, *shape) / np.float32(255), read("labels-idx1", 8)


def megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(field)[1].split()[0]) / 1000


def through_the_api(name: str, folder: Path) -> dict[str, str]:
    """Each operation's CPU seconds, and the peak that it adds to the process's memory."""
    (X, y), figures = table(name), {}
    rows, labels = X[:ASKED_ROWS], y[:ASKED_ROWS]
    gaps = np.random.default_rng(0).random(rows.shape) < 0.2
    if isinstance(X, pd.DataFrame):
        X.to_parquet(folder / "X.parquet")
        gappy = rows.mask(gaps)
    else:
        np.save(folder / "X.npy", X)
        gappy = np.where(gaps, np.nan, rows)

    def measure(operation: str, function, *arguments):
        ctypes.CDLL(None).malloc_trim(0)  # or memory freed earlier would hide this one's
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = megabytes("VmRSS:")
        result, seconds = timed(function, *arguments)
        figures[operation] = f"{seconds:.3g} s, {megabytes('VmHWM:') - before:.0f} MB"
        return result

    model = measure("fit", YCSAE(8, random_state=0).fit, X)
    measure("decode", model.decode, *measure("encode", model.encode, rows))
    measure(
        "inverse_transform", model.inverse_transform, measure("transform", model.transform, rows)
    )
    measure("score_samples", model.score_samples, rows)
    measure("impute", model.impute, gappy)
    measure("transform, niches", model.set_params(output="niches").transform, rows)
    measure("to_module", model.to_module)
    measure("describe_rules", model.describe_rules)
    measure("save", model.save, folder / "model")
    measure("load", neurolcs.load, folder / "model")
    measure("partial_fit", model.partial_fit, rows)
    classifier = measure("LCSClassifier.fit", LCSClassifier(random_state=0).fit, rows, labels)
    measure("LCSClassifier.predict", classifier.predict, rows)
    return figures


def command(*arguments) -> str:
    """A whole process's CPU seconds and peak memory, mapped files included."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "neurolcs", *arguments], **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"neurolcs {arguments} failed")
    return f"{usage.ru_utime + usage.ru_stime:.3g} s, {usage.ru_maxrss / 1000:.0f} MB"


def main() -> None:
    options, figures = start(__doc__, sets=("1000x10", "1000000x100", "mixed", "images")), {}
    os.environ["OMP_NUM_THREADS"] = "1"
    for name in options.sets:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            data, run = folder / ("X.parquet" if name == "mixed" else "X.npy"), folder / "run"
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                figures[name] = fresh.submit(through_the_api, name, folder).result() | {
                    "`neurolcs fit`": command("fit", data, "--components", "8", "--out", run),
                    "`neurolcs transform`": command("transform", run, data, "--out", run / "z.csv"),
                    "`neurolcs score`": command("score", run, data, "--out", run / "s.csv"),
                    "`neurolcs report`": command("report", run),
                }
    show(
        f"Operations other than fit and the commands take up to {ASKED_ROWS:,} rows",
        pd.DataFrame(figures),
    )
    print("neurolcs --help:", command("--help").split(",")[0])


if __name__ == "__main__":
    main()
