"""Operations that take a plainer form while `torch.export` traces them, as ONNX has no other."""

import torch
from torch import Tensor


def is_traced() -> bool:
    """If so, nothing may branch on a tensor's values or on the number of rows."""
    return torch.compiler.is_compiling()


def asinh(x: Tensor) -> Tensor:
    """ONNX Runtime has none in double precision."""
    if not is_traced():
        return x.asinh()
    sign = torch.where(x < 0, -1, 1)
    return sign * (sign * x + (x * x + 1).sqrt()).log()


def count_below(edges: Tensor, values: Tensor) -> Tensor:
    """(V, B): how many of its row's rising `edges`, (V, E), lie under each of `values`, (V, B)."""
    if not is_traced():
        return torch.searchsorted(edges, values)
    return (edges[:, None] < values[..., None]).sum(2)


def solve_positive(matrices: Tensor, vectors: Tensor) -> Tensor:
    """(..., H) from positive definite `matrices`, (..., H, H), and `vectors`, (..., H).

    CUDA's solver may wait for the device, which a CUDA graph forbids. So everywhere but on the CPU
    this is Gauss–Jordan elimination, which needs no pivots for such matrices.
    """
    if matrices.is_cpu and not is_traced():
        return torch.linalg.solve_ex(matrices, vectors).result
    system = torch.cat([matrices, vectors[..., None]], -1)
    places = torch.arange(matrices.shape[-1], device=matrices.device)[:, None]
    for place in range(matrices.shape[-1]):
        row = system[..., place : place + 1, 1:] / system[..., place : place + 1, :1]
        system = torch.where(places == place, row, system[..., 1:] - system[..., :1] * row)
    return system[..., 0]
