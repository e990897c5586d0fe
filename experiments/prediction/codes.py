"""YCSAE's supervised codes against other supervised codes, and boosting on all columns.

A code's points are the mean of a linear model's, 15 neighbours' and boosting's. The leak is how
far 15 neighbours score higher when cross-validated on our training codes than on our test codes.
"""

import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import KFold, cross_val_score
from sklearn.preprocessing import scale
from torch import nn

from experiments.prediction import tasks
from experiments.protocol import clock, show, start, timed
from experiments.reduction.broad import Task
from experiments.torch_peer import stack, train_for
from neurolcs import YCSAE


def lda(task: Task, train: np.ndarray, seed: int):
    """With Ledoit-Wolf shrinkage. It gives at most one column fewer than there are classes."""
    width = min(task.n_components, len(np.unique(task.y_train)) - 1)
    model = LinearDiscriminantAnalysis("eigen", "auto", n_components=width)
    return model.fit(train, task.y_train).transform


def pls(task: Task, train: np.ndarray, seed: int):
    y = task.y_train if task.is_measurement else pd.get_dummies(task.y_train, dtype=float)
    return PLSRegression(task.n_components, scale=False).fit(train, y).transform


def umap(task: Task, train: np.ndarray, seed: int):
    from umap import UMAP

    metric = "l2" if task.is_measurement else "categorical"
    model = UMAP(n_components=task.n_components, target_metric=metric, random_state=seed)
    return model.fit(train, scale(task.y_train) if task.is_measurement else task.y_train).transform


def mlp(task: Task, train: np.ndarray, seed: int, budget: float):
    """I-256-128-H and a linear head. Checking the held-out tenth is not charged to its budget."""
    torch.manual_seed(seed)
    # A table's numbers are standardised already. Pixels share a scale, or rare ones would dominate.
    centre, spread = train.mean(0), train.std() if train is task.train else 1.0

    def standardised(rows: np.ndarray) -> torch.Tensor:
        return torch.tensor((rows - centre) / spread, dtype=torch.float32)

    if task.is_measurement:
        y, loss = torch.tensor(scale(task.y_train)).float()[:, None], nn.functional.mse_loss
    else:
        y, loss = torch.tensor(task.y_train), nn.functional.cross_entropy
    X, width = standardised(train), task.n_components
    head = nn.Linear(width, 1 if task.is_measurement else int(y.max()) + 1)
    network = nn.Sequential(stack(X.shape[1], 256, 128, width), head)
    held, kept = torch.randperm(len(X)).tensor_split([len(X) // 10])

    def batches():  # at most 16 between checks, because a table can overfit within an epoch
        return kept[torch.randperm(len(kept))].split(128)[:16]

    least = np.inf
    for _ in train_for(budget, network, X, y, 3e-3, batches, clock, loss, weight_decay=0.1):
        with torch.no_grad():
            if (error := loss(network(X[held]), y[held])) < least:
                least, encoder = error, copy.deepcopy(network[0]).requires_grad_(False)
    return lambda rows: encoder(standardised(rows)).numpy()


def figures(task: Task, codes: list[np.ndarray], seconds: float) -> dict:
    scores = task.scores(*codes)
    return {"points": float(np.mean(scores)), "scores": scores, "seconds": seconds}


def cross_validated(task: Task, codes: np.ndarray) -> float:
    """The points of 15 neighbours over five folds of the training codes."""

    def points(learner, X: np.ndarray, y: np.ndarray) -> float:
        return replace(task, y_test=y).points(learner, X)

    folds = KFold(5, shuffle=True, random_state=0)
    scores = cross_val_score(task.learners()[1], codes, task.y_train, scoring=points, cv=folds)
    return float(scores.mean())


def compare(name: str, task: Task, seed: int, skip_umap: bool) -> dict:
    model = YCSAE(task.n_components, supervised=True, random_state=seed, device="cpu")
    seconds = timed(model.fit, task.train, task.y_train)[1]
    codes = [np.asarray(model.transform(rows)) for rows in (task.train, task.test)]
    methods = {"YCSAE": (ours := figures(task, codes, seconds))}
    ours["leak"] = cross_validated(task, codes[0]) - ours["scores"][1]
    peers = {"PLS": pls, "MLP": partial(mlp, budget=seconds)}
    peers |= ({} if task.is_measurement else {"LDA": lda}) | ({} if skip_umap else {"UMAP": umap})
    prepared = task.prepared()
    for method, peer in peers.items():
        transform, seconds = timed(peer, task, prepared[0], seed)
        methods[method] = figures(task, [transform(rows) for rows in prepared], seconds)
    for method, settings in tasks.BOOSTING.items():
        model, test, seconds = tasks.fit_boosting(task, seed, **settings)
        methods[method] = {"points": task.points(model, test), "seconds": seconds}
    return methods


def report(title: str, means: pd.DataFrame) -> None:
    points, leak = means["points"], means["leak"].YCSAE
    peers = {
        "Boosting, all columns": tasks.best_boosting(points),
        "LDA or PLS": points.filter(["LDA", "PLS"]).max(axis=1),
        **points.filter(["UMAP", "MLP"]),
    }
    more = {"Leak": leak.round(2), "Fit, s": means["seconds"].YCSAE}
    show(title, pd.DataFrame({"YCSAE": points.YCSAE, **peers, **more}))
    tasks.show_leads(points.YCSAE, peers)
    print(f"\nMean leak {leak.mean():.2f}, worst {leak.max():.2f} on {leak.idxmax()}")


def main() -> None:
    skip_umap = {"action": "store_true", "help": "leave out UMAP, which takes most of the time"}
    options = start(__doc__, tasks.REAL_SETS, skip_umap=skip_umap)
    each = partial(compare, skip_umap=options.skip_umap)
    for group in tasks.groups(tasks.run("codes", options, each, partial(each, ""))):
        report(*group)


if __name__ == "__main__":
    main()
