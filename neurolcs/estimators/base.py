"""What every public model shares: seeds, logs, progress reports and saving."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from neurolcs.estimators.checks import check_number
from neurolcs.storage import ModelFile, write_model
from neurolcs.tracking.tracker import Tracker

RandomState = int | np.random.RandomState | np.random.Generator | None
LogDir = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Progress:
    """A report from `fit`, made at a moment when `save` captures all that `resume` needs."""

    step: int
    fraction: float  #: an estimate of the share of the fit that is done
    metrics: Mapping[str, float]  #: a few figures for a progress bar


Callback = Callable[[Progress], None]


class Model(BaseEstimator):
    """Subclasses have these three parameters, and implement `_export` and `_restore`."""

    random_state: RandomState
    device: str | torch.device
    log_dir: LogDir
    _tracker: Tracker | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a safetensors file, atomically. `neurolcs.load` reads it."""
        check_is_fitted(self)
        state, tensors = self._export()
        if self._tracker is not None:
            self._tracker.flush()  # a checkpoint is never ahead of its log
        write_model(path, ModelFile(type(self).__name__, self.settings(), state, tensors))

    def settings(self) -> dict[str, Any]:
        """The parameters as JSON values, less `log_dir`, which belongs to one machine."""
        parameters = self.get_params()
        del parameters["log_dir"]
        return {name: _as_json(value) for name, value in parameters.items()}

    def _export(self) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        """The whole learnt state, as JSON values and tensors."""
        raise NotImplementedError

    def _restore(self, state: dict[str, Any], tensors: dict[str, torch.Tensor]) -> None:
        """Take on what `_export` gave. The tensors are on the CPU."""
        raise NotImplementedError

    def _draw_seed(self) -> int:
        """A 32-bit seed that depends on all of `random_state`, and on no global generator."""
        source = self.random_state
        if isinstance(source, np.random.RandomState | np.random.Generator):
            return int.from_bytes(source.bytes(4), "little")
        check_number("random_state", source, 0, integer=True, also=[None])
        return int(np.random.SeedSequence(source).generate_state(1)[0])

    def _start_log(self, resume_at: int | None = None) -> None:
        """Open `log_dir` for a new fit, or for one that goes on from step `resume_at`."""
        if self.log_dir is None:
            self._tracker = None
        elif not isinstance(self.log_dir, str | os.PathLike):
            raise ValueError(f"log_dir must be a path or None; got {self.log_dir!r}")
        elif resume_at is None:
            self._tracker = Tracker.start(self.log_dir)
            self._tracker.settings({"model": type(self).__name__, **self.settings()})
        else:
            self._tracker = Tracker.resume(self._own_log() or self.log_dir, resume_at)

    def _continue_log(self) -> None:
        """Keep to the open log, unless `log_dir` has changed. For `partial_fit`."""
        if self._own_log() is None:
            self._start_log()

    def _own_log(self) -> Path | None:
        if self._tracker is None or not isinstance(self.log_dir, str | os.PathLike):
            return None
        folder = self._tracker.folder
        return folder if Path(self.log_dir) in (folder, folder.parent) else None


def _as_json(value: Any) -> Any:
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # the learner's own generator is saved with its state
    if isinstance(value, torch.device):
        return str(value)
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_as_json(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
