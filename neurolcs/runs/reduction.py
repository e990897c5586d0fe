"""A run of YCSAE on a table: train, log, save, and compare with PCA."""

import json
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse

from neurolcs.data import spool
from neurolcs.data.table import Table
from neurolcs.estimators.base import Callback
from neurolcs.estimators.neural.ycsae import YCSAE
from neurolcs.files import write_json
from neurolcs.neural.devices.distributed import ALONE, Team
from neurolcs.runs.folder import SOURCE_FILE, SUMMARY_FILE, claim
from neurolcs.runs.measuring import label_scores, measure_errors, rows_to_measure
from neurolcs.runs.training import train


def run_reduction(
    table: Table,
    model: YCSAE,
    folder: Path,
    source: dict[str, Any],
    *,
    resume: bool = False,
    overwrite: bool = False,
    on_progress: Callback | None = None,
    team: Team = ALONE,
) -> tuple[YCSAE, dict[str, Any]]:
    """Fill `folder`, and return the trained model and the summary that is written there.

    `source` says where the table came from and how it was read. It is kept for later commands.
    With a `team`, `table` is this rank's shard, and only the first rank touches the folder.
    """
    model.check_parameters(table.values.shape[1])  # before the folder is touched
    if model.supervised and table.labels is None:
        raise ValueError("--supervised needs --label, the column that holds the labels")
    digests = team.each(lambda: table_digest(table, model.supervised))
    settings: dict[str, Any] = {} if team.is_alone else {"processes": team.size}
    settings |= {"model": "YCSAE", "data": " ".join(digests), **model.settings()}
    with ExitStack() as stack:
        claimed = claim(folder, settings, resume=resume, overwrite=overwrite)
        workplace = team.first(lambda: stack.enter_context(claimed))
        team.first(lambda: write_json(workplace / SOURCE_FILE, source))
        model = train(workplace, model, table, table.labels, on_progress=on_progress, team=team)
        measured = rows_to_measure(model, table, team if len(set(digests)) > 1 else ALONE)
        return model, team.first(lambda: _summarise(workplace, model, *measured))


def _summarise(
    folder: Path, model: YCSAE, table: Table, held_out: NDArray[np.int64] | None
) -> dict[str, Any]:
    summary = {
        "rules": model.n_rules_,
        "steps": model.n_steps_,
        **measure_errors(model, table, held_out),
        "layout": model.layout_,
        "label_scores": model.code_scores_ or label_scores(model, table),
    }
    write_json(folder / SUMMARY_FILE, summary)
    return summary


def table_digest(table: Table, with_labels: bool) -> str:
    """A digest of the features. That of a dense table of numbers is as release 0.1.0 wrote it."""
    digest, values = sha256(json.dumps(table.feature_names).encode()), table.values
    if kinds := [(c.name, c.kind, c.levels) for c in table.features if c.kind != "number"]:
        digest.update(json.dumps(kinds).encode())
    if issparse(values):
        for part in (values.indptr.astype(np.int64), values.indices.astype(np.int64), values.data):
            digest.update(np.ascontiguousarray(part).data)
    else:
        for rows in spool.blocks(*values.shape):
            digest.update(np.ascontiguousarray(values[rows]).data)
    if with_labels and table.labels is not None:
        digest.update(pd.factorize(table.labels)[0].data)
    return digest.hexdigest()


def predates_kinds(settings: dict[str, Any] | None) -> bool:
    """Whether these are the settings of a fit by release 0.1.0, which used only plain numbers."""
    return settings is not None and "column_kinds" not in settings
