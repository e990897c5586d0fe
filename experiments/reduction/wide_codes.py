"""Codes of 16 to 128 columns against PCA's, and the niche code under a linear model.

The codes' figures are error rates in percent, or 100 (1 - R²) for a measurement. The niche code's
are the broad benchmark's points. No model is told that its rows are images.
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial

from sklearn.base import clone

from experiments.reduction import broad, media
from experiments.reduction.broad import Task
from experiments.reduction.media import Record, error_rates, named
from experiments.reduction.tables import TABLES, TUNING, UNTOUCHED

GROUPS: media.Groups = {
    "digits and clothes": ("digits", "usps", "mnist5k", "fashion12k"),
    "genes, embeddings and Gaussian rows": ("pbmc", "reviews_minilm", "gaussian"),
    "tables that the defaults were tuned on": (*TABLES, *TUNING),
    "tables kept out of the tuning": UNTOUCHED,
}


def wide_codes(widths: Sequence[int], _name: str, task: Task, seed: int) -> Iterator[Record]:
    """A record for each width under the number of inputs, in which a category counts its levels."""
    train, test = task.prepared()
    for width in widths:
        if width < min(train.shape):
            model, seconds = media.fit(task, width, seed)
            yield (
                {"H": width, "Layout": model.layout_, "Fit, s": seconds}
                | named("YCSAE", error_rates(task, *media.codes(model, task)))
                | named("PCA", error_rates(task, *media.pca_codes(train, test, width)))
            )


def niche_code(_name: str, task: Task, seed: int) -> Iterator[Record]:
    """The niche code goes to the linear model as it is. PCA's columns are also standardised."""
    model, seconds = media.fit(task, task.n_components, seed, output="niches")
    niches, pca = media.codes(model, task), media.pca_codes(*task.prepared(), task.n_components)
    standardising = task.learners()[0]
    trials = {
        "Niches": (standardising[-1], niches),
        "PCA": (standardising[-1], pca),
        "PCA, standardised": (standardising, pca),
    }
    yield {"H": task.n_components, "Columns": niches[0].shape[1], "Fit, s": seconds} | {
        method: task.points(clone(learner).fit(train, task.y_train), test)
        for method, (learner, (train, test)) in trials.items()
    }


def report_codes(options: argparse.Namespace) -> None:
    records = media.collect(
        options, "wide-codes", options.sets, partial(wide_codes, options.widths)
    )
    if len(records):
        table = media.over_seeds(records)
        gains = {
            "Linear error over PCA's": table["YCSAE, linear"] / table["PCA, linear"],
            "5-NN's lead": (table["PCA, 5-NN"] - table["YCSAE, 5-NN"]).round(2),
        }
        media.show_groups("Wide codes", table.assign(**gains), GROUPS, list(gains))


def report_niches(options: argparse.Namespace) -> None:
    table = media.over_seeds(media.collect(options, "wide-niches", options.sets, niche_code))
    table["Lead"] = table.Niches - table[["PCA", "PCA, standardised"]].max(axis=1)
    media.show_groups("A linear model", table, broad.GROUPS, ["Lead"])


def main() -> None:
    parts = {"codes": report_codes, "niches": report_niches}
    options = media.start(
        __doc__,
        GROUPS | broad.GROUPS,
        parts,
        widths={"nargs": "+", "type": int, "default": [16, 32, 64, 128]},
    )
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
