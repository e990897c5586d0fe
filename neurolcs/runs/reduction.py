"""A run of YCSAE on a table: train, log, save, and compare with PCA."""

import json
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from neurolcs.data.names import generated
from neurolcs.data.table import Table
from neurolcs.estimators.base import Callback
from neurolcs.estimators.neural.ycsae import YCSAE
from neurolcs.files import write_json
from neurolcs.runs.folder import SOURCE_FILE, SUMMARY_FILE, claim
from neurolcs.runs.training import train

_SAMPLE_CELLS = 2**22


def run_reduction(
    table: Table,
    model: YCSAE,
    folder: Path,
    source: dict[str, Any],
    *,
    resume: bool = False,
    overwrite: bool = False,
    on_progress: Callback | None = None,
) -> tuple[YCSAE, dict[str, Any]]:
    """Fill `folder`, and return the trained model and the summary that is written there.

    `source` says where the table came from and how it was read. It is kept for later commands.
    """
    model.check_parameters(table.values.shape[1])  # before the folder is touched
    if model.supervised and table.labels is None:
        raise ValueError("--supervised needs --label, the column that holds the labels")
    settings = {"model": "YCSAE", "data": table_digest(table, model.supervised), **model.settings()}
    with claim(folder, settings, resume=resume, overwrite=overwrite) as workplace:
        write_json(workplace / SOURCE_FILE, source)
        model = train(workplace, model, features_of(table), table.labels, on_progress=on_progress)
        summary = {"rules": model.n_rules_, "steps": model.n_steps_, **_errors(model, table)}
        write_json(workplace / SUMMARY_FILE, summary)
    return model, summary


def features_of(table: Table, model: Any = None) -> Any:
    """The table's values, with their column names if the file has any, or if `model` has."""
    if model is None:
        named = table.feature_names != generated(len(table.feature_names))
    else:
        named = hasattr(model, "feature_names_in_")
    if not named:
        return table.values
    return pd.DataFrame(table.values, columns=table.feature_names, copy=False)


def table_digest(table: Table, with_labels: bool) -> str:
    digest = sha256(json.dumps(table.feature_names).encode())
    size = max(1, 2**20 // table.values.shape[1])
    for start in range(0, len(table.values), size):
        digest.update(np.ascontiguousarray(table.values[start : start + size]).data)
    if with_labels and table.labels is not None:
        digest.update(pd.factorize(table.labels)[0].data)
    return digest.hexdigest()


def _errors(model: YCSAE, table: Table) -> dict[str, Any]:
    """Mean squared errors in the model's units. PCA gets one more number, for the rule's index."""
    n_rows, n_columns = table.values.shape
    evenly = np.unique(np.linspace(0, n_rows - 1, max(64, _SAMPLE_CELLS // n_columns)).astype(int))
    tested = np.empty(0, int) if model.algorithm == "paper" else model.validation_rows(n_rows)
    held_out, fitted = len(tested) > 0, np.setdiff1d(evenly, tested)
    tested = np.sort(tested) if held_out else evenly[:: len(evenly) // 2048 + 1]

    def scaled(rows: Any) -> Any:
        return (rows - model.offset_) / model.unit_

    sample, rows = np.nan_to_num(scaled(table.values[fitted])), scaled(table.values[tested])
    centre, count = sample.mean(0), min(model.n_components + 1, n_columns)
    axes = randomized_svd((sample - centre).astype(np.float32), count, random_state=0)[2]
    offsets = np.nan_to_num(rows - centre)
    pca = np.nansum((centre + offsets @ axes.T @ axes - rows) ** 2) / rows.size
    if held_out:
        error = model.validation_error_
    else:
        features = features_of(replace(table, values=table.values[tested]), model)
        outputs = model.decode(*model.encode(features))
        error = np.nansum((scaled(outputs) - rows) ** 2) / rows.size
    return {
        "error": float(error),
        "pca_error": float(pca),
        "pca_components": count,
        "measured_on": "held-out rows" if held_out else "training rows",
    }
