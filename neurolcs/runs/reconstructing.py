"""Passing a sample of a table through an autoencoder and through PCA, for a report."""

import numpy as np
import torch

from neurolcs.estimators.neural.ycsae import YCSAE
from neurolcs.neural.inputs.matrix import Matrix
from neurolcs.reports.embedding import pulled_in
from neurolcs.reports.reconstruction import Reconstruction, Sample
from neurolcs.runs.measuring import Floats, Pca, inputs_of, rival_of


def reconstruct(model: YCSAE, sample: Sample) -> Reconstruction:
    table, scaling = sample.table, model.scaling_
    rows, inputs = Matrix(table.values).read(slice(None)), inputs_of(scaling, table)
    winners, code = model.encode(table)
    pca = rival_of(model, inputs)
    points = {
        "YCSAE": model.transform(table),
        "PCA": pca.transform(inputs)[:, : model.n_components],
    }
    scaled = {
        "YCSAE": model.decode_values(winners, code, scaled=True),
        "PCA": pca.reconstruct(inputs),
    }
    inputs = scaling.unprojected(torch.tensor(rows)).numpy()
    lifted = {name: scaling.lift(torch.from_numpy(part)).numpy() for name, part in scaled.items()}
    squares = {name: np.nan_to_num(part - inputs) ** 2 for name, part in lifted.items()}
    n_observed = (~np.isnan(inputs)).sum(1)
    n_observed = np.where(np.isnan(rows).all(1) | (n_observed == 0), np.nan, n_observed)
    misses = torch.zeros(rows.shape, dtype=torch.float64)  # a category has an input for each level
    misses.index_add_(1, scaling.owners, torch.from_numpy(squares["YCSAE"]))
    return Reconstruction(
        sample,
        rows,
        winners,
        points,
        planes={name: _plane(part) for name, part in points.items()},
        outputs={name: scaling.undo(torch.from_numpy(x)).numpy() for name, x in scaled.items()},
        errors={name: part.sum(1) / n_observed for name, part in squares.items()},
        misses=np.where(np.isnan(rows), 0, misses.numpy()),
        pca_components=len(pca.axes),
    )


def _plane(points: Floats) -> Floats:
    """The plane in which the bulk of `points` varies most, whatever the outliers do."""
    return points if points.shape[1] <= 2 else Pca.of(pulled_in(points), 2).transform(points)
