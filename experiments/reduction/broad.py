"""The default codes against PCA's on 41 real data sets, under three learners. About 15 minutes.

The data folder holds the dense sets as NAME.npz, and all the tables in its folder "tables".
"""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, neighbors
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from experiments.protocol import SETS, load_dense, show, start, timed
from experiments.reduction.tables import MORE_TABLES, TABLES, TUNING, UNTOUCHED
from neurolcs import YCSAE
from neurolcs.data.frames import read_frame, to_frame
from neurolcs.data.tables import read_table

MOST_ROWS = 12_000
GROUPS = {
    "Tables that the defaults were tuned on": (*TABLES, *TUNING),
    "Tables that were run only once the defaults were fixed": UNTOUCHED,
    "Digits, letters and clothes, also tuned on": tuple(SETS),
}


@dataclass
class Task:
    train: Any
    test: Any
    y_train: np.ndarray
    y_test: np.ndarray
    n_components: int
    is_measurement: bool

    def scores(self, train: np.ndarray, test: np.ndarray) -> list[float]:
        """The points of each of the three learners."""
        return [self.points(each.fit(train, self.y_train), test) for each in self.learners()]

    def learners(self) -> tuple:
        """A linear model, 15 neighbours and boosting."""
        if self.is_measurement:
            linear, near = linear_model.Ridge(), neighbors.KNeighborsRegressor(15)
            trees = ensemble.HistGradientBoostingRegressor(random_state=0)
        else:
            linear = linear_model.LogisticRegression(max_iter=500)
            near = neighbors.KNeighborsClassifier(15)
            # Early stopping would stratify, which a class of one row doesn't allow.
            trees = ensemble.HistGradientBoostingClassifier(
                l2_regularization=1.0, early_stopping=False, random_state=0
            )
        return make_pipeline(StandardScaler(), linear), near, trees

    def numeric(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows with categories numbered and gaps left, and which columns are categories."""
        if isinstance(self.train, np.ndarray):
            return self.train, self.test, np.zeros(self.train.shape[1], bool)
        table = read_frame(self.train)
        is_category = np.array([column.kind == "category" for column in table.features])
        return table.values, read_frame(self.test, columns=table.columns).values, is_category

    def prepared(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows for a peer: numbers standardised, gaps at the mean, categories one-hot."""
        if isinstance(self.train, np.ndarray):
            return self.train, self.test
        train, test, is_category = self.numeric()
        preparation = make_column_transformer(
            (make_pipeline(StandardScaler(), SimpleImputer()), ~is_category),
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), is_category),
        )
        return preparation.fit_transform(train), preparation.transform(test)

    def points(self, learner, test) -> float:
        """R², AUC for two classes, or accuracy for more, times 100."""
        if not self.is_measurement and len(learner.classes_) == 2:
            return 100 * roc_auc_score(self.y_test, learner.predict_proba(test)[:, 1])
        return 100 * learner.score(test, self.y_test)


def load_task(folder: Path, name: str, seed: int) -> Task:
    """At most 12,000 rows, split 70:30."""
    if name in SETS:
        parts = train_test_split(*load_dense(folder, name), test_size=0.3, random_state=seed)
        return Task(*parts, SETS[name], False)
    spec = (TABLES | MORE_TABLES)[name]
    path = next((folder / "tables").glob(f"{name}.*sv.gz"))
    table = read_table(path, label=spec.label, ignore=spec.leave_out)
    frame, y = to_frame(table.values, table.features), pd.Series(table.labels).replace("", None)
    for column in frame.select_dtypes("category"):
        frame[column] = frame[column].astype(object)  # or test rows' levels would be declared
    y = y.dropna().sample(frac=1, random_state=0)[:MOST_ROWS]
    measured = spec.task == "measurement"
    labels = y.to_numpy(float) if measured else pd.factorize(y)[0]
    labels = np.log(labels) if spec.log_label else labels
    parts = train_test_split(frame.loc[y.index], labels, test_size=0.3, random_state=seed)
    return Task(*parts, spec.n_components, measured)


def compare(task: Task, seed: int) -> dict:
    model, seconds = timed(
        YCSAE(task.n_components, random_state=seed, device="cpu").fit, task.train
    )
    train, test = task.prepared()
    pca = PCA(task.n_components, svd_solver="covariance_eigh").fit(train)
    return {
        "H": task.n_components,
        "layout": model.layout_,
        "seconds": seconds,
        "YCSAE": task.scores(model.transform(task.train), model.transform(task.test)),
        "PCA": task.scores(pca.transform(train), pca.transform(test)),
    }


def summarise(runs: list[dict]) -> dict:
    ours, pca = (np.mean([run[method] for run in runs], 0) for method in ("YCSAE", "PCA"))
    return {
        "H": runs[0]["H"],
        "Layout": ", ".join(sorted({run["layout"] for run in runs})),
        "PCA": " / ".join(f"{score:.1f}" for score in pca),
        "YCSAE": " / ".join(f"{score:.1f}" for score in ours),
        "Lead": round(float(np.mean(ours - pca)), 2),
        "Fit, s": round(float(np.mean([run["seconds"] for run in runs])), 1),
    }


def main() -> None:
    options = start(__doc__, sets=[name for names in GROUPS.values() for name in names])
    warnings.simplefilter("ignore")
    runs = {}
    for name in options.sets:
        seeds = range(options.seeds)
        runs[name] = [compare(load_task(options.data, name, seed), seed) for seed in seeds]
        print(name, *summarise(runs[name]).values(), sep="  ", flush=True)
        (options.out / "broad.json").write_text(json.dumps(runs))
    for title, names in GROUPS.items():
        if rows := {name: summarise(runs[name]) for name in names if name in runs}:
            show(title, table := pd.DataFrame(rows).T)
            print(f"\nMean lead {table.Lead.mean():.2f}, least {table.Lead.min():.2f}")


if __name__ == "__main__":
    main()
