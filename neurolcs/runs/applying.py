"""Using a finished run's autoencoder on a file."""

import json
from pathlib import Path
from typing import Any

from neurolcs.data.names import generated
from neurolcs.data.tables import ReadOptions, Table, read_table
from neurolcs.estimators.loading import MODEL_FILE, load
from neurolcs.estimators.neural.ycsae import YCSAE
from neurolcs.runs.folder import CHECKPOINT_FILE, SOURCE_FILE


def open_autoencoder(run: Path, device: str | None = None) -> tuple[YCSAE, dict[str, Any]]:
    """The YCSAE in a run folder or model file, and how its table was read, if that is known."""
    if run.is_dir() and not (run / MODEL_FILE).exists():
        if (run / CHECKPOINT_FILE).exists():
            raise ValueError(f"the run in {run} has not finished: fit it again with --resume")
        raise ValueError(f"{run} is not a run folder: it has no {MODEL_FILE}")
    model = load(run, device)
    if not isinstance(model, YCSAE):
        raise ValueError(f"{run} holds a {type(model).__name__}, and this needs a YCSAE")
    source = (run if run.is_dir() else run.parent) / SOURCE_FILE
    return model, json.loads(source.read_text()) if source.exists() else {}


def read_for(
    model: YCSAE, source: dict[str, Any], path: Path, ignore: list[str], options: ReadOptions
) -> Table:
    """The model's columns in the file `path`: by name if it has names, else by position."""
    features = None
    if hasattr(model, "feature_names_in_"):
        features = list(model.feature_names_in_)
    elif source:
        features = generated(model.n_features_in_)
    label, ignored = source.get("label"), [*source.get("ignore", ()), *ignore]
    return read_table(path, label=label, ignore=ignored, features=features, options=options)
