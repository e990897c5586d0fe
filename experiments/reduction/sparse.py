"""Codes of sparse rows against truncated SVD's, and labelled codes against logistic regression.

Figures are the broad benchmark's points for its three learners: AUC for two classes, or else
accuracy. With labels, accuracy is also given for every set. `fetch_media.py` builds the counts.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments.large_files import measure
from experiments.protocol import show, timed
from experiments.reduction import media
from experiments.reduction.broad import Task
from experiments.reduction.media import Record, error_rates, named
from neurolcs import YCSAE, LCSClassifier

GROUPS: media.Groups = {
    "sets that the defaults were tuned on": (
        "reviews_tfidf",
        "newsgroups",
        "reviews_minilm",
        "pbmc",
    ),
    "a set kept out of the tuning": ("untouched_reuters",),
}
LEARNERS = ("linear", "15-NN", "boosting")
H_LABELLED = 8
LARGE_ROWS, LARGE_COLUMNS, LARGE_H, CAP = 200_000, 100_000, 32, 2_000_000_000
N_TOPICS, N_CLASSES, WORDS_A_ROW = 50, 10, 68
LARGE_MODELS = {
    "SVD": TruncatedSVD(LARGE_H, random_state=0),
    "YCSAE": YCSAE(LARGE_H, random_state=0, device="cpu"),
    "YCSAE with labels": YCSAE(LARGE_H, supervised=True, random_state=0, device="cpu"),
}


def holds_counts(X: Any) -> bool:
    return sparse.issparse(X) and bool(np.all(X.data == X.data.round()))


def file_megabytes(model: YCSAE) -> float:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model")
        return path.stat().st_size / 1e6


def without_labels(widths: Sequence[int], _name: str, task: Task, seed: int) -> Iterator[Record]:
    def figures(method: str, model: Any, seconds: float) -> Record:
        points = zip(LEARNERS, task.scores(*media.codes(model, task)), strict=True)
        return named(method, dict(points, s=seconds))

    for width in widths if sparse.issparse(task.train) else ():
        model, seconds = media.fit(task, width, seed)
        record = {"H": width, "File, MB": file_megabytes(model)} | figures("YCSAE", model, seconds)
        peers = {"SVD": TruncatedSVD(width, random_state=seed)}
        if holds_counts(task.train):
            peers["TF-IDF"] = make_pipeline(
                TfidfTransformer(sublinear_tf=True), clone(peers["SVD"])
            )
        for method, peer in peers.items():
            record |= figures(method, *timed(peer.fit, task.train))
        yield record


def tune_logistic(task: Task) -> Pipeline:
    """Choose the columns' scaling and C by cross-validation on the training rows."""
    if holds_counts(task.train):
        scalings = [TfidfTransformer(sublinear_tf=True, use_idf=use) for use in (True, False)]
        strengths = np.logspace(0, 3, 4)
    else:
        scalings = ["passthrough", StandardScaler(with_mean=not sparse.issparse(task.train))]
        strengths = np.logspace(-4, 3, 15)
    pipeline = Pipeline([("scale", "passthrough"), ("model", LogisticRegression(max_iter=500))])
    scoring = "roc_auc" if len(set(task.y_train)) == 2 else "accuracy"
    choices = {"scale": scalings, "model__C": strengths}
    search = GridSearchCV(pipeline, choices, scoring=scoring, cv=3, refit=False)
    return pipeline.set_params(**search.fit(task.train, task.y_train).best_params_)


def with_labels(tuned: dict[str, Pipeline], name: str, task: Task, seed: int) -> Iterator[Record]:
    """Logistic regression is tuned once for a set, and kept in `tuned`."""
    if name not in tuned:
        tuned[name] = tune_logistic(task)
    model, seconds = media.fit(task, H_LABELLED, seed, supervised=True)
    record = {"H": H_LABELLED, "YCSAE, s": seconds}
    rows, codes = (task.train, task.test), media.codes(model, task)
    trials = {title: (each, codes) for title, each in zip(LEARNERS, task.learners(), strict=True)}
    trials["LCSClassifier"] = LCSClassifier(random_state=seed, device="cpu"), rows
    trials["Logistic"] = clone(tuned[name]), rows
    for method, (learner, (train, test)) in trials.items():
        _, seconds = timed(learner.fit, train, task.y_train)
        accuracy = 100 * learner.score(test, task.y_test)
        figures = {"points": task.points(learner, test), "accuracy": accuracy, "s": seconds}
        record |= named(method, figures)
    yield record | on_logistic_scores(tuned[name], task)


def on_logistic_scores(logistic: Pipeline, task: Task) -> Record:
    """What the learners get from logistic regression's own scores, held out as YCSAE's are."""
    folds = KFold(4, shuffle=True, random_state=0)
    train = cross_val_predict(
        logistic, task.train, task.y_train, cv=folds, method="decision_function"
    )
    test = clone(logistic).fit(task.train, task.y_train).decision_function(task.test)
    train, test, record = train.reshape(len(train), -1), test.reshape(len(test), -1), {}
    for title, learner in list(zip(LEARNERS, task.learners(), strict=True))[1:]:
        accuracy = 100 * learner.fit(train, task.y_train).score(test, task.y_test)
        figures = {"points": task.points(learner, test), "accuracy": accuracy}
        record |= named(f"{title} on its scores", figures)
    return record


def topic_counts(n_rows: int) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Words by Zipf's law from a common list and two topics, of which the first gives the class."""
    random, shape = np.random.default_rng(0), (n_rows, WORDS_A_ROW)
    lists = np.array([random.permutation(LARGE_COLUMNS) for _ in range(N_TOPICS + 1)], np.int32)
    topics = np.column_stack([random.integers(N_TOPICS, size=(n_rows, 2)), [N_TOPICS] * n_rows])
    sources = np.take_along_axis(topics, random.choice(3, shape, p=[0.3, 0.15, 0.55]), axis=1)
    frequencies = 1 / np.arange(1, LARGE_COLUMNS + 1)
    words = lists[sources, random.choice(LARGE_COLUMNS, shape, p=frequencies / frequencies.sum())]
    cells = np.arange(n_rows, dtype=np.int32).repeat(WORDS_A_ROW), words.ravel()
    X = sparse.csr_matrix((np.ones(words.size, np.float32), cells), (n_rows, LARGE_COLUMNS))
    return X, topics[:, 0] % N_CLASSES


def reduce_large(method: str, folder: Path) -> None:
    """What the capped process does."""
    model, X = LARGE_MODELS[method], sparse.load_npz(folder / "X.npz")
    y = np.load(folder / "y.npy") if getattr(model, "supervised", False) else None
    _, fit_seconds = timed(model.fit, X, y)
    codes, transform_seconds = timed(model.transform, X)
    np.savez(folder / "result.npz", codes=codes, seconds=[fit_seconds, transform_seconds])


def report_large(options: argparse.Namespace) -> None:
    """The error rates only show that the codes are sound, since the fit saw the test rows."""
    (X, y), rows = topic_counts(options.rows or LARGE_ROWS), {}
    size = f"{X.shape[0]:,} × {X.shape[1]:,}, with {X.nnz / len(y):.0f} non-zeros a row"
    with tempfile.TemporaryDirectory() as name:
        sparse.save_npz((folder := Path(name)) / "X.npz", X, compressed=False)
        np.save(folder / "y.npy", y)
        for method in LARGE_MODELS:
            arguments = ["-m", __spec__.name, "--out", options.out, "--child", method, folder]
            seconds, _, peak = measure(arguments, CAP)
            with np.load(folder / "result.npz") as result:
                times = zip(("Fit, s", "Transform, s"), result["seconds"], strict=True)
                sample = result["codes"][:10_000], y[:10_000]
            task = Task(*train_test_split(*sample, test_size=0.3, random_state=0), LARGE_H, False)
            rows[method] = dict(times) | {"Whole process, s": seconds, "Peak heap, MB": peak}
            rows[method] |= named("Error", error_rates(task, task.train, task.test))
            print(method, *(f"{value:.1f}" for value in rows[method].values()), flush=True)
            (options.out / "sparse-large.json").write_text(json.dumps(rows))
    show(f"{size}, H = {LARGE_H}, under a cap of {CAP / 1e9:g} GB", pd.DataFrame(rows).T)


def report_without_labels(options: argparse.Namespace) -> None:
    records = media.collect(
        options, "sparse", options.sets, partial(without_labels, options.widths)
    )
    if len(records):
        table, gains = media.over_seeds(records), {}
        for peer in ("SVD", "TF-IDF"):
            if f"{peer}, s" in table:
                leads = [table[f"YCSAE, {each}"] - table[f"{peer}, {each}"] for each in LEARNERS]
                gains[f"Lead over {peer}"] = sum(leads) / len(leads)
        gains["Time over SVD's"] = table["YCSAE, s"] / table["SVD, s"]
        title = "Without labels (TF-IDF is followed by SVD)"
        media.show_groups(title, table.assign(**gains), GROUPS, list(gains))


def report_with_labels(options: argparse.Namespace) -> None:
    records = media.collect(options, "sparse-labelled", options.sets, partial(with_labels, {}))
    table = media.over_seeds(records)
    seconds = table[["YCSAE, s", "LCSClassifier, s", "Logistic, s"]]
    for figure in ("points", "accuracy"):
        scores = table.filter(like=f", {figure}").rename(columns=lambda name: name.split(",")[0])
        scores["Codes' least lead"] = scores[list(LEARNERS)].min(axis=1) - scores.Logistic
        media.show_groups(f"With labels, {figure}", scores.join(seconds), GROUPS, [])


def main() -> None:
    parts = {"unlabelled": report_without_labels, "labelled": report_with_labels}
    options = media.start(
        __doc__,
        GROUPS,
        parts,
        widths={"nargs": "+", "type": int, "default": [8, 32, 128]},
        large={"action": "store_true", "help": "run only the large matrix, under a cap (Linux)"},
        child={"nargs": 2, "help": argparse.SUPPRESS},
    )
    if options.child:
        return reduce_large(options.child[0], Path(options.child[1]))
    for report in [report_large] if options.large else map(parts.get, options.parts):
        report(options)


if __name__ == "__main__":
    main()
