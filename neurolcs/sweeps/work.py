"""What a worker does: one run in a folder of its own, whose files it sends back."""

import io
import tempfile
import time
import traceback
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import neurolcs
from neurolcs.envs.maze import Maze
from neurolcs.runs.maze import run_maze
from neurolcs.runs.reduction import run_reduction
from neurolcs.sweeps.gpus import own_device
from neurolcs.sweeps.sources import Bits, Source


@dataclass(frozen=True)
class Finished:
    figures: dict[str, float]  #: the numbers in the run's summary, and its seconds
    archive: bytes  #: the run folder, as a zip file


@dataclass(frozen=True)
class Failed:
    reason: str  #: on one line
    details: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
        reason = " ".join(f"{kind}{error}".split())
        return cls(reason.removesuffix(":"), "".join(traceback.format_exception(error)))


def perform(
    model: Any, n_steps: int | None, source: Source, device: str, version: str
) -> Finished | Failed:
    """Train `model` as `neurolcs fit` or `neurolcs maze` would, with no file of the sender's."""
    try:
        if version != neurolcs.__version__:
            raise ValueError(f"its worker has neurolcs {neurolcs.__version__}, not {version}")
        with tempfile.TemporaryDirectory(prefix="neurolcs-run-") as folder:
            started = time.perf_counter()
            summary = _run(model, n_steps, source, device, Path(folder))
            summary["seconds"] = time.perf_counter() - started
            numbers = {name: v for name, v in summary.items() if isinstance(v, int | float)}
            figures = {name.replace(" ", "_"): value for name, value in numbers.items()}
            return Finished(figures, _pack(Path(folder)))
    except Exception as error:  # sent as text, since not every exception can be pickled
        return Failed.of(error)


def _run(model: Any, n_steps: Any, source: Source, device: str, folder: Path) -> dict[str, Any]:
    content = source.content
    if isinstance(content, Maze):
        own = Maze(content.layout)  # the source is shared by a worker's threads
        return run_maze(own, model, n_steps, folder)[1]
    model.set_params(device=own_device() if device == "auto" else device)
    table = content.table(model.random_state) if isinstance(content, Bits) else content
    summary = run_reduction(table, model, folder, source.origin)[1]
    if scores := summary["label_scores"]:
        summary |= {"label_score": scores["codes"], "pca_label_score": scores["pca"]}
    return summary


def _pack(folder: Path) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
        for path in folder.rglob("[!.]*"):
            archive.write(path, path.relative_to(folder))
    return packed.getvalue()
