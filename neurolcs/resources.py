"""Choosing a device, and refusing work that cannot fit in its memory."""

import torch

from neurolcs import memory


def resolve_device(device: str | torch.device) -> torch.device:
    """Return the named device, once it is known to work. "auto" is CUDA when present."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        named = torch.device(device)
    except (RuntimeError, TypeError):  # whose message lists every backend that torch ever had
        raise ValueError(
            f"device={device!r} can't be used: pass 'cuda' for a GPU, 'cuda:1' for the second, "
            "'cpu' or 'auto'"
        ) from None
    try:
        return torch.empty(0, device=named).device
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        reason = str(error).splitlines()[0].split(". ")[0]
        raise ValueError(f"device={device!r} can't be used: {reason}") from None


def training_device(device: str | torch.device, *, is_large: bool = True) -> torch.device:
    """As `resolve_device`, for a neural model. "auto" is the CPU unless the work `is_large`."""
    if str(device).partition(":")[0] == "mps":
        raise ValueError(
            "device='mps' can't be used: rows are scaled in float64, which MPS lacks. Use 'cpu'"
        )
    return resolve_device("cpu" if device == "auto" and not is_large else device)


def free_memory(device: torch.device) -> int:
    """Bytes that this process can still expect to allocate on `device`."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return memory.free_host_memory()


def require_memory(n_bytes: float, what: str, advice: str, device: torch.device) -> None:
    """Raise a ValueError with the size and `advice` if `what` needs more than is free."""
    memory.require_memory(n_bytes, what, advice, lambda: free_memory(device), str(device))
