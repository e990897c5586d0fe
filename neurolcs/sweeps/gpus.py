"""Giving each worker process a GPU of its own, wherever it was started."""

import getpass
import os
import tempfile
from contextlib import suppress
from functools import cache
from hashlib import sha256
from itertools import count
from pathlib import Path

import torch
from filelock import BaseFileLock, FileLock, Timeout

_held: list[BaseFileLock] = []


@cache
def own_device() -> str:
    """A GPU that no other worker on this machine has, or else a least shared one, or the CPU.

    It is held by a file lock, so a worker that dies leaves its GPU to the one that replaces it.
    """
    if not (n_gpus := torch.cuda.device_count()):
        return "cpu"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")  # each worker may have its own list
    gpus = visible.split(",")[:n_gpus] if visible else list(map(str, range(n_gpus)))
    folder = Path(tempfile.gettempdir(), f"neurolcs-gpus-{getpass.getuser()}")
    folder.mkdir(exist_ok=True)
    attempts = count()
    while True:
        n_others, index = divmod(next(attempts), len(gpus))
        name = sha256(gpus[index].strip().encode()).hexdigest()[:16]
        lock = FileLock(folder / f"{name}-{n_others}.lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
            _held.append(lock)
            return f"cuda:{index}"
