"""Rules whose outputs are a ridge regression on their hidden nodes.

Beside the linear nodes that feed its match output, such a rule has up to M sine nodes, whose
number and weights only the GA changes. Its outputs are linear in its inputs and those nodes.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from neurolcs.neural.draws import Draws
from neurolcs.neural.niches import Pairs, blend
from neurolcs.neural.rules import Rules

_FREQUENCY, _SPAN = 0.2, 2.5  # the lowest, per niche radius; and the log of the highest over it


@dataclass
class RidgeRules(Rules):
    """F = 1 + I + M features: the offset from `origin`, a constant, and the sine nodes."""

    origin: Tensor  #: (N, I) the centre that the rule's line of descent began with
    nodes: Tensor  #: (N, I + 1, M) weights, then phases
    size: Tensor  #: (N,) int64, how many sine nodes are in use
    moments: Tensor  #: (N, F, F + O) running sums of features times features and targets
    head: Tensor  #: (N, F, O)

    @classmethod
    def equip(cls, rules: Rules, n_nodes: int, n_outputs: int, draws: Draws) -> "RidgeRules":
        """Give `rules` random nodes. Most bend gently across the niche, and a few sharply."""
        count, n_inputs = rules.centre.shape
        frequency = _FREQUENCY * (_SPAN * draws.uniform(count, 1, n_nodes) ** 4).exp()
        weights = draws.normal(count, n_inputs, n_nodes) * frequency / rules.radius()[:, None, None]
        n_features = 1 + n_inputs + n_nodes
        return cls(
            **vars(rules),
            origin=rules.centre.clone(),
            nodes=torch.cat([weights, 2 * torch.pi * draws.uniform(count, 1, n_nodes)], 1),
            size=n_nodes - draws.integers(n_nodes // 2 + 1, count),
            moments=weights.new_zeros(count, n_features, n_features + n_outputs),
            head=weights.new_zeros(count, n_features, n_outputs),
        )

    def features(self, rule: Tensor, x: Tensor) -> Tensor:
        """(B, K, F) for `rule`, (B, K), and rows `x`, (B, I)."""
        offset = pad(x[:, None] - embedding(rule, self.origin), (0, 1), value=1.0)
        sums = _times(offset, rule, self.nodes)
        return torch.cat([offset, sums.sin_()], 2)

    @property
    def n_outputs(self) -> int:
        return self.head.shape[2]

    def outputs(self, rule: Tensor, x: Tensor) -> Tensor:
        """(B, K, O)."""
        return _times(self.features(rule, x), rule, self.head)

    def record(self, pairs: Pairs, features: Tensor, targets: Tensor, weight: Tensor) -> None:
        """Add rows to the moments, which cover idle nodes too."""
        both = torch.cat([features, targets[:, None].expand(-1, features.shape[1], -1)], 2)
        self.moments += pairs.outer(features, both, weight)

    def solve(self, ridge: Tensor) -> None:
        """Set the output weights by one Newton step on the squared error, which is exact."""
        n_features, n_inputs = self.head.shape[1], self.origin.shape[1]
        place = torch.arange(n_features, device=self.size.device)
        used = (place <= n_inputs + self.size[:, None]).to(self.head.dtype)
        gram = self.moments[..., :n_features] * used[:, None] * used[..., None]
        diagonal = gram.diagonal(dim1=1, dim2=2)
        shrinkage = torch.where(place == n_inputs, 1e-6, ridge)  # the constant is left alone
        diagonal += 2e-6 * diagonal + shrinkage + 1 - used
        factor, failed = torch.linalg.cholesky_ex(gram)
        half = torch.linalg.solve_triangular(
            factor, self.moments[..., n_features:] * used[..., None], upper=False
        )
        head = torch.linalg.solve_triangular(factor.mT, half, upper=True)
        self.head.copy_(torch.where(failed[:, None, None] == 0, head, self.head))


def _times(vectors: Tensor, rule: Tensor, matrices: Tensor) -> Tensor:
    """(B, K, D): each of `vectors`, (B, K, C), times its rule's matrix in `matrices`, (N, C, D)."""
    width = matrices.shape[1]
    index = rule[..., None] * width + torch.arange(width, device=rule.device)
    table = matrices.flatten(0, 1).to(vectors.dtype)
    return blend(table, index.flatten(0, 1), vectors.flatten(0, 1)).unflatten(0, rule.shape)
