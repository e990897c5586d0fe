"""A linear layer that is applied to many blocks of rows, by the fastest library at hand."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import linear

from neurolcs.neural.devices.tracing import is_traced

_FEWEST_INPUTS, _FEWEST_ROWS = 48, 32  # for which converting to oneDNN's layout pays
_FEWEST_PRODUCTS = 2**21  # of numbers, for which converting weights that soon change pays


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
        is_plain = not (is_traced() or x.requires_grad or self.weights.requires_grad)
        if (
            self._suits_onednn
            and is_plain
            and x.dtype == torch.float32
            and len(rows) >= _FEWEST_ROWS
        ):
            flat = linear(rows.contiguous().to_mkldnn(), *self._for_onednn).to_dense()
            return flat.unflatten(0, x.shape[:-1])
        return linear(x, self.weights.to(x.dtype), self.bias)

    @cached_property
    def _for_onednn(self) -> tuple[Tensor, Tensor | None]:
        bias = None if self.bias is None else self.bias.to_mkldnn()
        return self.weights.contiguous().to_mkldnn(), bias


def products_with(right: Tensor, n_rows: int) -> Callable[[Tensor], Tensor]:
    """From (G, A, n) to (G, A, B), for a few groups of long rows `right`, (G, B, n).

    `n_rows` is about how many rows of each group will come.
    """
    if not right.is_cpu or right[0].numel() * n_rows < _FEWEST_PRODUCTS:
        return lambda left: left @ right.float().mT
    groups = [Product(own.float()) for own in right]
    return lambda left: torch.stack([g.apply(own) for g, own in zip(groups, left, strict=True)])


def inner_products(left: Tensor, right: Tensor) -> Tensor:
    return products_with(right, left.shape[1])(left)
