"""One fit's log: scalars to JSON lines and TensorBoard, everything else to TensorBoard."""

import itertools
import json
import math
import os
import re
import time
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch

from neurolcs.files import replacing

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

METRICS_FILE = "metrics.jsonl"


class Tracker:
    """Writes to `folder`. It can be pickled: the copy opens its own writer when it needs one."""

    def __init__(self, folder: Path, purge_step: int | None = None) -> None:
        self.folder = folder
        self._purge_step = purge_step
        self._last_due = -math.inf
        self._writer: SummaryWriter | None = None

    @classmethod
    def start(cls, log_dir: str | os.PathLike[str]) -> Self:
        """Begin a log in `log_dir`, or in its next free `fit-N` if an earlier fit logged there."""
        root = Path(log_dir)
        root.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            folder = root if number == 1 else root / f"fit-{number}"
            folder.mkdir(exist_ok=True)
            try:
                (folder / METRICS_FILE).touch(exist_ok=False)
            except FileExistsError:
                continue
            break
        return cls(folder, purge_step=0)  # TensorBoard honours later purges only after a first

    @classmethod
    def resume(cls, log_dir: str | os.PathLike[str], step: int) -> Self:
        """Continue the log in `log_dir`, dropping what an interrupted fit wrote after `step`."""
        path = Path(log_dir) / METRICS_FILE
        kept = [record for record in read_metrics(log_dir) if record["step"] <= step]
        with replacing(path) as partial:
            partial.write_text("".join(json.dumps(record) + "\n" for record in kept))
        # TensorBoard reads files in the order of their names, which begin with the second.
        if any(path.parent.glob(f"events.out.tfevents.{int(now := time.time())}.*")):
            time.sleep(1 - now % 1)
        return cls(path.parent, purge_step=step + 1)

    @property
    def writer(self) -> "SummaryWriter":
        if self._writer is None:
            from torch.utils.tensorboard import SummaryWriter

            self._writer = SummaryWriter(str(self.folder), purge_step=self._purge_step)
            self._purge_step = None
            weakref.finalize(self, self._writer.close)
        return self._writer

    def is_due(self, seconds: float) -> bool:
        """True at most once in `seconds`: for entries that are costly to log."""
        if abs(time.monotonic() - self._last_due) < seconds:
            return False
        self._last_due = time.monotonic()
        return True

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        """Log the finite ones among `values`."""
        from tensorboard.compat.proto.summary_pb2 import Summary

        finite = {name: float(value) for name, value in values.items() if math.isfinite(value)}
        entries = [Summary.Value(tag=name, simple_value=value) for name, value in finite.items()]
        self.writer._get_file_writer().add_summary(Summary(value=entries), step)  # as one event
        with (self.folder / METRICS_FILE).open("a") as file:
            file.write(json.dumps({"step": int(step), **finite}) + "\n")

    def histograms(self, step: int, values: Mapping[str, torch.Tensor]) -> None:
        for name, tensor in values.items():
            finite = tensor[tensor.isfinite()].float().cpu()
            if len(finite):
                self.writer.add_histogram(name, finite, step, bins="sqrt")

    def settings(self, settings: Mapping[str, Any]) -> None:
        """Show `settings` as an indented block, in which Markdown and HTML stay text."""
        text = json.dumps(dict(settings), indent=2, default=str)
        self.writer.add_text("settings", re.sub(r"(?m)^", "    ", text), 0)

    def flush(self) -> None:
        """Put everything logged so far on disk."""
        if self._writer is not None:
            self._writer.flush()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_writer": None}


def read_metrics(log_dir: str | os.PathLike[str]) -> list[dict[str, float]]:
    """The records logged in `log_dir`, less a last line that a crash cut short."""
    path = Path(log_dir) / METRICS_FILE
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]
