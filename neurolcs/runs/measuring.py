"""Measuring a fitted autoencoder beside PCA, and the words that summaries and reports use for it.

Errors are those of the inputs that the rules see.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from neurolcs.data import spool
from neurolcs.data.table import Table
from neurolcs.estimators.neural.assessment import CodeScores
from neurolcs.estimators.neural.pooling import gather_rows
from neurolcs.estimators.neural.ycsae import YCSAE
from neurolcs.neural.conditions import subspaces
from neurolcs.neural.devices.distributed import Team
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.inputs.columns import Scaling
from neurolcs.neural.inputs.matrix import Matrix, SparseMatrix, gather
from neurolcs.neural.inputs.projection import SparseScaling
from neurolcs.neural.inputs.rows import row_hashes

Floats = NDArray[np.floating[Any]]
HELD_OUT, TRAINING = "held-out rows", "training rows"  #: where errors are measured
JUST_PCA = "transform is just PCA, because no better layout was found for this table"
FEWEST_ROWS = 64  #: in a sample, however wide the table is
_PCA_CELLS = 2**24  # that PCA is fitted to: more are fairer to it, and take more memory
_GATHERED_ROWS = 2**16  # the same, where ranks must send them
_MOST_TESTED = 2048  # training rows that are measured if the fit held none out


@dataclass(frozen=True)
class Pca:
    """The plane that `subspaces.pca` finds, for NumPy rows. A gap counts as its column's mean."""

    centre: Floats  #: (D,)
    axes: Floats  #: (count, D), or fewer if the rows have fewer dimensions

    @classmethod
    def of(cls, rows: Floats, count: int) -> Self:
        n_observed = np.maximum((~np.isnan(rows)).sum(0), 1)
        centre = (np.nansum(rows, 0, np.float64) / n_observed).astype(rows.dtype)
        offsets = np.nan_to_num(rows - centre, copy=False)
        x, draws = torch.from_numpy(offsets).float(), Draws(0, torch.device("cpu"))
        return cls(centre, subspaces.pca(x, min(count, *rows.shape), draws)[0].axes[0].numpy())

    def transform(self, rows: Floats) -> Floats:
        return np.nan_to_num(rows - self.centre) @ self.axes.T

    def reconstruct(self, rows: Floats) -> Floats:
        return self.centre + self.transform(rows) @ self.axes


def rival_of(model: YCSAE, inputs: Floats) -> Pca:
    """The PCA that `model` is compared with. One more component pays for the rule's index."""
    return Pca.of(inputs, model.n_components + 1)


def inputs_of(scaling: Scaling, table: Table, places: Any = slice(None)) -> Floats:
    """(n, D): some rows of `table`, dense and scaled, with NaN for gaps."""
    matrix = (SparseMatrix if isinstance(scaling, SparseScaling) else Matrix)(table.values)
    places = np.arange(matrix.n_rows)[places]
    parts = (places[part] for part in spool.blocks(len(places), matrix.row_size))
    return gather((scaling.apply(matrix.values(part)).numpy() for part in parts), len(places))


def rows_to_measure(
    model: YCSAE, shard: Table, team: Team
) -> tuple[Table, NDArray[np.int64] | None]:
    """The fit's held-out rows among others from all the shards, and their places among those.

    A rank that is alone has the whole table, in which the model knows the places.
    """
    if team.is_alone:
        return shard, None
    counts = team.each(lambda: int(shard.values.shape[0]))
    held_out, total = model.validation_rows(sum(counts)), sum(counts)
    count = min(total, _GATHERED_ROWS, _PCA_CELLS // shard.values.shape[1])
    places = np.union1d(held_out, np.linspace(0, total - 1, count).astype(np.int64))
    return gather_rows(shard, None, places, counts, team)[0], np.searchsorted(places, held_out)


def measure_errors(
    model: YCSAE, table: Table, held_out: NDArray[np.int64] | None = None
) -> dict[str, Any]:
    """The model's mean squared error on the table of its fit, and PCA's on the same rows."""
    scaling, n_rows = model.scaling_, table.values.shape[0]

    def blocks(places: NDArray[np.int64]) -> Iterator[Floats]:
        for part in spool.blocks(len(places), scaling.n_inputs):
            yield inputs_of(scaling, table, places[part]).astype(np.float32)

    held_out = np.sort(model.validation_rows(n_rows) if held_out is None else held_out)
    fitted = np.delete(np.arange(n_rows), held_out)
    fitted = _evenly(fitted, max(FEWEST_ROWS, _PCA_CELLS // scaling.n_inputs))
    pca = rival_of(model, gather(blocks(fitted), len(fitted)))
    if len(held_out):
        # The model's own figure counts a repeated row once, so PCA's must too.
        hashes = np.concatenate([row_hashes(torch.from_numpy(x)) for x in blocks(held_out)])
        tested = np.sort(held_out[np.unique(hashes, return_index=True)[1]])
    else:
        tested = _evenly(fitted, _MOST_TESTED)

    def mean_error(outputs: Floats, x: Floats) -> float:
        return float(np.nansum((outputs - x) ** 2, dtype=float)) / len(tested) / scaling.n_inputs

    if len(held_out):
        error = model.validation_error_
    else:
        outputs = model.decode_values(*model.encode(table.rows(tested)), scaled=True)
        error = scaling.per_input(mean_error(outputs, inputs_of(scaling, table, tested)))
    pca_error = sum(mean_error(pca.reconstruct(x), x) for x in blocks(tested))
    return {
        "error": error,
        "pca_error": scaling.per_input(pca_error),
        "pca_components": len(pca.axes),
        "measured_on": HELD_OUT if len(held_out) else TRAINING,
    }


def label_scores(model: YCSAE, table: Table) -> CodeScores | None:
    """How well the codes predict the table's label, or None if it has too few labels to tell."""
    if table.labels is not None:
        with suppress(ValueError):
            return model.score_codes(table, table.labels)
    return None


def _evenly(places: NDArray[np.int64], most: int) -> NDArray[np.int64]:
    return places[np.linspace(0, len(places) - 1, min(most, len(places))).astype(int)]


def is_just_pca(model: YCSAE) -> bool:
    return model.layout_ == "pca"


def spelled_scores(scores: CodeScores) -> str:
    """As in "accuracy 81.2%, PCA's 74.0%, always guessing the commonest label 61.5%"."""
    is_accuracy = scores["metric"] == "accuracy"
    form, guess = (".1%", "the commonest label") if is_accuracy else ("z.3f", "the mean")
    return (
        f"{scores['metric']} {scores['codes']:{form}}, PCA's {scores['pca']:{form}}, "
        f"always guessing {guess} {scores['guess']:{form}}"
    )
