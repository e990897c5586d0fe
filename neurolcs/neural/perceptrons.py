"""Rules that each carry a network of three hidden layers, and the gradient step that trains them.

The step is SOAP (Vyas and others, 2024): Adam, in the eigenbases of a layer's gradient. On small
smooth problems it gets much further than Adam in the same time.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad, silu

from neurolcs.neural.draws import Draws
from neurolcs.neural.rules import GENERAL, Rules

_RECALL = 0.99


class Layer:
    """Views of one layer's weights and optimiser state, which share a row of `packed`, (N, ·).

    Packed so, all of it is inherited by an offspring, and saved.
    """

    def __init__(self, packed: Tensor, n_in: int, n_out: int) -> None:
        views, start = [], 0
        for rows, columns in self.shapes(n_in, n_out):
            views.append(packed[:, start : start + rows * columns].unflatten(1, (rows, columns)))
            start += rows * columns
        self.weights, self.mean, self.square, self.left, self.right, self.u, self.v = views

    @staticmethod
    def shapes(n_in: int, n_out: int) -> list[tuple[int, int]]:
        return [(n_in + 1, n_out)] * 3 + [(n_in + 1, n_in + 1), (n_out, n_out)] * 2

    def refresh(self) -> None:
        """Find the eigenbases again."""
        for scatter, basis in ((self.left, self.u), (self.right, self.v)):
            basis.copy_(torch.linalg.eigh(scatter.double()).eigenvectors)

    def step(self, gradient: Tensor, size: Tensor) -> None:
        self.left.baddbmm_(gradient, gradient.mT, beta=_RECALL)
        self.right.baddbmm_(gradient.mT, gradient, beta=_RECALL)
        self.mean.lerp_(gradient, 0.1)
        self.square.lerp_((self.u.mT @ gradient @ self.v).square_().add_(1e-30), 1 - _RECALL)
        turned = (self.u.mT @ self.mean @ self.v).div_(self.square.sqrt()).clamp_(-1, 1)
        self.weights.baddbmm_(self.u @ turned.mul_(size), self.v.mT, alpha=-1)


@dataclass
class PerceptronRules(Rules):
    """Inputs, three layers of M SiLU nodes, O linear outputs. `size` of the last M are in use."""

    size: Tensor  #: (N,) int64
    first: Tensor  #: (N, ·) each layer, as `Layer` packs it
    second: Tensor
    third: Tensor
    last: Tensor
    bias: Tensor  #: (N, O) the mean target of the first rows

    @classmethod
    def equip(cls, rules: Rules, n_nodes: int, targets: Tensor, draws: Draws) -> "PerceptronRules":
        count, n_inputs = rules.centre.shape
        shapes = (n_inputs, n_nodes), *[(n_nodes, n_nodes)] * 2, (n_nodes, targets.shape[1])
        sizes = [sum(a * b for a, b in Layer.shapes(*shape)) for shape in shapes]
        first, second, third, last = (targets.new_zeros(count, size) for size in sizes)
        size = n_nodes - draws.integers(n_nodes // 4 + 1, count)
        size[GENERAL] = n_nodes - n_nodes // 4
        bias = targets.mean(0).repeat(count, 1)
        new = cls(
            **vars(rules), size=size, first=first, second=second, third=third, last=last, bias=bias
        )
        for layer in new.layers()[:-1]:
            layer.weights.copy_(draws.normal(*layer.weights.shape) / layer.weights.shape[1] ** 0.5)
        return new

    @property
    def n_outputs(self) -> int:
        return self.bias.shape[1]

    def layers(self, count: int | None = None) -> list[Layer]:
        """Of the first `count` rules."""
        nodes = int(((self.second.shape[1] - 2) / 7) ** 0.5 - 0.49)  # 7M² + 7M + 2 numbers
        n_inputs = self.centre.shape[1]
        return [
            Layer(self.first[:count], n_inputs, nodes),
            Layer(self.second[:count], nodes, nodes),
            Layer(self.third[:count], nodes, nodes),
            Layer(self.last[:count], nodes, self.n_outputs),
        ]

    def outputs(self, rule: Tensor, x: Tensor) -> Tensor:
        """(B, K, O) for `rule`, (B, K), and rows `x`, (B, I)."""
        layers = self.layers()
        every = _forward(layers, self._used(layers), x.expand(len(self), -1, -1))[1][-1]
        every = (every + self.bias[:, None]).transpose(0, 1)
        return every.gather(1, rule[..., None].expand(-1, -1, self.n_outputs))

    def train(self, x: Tensor, targets: Tensor, step_size: Tensor) -> None:
        """S steps of the first R rules. `x` is (S, R, B, I), and `step_size` is (R, 1, 1)."""
        layers = self.layers(len(step_size))
        used, targets = self._used(layers), targets - self.bias[: len(step_size), None]
        for rows, wanted in zip(x.unbind(), targets.unbind(), strict=True):
            inputs, sums = _forward(layers, used, rows)
            slope = (sums[-1] - wanted).clamp_(-10, 10)
            for depth in (3, 2, 1, 0):
                gradient = inputs[depth].mT @ slope
                if depth:
                    slope = slope @ layers[depth].weights[:, :-1].mT
                    slope = torch.ops.aten.silu_backward(slope, sums[depth - 1])
                    slope = slope.mul_(used) if depth == 3 else slope
                layers[depth].step(gradient, step_size)
        layers[3].weights[:, :-1] *= used.mT  # so that a node which joins later starts silent

    def _used(self, layers: list[Layer]) -> Tensor:
        nodes = torch.arange(layers[1].weights.shape[2], device=self.size.device)
        return (nodes < self.size[: len(layers[1].weights), None, None]).float()


def _forward(layers: list[Layer], used: Tensor, x: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Each layer's inputs, with a constant, and its sums. `x` is (N, B, I)."""
    inputs: list[Tensor] = []
    sums: list[Tensor] = []
    for depth, layer in enumerate(layers):
        x = x if depth == 0 else silu(sums[-1]) if depth < 3 else silu(sums[-1]).mul_(used)
        inputs.append(pad(x, (0, 1), value=1.0))
        sums.append(inputs[-1] @ layer.weights.to(x.dtype))
    return inputs, sums
