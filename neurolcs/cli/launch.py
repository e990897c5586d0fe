"""Joining the other processes of a command that torchrun started."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from neurolcs.runs.interruption import Interrupted

if TYPE_CHECKING:
    from neurolcs.neural.devices.distributed import Team


def is_launched() -> bool:
    """Whether a launcher has made this process one of several."""
    has_place = {"RANK", "LOCAL_RANK", "MASTER_ADDR"} <= os.environ.keys()
    return has_place and os.environ.get("WORLD_SIZE", "1") != "1"


@contextmanager
def joining(device: str) -> Iterator[tuple["Team", str]]:
    """Yield the team, and this rank's own device. Ranks after the first print only errors."""
    import torch

    from neurolcs.neural.devices.distributed import ALONE, Team
    from neurolcs.resources import training_device

    if not is_launched():
        yield ALONE, device
        return
    if device not in ("auto", "cpu", "cuda"):
        raise ValueError(f"under torchrun, --device must be auto, cpu or cuda; got {device!r}")
    on_cuda = device == "cuda" or (device == "auto" and torch.cuda.is_available())
    device = f"cuda:{os.environ['LOCAL_RANK']}" if on_cuda else "cpu"
    if on_cuda:
        torch.cuda.set_device(training_device(device))
    torch.distributed.init_process_group("nccl" if on_cuda else "gloo")
    try:
        with _silent_unless((team := Team.world()).is_first):
            yield team, device
    finally:
        torch.distributed.destroy_process_group()


@contextmanager
def _silent_unless(speaks: bool) -> Iterator[None]:
    if speaks:
        yield
        return
    with (
        Path(os.devnull).open("w", errors="ignore") as nowhere,
        redirect_stdout(nowhere),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            yield
        except Interrupted as stop:
            raise SystemExit(stop.exit_code) from None
