"""Giving each worker process a GPU of its own, wherever it was started."""

import getpass
import os
import tempfile
from contextlib import suppress
from functools import cache
from hashlib import sha256
from itertools import count
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

_held: list[BaseFileLock] = []
_locks: Path | None = None  # set where this process's temporary folder is not the machine's


def keep_locks_in(temporary: str) -> None:
    """Name the temporary folder that other sweeps see, before a worker is given a private one."""
    global _locks
    _locks = Path(temporary)


@cache
def own_device() -> str:
    """A GPU that no other worker on this machine has, or else a least shared one, or the CPU.

    It is held by a file lock, so a worker that dies leaves its GPU to the one that replaces it.
    """
    import torch  # not before: a worker takes seconds over it, in which it must heed its parent

    if not (n_gpus := torch.cuda.device_count()):
        return "cpu"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")  # each worker may have its own list
    gpus = visible.split(",")[:n_gpus] if visible else list(map(str, range(n_gpus)))
    folder = Path(_locks or tempfile.gettempdir(), f"neurolcs-gpus-{getpass.getuser()}")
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
