"""A region: an encoder whose nodes follow a niche's principal axes, and a radial match output.

    code  = axes @ (x - centre)
    match = 2 ** -(distance / the general rule's distance)

A rule's distance is the squared one from the row to its plane, so its output fires above 0.5 where
it lies nearer than the general rule. The strongest few that fire are the row's match set.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor
from torch.nn.functional import embedding

from neurolcs.neural.conditions import subspaces
from neurolcs.neural.conditions.base import Condition
from neurolcs.neural.conditions.network import LOCALITY_IN_LEARNING, Network
from neurolcs.neural.conditions.subspaces import Subspaces
from neurolcs.neural.devices.blocks import in_blocks
from neurolcs.neural.engine import operators
from neurolcs.neural.engine.niches import GENERAL, TINY, Lesson, Pairs
from neurolcs.neural.engine.population import AnyRules, Rules
from neurolcs.neural.engine.settings import Context, Settings
from neurolcs.neural.inputs.basis import Basis
from neurolcs.storage import saved_as

_BLOCK = 2**21  # numbers in the neighbourhoods that are held at once
_OUTLIER_REACH = 10.0  # times the data's radius: further follows a real move sooner


@dataclass
class Region(Condition):
    """A region may also have a gate on its hidden nodes, and then matches only where
    |gate_scale * code + gate_shift|² < 1. Ellipsoids have them, as do regions saved in format 1.
    """

    brood: ClassVar[int] = 3
    weight_names: ClassVar[tuple[str, ...]] = ("centre", "axes")

    centre: Tensor = saved_as("centre")  #: (N, I)
    axes: Tensor = saved_as("axes")  #: (N, H, I) orthonormal, in order of falling variance
    spread: Tensor = saved_as("spread")  #: (N, H) the running variance of each hidden node
    gate_scale: Tensor = saved_as("gate_scale")  #: (N, H), or (N, 0) for no gate
    gate_shift: Tensor = saved_as("gate_shift")  #: the same
    width: Tensor = saved_as("width")  #: (N,) int64, the hidden nodes in use; 0 if it was shed
    price: Tensor = saved_as("price")  #: 0-d, the error that a hidden node must save

    @classmethod
    def around(cls, planes: Subspaces) -> Self:
        """Regions that use all their nodes."""
        centre, axes, spread = planes
        gates = spread[:, :0].clone(), spread[:, :0].clone()
        width = torch.full_like(spread[:, 0], axes.shape[1], dtype=torch.int64)
        return cls(centre, axes, spread, *gates, width, spread.new_zeros(()))

    @classmethod
    def cover_all(cls, pool: Tensor, context: Context) -> tuple[Self, Tensor]:
        n_hidden = min(context.settings.n_components, pool.shape[1])
        planes, error = subspaces.pca(pool, n_hidden, context.draws)
        return cls.around(planes), error

    @classmethod
    def cover(cls, x: Tensor, pool: Tensor, n_rules: int, context: Context) -> tuple[Self, Tensor]:
        """The principal axes of each row's neighbourhood in `pool`."""
        n_hidden = min(context.settings.n_components, pool.shape[1])
        size = subspaces.neighbourhood_size(len(pool), n_rules, n_hidden)
        share = subspaces.taper(size, pool.device)

        def fit(nearest: Tensor) -> Iterable[Tensor]:
            rows = embedding(nearest, pool)
            planes, error = subspaces.fit_planes(rows, share, n_hidden, context.draws)
            return *planes, error

        block = max(1, _BLOCK // (size * pool.shape[1]))
        *planes, error = in_blocks(fit, block, subspaces.nearest_rows(x, pool, size))
        return cls.around(Subspaces(*planes)), error

    @property
    def planes(self) -> Subspaces:
        return Subspaces(self.centre, self.axes, self.spread)

    @property
    def has_gates(self) -> bool:
        return self.gate_scale.shape[1] > 0

    def matcher(self, rules: AnyRules, settings: Settings, dtype: torch.dtype) -> Network:
        return Network(rules, dtype, priced=settings.target_error is not None)

    def describe(self) -> dict[str, Tensor]:
        return {"n_hidden": self.width}

    def learn(self, rules: AnyRules, lesson: Lesson) -> None:
        rows = lesson.pairs, lesson.seen, lesson.learners.code, lesson.weight
        subspaces.descend(self.planes, rules.experience, *rows, lesson.portion)

    def vary(
        self, rules: AnyRules, x: Tensor, pool: Tensor, n_rules: int, context: Context
    ) -> Tensor | None:
        """Jog each weight of the centre with probability μ, as in the paper, and then swap a share
        μ of the parent's experience for the row's neighbourhood in `pool`.

        A brood is judged on other rows of that neighbourhood than those it has moved to.
        """
        (count, n_hidden, n_inputs), rate = self.axes.shape, rules.mutation_rate
        size = subspaces.neighbourhood_size(len(pool), n_rules, n_hidden)
        spare = min(size // 2, len(pool) - size) if self.brood > 1 else 0
        nearest = subspaces.nearest_rows(x, pool, size + spare)
        nearest, x = (
            each[:, None].expand(-1, self.brood, -1).flatten(0, 1) for each in (nearest, x)
        )
        thirds = nearest[:, : 3 * spare].unflatten(1, (spare, 3))
        judges = embedding(thirds[..., 1], pool)
        rows = embedding(torch.cat([thirds[..., ::2].flatten(1), nearest[:, 3 * spare :]], 1), pool)
        before = subspaces.distances(self.planes, judges, LOCALITY_IN_LEARNING)

        uniform, jog = context.draws.uniform(2, *x.shape), context.settings.mutation_size
        noise = operators.mutate(torch.zeros_like(x), rate[:, None], jog, uniform)
        noise *= x != 0  # a constant column stays exact
        self.centre.addcmul_(noise, (rules.error[:, None] / n_inputs).sqrt())
        share = subspaces.taper(size, x.device)
        self.centre.lerp_(share @ rows, rate[:, None])
        worth = rules.experience.clamp(1.0, max(1.0, size / 5))
        weight = ((rate * worth)[:, None] * share).view(-1, 1)
        code = ((rows - self.centre[:, None]) @ self.axes.mT).view(-1, 1, n_hidden)
        pairs = Pairs(torch.arange(count, device=x.device).expand(size, -1).T.reshape(-1, 1), count)
        rules.experience = subspaces.descend(
            self.planes, (1 - rate) * worth, pairs, rows.flatten(0, 1), code, weight
        )
        if self.brood == 1:
            return None
        after = subspaces.distances(self.planes, judges, LOCALITY_IN_LEARNING)
        return (before - after).clamp_min(0).sum(1)  # the parent stays for the rows that it suits

    def watch(self, rules: AnyRules, lesson: Lesson, context: Context) -> Tensor:
        """The lesson holds the whole match sets."""
        return 1 - lesson.pairs.total(lesson.learners.matches.float()) / len(lesson.x)

    def variance(self, rules: AnyRules) -> Tensor:
        """The data's total variance, as the general rule has seen it."""
        return rules.error[GENERAL] + self.spread[GENERAL].sum() + TINY

    def limit_outliers(self, rules: AnyRules, x: Tensor) -> Tensor:
        """If the data really has moved, the reach grows to it within a few steps."""
        centre = self.centre[GENERAL]
        reach = _OUTLIER_REACH * self.variance(rules).sqrt().clamp_min(1)
        distance = torch.linalg.vector_norm((x - centre).nan_to_num(0.0), dim=1, keepdim=True)
        return torch.where(distance > reach, centre + (x - centre) * (reach / distance), x)

    def living(self, rules: AnyRules) -> Tensor:
        return self.width > 0

    def vacate(self, places: slice) -> None:
        self.width[places] = 0

    def lifted(self, basis: Basis) -> Self:
        """The same planes with `basis` multiplied out, and with no gates."""
        planes = Subspaces(basis.lift(self.centre), basis.lift(self.axes), self.spread)
        return replace(self.around(planes), width=self.width, price=self.price)

    def in_use(self) -> Tensor:
        """(N, H) bool: which hidden nodes reach the outputs."""
        return torch.arange(self.axes.shape[1], device=self.axes.device) < self.width[:, None]

    def radius(self, rules: AnyRules) -> Tensor:
        """(N,): the typical distance from each rule's centre to its rows."""
        return (self.spread.sum(1) + rules.error + 1e-4).sqrt()

    def specialised(self) -> Tensor:
        """(N,) bool: the living rules, less the general one."""
        return (self.width > 0) & (
            torch.arange(len(self.width), device=self.axes.device) != GENERAL
        )


Regions = Rules[Region, Any]
