"""Working through rows in blocks, so that memory is bounded by the block."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from neurolcs.neural.devices.tracing import is_traced

_CPU_BLOCK, _GPU_BLOCK = 2**18, 2**27  # numbers held at once: on a CPU, what its cache takes


def cached_rows(per_row: int, device: torch.device) -> int:
    """How many rows of `per_row` numbers make a block that suits `device`."""
    numbers = _CPU_BLOCK * torch.get_num_threads() if device.type == "cpu" else _GPU_BLOCK
    return max(numbers // per_row, 16)


def in_blocks(
    function: Callable[..., Iterable[Tensor]], size: int, *inputs: Tensor
) -> list[Tensor]:
    """The tensors that `function(*inputs)` gives, computed `size` rows at a time.

    They are filled in place. A list of small results, kept among each block's large temporaries,
    would fragment the heap until it held every one of those.
    """
    if is_traced() or (n_rows := len(inputs[0])) <= size:
        return list(function(*inputs))
    wholes: list[Tensor] = []
    for start in range(0, n_rows, size):
        parts = list(function(*(tensor[start : start + size] for tensor in inputs)))
        wholes = wholes or [part.new_empty(n_rows, *part.shape[1:]) for part in parts]
        for whole, part in zip(wholes, parts, strict=True):
            whole[start : start + size] = part
    return wholes
