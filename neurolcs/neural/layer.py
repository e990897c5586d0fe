"""A fitted model as a `torch.nn.Module`, which runs the estimator's own code on its own tensors."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from neurolcs.neural.devices.placing import Slot, filled, outline
from neurolcs.neural.devices.torch_state import plain_torch
from neurolcs.neural.devices.tracing import is_traced
from neurolcs.neural.inputs.images import require_row_shape


class Layer(nn.Module):
    """Rows in the user's units go in, as (B, `n_features`) or with more axes, as images have.

    Its parameters are copies, so training them leaves the estimator as it was.
    """

    def __init__(
        self,
        function: Any,
        method: str,
        device: torch.device,
        n_features: int,
        row_shape: Sequence[int] | None = None,
    ) -> None:
        """`function.method(values, dtype)` is run. `function` is a tree of dataclasses."""
        super().__init__()
        tensors: dict[Slot, Tensor] = {}
        self._outline, self._method = outline(function, tensors), method
        self.n_features, self.row_shape = n_features, row_shape and tuple(row_shape)
        for slot, tensor in tensors.items():
            self.register_buffer(slot.name, tensor.detach().to(device, copy=True).contiguous())
        #: It has the type that rows are scaled in, which `float()` lowers.
        self.precision: Tensor
        self.register_buffer("precision", torch.zeros(0, dtype=torch.float64, device=device))
        for name in self._weights_in_use([slot.name for slot in tensors if slot.is_weight]):
            setattr(self, name, nn.Parameter(getattr(self, name)))

    def forward(self, rows: Tensor) -> Tensor:
        self._check(rows)
        rows = rows.to_dense() if rows.layout != torch.strided else rows
        if is_traced() and torch.is_autocast_enabled(rows.device.type):
            with torch.autocast(rows.device.type, enabled=False):
                return self._run(rows)
        if is_traced():
            return self._run(rows)
        with plain_torch(inference=torch.is_inference_mode_enabled()):
            if len(rows) == 0:
                return self._run(rows.new_zeros(1, self.n_features))[:0]
            return self._run(rows)

    def extra_repr(self) -> str:
        return f"n_features={self.n_features}"

    def _check(self, rows: Tensor) -> None:
        if not isinstance(rows, Tensor):
            raise ValueError(
                f"rows must be a tensor, as to_tensor gives; got {type(rows).__name__}"
            )
        if rows.ndim < 2 or math.prod(sides := tuple(rows.shape[1:])) != self.n_features:
            raise ValueError(
                f"each row must hold {self.n_features:,} values; got shape {tuple(rows.shape)}"
            )
        require_row_shape(sides, self.row_shape)
        if self.precision.dtype not in (torch.float32, torch.float64):
            raise ValueError(
                "distances are differences of squares, which half precision would ruin"
            )

    @torch.enable_grad()
    def _weights_in_use(self, names: list[str]) -> list[str]:
        """Those that a whole row's answer depends on. Others would never get a gradient."""
        weights = [getattr(self, name).requires_grad_() for name in names]
        total = self._run(self.precision.new_zeros(1, self.n_features)).sum()
        gradients = torch.autograd.grad(total, weights, allow_unused=True)
        for weight in weights:
            weight.requires_grad_(False)
        return [name for name, found in zip(names, gradients, strict=True) if found is not None]

    def _run(self, rows: Tensor) -> Tensor:
        values = rows.flatten(1).to(self.precision.dtype)
        values = values.masked_fill(values.isnan(), torch.nan)  # so a gap's gradient is 0
        function = filled(self._outline, lambda slot: getattr(self, slot.name), rows.device)
        dtype = torch.float64 if rows.dtype == values.dtype == torch.float64 else torch.float32
        return getattr(function, self._method)(values, dtype)
