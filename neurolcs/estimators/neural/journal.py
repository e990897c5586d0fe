"""When a neural model's training is measured and logged."""

import time
from collections.abc import Callable

from torch import Tensor

from neurolcs.neural.engine.observer import Observer
from neurolcs.neural.protocols import System
from neurolcs.tracking.neural_log import summarise
from neurolcs.tracking.tracker import Tracker

_STREAM_ROWS = 100  # a stream logs at most once in this many rows
_SPACING = 1.035  # a fit logs within a round once it has learnt this many times the rows
_LAYOUT_STEPS = 6  # between entries
_PICTURE_SECONDS = 1.0  # histograms and pictures are logged at most this often


class Journal(Observer):
    """Follows `system` through one call. `pictures(final)` logs whatever needs rows to show."""

    def __init__(
        self, system: System, tracker: Tracker | None, pictures: Callable[[bool], None]
    ) -> None:
        self.system, self.tracker, self.pictures = system, tracker, pictures
        self._since, self._step = time.perf_counter(), system.steps
        self._layout_step = 0

    def record(self, *, ends_round: bool = True) -> dict[str, float]:
        """Log the rows since the last entry, and return a few figures for a progress bar."""
        system, now, steps = self.system, time.perf_counter(), self.system.steps
        if steps == self._step:
            return {}
        scalars = summarise(system.read_totals(), system.describe(), system.n_outputs)
        rate = (steps - self._step) / max(now - self._since, 1e-9)
        self._since, self._step = now, steps
        held_out = system.held_out_error
        if ends_round and system.is_validating and held_out is not None:
            scalars["error/held_out"] = held_out
        if self.tracker is not None:
            self.tracker.scalars(steps, scalars | {"speed/rows_per_second": rate})
            if ends_round and self.tracker.is_due(_PICTURE_SECONDS):
                self._log_pictures(self.tracker, final=False)
        return {"error": scalars["error/train"] if held_out is None else held_out}

    def stepping(self) -> None:
        if self.tracker is not None and self.system.steps > self._step * _SPACING:
            self.record(ends_round=False)

    def aligning(self, measure: Callable[[], dict[str, Tensor]]) -> None:
        """The layout's steps are numbered on from the last row learnt."""
        self._layout_step += 1
        if self.tracker is not None and self._layout_step % _LAYOUT_STEPS == 1:
            losses = {f"layout/{name}": float(loss) for name, loss in measure().items()}
            self.tracker.scalars(self._step + self._layout_step, losses)

    def record_stream(self) -> None:
        if self.tracker is not None and (
            self._step == 0 or self.system.steps // _STREAM_ROWS > self._step // _STREAM_ROWS
        ):
            self.record()

    def close(self, *, final: bool) -> None:
        if self.tracker is not None:
            if final:
                self._log_pictures(self.tracker, final=True)
            self.tracker.flush()

    def _log_pictures(self, tracker: Tracker, *, final: bool) -> None:
        columns = self.system.describe()
        specialised = slice(self.system.n_general, None)
        histograms = {f"population/{name}": columns[name][specialised] for name in columns}
        tracker.histograms(self.system.steps, histograms)
        self.pictures(final)
