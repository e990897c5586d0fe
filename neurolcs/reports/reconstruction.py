"""A sample of a table, passed through an autoencoder and through PCA."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.extmath import randomized_svd

from neurolcs.data.table import Table
from neurolcs.reports.coverage import Floats
from neurolcs.reports.text import LITERAL

if TYPE_CHECKING:
    from neurolcs.estimators.neural.ycsae import YCSAE

_DECADES = 8  # that a histogram spans at most
_SINGLE_REACH = 1000  # units; within it, float32 rounds by under 0.0001 of a unit


@dataclass(frozen=True)
class Sample:
    """n rows of a table that has `n_rows`."""

    table: Table
    places: NDArray[np.int64]  #: (n,) where they are in the whole table, from 0
    n_rows: int


@dataclass(frozen=True)
class Reconstruction:
    """The dictionaries have an entry for "YCSAE" and one for "PCA"."""

    sample: Sample
    rows: Floats  #: (n, I)
    winners: NDArray[np.int64]  #: (n,)
    points: dict[str, Floats]  #: (n, H)
    outputs: dict[str, Floats]  #: (n, I)
    errors: dict[str, Floats]  #: (n,) in scaled units, over the observed cells; NaN if none is
    pca_components: int  #: behind PCA's outputs: one more than H, for the rule's index

    @classmethod
    def of(cls, model: "YCSAE", sample: Sample, features: Any) -> Self:
        """`features` are the sample's values, in the form that `model` takes."""
        rows = sample.table.values.astype(float)
        if model.algorithm == "paper" and (np.abs(rows) < _SINGLE_REACH * model.unit_).all():
            features = features.astype(np.float32)  # every rule decodes every row, so it pays
        winners, code = model.encode(features)
        observed, scaled = ~np.isnan(rows), (rows - model.offset_) / model.unit_
        centre = np.nansum(scaled, 0) / np.maximum(observed.sum(0), 1)
        offsets = np.nan_to_num(scaled - centre)
        axes = principal_axes(offsets, model.n_components + 1)
        scores = offsets @ axes.T
        points = {"YCSAE": model.transform(features), "PCA": scores[:, : model.n_components]}
        outputs = {
            "YCSAE": model.decode(winners, code),
            "PCA": (centre + scores @ axes) * model.unit_ + model.offset_,
        }
        cells = np.where(observed.any(1), observed.sum(1), np.nan)
        errors = {
            name: np.nansum(((output - rows) / model.unit_) ** 2, 1) / cells
            for name, output in outputs.items()
        }
        return cls(sample, rows, winners, points, outputs, errors, len(axes))

    def mean_error(self, method: str, rows: Any = slice(None)) -> float:
        return float(pd.Series(self.errors[method][rows]).mean())


def largest(values: Floats, count: int) -> list[int]:
    """The places of the largest `values` above zero."""
    return [int(i) for i in np.argsort(-values, stable=True)[:count] if values[i] > 0]


def principal_axes(offsets: Floats, count: int) -> Floats:
    """Up to `count` rows, (count, I): the directions in which centred rows vary most."""
    return randomized_svd(offsets, min(count, *offsets.shape), n_iter=4, random_state=0)[2]


def plot_errors(axes: Axes, errors: Mapping[str, ArrayLike]) -> None:
    """A histogram of each named method's errors, (n,), on a logarithmic axis."""
    columns = {name: np.asarray(values, float) for name, values in errors.items()}
    columns = {name: values[np.isfinite(values)] for name, values in columns.items()}
    pooled = np.concatenate(list(columns.values()))
    high = 1.01 * pooled.max(initial=0) or 1.0
    low = np.clip(pooled.min(initial=high), high / 10**_DECADES, high / 100)
    edges = np.geomspace(low, high, 41)
    counts = [np.histogram(values.clip(low), edges)[0] for values in columns.values()]
    steps = [axes.stairs(heights, edges, fill=True, alpha=0.6) for heights in counts]
    axes.set(xscale="log", xlabel="a row's mean squared error", ylabel="rows")
    axes.minorticks_off()
    for text in axes.legend(steps, list(columns), frameon=False).get_texts():
        text.set(**LITERAL)
