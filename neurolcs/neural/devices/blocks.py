"""Working through rows in blocks, so that memory is bounded by the block."""

from collections.abc import Callable, Iterable

from torch import Tensor


def in_blocks(
    function: Callable[..., Iterable[Tensor]], size: int, *inputs: Tensor
) -> list[Tensor]:
    """The tensors that `function(*inputs)` gives, computed `size` rows at a time.

    They are filled in place. A list of small results, kept among each block's large temporaries,
    would fragment the heap until it held every one of those.
    """
    n_rows = len(inputs[0])
    if n_rows <= size:
        return list(function(*inputs))
    wholes: list[Tensor] = []
    for start in range(0, n_rows, size):
        parts = list(function(*(tensor[start : start + size] for tensor in inputs)))
        wholes = wholes or [part.new_empty(n_rows, *part.shape[1:]) for part in parts]
        for whole, part in zip(wholes, parts, strict=True):
            whole[start : start + size] = part
    return wholes
