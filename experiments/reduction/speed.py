"""The time of an unsupervised fit beside UMAP's, and maps of two columns beside other methods'.

Peers have their own defaults, get the rows as PCA does, and are timed once their kernels are
compiled. openTSNE and PaCMAP place test rows with their own `transform`.
"""

import argparse
from collections.abc import Iterator

import numpy as np

from experiments.protocol import SETS, geometric_mean, timed
from experiments.reduction import broad, media
from experiments.reduction.broad import Task
from experiments.reduction.media import Record, named


def umap(train: np.ndarray, width: int, seed: int):
    from umap import UMAP

    model = UMAP(n_components=width, random_state=seed).fit(train)
    return model.embedding_, model.transform


def open_tsne(train: np.ndarray, width: int, seed: int):
    from openTSNE import TSNE

    points = TSNE(width, random_state=seed).fit(train)
    return np.asarray(points), points.transform


def pacmap(train: np.ndarray, width: int, seed: int):
    from pacmap import PaCMAP

    model = PaCMAP(width, random_state=seed, save_tree=True)
    return model.fit_transform(train), model.transform


PEERS = {"UMAP": umap, "openTSNE": open_tsne, "PaCMAP": pacmap}


def fit_times(_name: str, task: Task, seed: int) -> Iterator[Record]:
    own = media.fit(task, task.n_components, seed)[1]
    peer = timed(umap, task.prepared()[0], task.n_components, seed)[1]
    yield {"H": task.n_components, "YCSAE, s": own, "UMAP, s": peer, "Ratio": own / peer}


def maps(_name: str, task: Task, seed: int) -> Iterator[Record]:
    def figures(train: np.ndarray, test: np.ndarray, seconds: float) -> dict[str, float]:
        return {"5-NN": 100 - media.error_rates(task, train, test)["5-NN"], "s": seconds}

    model, seconds = media.fit(task, 2, seed)
    record = {"H": 2} | named("YCSAE", figures(*media.codes(model, task), seconds))
    for title, peer in PEERS.items():
        (points, transform), seconds = timed(peer, task.train, 2, seed)
        record |= named(title, figures(points, np.asarray(transform(task.test)), seconds))
    yield record


def report_times(options: argparse.Namespace) -> None:
    table = media.over_seeds(media.collect(options, "fit-times", options.sets, fit_times))
    media.show_groups("An unsupervised fit", table, broad.GROUPS, [])
    ratio = table.Ratio
    print(
        f"\nMean {ratio.mean():.2f}, geometric {geometric_mean(ratio):.2f}, most {ratio.max():.2f}"
    )


def report_maps(options: argparse.Namespace) -> None:
    for peer in (open_tsne, pacmap):
        peer(np.random.default_rng(0).random((200, 10), np.float32), 2, 0)
    sets = [name for name in options.sets if name in SETS]
    table = media.over_seeds(media.collect(options, "maps", sets, maps))
    media.show_groups("Two columns", table, broad.GROUPS, list(table))


def main() -> None:
    parts = {"times": report_times, "maps": report_maps}
    options = media.start(__doc__, broad.GROUPS, parts)
    for n_rows in (200, 4200):  # UMAP has other kernels for large tables
        umap(np.random.default_rng(0).random((n_rows, 10), np.float32), 2, 0)
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
