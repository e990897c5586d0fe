"""The paper's rules: fully connected I–H–(I+1) networks with biases and sigmoid nodes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from neurolcs.neural.engine.niches import Niches
from neurolcs.neural.engine.population import Population
from neurolcs.storage import saved_as

_MOST_COPIED_INPUTS = 64  # copying the weights allows one product, but is slow for wide rows


@dataclass
class SigmoidRules(Population):
    #: (N, G): for each hidden node its I weights and bias, then for each output its H weights
    #: and bias. The match output is the last.
    genes: Tensor = saved_as("genes")


class Genome:
    """How a rule's genes divide into layers, and the forward pass over any number of rules."""

    def __init__(self, n_inputs: int, n_hidden: int) -> None:
        self.n_inputs, self.n_hidden = n_inputs, n_hidden
        self.split = n_hidden * (n_inputs + 1)
        self.n_genes = self.split + (n_inputs + 1) * (n_hidden + 1)

    def hidden(self, genes: Tensor, x: Tensor) -> Tensor:
        """(N, H, T) from `genes`, (N, G), and rows `x`: (T, I), or (N, T, I) for each its own."""
        layer = genes[:, : self.split].unflatten(1, (self.n_hidden, self.n_inputs + 1))
        weights = layer[..., :-1]
        if self.n_inputs <= _MOST_COPIED_INPUTS:
            weights = weights.contiguous()
        return (weights @ x.mT).add_(layer[..., -1:]).sigmoid_()

    def sums(self, genes: Tensor, hidden: Tensor, nodes: slice = slice(None)) -> Tensor:
        """(N, I + 1, T): the output nodes' inputs, before the sigmoid."""
        layer = genes[:, self.split :].unflatten(1, (self.n_inputs + 1, self.n_hidden + 1))
        return torch.bmm(layer[:, nodes], torch.nn.functional.pad(hidden, (0, 0, 0, 1), value=1.0))

    def judge(self, genes: Tensor, hidden: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """(N, T) twice: whether each rule matches each row, and the norm of its error."""
        sums = self.sums(genes, hidden)
        matches = sums[:, -1] > 0  # the sigmoid is above 0.5
        return matches, sums.sigmoid_()[:, :-1].sub_(x.mT.contiguous()).square_().sum(1).sqrt_()

    def rank(self, genes: Tensor, x: Tensor, k: int) -> Niches:
        """Each row's `k` best matching rules. A row that none matches takes the best of all."""
        hidden = self.hidden(genes, x)
        matches, error = (part.T for part in self.judge(genes, hidden, x))
        allowed = matches | ~matches.any(1, keepdim=True)
        rule = torch.where(allowed, -error, -torch.inf).topk(min(k, len(genes))).indices
        code = hidden.permute(2, 0, 1).gather(1, rule[..., None].expand(-1, -1, self.n_hidden))
        error = error.gather(1, rule).square().clamp_min(1e-12)
        return Niches(rule, code, error, error, matches.gather(1, rule), matches.sum(1))
