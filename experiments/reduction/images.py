"""Codes of images and signals against PCA, HOG and convolutional networks given the same time.

Figures are error rates in percent. Each network's settings are chosen on held-out training rows,
once for a set and outside its time. HOG is given its best cell size on the test rows.
`fetch_media.py` builds the sets that the broad benchmark lacks.
"""

import argparse
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from skimage.feature import hog
from sklearn.model_selection import train_test_split

from experiments.protocol import timed
from experiments.reduction import conv_peers, media
from experiments.reduction.broad import Task
from experiments.reduction.media import Record, error_rates, named
from experiments.reduction.peers import grid

GROUPS: media.Groups = {
    "digits and clothes": ("usps", "mnist5k", "fashion12k"),
    "colour and signals": ("photo_tiles", "mnist1d", "osu_leaf", "plaid"),
    "sets kept out of the tuning": ("untouched_faces", "untouched_textures"),
}
H_UNLABELLED, H_LABELLED = 32, 16
CELLS_A_SIDE = (3, 4, 5, 7)
AUTOENCODERS = grid(channels=[8, 24], depth=[2, 3])
CLASSIFIERS = grid(channels=[16, 32], average=[False, True], shift=[False, True])
TRIAL_SHARE = 0.5  # of a network's time, for each setting tried
BLOCK_ROWS = 2000
RIDGES = np.logspace(-5, 1, 13)  # times the columns' mean sum of squares
LEARNERS = ("linear", "5-NN")


def reshaped(task: Task, *shape: int) -> Task:
    train, test = (X.reshape(len(X), *shape) for X in (task.train, task.test))
    return replace(task, train=train, test=test)


def as_images(task: Task) -> Task:
    """Flat rows are square images."""
    side = math.isqrt(task.train.shape[1])
    return task if task.train.ndim > 2 else reshaped(task, side, side)


def hog_features(images: np.ndarray, cells_a_side: int) -> np.ndarray:
    cell = max(2, min(images.shape[1:3]) // cells_a_side)
    settings = {"pixels_per_cell": (cell, cell), "cells_per_block": (2, 2)}
    channel_axis = -1 if images.ndim == 4 else None
    return np.array([hog(image, channel_axis=channel_axis, **settings) for image in images])


def hog_errors(task: Task) -> dict[str, float]:
    trials = []
    for cells in CELLS_A_SIDE:
        features = hog_features(task.train, cells), hog_features(task.test, cells)
        trials.append(error_rates(task, *media.pca_codes(*features, H_UNLABELLED)))
    return pd.DataFrame(trials).min().to_dict()


def autoencoder_errors(task: Task, seed: int, budget: float, **settings: Any) -> dict[str, float]:
    return error_rates(task, *conv_peers.encode(task, seed, budget, H_UNLABELLED, **settings))


def classifier_errors(task: Task, seed: int, budget: float, **settings: Any) -> dict[str, float]:
    classes = conv_peers.classify(task, seed, budget, **settings)
    return {"error": 100 * np.mean(classes != task.y_test)}


class TunedNetwork:
    """A peer that chooses its settings when it first meets a set."""

    def __init__(self, title: str, errors: Callable[..., dict], choices: list[dict]) -> None:
        self.title, self.errors, self.choices = title, errors, choices
        self.chosen: dict[str, dict] = {}

    def run(self, name: str, task: Task, seed: int, budget: float) -> Record:
        if name not in self.chosen:
            parts = train_test_split(task.train, task.y_train, test_size=0.2, random_state=0)
            trial = partial(self.errors, Task(*parts, 0, False), 0, TRIAL_SHARE * budget)
            self.chosen[name] = min(self.choices, key=lambda each: sum(trial(**each).values()))
        figures = named(self.title, self.errors(task, seed, budget, **self.chosen[name]))
        return figures | {"Peer's settings": " ".join(map(str, self.chosen[name].values()))}


AUTOENCODER = TunedNetwork("Conv AE", autoencoder_errors, AUTOENCODERS)
CLASSIFIER = TunedNetwork("Conv classifier", classifier_errors, CLASSIFIERS)


def our_errors(task: Task, width: int, seed: int, supervised: bool) -> Record:
    flat, shape = reshaped(task, -1), task.train.shape[1:]
    model, seconds = media.fit(flat, width, seed, image_shape=shape, supervised=supervised)
    errors = error_rates(task, *media.codes(model, flat))
    return {"H": width, "Fit, s": seconds} | named("YCSAE", errors)


def without_labels(name: str, task: Task, seed: int) -> Iterator[Record]:
    task, flat = as_images(task), reshaped(task, -1)
    record = our_errors(task, H_UNLABELLED, seed, supervised=False)
    record |= named("PCA", error_rates(task, *media.pca_codes(flat.train, flat.test, H_UNLABELLED)))
    if task.train.shape[1] > 1:
        record |= named("HOG", hog_errors(task))
    yield record | AUTOENCODER.run(name, task, seed, record["Fit, s"])


def with_labels(name: str, task: Task, seed: int) -> Iterator[Record]:
    task = as_images(task)
    record = our_errors(task, H_LABELLED, seed, supervised=True)
    yield record | CLASSIFIER.run(name, task, seed, record["Fit, s"])


def ridge_error(task: Task, features: Callable[[np.ndarray], Any]) -> tuple[float, int]:
    """A ridge classifier's error rate, and its columns. Only a block of rows is ever dense.

    The last sixth of the training rows chooses the ridge, and is then learnt too.
    """
    targets = np.eye(task.y_train.max() + 1)

    def blocks(X: np.ndarray, y: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start in range(0, len(X), BLOCK_ROWS):
            block = features(X[start : start + BLOCK_ROWS])
            block = block.toarray() if sparse.issparse(block) else block
            yield np.column_stack([block, np.ones(len(block))]), y[start : start + BLOCK_ROWS]

    def sums(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The Gram matrix, beside the columns' products with the classes."""
        return sum(np.hstack([Z.T @ Z, Z.T @ targets[labels]]) for Z, labels in blocks(X, y))

    def solve(totals: np.ndarray, ridge: float) -> np.ndarray:
        gram, products = np.hsplit(totals, [len(totals)])
        penalties = np.full(len(gram), ridge * gram.diagonal()[:-1].mean())
        penalties[-1] = 0  # the intercept
        return linalg.solve(gram + np.diag(penalties), products, assume_a="pos")

    def errors(weights: np.ndarray, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        wrong = sum(((Z @ weights).argmax(-1) != labels).sum(-1) for Z, labels in blocks(X, y))
        return 100 * wrong / len(y)

    cut = len(task.train) * 5 // 6
    held_out = task.train[cut:], task.y_train[cut:]
    totals = sums(task.train[:cut], task.y_train[:cut])
    best = RIDGES[errors(np.stack([solve(totals, each) for each in RIDGES]), *held_out).argmin()]
    weights = solve(totals + sums(*held_out), best)
    return float(errors(weights, task.test, task.y_test)), len(weights) - 1


def niche_code(name: str, task: Task, seed: int) -> Iterator[Record]:
    flat, shape = reshaped(task, -1), task.train.shape[1:]
    model, seconds = media.fit(flat, H_UNLABELLED, seed, image_shape=shape, output="niches")
    (error, n_columns), ridge_seconds = timed(ridge_error, flat, model.transform)
    yield {
        "H": H_UNLABELLED,
        "Fit, s": seconds,
        "Transform and ridge, s": ridge_seconds,
        "Columns": n_columns,
        "Niches": error,
        "Pixels": ridge_error(flat, np.asarray)[0],
        "HOG": ridge_error(task, partial(hog_features, cells_a_side=max(CELLS_A_SIDE)))[0],
    }


def report_without_labels(options: argparse.Namespace) -> None:
    table = media.over_seeds(media.collect(options, "images", options.sets, without_labels))
    ratios = {
        f"Over {peer}, {learner}": table[f"YCSAE, {learner}"] / table[f"{peer}, {learner}"]
        for peer in ("PCA", "HOG", "Conv AE")
        for learner in LEARNERS
        if f"{peer}, {learner}" in table
    }
    media.show_groups("Without labels", table.assign(**ratios), GROUPS, list(ratios))


def report_with_labels(options: argparse.Namespace) -> None:
    table = media.over_seeds(media.collect(options, "images-labelled", options.sets, with_labels))
    peer = table["Conv classifier, error"]
    leads = {f"Lead, {learner}": peer - table[f"YCSAE, {learner}"] for learner in LEARNERS}
    media.show_groups("With labels", table.assign(**leads), GROUPS, list(leads))


def report_fashion(options: argparse.Namespace) -> None:
    table = media.over_seeds(media.collect(options, "images-fashion", ["fashion70k"], niche_code))
    media.show_groups("A ridge classifier", table, {"all of Fashion-MNIST": ["fashion70k"]}, [])


def main() -> None:
    parts = {"unlabelled": report_without_labels, "labelled": report_with_labels}
    options = media.start(
        __doc__,
        GROUPS,
        parts,
        all_fashion={"action": "store_true", "help": "run only the niche code on fashion70k"},
    )
    for report in [report_fashion] if options.all_fashion else map(parts.get, options.parts):
        report(options)


if __name__ == "__main__":
    main()
