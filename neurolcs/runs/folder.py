"""A run folder: claimed by one process, never overwritten by accident."""

import json
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from itertools import count
from pathlib import Path
from shutil import rmtree
from typing import Any

from filelock import FileLock, Timeout

from neurolcs import __version__
from neurolcs.files import PARTIAL_PREFIX, write_json

SETTINGS_FILE, SOURCE_FILE = "settings.json", "source.json"
SUMMARY_FILE, PICTURE_FILE = "summary.json", "summary.png"
CHECKPOINT_FILE = "checkpoint.safetensors"
_LOCK_FILE = ".lock"
_LOGS = r"metrics\.jsonl|events\.out\.tfevents\..*|projector_config\.pbtxt|\d{5,}"
_RESULTS = r"(model|checkpoint)\.safetensors|summary\.(json|png)|source\.json|report\.html"


def unused_folder(stem: Path) -> Path:
    """`stem`, or the first of `stem-2`, `stem-3`, ... that does not exist."""
    names = (stem if n == 1 else stem.with_name(f"{stem.name}-{n}") for n in count(1))
    return next(name for name in names if not name.exists())


@contextmanager
def claim(
    folder: Path, settings: dict[str, Any], *, resume: bool = False, overwrite: bool = False
) -> Iterator[None]:
    """Hold `folder` for a run with these `settings`, which include a digest of its data.

    A folder with anything in it is refused, unless it holds a run and either `resume` is set
    and the settings are that run's, or `overwrite` is set, which deletes that run's files.
    """
    if resume and overwrite:
        raise ValueError("--resume and --overwrite can't be used together")
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, and --out needs a folder")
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
        _prepare(folder, json.loads(json.dumps(settings)), resume, overwrite)
        yield
    finally:
        lock.release()


def read_settings(folder: Path) -> dict[str, Any] | None:
    """The settings of the run in `folder`, or None if it holds no run."""
    try:
        record = json.loads((folder / SETTINGS_FILE).read_text())
        return dict(record["settings"]) if "neurolcs" in record["versions"] else None
    except (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError):
        return None


def clear_logs(folder: Path) -> None:
    _delete(folder, _LOGS)


def _prepare(folder: Path, settings: dict[str, Any], resume: bool, overwrite: bool) -> None:
    earlier = read_settings(folder)
    if earlier is not None and not (resume or overwrite):
        raise ValueError(
            f"{folder} already holds a run: choose another --out, or pass --resume or --overwrite"
        )
    _delete(folder, re.escape(PARTIAL_PREFIX) + ".*")
    if earlier is not None and resume:
        for name in {**earlier, **settings}:
            if earlier.get(name) != settings.get(name):
                detail = f": it had {name}={earlier.get(name)!r}, not {settings.get(name)!r}"
                cause = "data" if name == "data" else f"settings{detail}"
                raise ValueError(f"can't resume {folder} with other {cause}")
        return
    _delete(folder, f"{_LOGS}|{_RESULTS}")
    versions = {"neurolcs": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in ("torch", "numpy", "scikit-learn")}
    write_json(folder / SETTINGS_FILE, {"settings": settings, "versions": versions})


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
