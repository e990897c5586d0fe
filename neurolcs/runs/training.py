"""Fitting a model of either family in a claimed run folder, so that the run survives."""

import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from neurolcs.estimators.base import Callback, Progress
from neurolcs.estimators.loading import MODEL_FILE, load
from neurolcs.neural.devices.distributed import ALONE, Team
from neurolcs.runs.folder import CHECKPOINT_FILE, clear_logs
from neurolcs.runs.interruption import Interrupted

CHECKPOINT_SECONDS = 2.0
_CHECKPOINT_SHARE = 0.02  # the most of a run's time that goes to saving


def train(
    folder: Path,
    model: Any,
    *data: Any,
    on_progress: Callback | None = None,
    team: Team = ALONE,
    **options: Any,
) -> Any:
    """Return `model.fit(*data, **options)`, logged, checkpointed and saved in `folder`.

    If the folder holds a checkpoint, the fit goes on from there with `resume(*data)`; if it
    holds a finished model, that is returned. Ctrl-C and SIGTERM save and raise `Interrupted`.
    Of a `team`, only the first rank touches the folder, and a signal to any rank stops them all.
    """
    checkpoint, finished = folder / CHECKPOINT_FILE, folder / MODEL_FILE
    if team.first(finished.exists):
        team.first(lambda: checkpoint.unlink(missing_ok=True))
        return _load(finished, model.device, team)
    if resuming := team.first(checkpoint.exists):
        model = _load(checkpoint, model.device, team)
    else:
        team.first(lambda: clear_logs(folder))  # of a run that died before its first checkpoint
    model.set_params(log_dir=folder)
    due = 0.0

    def callback(progress: Progress) -> None:
        nonlocal due
        stopping, started = max(team.each(lambda: signals[:1])), time.monotonic()
        if team.is_first and (stopping or started >= due):
            model.save(checkpoint)
            now = time.monotonic()
            due = now + max(CHECKPOINT_SECONDS, (now - started) / _CHECKPOINT_SHARE)
        if stopping:
            raise Interrupted(stopping[0], folder)
        if on_progress is not None and team.is_first:
            on_progress(progress)

    with _deferred_signals() as signals:
        if resuming:
            model.resume(*data, callback=callback)
        else:
            model.fit(*data, callback=callback, **options)
        team.first(lambda: model.save(finished))
        team.first(lambda: checkpoint.unlink(missing_ok=True))
    return model


def _load(path: Path, device: Any, team: Team) -> Any:
    """The model in the first rank's file."""
    if team.is_alone:
        return load(path, device)
    content = team.first(path.read_bytes)
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder) / path.name).write_bytes(content)
        return team.guarded(lambda: load(path if team.is_first else copy, device))


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM in a list. A second signal stops the process at once."""
    received: list[int] = []

    def note(number: int, _frame: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
