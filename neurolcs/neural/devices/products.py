"""A linear layer that is applied to many blocks of rows, by the fastest library at hand."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import linear

_FEWEST_INPUTS, _FEWEST_ROWS = 48, 32  # for which converting to oneDNN's layout pays
_FEWEST_PRODUCTS = 2**21  # of numbers, for which it pays if the weights are used only once


class Product:
    """On AMD processors, oneDNN multiplies twice as fast as the BLAS that torch ships."""

    def __init__(self, weights: Tensor, bias: Tensor | None = None) -> None:
        """`weights` are (O, I), and `bias` (O,)."""
        self.weights, self.bias = weights, bias
        wide = weights.is_cpu and weights.shape[1] >= _FEWEST_INPUTS
        self._suits_onednn = wide and torch.backends.mkldnn.is_available()

    def apply(self, x: Tensor) -> Tensor:
        """(..., O) from (..., I)."""
        rows = x.flatten(0, -2) if x.ndim > 1 else x[None]
        if self._suits_onednn and x.dtype == torch.float32 and len(rows) >= _FEWEST_ROWS:
            flat = linear(rows.contiguous().to_mkldnn(), *self._for_onednn).to_dense()
            return flat.unflatten(0, x.shape[:-1])
        return linear(x, self.weights.to(x.dtype), self.bias)

    @cached_property
    def _for_onednn(self) -> tuple[Tensor, Tensor | None]:
        bias = None if self.bias is None else self.bias.to_mkldnn()
        return self.weights.contiguous().to_mkldnn(), bias


def inner_products(left: Tensor, right: Tensor) -> Tensor:
    """(G, A, B) from (G, A, n) and (G, B, n), for a few groups of long rows."""
    if not left.is_cpu or left[0].numel() * right.shape[1] < _FEWEST_PRODUCTS:
        return left @ right.mT
    return torch.stack([Product(b).apply(a) for a, b in zip(left, right, strict=True)])
