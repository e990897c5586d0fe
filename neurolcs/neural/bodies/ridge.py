"""A ridge regression on a rule's inputs and hidden nodes, which suits noisy labels and few rows.

A rule has up to M sine nodes, whose number only the GA changes.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from neurolcs.neural.bodies.base import Body, Review, vary_size
from neurolcs.neural.conditions.region import Region
from neurolcs.neural.engine import credit
from neurolcs.neural.engine.niches import TINY, Batch, Lesson, Niches, Pairs, blend
from neurolcs.neural.engine.population import AnyRules, Rules
from neurolcs.neural.engine.settings import Context
from neurolcs.storage import saved_as

_FREQUENCY, _SPAN = 0.2, 2.5  # the lowest, per niche radius; and the log of the highest over it
_FIRST_RIDGE, _RIDGE_STEP = 0.01, 4.0  # held-out rows move the ridge, by this factor at a time
_FORGETTING = 0.7  # times μ, the share of its parent's rows that an offspring forgets


@dataclass
class Ridge(Body):
    """F = 1 + I + M features: the offset from `origin`, a constant, and the sine nodes."""

    general_cost: ClassVar[float] = 16.0  # so it only answers far from every niche

    origin: Tensor = saved_as("origin")  #: (N, I) the centre that its line of descent began with
    nodes: Tensor = saved_as("nodes")  #: (N, I + 1, M) weights, then phases
    size: Tensor = saved_as("size")  #: (N,) int64, how many sine nodes are in use
    #: (N, F, F + O) running sums of features times features and targets
    moments: Tensor = saved_as("moments")
    head: Tensor = saved_as("head")  #: (N, F, O)
    ridge: Tensor = saved_as("ridge")  #: 0-d

    @classmethod
    def start(cls, rules: Rules[Region, Any], batch: Batch, context: Context) -> Self:
        """Most nodes bend gently across the niche, and a few sharply."""
        region, draws, n_nodes = rules.condition, context.draws, context.settings.n_nodes
        (count, n_inputs), n_outputs = region.centre.shape, batch.targets.shape[1]
        frequency = _FREQUENCY * (_SPAN * draws.uniform(count, 1, n_nodes) ** 4).exp()
        weights = draws.normal(count, n_inputs, n_nodes) * frequency
        weights /= region.radius(rules)[:, None, None]
        n_features = cls.n_features(n_inputs, context.settings)
        body = cls(
            origin=region.centre.clone(),
            nodes=torch.cat([weights, 2 * torch.pi * draws.uniform(count, 1, n_nodes)], 1),
            size=n_nodes - draws.integers(n_nodes // 2 + 1, count),
            moments=weights.new_zeros(count, n_features, n_features + n_outputs),
            head=weights.new_zeros(count, n_features, n_outputs),
            ridge=weights.new_full((), _FIRST_RIDGE),
        )
        body._first_fit(rules, batch, context)
        return body

    def forward(self, rules: AnyRules, niches: Niches, x: Tensor) -> Tensor:
        return self._outputs(niches.rule, x)

    def learn(self, rules: AnyRules, lesson: Lesson, context: Context) -> None:
        self.moments *= (-len(lesson.x) / context.memory).exp()
        features = self._features(lesson.learners.rule, lesson.x)
        self._record(lesson.pairs, features, lesson.batch.targets, lesson.weight)

    def vary(self, rules: AnyRules, population: AnyRules, context: Context) -> None:
        self.size = vary_size(self.size, rules.mutation_rate, context)
        self.moments *= (1 - _FORGETTING * rules.mutation_rate)[:, None, None]

    def n_outputs(self, rules: AnyRules) -> int:
        return self.head.shape[2]

    def describe(self) -> dict[str, Tensor]:
        return {"n_hidden": self.size}

    def review(self, rules: AnyRules, held_out: Batch, context: Context) -> Review:
        """First move the ridge to where the held-out error is least."""

        def error_at(ridge: Tensor) -> Tensor:
            self._solve(ridge)
            return self.test(rules, held_out, context.settings).mean()

        least = error_at(self.ridge)
        for factor in (_RIDGE_STEP, 1 / _RIDGE_STEP):
            while 1e-6 < (ridge := self.ridge * factor) < 100:
                if not (error := error_at(ridge)) < 0.995 * least:
                    break
                least = error
                self.ridge.copy_(ridge)
        self.conclude()
        return super().review(rules, held_out, context)

    def conclude(self) -> None:
        self._solve(self.ridge)

    def _first_fit(self, rules: AnyRules, batch: Batch, context: Context) -> None:
        """Set the outputs from a sample, and the rules' errors from those."""
        matcher = rules.condition.matcher(rules, context.settings, batch.x.dtype)
        rule = pad(matcher.rank(batch.x, self.niche, general=False).rule, (0, 1))
        shares = credit.rank_weights(rule.shape[1] - 1, self.sharing(context.settings), rule.device)
        columns = *batch, rule, pad(shares, (0, 1), value=1.0).expand_as(rule)
        for x, y, own, weight in zip(*(column.split(1024) for column in columns), strict=True):
            self._record(Pairs(own, len(rules)), self._features(own, x), y, weight)
        self.conclude()
        x, y, own, weight = (column[:4096] for column in columns)
        errors, pairs = (self._outputs(own, x) - y[:, None]).square().sum(2), Pairs(own, len(rules))
        rules.error.copy_(pairs.total(weight * errors) / (pairs.total(weight) + TINY))

    def _features(self, rule: Tensor, x: Tensor) -> Tensor:
        """(B, K, F) for `rule`, (B, K), and rows `x`, (B, I)."""
        offset = pad(x[:, None] - embedding(rule, self.origin), (0, 1), value=1.0)
        return torch.cat([offset, _times(offset, rule, self.nodes).sin_()], 2)

    def _outputs(self, rule: Tensor, x: Tensor) -> Tensor:
        return _times(self._features(rule, x), rule, self.head)

    def _record(self, pairs: Pairs, features: Tensor, targets: Tensor, weight: Tensor) -> None:
        """Add rows to the moments, which cover idle nodes too."""
        both = torch.cat([features, targets[:, None].expand(-1, features.shape[1], -1)], 2)
        self.moments += pairs.outer(features, both, weight)

    def _solve(self, ridge: Tensor) -> None:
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
