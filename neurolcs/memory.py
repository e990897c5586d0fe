"""How much main memory is free. The table readers import this without torch."""

from collections.abc import Callable
from pathlib import Path

import psutil

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_ALWAYS_FREE = 2**26  # less than this isn't worth the time that asking takes


def free_host_memory() -> int:
    """Bytes that this process can still expect to allocate, within its container and its limits."""
    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available]
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        free.append(int(limit) - used.rss)
    if psutil.LINUX:
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (cap := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free.append(cap - taken)
    return int(min(free))


def require_memory(
    n_bytes: float,
    what: str,
    advice: str,
    free_memory: Callable[[], int] | None = None,
    place: str = "",
) -> None:
    """Raise a ValueError with the size and `advice` if `what` needs more than is free.

    That is main memory, unless `free_memory` tells how much is free in another `place`.
    """
    if n_bytes > _ALWAYS_FREE and n_bytes > (free := (free_memory or free_host_memory)()):
        raise ValueError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB is free"
            f"{place and f' on {place}'}: {advice}"
        )
