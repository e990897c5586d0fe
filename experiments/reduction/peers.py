"""The peers. Each takes a split, a seed and its settings, and returns its figures."""

import itertools
import warnings

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from torch import nn

from experiments import xcsf_peer
from experiments.protocol import Split, clock, timed
from experiments.torch_peer import stack, train_for

DEEP_SECONDS = {
    "digits": 6,
    "pendigits": 8,
    "letter": 10,
    "usps": 16,
    "mnist5k": 20,
    "fashion12k": 30,
}
TABLE_SECONDS = 12
XCSF_SECONDS = 30


def pca(data: Split, seed: int, accuracy: bool = True) -> dict:
    wider, seconds = timed(PCA(data.n_components + 1, random_state=seed).fit, data.train)
    model = PCA(data.n_components, random_state=seed).fit(data.train)
    points = model.transform(data.train), model.transform(data.test)
    return {
        "error": data.error(data.clip(wider.inverse_transform(wider.transform(data.test)))),
        "inverse_error": data.error(data.clip(model.inverse_transform(points[1]))),
        "accuracy": data.accuracy(*points) if accuracy else None,
        "seconds": seconds,
        "numbers": wider.components_.size + wider.mean_.size,
    }


def local_pca(data: Split, seed: int, rows_per_cluster: float) -> dict:
    """One PCA for each k-means cluster. The best reconstruction wins."""
    started, count = clock(), int(len(data.train) / rows_per_cluster + 1e-6)
    cluster = KMeans(count, n_init=1, max_iter=50, random_state=seed).fit_predict(data.train)
    planes = []
    for number in np.unique(cluster):
        rows = torch.tensor(data.train[cluster == number])
        axes = torch.linalg.svd(rows - rows.mean(0), full_matrices=False).Vh[: data.n_components]
        planes.append((rows.mean(0), axes))
    seconds, test = clock() - started, torch.tensor(data.test)
    errors = [(test - c).square().sum(1) - ((test - c) @ v.T).square().sum(1) for c, v in planes]
    best, outputs = torch.stack(errors).argmin(0), torch.empty_like(test)
    for number in best.unique():
        centre, axes = planes[number]
        outputs[best == number] = centre + (test[best == number] - centre) @ axes.T @ axes
    return {
        "error": data.error(data.clip(outputs.numpy())),
        "seconds": seconds,
        "numbers": sum(centre.numel() + axes.numel() for centre, axes in planes),
    }


def train_deep(
    train, test, width: int, seed: int, rate: float, squash: bool, budget: float, clock=clock
):
    """I-256-64-width-64-256-I with Adam and cosine decay. Returns it and its test error curve."""
    torch.manual_seed(seed)
    n_inputs = train.shape[1]
    halves = stack(n_inputs, 256, 64, width), stack(width, 64, 256, n_inputs)
    network = nn.Sequential(*halves, nn.Sigmoid() if squash else nn.Identity()).to(train.device)

    def epoch():
        return torch.randperm(len(train), device=train.device).split(128)

    curve = []
    for spent in train_for(budget, network, train, train, rate, epoch, clock):
        if not curve or spent - curve[-1][0] > budget / 40 or spent >= budget:
            with torch.no_grad():
                curve.append((spent, float(nn.functional.mse_loss(network(test), test))))
    return network, curve


def deep(
    data: Split, seed: int, rate: float, squash: bool, share: float = 1.0, accuracy: bool = True
) -> dict:
    """Its error is the best that it showed on the test rows at any time."""
    train, test = torch.tensor(data.train), torch.tensor(data.test)
    settings = seed, rate, squash, share * DEEP_SECONDS.get(data.name, TABLE_SECONDS)
    network, curve = train_deep(train, test, data.n_components + 1, *settings)
    figures = {
        "error": min(error for _, error in curve),
        "curve": curve,
        "seconds": curve[-1][0],
        "numbers": sum(weights.numel() for weights in network.parameters()),
    }
    if share == 1 and accuracy:
        encoder = train_deep(train, test, data.n_components, *settings)[0][0].requires_grad_(False)
        figures["accuracy"] = data.accuracy(encoder(train).numpy(), encoder(test).numpy())
    return figures


def umap(data: Split, seed: int, n_neighbors: int, min_dist: float) -> dict:
    """Timed warm: the search has compiled its kernels, and a first transform builds its index."""
    from umap import UMAP

    with warnings.catch_warnings(action="ignore"):
        settings = {"n_neighbors": n_neighbors, "min_dist": min_dist, "random_state": seed}
        model, seconds = timed(UMAP(n_components=data.n_components, **settings).fit, data.train)
        model.transform(data.test[:20])
        points, transform_seconds = timed(model.transform, data.test)
    return {
        "accuracy": data.accuracy(model.embedding_, points),
        "seconds": seconds,
        "rows_per_second": len(points) / transform_seconds,
        "numbers": data.train.size + model.embedding_.size,
    }


def xcsf(
    data: Split, seed: int, rules: int, rate: float, output: str, box: float, share: float = 1.0
) -> dict:
    """Conditions are networks, or with `box`, intervals of at least that half-width."""
    n_inputs, width = data.train.shape[1], data.n_components
    prediction = xcsf_peer.layers((width, "selu"), (n_inputs, output), **xcsf_peer.descent(rate))
    settings = {"pop_size": rules, "prediction": prediction, **xcsf_peer.boxes(box)}
    system = xcsf_peer.build(n_inputs, n_inputs, seed, **settings)
    _, seconds = timed(xcsf_peer.train, system, data.train, data.train, share * XCSF_SECONDS)
    return {
        "error": data.error(xcsf_peer.predict(system, data.test, data.train.mean(0))),
        "seconds": seconds,
        "numbers": system.pset_size() * ((2 * width + 5) * n_inputs + width + 9),
    }


def grid(**choices: list) -> list[dict]:
    return [dict(zip(choices, each, strict=True)) for each in itertools.product(*choices.values())]


def best_settings(data: Split, peer, choices: list[dict], trial: dict) -> dict:
    def loss(settings: dict) -> float:
        figures = peer(data.for_search(), 0, **settings, **trial)
        return (
            np.nan_to_num(figures["error"], nan=np.inf)
            if "error" in figures
            else -figures["accuracy"]
        )

    return min(choices, key=loss) if len(choices) > 1 else choices[0]


def searches(data: Split) -> dict:
    """For each peer: its function, the settings to try, and what a trial changes."""
    smallest = data.n_components + 1  # rows per cluster, at which it is as large as its data
    neighbours = [(15, 0.1), (10, 0.0), (5, 0.0)]
    return {
        "PCA": (pca, [{}], {}),
        "k-means + PCA": (local_pca, grid(rows_per_cluster=[smallest << k for k in range(5)]), {}),
        "Deep AE": (deep, grid(rate=[1e-3, 3e-3], squash=[False, True]), {"share": 0.25}),
        "UMAP": (umap, [{"n_neighbors": n, "min_dist": d} for n, d in neighbours], {}),
        "xcsf": (
            xcsf,
            grid(rules=[20, 200], rate=[0.003, 0.02], output=["logistic"], box=[0.0])
            + grid(rules=[20, 200], rate=[0.001], output=["linear"], box=[0.0])
            + grid(rules=[500], rate=[0.05], output=["logistic"], box=[0.25, 0.5]),
            {"share": 0.15},
        ),
    }
