"""What the table benchmarks share: the data sets, their split, the clock, and the output."""

import argparse
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.numpy import load_file
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

#: each set's code length, H. All but scikit-learn's digits are NAME.npz, with arrays X and y.
SETS = {"digits": 4, "pendigits": 2, "letter": 4, "usps": 8, "mnist5k": 8, "fashion12k": 8}
clock = time.process_time  # every method has one thread, so this ignores other load


@dataclass
class Split:
    name: str
    n_components: int
    train: np.ndarray
    test: np.ndarray
    y_train: np.ndarray
    y_test: np.ndarray

    def for_search(self) -> "Split":
        """The training rows split again, to choose a peer's settings without the test rows."""
        return _split(self.name, self.n_components, self.train, self.y_train)

    def error(self, outputs: np.ndarray) -> float:
        return float(np.mean((outputs - self.test) ** 2))

    def clip(self, outputs: np.ndarray) -> np.ndarray:
        """Keep outputs to any bound that many of a column's training cells lie on."""
        ends = self.train.min(0), self.train.max(0)
        low, high = ((self.train == end).sum(0) >= max(5, len(self.train) / 100) for end in ends)
        return outputs.clip(np.where(low, ends[0], -np.inf), np.where(high, ends[1], np.inf))

    def accuracy(self, train: np.ndarray, test: np.ndarray, classifier=None) -> float:
        classifier = classifier or KNeighborsClassifier(5)
        return float(classifier.fit(train, self.y_train).score(test, self.y_test))


def load_dense(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The first 12,000 rows, scaled to [0, 1] by one minimum and maximum, and their classes."""
    if name == "digits":
        X, y = load_digits(return_X_y=True)
    else:
        with np.load(folder / f"{name}.npz") as file:
            X, y = file["X"][:12_000], file["y"][:12_000]
    X = X.astype(np.float32)
    return (X - X.min()) / (X.max() - X.min()), np.unique(y, return_inverse=True)[1]


def load_split(folder: Path, name: str) -> Split:
    """A dense set, split 80:20."""
    return _split(name, SETS.get(name, 8), *load_dense(folder, name))


def _split(name: str, n_components: int, X: np.ndarray, y: np.ndarray) -> Split:
    parts = train_test_split(X, y, test_size=0.2, random_state=0, stratify=y)
    return Split(name, n_components, *parts)


def start(description: str, sets=tuple(SETS), seeds: int = 3, **more: dict) -> argparse.Namespace:
    """Parse the common options and any `more`, and hold every library to one thread."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=Path("data"), help="the .npz files' folder")
    parser.add_argument("--sets", nargs="+", default=list(sets))
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    for name, settings in more.items():
        parser.add_argument("--" + name.replace("_", "-"), **settings)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    import numba  # which the GPU check, also served by this file, does without

    numba.set_num_threads(1)  # or UMAP's first fit gives torch a thread for every core
    torch.set_num_threads(1)
    threadpool_limits(1)
    return options


def timed(function, *arguments):
    """`function(*arguments)`, and the CPU seconds that it took."""
    started = clock()
    return function(*arguments), clock() - started


def count_numbers(model) -> int:
    """All that its file holds, the layout included."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "model")
        return sum(array.size for array in load_file(Path(folder) / "model").values())


def geometric_mean(values) -> float:
    return float(np.exp(np.mean(np.log(np.asarray(values, dtype=float)))))


def show(title: str, table: pd.DataFrame, digits: int = 3) -> None:
    """Print `table` as Markdown."""

    def cell(value) -> str:
        if not isinstance(value, float):
            return str(value)
        return (
            "" if np.isnan(value) else f"{value:,.0f}" if value >= 1000 else f"{value:.{digits}g}"
        )

    print(f"\n{title}\n\n| | " + " | ".join(map(str, table.columns)) + " |")
    print("|---" * (table.shape[1] + 1) + "|")
    for name, row in table.astype(object).iterrows():
        print(f"| {name} | " + " | ".join(map(cell, row)) + " |", flush=True)
