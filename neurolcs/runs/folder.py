"""A run folder: claimed by one process, and never overwritten by accident.

A run that replaces another works in a hidden subfolder, so the old run stays whole. When it has
finished, one rename marks the subfolder as ready, and its files then move up. A process that
dies among those moves leaves the mark, and the next command on the folder completes them.
"""

import json
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from itertools import count
from pathlib import Path
from shutil import rmtree
from typing import Any

from filelock import FileLock, Timeout

from neurolcs import __version__
from neurolcs.estimators.loading import MODEL_FILE
from neurolcs.files import PARTIAL_PREFIX, write_json
from neurolcs.runs.interruption import Interrupted

SETTINGS_FILE, SOURCE_FILE = "settings.json", "source.json"
SUMMARY_FILE, PICTURE_FILE = "summary.json", "summary.png"
CHECKPOINT_FILE = "checkpoint.safetensors"
_LOCK_FILE = ".lock"
_UNFINISHED, _READY = ".new-run", ".new-run-ready"  # the subfolder of a run that replaces another
_POLL_SECONDS = 0.1
_LOGS = r"metrics\.jsonl|events\.out\.tfevents\..*|projector_config\.pbtxt|\d{5,}"
_RECORDS = r"checkpoint\.safetensors|summary\.(json|png)|(source|settings)\.json|report\.html"


def unused_folder(stem: Path) -> Path:
    """`stem`, or the first of `stem-2`, `stem-3`, ... that does not exist."""
    names = (stem if n == 1 else stem.with_name(f"{stem.name}-{n}") for n in count(1))
    return next(name for name in names if not name.exists())


@contextmanager
def claim(
    folder: Path, settings: dict[str, Any], *, resume: bool = False, overwrite: bool = False
) -> Iterator[Path]:
    """Hold `folder` for a run with these `settings`, and yield the folder that it is to write in.

    The settings include a digest of the data. A folder with anything in it is refused, unless it
    holds a run and one of the flags is set. `resume` goes on with the run that has these
    settings. `overwrite` replaces the folder's run, once the block has ended without an error.
    With both, an unfinished run is resumed, and a finished one of other settings is replaced.
    """
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, and --out needs a folder")
    finish_replacing(folder)
    earlier = read_settings(folder)
    if earlier is None and folder.exists() and any(map(_is_content, folder.iterdir())):
        raise ValueError(f"{folder} is not empty, and is not a run folder: choose another --out")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise ValueError(f"another process is writing to {folder}") from None
    try:
        workplace = _prepare(folder, json.loads(json.dumps(settings)), resume, overwrite)
        yield workplace
        if workplace != folder:
            workplace.rename(folder / _READY)
            _move_up(folder)
    except Interrupted as stop:
        raise Interrupted(stop.signal_number, folder) from None  # --out names the outer folder
    finally:
        with suppress(OSError):  # which would hide the error that stopped the run
            if not _has_learnt(folder / _UNFINISHED):
                _discard(folder / _UNFINISHED)
        lock.release()


def finish_replacing(folder: Path) -> None:
    """If a finished run is moving into `folder`, wait for it, or do the moves that it left."""
    while (folder / _READY).is_dir():
        with suppress(Timeout), FileLock(folder / _LOCK_FILE, timeout=_POLL_SECONDS):
            if (folder / _READY).is_dir():
                _move_up(folder)


def read_settings(folder: Path) -> dict[str, Any] | None:
    """The settings of the run in `folder`, or None if it holds no run."""
    try:
        record = json.loads((folder / SETTINGS_FILE).read_text())
        return dict(record["settings"]) if "neurolcs" in record["versions"] else None
    except (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError):
        return None


def settings_to_resume(folder: Path, overwrite: bool) -> dict[str, Any] | None:
    """The settings of the latest run in `folder`, unless `overwrite` may replace that run."""
    for place in (folder / _UNFINISHED, folder):
        if (settings := read_settings(place)) is not None:
            return settings if not overwrite or (place / CHECKPOINT_FILE).exists() else None
    return None


def clear_logs(folder: Path) -> None:
    _delete(folder, _LOGS)


def _prepare(folder: Path, settings: dict[str, Any], resume: bool, overwrite: bool) -> Path:
    """Find the run to resume, or begin a new one. Returns the folder that it writes in."""
    if read_settings(folder) is not None and not (resume or overwrite):
        raise ValueError(
            f"{folder} already holds a run: choose another --out, or pass --resume or --overwrite"
        )
    places = (folder / _UNFINISHED, folder)
    runs = {place: found for place in places if (found := read_settings(place)) is not None}
    for place in {folder, *runs}:
        _delete(place, re.escape(PARTIAL_PREFIX) + ".*")
    if resume and runs:
        for place, earlier in runs.items():
            if _difference(earlier, settings) is None:
                return place
        latest = next(iter(runs))
        if not overwrite or (latest / CHECKPOINT_FILE).exists():
            cause = _difference(runs[latest], settings)
            raise ValueError(f"can't resume {folder} with other {cause}")
    workplace = folder / _UNFINISHED if runs else folder
    _discard(folder / _UNFINISHED)
    versions = {"neurolcs": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in ("torch", "numpy", "scikit-learn")}
    write_json(workplace / SETTINGS_FILE, {"settings": settings, "versions": versions})
    return workplace


def _difference(earlier: dict[str, Any], settings: dict[str, Any]) -> str | None:
    for name in {**earlier, **settings}:
        if earlier.get(name) != settings.get(name):
            detail = f": it had {name}={earlier.get(name)!r}, not {settings.get(name)!r}"
            return "data" if name == "data" else f"settings{detail}"
    return None


def _move_up(folder: Path) -> None:
    """Put the ready run in the old one's place. This can be stopped anywhere, and done again.

    The old records go, then the model is swapped in one step, and then the new records come. So
    the folder always has a model, and never one beside another run's records. None of it needs
    room on the disk.
    """
    ready = folder / _READY
    if (ready / MODEL_FILE).exists():
        _delete(folder, f"{_LOGS}|{_RECORDS}")
        (ready / MODEL_FILE).replace(folder / MODEL_FILE)
    _move_contents(ready, folder)
    rmtree(ready)


def _move_contents(source: Path, target: Path) -> None:
    for path in list(source.iterdir()):
        place = target / path.name
        if not path.is_dir() or not place.exists():
            path.replace(place)
        elif place.is_dir():  # otherwise a file of the user's has the name, and keeps it
            _move_contents(path, place)


def _has_learnt(workplace: Path) -> bool:
    return (workplace / CHECKPOINT_FILE).exists() or (workplace / MODEL_FILE).exists()


def _discard(workplace: Path) -> None:
    if workplace.is_dir():
        (workplace / SETTINGS_FILE).unlink(missing_ok=True)  # first, so no remnant is resumed
        rmtree(workplace)


def _is_content(path: Path) -> bool:
    return path.name != _LOCK_FILE and not path.name.startswith(PARTIAL_PREFIX)


def _delete(folder: Path, pattern: str) -> None:
    for path in folder.iterdir():
        if not re.fullmatch(pattern, path.name):
            continue
        if path.is_dir():
            if (path / "embedding").is_dir():  # the projector's, named after a step
                rmtree(path)
        elif not path.name.isdigit():
            path.unlink()
