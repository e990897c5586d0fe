"""When a neural model's training is measured and logged."""

import time
from collections.abc import Callable
from typing import Any

from neurolcs.tracking.neural_log import summarise
from neurolcs.tracking.tracker import Tracker

_STREAM_ROWS = 100  # a stream logs at most once in this many rows
_PICTURE_SECONDS = 1.0  # histograms and pictures are logged at most this often


class Journal:
    """Follows `core` through one call. `pictures(final)` logs whatever needs rows to show."""

    def __init__(
        self, core: Any, tracker: Tracker | None, pictures: Callable[[bool], None]
    ) -> None:
        self.core, self.tracker, self.pictures = core, tracker, pictures
        self._since, self._step = time.perf_counter(), core.steps

    def record(self) -> dict[str, float]:
        """Log the rows since the last entry, and return a few figures for a progress bar."""
        core, now = self.core, time.perf_counter()
        if core.steps == self._step:
            return {}
        totals = core.read_totals()
        scalars = summarise(totals, core.describe(), core.n_outputs)
        rate = (core.steps - self._step) / max(now - self._since, 1e-9)
        self._since, self._step = now, core.steps
        if core.is_validating:
            scalars["error/held_out"] = core.held_out_error
        if self.tracker is not None:
            self.tracker.scalars(core.steps, scalars | {"speed/rows_per_second": rate})
            if self.tracker.is_due(_PICTURE_SECONDS):
                self._log_pictures(self.tracker, final=False)
        return {"error": getattr(core, "held_out_error", scalars["error/train"])}

    def record_stream(self) -> None:
        if self.tracker is not None and (
            self._step == 0 or self.core.steps // _STREAM_ROWS > self._step // _STREAM_ROWS
        ):
            self.record()

    def close(self, *, final: bool) -> None:
        if self.tracker is not None:
            if final:
                self._log_pictures(self.tracker, final=True)
            self.tracker.flush()

    def _log_pictures(self, tracker: Tracker, *, final: bool) -> None:
        columns = self.core.describe()
        specialised = slice(self.core.n_general, None)
        histograms = {f"population/{name}": columns[name][specialised] for name in columns}
        tracker.histograms(self.core.steps, histograms)
        self.pictures(final)
