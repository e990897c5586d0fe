"""A region for rules that predict: an ellipsoid about its niche, ranked by its match output.

The target is unknown when such a rule is asked, so the error of its answer can't rank it.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from torch import Tensor

from neurolcs.neural.conditions.base import Condition
from neurolcs.neural.conditions.network import Network
from neurolcs.neural.conditions.region import Region
from neurolcs.neural.conditions.subspaces import Subspaces, nearest_rows
from neurolcs.neural.engine.niches import GENERAL, Lesson, Niches
from neurolcs.neural.engine.population import AnyRules
from neurolcs.neural.engine.settings import Context, Settings

_MEAN_MATCH_SET = 12  # the mean size that the gates aim for: smaller leaves more rows unmatched


class _RankedByMatch(Network):
    """A rule's cost is its radius. The general rule's is its body's `general_cost`."""

    def _rank(self, x: Tensor, k: int, locality: float, general: bool) -> Niches:
        hidden = self.project(x)[:, :-1]
        radius = self.radius(hidden)
        radius[:, GENERAL].fill_(self.rules.body.general_cost if general else 1e30)
        cost, rule = radius.topk(k, largest=False)
        code = hidden.gather(2, rule[:, None].expand(-1, self.n_hidden, -1)).mT
        return Niches(rule, code, torch.zeros_like(cost), cost, cost < 1, (radius < 1).sum(1))


@dataclass
class Ellipsoid(Region):
    brood: ClassVar[int] = 1  # an offspring's worth is its body's, which has yet to learn

    @classmethod
    def around(cls, planes: Subspaces) -> Self:
        """Ellipsoids that so far match everything."""
        zeros = torch.zeros_like(planes.spread)
        return replace(super().around(planes), gate_scale=zeros, gate_shift=zeros.clone())

    def matcher(self, rules: AnyRules, settings: Settings, dtype: torch.dtype) -> Network:
        return _RankedByMatch(rules, dtype)

    def tune(self, rules: AnyRules, x: Tensor, context: Context) -> Tensor:
        variance = self.spread + self.spread.mean(1, keepdim=True) + 1e-4
        self.gate_scale.copy_(variance.rsqrt())
        self.gate_scale[GENERAL].zero_()
        network = Network(rules)
        radius = network.radius(network.project(x)[:, :-1])
        place = min(_MEAN_MATCH_SET, len(rules) // 3 + 1, len(rules) - 1)
        threshold = radius.topk(place + 1, largest=False).values[:, -1].mean()
        threshold = threshold.clamp(network.n_hidden / 2, network.n_hidden * 100)
        self.gate_scale *= threshold.rsqrt()
        return (radius >= threshold).float().mean(0)

    def watch(self, rules: AnyRules, lesson: Lesson, context: Context) -> Tensor:
        return Condition.watch(self, rules, lesson, context)

    def adopt(self, rules: AnyRules, newcomers: AnyRules, x: Tensor, context: Context) -> None:
        """A newcomer starts with the body, error and size of the rule centred nearest to it."""
        nearest = rules.take(nearest_rows(x, self.centre, 1)[:, 0])
        newcomers.body, newcomers.error = nearest.body, nearest.error
        newcomers.condition.gate_scale = nearest.condition.gate_scale
