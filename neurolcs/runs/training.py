"""Fitting a model of either family in a claimed run folder, so that the run survives."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from neurolcs.estimators.base import Callback, Progress
from neurolcs.estimators.loading import MODEL_FILE, load
from neurolcs.runs.folder import CHECKPOINT_FILE, clear_logs
from neurolcs.runs.interruption import Interrupted

CHECKPOINT_SECONDS = 2.0
_CHECKPOINT_SHARE = 0.02  # the most of a run's time that goes to saving


def train(
    folder: Path, model: Any, *data: Any, on_progress: Callback | None = None, **options: Any
) -> Any:
    """Return `model.fit(*data, **options)`, logged, checkpointed and saved in `folder`.

    If the folder holds a checkpoint, the fit goes on from there with `resume(*data)`; if it
    holds a finished model, that is returned. Ctrl-C and SIGTERM save and raise `Interrupted`.
    """
    checkpoint, finished = folder / CHECKPOINT_FILE, folder / MODEL_FILE
    if finished.exists():
        checkpoint.unlink(missing_ok=True)
        return load(finished, model.device)
    resuming = checkpoint.exists()
    if resuming:
        model = load(checkpoint, model.device)
    else:
        clear_logs(folder)  # of a run that died before its first checkpoint
    model.set_params(log_dir=folder)
    due = 0.0

    def callback(progress: Progress) -> None:
        nonlocal due
        stopping = bool(signals)
        if stopping or (started := time.monotonic()) >= due:
            model.save(checkpoint)
            if stopping:
                raise Interrupted(signals[0], folder)
            now = time.monotonic()
            due = now + max(CHECKPOINT_SECONDS, (now - started) / _CHECKPOINT_SHARE)
        if on_progress is not None:
            on_progress(progress)

    with _deferred_signals() as signals:
        if resuming:
            model.resume(*data, callback=callback)
        else:
            model.fit(*data, callback=callback, **options)
        model.save(finished)
        checkpoint.unlink(missing_ok=True)
    return model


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
