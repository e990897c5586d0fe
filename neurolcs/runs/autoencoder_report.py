"""The part of a report that is about YCSAE, and the table that it learnt."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from neurolcs.data.columns import used
from neurolcs.data.names import counted
from neurolcs.data.wording import number, plain
from neurolcs.estimators.neural.ycsae import YCSAE
from neurolcs.neural.inputs.matrix import Matrix
from neurolcs.reports.common_sections import columns_section
from neurolcs.reports.curves import pulled_in
from neurolcs.reports.embedding_section import embedding_section
from neurolcs.reports.errors_section import errors_section
from neurolcs.reports.label_rules_section import label_rules_section
from neurolcs.reports.page import Page
from neurolcs.reports.patches import patches_section
from neurolcs.reports.reconstruction import Reconstruction, Sample
from neurolcs.reports.rules_section import rules_section
from neurolcs.runs.applying import options_for
from neurolcs.runs.folder import SUMMARY_FILE
from neurolcs.runs.measuring import (
    HELD_OUT,
    JUST_PCA,
    Floats,
    Pca,
    inputs_of,
    is_just_pca,
    label_scores,
    rival_of,
    spelled_scores,
)
from neurolcs.runs.reading import SavedRun
from neurolcs.runs.sampling import read_sample


def add_autoencoder(
    page: Page,
    saved: SavedRun,
    data: Path | None,
    label: str | None,
    ignore: Sequence[str],
    options: dict[str, Any],
) -> None:
    """`data` is a table in place of the run's. The others are laid over the way to read it."""
    model, source = saved.model.set_params(output="embedding"), saved.source()
    recorded = saved.folder / source["path"] if saved.folder and "path" in source else None
    path, seen = data or recorded, None
    source["ignore"] = [*source.get("ignore", ()), *ignore]
    features = counted(len(used(model.columns_)), "column")
    page.facts["Reduces"] = f"{features} to {model.n_components:,}"
    advice = "Pass --data for the embedding, the worst rows and PCA."
    if path is None:
        page.notes.append(f"Nothing records where the table is. {advice}")
    elif data is None and not (path.is_file() or path.is_dir()):
        page.notes.append(f"The table is no longer at {path}. {advice}")
    else:
        try:
            # A folder's columns are judged afresh, so it needs the options that chose them too.
            chosen = source.get("options", {}) | options
            if not path.is_dir():
                chosen = options_for(model, source, path, [], options)
            reading = source | {"options": chosen}
            sample, doubts = read_sample(model, reading, path, saved.settings().get("data"), label)
            seen = _reconstruct(model, sample)
        except (OSError, ValueError) as error:
            if data or label or ignore or options:
                raise
            page.notes.append(f"The run's table can no longer be read ({error}). {advice}")
        else:
            page.notes += doubts
            model.image_shape = model.image_shape or sample.table.image_shape
            page.facts |= _table_facts(path, seen)
    page.facts = _verdict(saved, seen, has_other_label=bool(label)) | page.facts
    if not saved.finished and seen is not None and is_just_pca(model):
        page.notes.append("The embedding is PCA's until the fit ends and lays it out.")
    page.sections += [embedding_section(model, seen)] if seen is not None else []
    page.sections += [] if model.patches_ is None else [patches_section(model)]
    for target in range(model.n_targets_):
        title = f"Rules for target {target}" if model.n_targets_ > 1 else "Rules for the label"
        with suppress(ValueError):  # it had no labels
            page.sections.append(label_rules_section(model.describe_label_rules(target), title))
    if seen is not None:
        page.sections += [rules_section(model, seen), errors_section(model, seen)]
    elif model.niche_models_ is not None:
        page.sections.append(rules_section(model, None))
    page.sections.append(columns_section(model.columns_))


def _verdict(
    saved: SavedRun, seen: Reconstruction | None, *, has_other_label: bool
) -> dict[str, object]:
    """The facts that tell whether the model is any good."""
    model, summary = saved.model, saved.record(SUMMARY_FILE)
    facts: dict[str, object] = {}
    if summary.get("measured_on") == HELD_OUT and summary["steps"] == model.n_steps_:
        errors = f"{number(summary['error'])}, and PCA's {number(summary['pca_error'])}"
        facts["Error on held-out rows"] = errors
    elif not summary and model.validation_fraction and getattr(model, "validation_error_", 0):
        facts["Error on held-out rows"] = number(model.validation_error_)
    scores = None if has_other_label else model.code_scores_
    if scores is None and seen is not None:
        scores = label_scores(model, seen.sample.table)
    if scores is not None:
        facts["Held-out labels, predicted from the codes"] = spelled_scores(scores)
    if saved.finished and is_just_pca(model):
        facts["Codes"] = JUST_PCA
    return facts


def _table_facts(path: Path, seen: Reconstruction) -> dict[str, str]:
    rows = counted(seen.sample.n_rows, "row")
    if len(seen.rows) < seen.sample.n_rows:
        rows = f"a sample of {len(seen.rows):,} of {rows}"
    errors = f"{number(seen.mean_error('YCSAE'))}, and PCA's {number(seen.mean_error('PCA'))}"
    return {"Table": f"{plain(path.name, 60)}, {rows}", "Error on these rows": errors}


def _reconstruct(model: YCSAE, sample: Sample) -> Reconstruction:
    """Pass the sample through the model, and through PCA."""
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
