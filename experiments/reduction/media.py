"""What the benchmarks of images, wide codes and sparse rows share: loading, runs and tables."""

import argparse
import json
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import neighbors
from sklearn.datasets import load_svmlight_file
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split

from experiments import protocol
from experiments.reduction.broad import Task, load_task
from experiments.reduction.tables import MORE_TABLES, TABLES
from neurolcs import YCSAE

Record = dict[str, Any]
Groups = dict[str, Sequence[str]]


def start(
    description: str, groups: Groups, parts: Iterable[str], **more: dict
) -> argparse.Namespace:
    """`protocol.start`, with options that choose among the `parts`, and that cut the rows."""
    rows = {"type": int, "help": "keep only so many training rows, and as many test rows"}
    choice = {"nargs": "+", "choices": list(parts), "default": list(parts)}
    sets = dict.fromkeys(name for names in groups.values() for name in names)
    warnings.simplefilter("ignore")
    return protocol.start(description, sets=tuple(sets), parts=choice, rows=rows, **more)


def gaussian() -> tuple[np.ndarray, np.ndarray]:
    """Nothing nonlinear to find: 256 correlated columns, and a noisy linear label."""
    random, spreads = np.random.default_rng(0), np.arange(1, 257) ** -0.5
    factors = random.standard_normal((6000, len(spreads))) * spreads
    axes = np.linalg.qr(random.standard_normal((len(spreads), len(spreads))))[0]
    signal = factors @ (spreads * random.choice([-1, 1], len(spreads)))
    y = signal + random.normal(0, signal.std() / 3, len(signal)) > 0
    return (factors @ axes).astype(np.float32), y


def read(folder: Path, name: str) -> tuple[Any, np.ndarray, np.ndarray | None]:
    """A set's rows, its labels, and which rows are to test, if it says so."""
    if name == "gaussian":
        return *gaussian(), None
    if (path := folder / f"{name}.svm.gz").exists():
        X, y = load_svmlight_file(path, dtype=np.float32)
        return sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape), y, None
    with np.load(folder / f"{name}.npz") as file:
        if "X" in file:
            X = file["X"].astype(np.float32) / (255 if file["X"].dtype == np.uint8 else 1)
        else:
            X = sparse.csr_matrix((file["data"], file["indices"], file["indptr"]), file["shape"])
        return X, file["y"], file.get("test")


def load(options: argparse.Namespace, name: str, seed: int) -> Task:
    """Any set, split 70:30 as in the broad benchmark unless it has a split of its own."""
    if name in protocol.SETS | TABLES | MORE_TABLES:
        task = load_task(options.data, name, seed)
    else:
        X, y, is_test = read(options.data, name)
        y = np.unique(y, return_inverse=True)[1]
        if is_test is None:
            parts = train_test_split(X, y, test_size=0.3, random_state=seed)
        else:
            shuffle = np.random.default_rng(seed).permutation
            sides = [shuffle(np.flatnonzero(side)) for side in (~is_test, is_test)]
            parts = [array[side] for array in (X, y) for side in sides]
        task = Task(*parts, n_components=8, is_measurement=False)
    fields = ("train", "test", "y_train", "y_test")
    return replace(task, **{field: getattr(task, field)[: options.rows] for field in fields})


def fit(task: Task, n_components: int, seed: int, **settings: Any) -> tuple[YCSAE, float]:
    """A YCSAE and its fit's seconds. It sees the labels only if it is supervised."""
    model = YCSAE(n_components, random_state=seed, device="cpu", **settings)
    return protocol.timed(model.fit, task.train, task.y_train if model.supervised else None)


def codes(model: Any, task: Task) -> tuple[Any, Any]:
    return model.transform(task.train), model.transform(task.test)


def pca_codes(train: np.ndarray, test: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Exact PCA, by whichever solver is quicker for the shape."""
    solver = "covariance_eigh" if len(train) > train.shape[1] else "full"
    pca = PCA(min(width, *train.shape), svd_solver=solver).fit(train)
    return pca.transform(train), pca.transform(test)


def error_rates(task: Task, train: np.ndarray, test: np.ndarray) -> dict[str, float]:
    """In percent, for a linear model and five neighbours. For a measurement, 100 (1 - R²)."""
    near = neighbors.KNeighborsRegressor if task.is_measurement else neighbors.KNeighborsClassifier
    learners = {"linear": task.learners()[0], "5-NN": near(5)}
    return {
        name: 100 * (1 - learner.fit(train, task.y_train).score(test, task.y_test))
        for name, learner in learners.items()
    }


def named(method: str, figures: dict[str, float]) -> Record:
    return {f"{method}, {name}": value for name, value in figures.items()}


def collect(
    options: argparse.Namespace,
    title: str,
    sets: Iterable[str],
    compare: Callable[[str, Task, int], Iterable[Record]],
) -> pd.DataFrame:
    """The records that `compare` yields for each set and seed, saved as they come in TITLE.json."""
    records = []
    for name in sets:
        for seed in range(options.seeds):
            for record in compare(name, load(options, name, seed), seed):
                records.append({"set": name, "seed": seed} | record)
                print(title, name, f"seed {seed}", f"H = {record['H']}", sep="  ", flush=True)
                (options.out / f"{title}.json").write_text(json.dumps(records, default=float))
    return pd.DataFrame(records)


def over_seeds(records: pd.DataFrame) -> pd.DataFrame:
    """A row for each set and H, with the mean of each figure and all values of each text."""

    def merge(values: pd.Series) -> float | str:
        is_number = pd.api.types.is_numeric_dtype(values)
        return values.mean() if is_number else ", ".join(sorted(set(values.dropna())))

    return records.drop(columns="seed").groupby(["set", "H"], sort=False).agg(merge)


def show_groups(title: str, table: pd.DataFrame, groups: Groups, summed: Sequence[str]) -> None:
    """Print each group's rows apart, and for each H the mean and range of the columns `summed`."""
    names = table.index.get_level_values("set")
    known = {name for members in groups.values() for name in members}
    for group, members in (groups | {"other sets": list(set(names) - known)}).items():
        if len(rows := table[names.isin(members)].dropna(axis=1, how="all")):
            protocol.show(f"{title}: {group}", rows.set_axis([f"{n}, {h}" for n, h in rows.index]))
            print()
            for column in rows.columns.intersection(summed, sort=False):
                for width, values in rows[column].dropna().groupby("H"):
                    spread = f"from {values.min():.2f} to {values.max():.2f}"
                    print(f"{column}, H = {width}: mean {values.mean():.2f}, {spread}")
