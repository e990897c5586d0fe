"""Reading back whatever a run folder holds, finished or not."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neurolcs.estimators.loading import MODEL_FILE, load
from neurolcs.runs.folder import CHECKPOINT_FILE, finish_replacing, read_settings
from neurolcs.runs.source import read_source
from neurolcs.tracking.tracker import METRICS_FILE, read_metrics


@dataclass
class SavedRun:
    """A model on the CPU, and the records beside it."""

    model: Any
    folder: Path | None  #: None for a model file that belongs to no run
    finished: bool
    notes: list[str] = field(default_factory=list)  #: what was found amiss in reading

    def settings(self) -> dict[str, Any]:
        """The command's record of the run, or {} if there is none of this model."""
        recorded = (self.folder and read_settings(self.folder)) or {}
        return recorded if recorded.get("model") == type(self.model).__name__ else {}

    def record(self, name: str) -> dict[str, Any]:
        """The content of one of the run's JSON files, or {}."""
        if self.folder is None or not self.settings() or not (self.folder / name).exists():
            return {}
        try:
            return dict(json.loads((self.folder / name).read_bytes()))
        except (TypeError, ValueError):
            self.notes.append(f"{name} is damaged, and was left out.")
            return {}

    def source(self) -> dict[str, Any]:
        """Where the run's data was and how it was read, or {}."""
        try:
            return read_source(self.folder) if self.folder and self.settings() else {}
        except ValueError as error:
            self.notes.append(f"{error}. It was left out.")
            return {}

    def log(self) -> list[dict[str, float]]:
        """The metrics up to the model's step. Of several fits' logs, those that end there."""
        if self.folder is None:
            return []
        later = [path.parent for path in self.folder.glob(f"fit-[0-9]*/{METRICS_FILE}")]
        folders = [self.folder, *sorted(later, key=lambda path: (len(path.name), path.name))]
        steps = self.model.n_steps_
        try:
            logs = {folder: read_metrics(folder) for folder in reversed(folders)}
            ends = {
                folder: record["step"]
                for folder, log in logs.items()
                for record in log
                if not _is_of_layout(record)
            }
            chosen = min(ends, key=lambda folder: abs(ends[folder] - steps), default=self.folder)
            log = [r for r in logs[chosen] if r["step"] <= steps or _is_of_layout(r)]
        except (KeyError, TypeError, ValueError):
            self.notes.append(f"{METRICS_FILE} is damaged, so there are no curves.")
            return []
        if len(ends) > 1:
            self.notes.append(
                f"{len(ends)} fits logged to this folder. The curves are from "
                f"{(chosen / METRICS_FILE).relative_to(self.folder)}, the latest log that ends "
                "nearest to the model's step."
            )
        return log


def _is_of_layout(record: dict[str, float]) -> bool:
    """Whether it is a step of the layout, which is numbered on past the model's last step."""
    return any(name.startswith("layout/") for name in record)


def folder_of(run: Path) -> Path | None:
    """`run` if it is a folder, or the one whose own model or checkpoint it is."""
    if run.is_dir():
        return run
    return run.parent if run.name in (MODEL_FILE, CHECKPOINT_FILE) else None


def open_run(run: Path) -> SavedRun:
    """The run in a folder, from its checkpoint if it has not finished; or a lone model file."""
    if not run.exists():
        raise ValueError(f"{run} does not exist")
    if folder := folder_of(run):
        finish_replacing(folder)
    if not run.is_dir():
        return SavedRun(load(run, "cpu"), folder, run.name != CHECKPOINT_FILE)
    for name in (MODEL_FILE, CHECKPOINT_FILE, MODEL_FILE):  # a run may finish as it is opened
        try:
            return SavedRun(load(run / name, "cpu"), run, name == MODEL_FILE)
        except FileNotFoundError:
            continue
    if read_settings(run) is not None:
        raise ValueError(f"the run in {run} has saved no model or checkpoint yet")
    if (run / METRICS_FILE).exists():
        raise ValueError(f"{run} has a log but no model: save one there as {MODEL_FILE}")
    inner = min(run.glob(f"*/{MODEL_FILE}"), default=None)
    hint = f", but {inner.parent} has" if inner else ""
    raise ValueError(f"{run} is not a run folder: it has no {MODEL_FILE}{hint}")
