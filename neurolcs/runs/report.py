"""A run folder in, one HTML page out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neurolcs.data.wording import plain
from neurolcs.files import replacing
from neurolcs.reports.common_sections import (
    columns_section,
    curves_section,
    population_section,
    settings_section,
)
from neurolcs.reports.label_rules_section import label_rules_section
from neurolcs.reports.page import SIGNATURE, Page
from neurolcs.runs.folder import SETTINGS_FILE
from neurolcs.runs.reading import open_run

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
    # Each family's part is imported here, so that a report loads only its own family.
    if kind == "YCSAE":
        from neurolcs.runs.autoencoder_report import add_autoencoder

        add_autoencoder(page, saved, data, label, ignore, options or {})
    elif label or ignore or options:
        raise ValueError(f"{run} holds a {kind}, and only a YCSAE's report reads a table")
    elif kind in ("MCSL", "YCSL"):
        from neurolcs.runs.maze_report import add_world_model

        add_world_model(page, saved, data)
    elif data is not None:
        raise ValueError(f"{run} holds a {kind}, whose report takes no --data")
    elif kind in ("LCSClassifier", "LCSRegressor"):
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
