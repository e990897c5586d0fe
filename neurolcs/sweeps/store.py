"""A sweep's folder: which runs in it are finished, and how one arrives."""

import io
import json
import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from neurolcs.estimators.loading import MODEL_FILE
from neurolcs.files import PARTIAL_PREFIX, write_json
from neurolcs.runs.folder import claim, read_settings, unused_folder
from neurolcs.sweeps.plan import Run
from neurolcs.sweeps.work import Finished

RECORD_FILE = "sweep.json"
_SETTINGS = {"model": "sweep"}
_LONGEST_NAME = 80


@dataclass(frozen=True)
class Stored:
    folder: Path
    figures: dict[str, float]


@contextmanager
def claim_sweep(folder: Path) -> Iterator[dict[str, Stored]]:
    """Hold `folder` for one sweep, and yield the finished runs in it by their keys."""
    if read_settings(folder) not in (None, _SETTINGS):
        raise ValueError(f"{folder} holds a single run, not a sweep: choose another --out")
    with claim(folder, _SETTINGS, resume=True):
        yield dict(_finished(folder))


def store(folder: Path, run: Run, result: Finished) -> Stored:
    """Unpack a run's files. Its folder appears whole or not at all, and replaces no other."""
    arriving = folder / f"{PARTIAL_PREFIX}run"
    shutil.rmtree(arriving, ignore_errors=True)
    with zipfile.ZipFile(io.BytesIO(result.archive)) as archive:
        archive.extractall(arriving)
    record = {"key": run.key, "figures": result.figures, "contents": _contents(arriving)}
    write_json(arriving / RECORD_FILE, record)
    place = re.sub(r"[^\w=,.+-]+", "_", str(run.point).replace(", ", ","), flags=re.ASCII)
    name = f"{place[:_LONGEST_NAME]},seed={run.seed}-{run.key[:8]}".removeprefix(",")
    return Stored(arriving.rename(unused_folder(folder / name)), result.figures)


def _finished(folder: Path) -> Iterator[tuple[str, Stored]]:
    for path in sorted(folder.glob(f"[!.]*/{RECORD_FILE}")):
        try:
            record = json.loads(path.read_text())
            if record["contents"] == _contents(path.parent):
                yield record["key"], Stored(path.parent, dict(record["figures"]))
        except (OSError, KeyError, TypeError, ValueError):
            continue  # damaged, so it is run again


def _contents(folder: Path) -> dict[str, object]:
    """Enough to notice a model that was deleted, cut short, or fitted anew with other settings."""
    return {"settings": read_settings(folder), "model": (folder / MODEL_FILE).stat().st_size}
