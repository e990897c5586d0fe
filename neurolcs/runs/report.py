"""A run folder in, one HTML page out."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from neurolcs.data.columns import used
from neurolcs.data.names import counted
from neurolcs.data.wording import number, plain
from neurolcs.estimators.neural.supervised import SupervisedModel
from neurolcs.estimators.neural.ycsae import YCSAE
from neurolcs.files import replacing
from neurolcs.reports.columns_section import columns_section
from neurolcs.reports.common_sections import curves_section, population_section, settings_section
from neurolcs.reports.embedding_section import embedding_section
from neurolcs.reports.errors_section import errors_section
from neurolcs.reports.label_rules_section import label_rules_section
from neurolcs.reports.page import SIGNATURE, Page
from neurolcs.reports.patches import patches_section
from neurolcs.reports.reconstruction import Reconstruction
from neurolcs.reports.rules_section import rules_section
from neurolcs.runs.applying import options_for
from neurolcs.runs.folder import SETTINGS_FILE, SUMMARY_FILE
from neurolcs.runs.measuring import HELD_OUT, label_scores
from neurolcs.runs.reading import SavedRun, open_run
from neurolcs.runs.reconstructing import reconstruct
from neurolcs.runs.sampling import read_sample
from neurolcs.runs.verdict import JUST_PCA, is_just_pca, spelled_scores

REPORT_FILE = "report.html"


def write_report(
    run: Path,
    out: Path | None = None,
    *,
    data: Path | None = None,
    label: str | None = None,
    ignore: Sequence[str] = (),
    options: dict[str, Any] | None = None,
) -> tuple[Path, list[str]]:
    """Write the page for a run folder or model file. Returns its path, and its notes.

    `data` is the table or the maze, in place of the one that the run recorded. `label`,
    `ignore` and `options` are laid over the recorded way to read a table.
    """
    saved = open_run(run)
    out = out or (saved.folder / REPORT_FILE if saved.folder else run.with_suffix(".html"))
    _check_target(out)
    model, kind = saved.model, type(saved.model).__name__
    name = (saved.folder or run).resolve().name
    page = Page(f"{plain(name, 80)}: {kind}", notes=saved.notes)
    if not saved.finished:
        page.notes.append(
            f"This run has not finished: this is its checkpoint at step {model.n_steps_:,}."
        )
    rules, settings = model.describe_rules(), model.settings()
    settings["device"] = saved.settings().get("device", "not recorded")  # loading replaced it
    page.facts = {"Rules": f"{len(rules):,}", "Steps": f"{model.n_steps_:,}"}
    if isinstance(model, YCSAE):
        _add_autoencoder(page, saved, data, label, ignore, options or {})
    elif label or ignore or options:
        raise ValueError(f"{run} holds a {kind}, and only a YCSAE's report reads a table")
    elif kind in ("MCSL", "YCSL"):
        from neurolcs.runs.maze_report import add_world_model  # which brings Gymnasium and Numba

        add_world_model(page, saved, data)
    elif data is not None:
        raise ValueError(f"{run} holds a {kind}, whose report takes no --data")
    elif isinstance(model, SupervisedModel):
        page.sections += [label_rules_section(rules), columns_section(model.columns_)]
    page.sections += [
        curves_section(saved.log()),
        population_section(rules),
        settings_section(settings | saved.record(SETTINGS_FILE).get("versions", {})),
    ]
    content = page.html().encode(errors="replace")  # a path need not be valid Unicode
    with replacing(out) as partial:
        partial.write_bytes(content)
    return out, page.notes


def _check_target(out: Path) -> None:
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise ValueError(f"--out must name an .html file; got {out}")
    if out.exists():
        with out.open("rb") as file:
            if SIGNATURE.encode() not in file.read(256):
                raise ValueError(f"{out} exists, and is not a report: choose another --out")


def _add_autoencoder(
    page: Page,
    saved: SavedRun,
    data: Path | None,
    label: str | None,
    ignore: Sequence[str],
    options: dict[str, Any],
) -> None:
    model, source = saved.model.set_params(output="embedding"), saved.source()
    recorded = saved.folder / source["path"] if saved.folder and "path" in source else None
    path, seen = data or recorded, None
    source["ignore"] = [*source.get("ignore", ()), *ignore]
    features = counted(len(used(model.columns_)), "column")
    page.facts["Reduces"] = f"{features} to {model.n_components:,}"
    advice = "Pass --data for the embedding, the worst rows and PCA."
    if path is None:
        page.notes.append(f"Nothing records where the table is. {advice}")
    elif data is None and path.is_dir():
        page.notes.append(f"The table is a folder of shards, and a report reads one. {advice}")
    elif data is None and not path.is_file():
        page.notes.append(f"The table is no longer at {path}. {advice}")
    else:
        try:
            reading = source | {"options": options_for(model, source, path, [], options)}
            sample, doubts = read_sample(model, reading, path, saved.settings().get("data"), label)
            seen = reconstruct(model, sample)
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
