"""What the supervised benchmarks share: their tasks, our fit, boosting, and the run's loop."""

import json
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split

import neurolcs
from experiments.protocol import show, timed
from experiments.reduction.broad import GROUPS, Task, load_task
from experiments.synthetic import multiplexer, parity

REAL_SETS = [name for names in GROUPS.values() for name in names]
NOISE = 0.1
N_TEST = 10_000
#: each made-up problem's maker, its training rows, and the best possible accuracy in percent
PROBLEMS = {
    "multiplexer20": (partial(multiplexer, n_address=4), 1_500, 100.0),
    "multiplexer37": (partial(multiplexer, n_address=5), 20_000, 100.0),
    "multiplexer70": (partial(multiplexer, n_address=6), 50_000, 100.0),
    "multiplexer135": (partial(multiplexer, n_address=7), 200_000, 100.0),
    "parity_bits": (partial(parity, noise=NOISE, real=False), 4_000, 100 * (1 - NOISE)),
    "parity_reals": (partial(parity, noise=NOISE, real=True), 4_000, 100 * (1 - NOISE)),
}
#: the defaults stop early only above 10,000 rows, and can diverge where a class is rare
BOOSTING = {
    "default boosting": {},
    "boosting with early stopping": {"early_stopping": True},
    "boosting with early stopping and L2": {"early_stopping": True, "l2_regularization": 1.0},
}


def load(folder: Path, name: str, seed: int) -> Task:
    if name not in PROBLEMS:
        return load_task(folder, name, seed)
    (make, n_rows, _), rng = PROBLEMS[name], np.random.default_rng(seed)
    (train, y_train), (test, y_test) = make(n_rows, rng), make(N_TEST, rng)
    return Task(train, test, y_train, y_test, 4, False)


def fit_rules(task: Task, seed: int, evolve: bool = True, **parameters):
    """Our model, the test rows as it takes them, and the fit's seconds."""
    kind = neurolcs.LCSRegressor if task.is_measurement else neurolcs.LCSClassifier
    model = kind(random_state=seed, device="cpu", evolve=evolve, **parameters)
    return model, task.test, timed(model.fit, task.train, task.y_train)[1]


def fit_boosting(task: Task, seed: int, **settings):
    """As `fit_rules`. Numbering the categories is not charged to the peer."""
    train, test, is_category = task.numeric()
    kind = HistGradientBoostingRegressor if task.is_measurement else HistGradientBoostingClassifier
    if not task.is_measurement and 1 in np.bincount(task.y_train):
        settings["early_stopping"] = False  # it stratifies, which a class of one row doesn't allow
    model = kind(categorical_features=is_category, random_state=seed, **settings)
    return model, test, timed(model.fit, train, task.y_train)[1]


def plain_points(y: np.ndarray, predicted: np.ndarray, is_measurement: bool = False) -> float:
    """Accuracy or R², times 100."""
    misses = (predicted - y) ** 2 / y.var() if is_measurement else predicted != y
    return float(100 * (1 - misses.mean()))


def plain_figures(task: Task, model, test, seconds: float) -> dict:
    points = plain_points(task.y_test, model.predict(test), task.is_measurement)
    return {"points": points, "seconds": seconds}


def warm_up_tasks() -> Iterator[Task]:
    """Classes and a measurement from a mixed table, large enough for UMAP's approximate search."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((6_000, 6)), columns=list("abcdef"))
    y = (frame.a + frame.b).to_numpy()
    frame = frame.assign(c=frame.c.where(frame.d < 1), g=rng.choice(list("xyz"), len(y)))
    for labels, measured in (np.digitize(y, [-1, 1]), False), (y, True):
        yield Task(*train_test_split(frame, labels, test_size=0.3, random_state=0), 4, measured)


def run(title: str, options, compare: Callable, warm_up: Callable) -> pd.DataFrame:
    """Call `compare(name, task, seed)`, which gives each method's figures, for every set and seed.

    `warm_up(task, seed)` goes first, so that no imports or compiling are timed. The result has a
    row for each set, seed and method. It is also written to TITLE.json after each comparison.
    """
    warnings.simplefilter("ignore")
    for task in warm_up_tasks():
        warm_up(task, 0)
    records = []
    for name in options.sets:
        for seed in range(options.seeds):
            methods = compare(name, load(options.data, name, seed), seed)
            for method, figures in methods.items():
                records.append({"set": name, "seed": seed, "method": method, **figures})
            (options.out / f"{title}.json").write_text(json.dumps(records))
            points = (f"{key} {each.get('points', np.nan):.1f}" for key, each in methods.items())
            print(f"{name}, seed {seed}:", ", ".join(points), flush=True)
    return pd.DataFrame(records)


def groups(records: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each group's title, and its means over seeds: a row a set, a column a (figure, method)."""
    means = records.groupby(["set", "method"]).mean(numeric_only=True).unstack()
    for title, names in (GROUPS | {"Made-up interactions": PROBLEMS}).items():
        if present := [name for name in names if name in means.index]:
            yield title, means.loc[present]


def best_boosting(points: pd.DataFrame) -> pd.Series:
    """The points of the set-up that has most on average."""
    return points[points[list(BOOSTING)].mean().idxmax()]


def show_leads(ours: pd.Series, peers: dict[str, pd.Series]) -> None:
    """Summarise our lead over each peer, on the sets where it has points."""
    leads = {name: (ours - points).dropna() for name, points in peers.items()}
    rows = {
        name: [len(lead), int((lead > 0).sum()), lead.mean(), lead.min(), lead.idxmin()]
        for name, lead in leads.items()
        if len(lead)
    }
    columns = ["Sets", "Ahead on", "Mean lead", "Least lead", "Least on"]
    show("Our lead, in points", pd.DataFrame.from_dict(rows, orient="index", columns=columns))
