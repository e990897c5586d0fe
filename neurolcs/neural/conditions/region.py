"""A region: linear hidden nodes that follow a niche's principal axes, and a radial match output.

    hidden = axes @ (x - centre)
    match  = 2 ** -|gate_scale * hidden + gate_shift|²,  which fires above 0.5

Among the rules that match a row, those whose plane lies nearest to it rank first.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import embedding

from neurolcs.neural.conditions import subspaces
from neurolcs.neural.conditions.base import Condition
from neurolcs.neural.conditions.network import Network
from neurolcs.neural.conditions.subspaces import Subspaces
from neurolcs.neural.devices.blocks import in_blocks
from neurolcs.neural.engine import operators
from neurolcs.neural.engine.niches import Lesson, Pairs
from neurolcs.neural.engine.population import GENERAL, TINY, AnyRules
from neurolcs.neural.engine.settings import Context, Settings
from neurolcs.storage import saved_as

MATCH_SHARE = 0.42  #: of the rules match a row: fewer would more often bar the best one
_BACKGROUND_ROWS = 96  # drawn to stand for the data at large: more give steadier gates
_VARIANCE_FLOOR = 1e-7  # for niches of identical rows
_BLOCK = 2**21  # numbers in the neighbourhoods that are held at once
_OUTLIER_REACH = 10.0  # times the data's radius: further follows a real move sooner


@dataclass
class Region(Condition):
    centre: Tensor = saved_as("centre")  #: (N, I)
    axes: Tensor = saved_as("axes")  #: (N, H, I) orthonormal, in order of falling variance
    spread: Tensor = saved_as("spread")  #: (N, H) the running variance of each hidden node
    gate_scale: Tensor = saved_as("gate_scale")  #: (N, H)
    gate_shift: Tensor = saved_as("gate_shift")  #: (N, H)
    width: Tensor = saved_as("width")  #: (N,) int64, the hidden nodes in use; 0 if it was shed
    price: Tensor = saved_as("price")  #: 0-d, the error that a hidden node must save

    @classmethod
    def around(cls, planes: Subspaces) -> Self:
        """Regions that use all their nodes, and so far match everything."""
        centre, axes, spread = planes
        gates = torch.zeros_like(spread), torch.zeros_like(spread)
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

    def matcher(self, rules: AnyRules, settings: Settings, dtype: torch.dtype) -> Network:
        return Network(rules, dtype, priced=settings.target_error is not None)

    def describe(self) -> dict[str, Tensor]:
        return {"n_hidden": self.width}

    def learn(self, rules: AnyRules, lesson: Lesson) -> None:
        rows = lesson.pairs, lesson.seen, lesson.learners.code, lesson.weight
        subspaces.descend(self.planes, rules.experience, *rows)

    def vary(
        self, rules: AnyRules, x: Tensor, pool: Tensor, n_rules: int, context: Context
    ) -> None:
        """Jog each weight of the centre with probability μ, as in the paper, and then swap a share
        μ of the parent's experience for the row's neighbourhood in `pool`."""
        (count, n_hidden, n_inputs), rate = self.axes.shape, rules.mutation_rate
        uniform, jog = context.draws.uniform(2, *x.shape), context.settings.mutation_size
        noise = operators.mutate(torch.zeros_like(x), rate[:, None], jog, uniform)
        noise *= x != 0  # a constant column stays exact
        self.centre.addcmul_(noise, (rules.error[:, None] / n_inputs).sqrt())

        size = subspaces.neighbourhood_size(len(pool), n_rules, n_hidden)
        rows = embedding(subspaces.nearest_rows(x, pool, size), pool)
        share = subspaces.taper(size, x.device)
        self.centre.lerp_(share @ rows, rate[:, None])
        worth = rules.experience.clamp(1.0, max(1.0, size / 5))
        weight = ((rate * worth)[:, None] * share).view(-1, 1)
        code = ((rows - self.centre[:, None]) @ self.axes.mT).view(-1, 1, n_hidden)
        pairs = Pairs(torch.arange(count, device=x.device).expand(size, -1).T.reshape(-1, 1), count)
        rules.experience = subspaces.descend(
            self.planes, (1 - rate) * worth, pairs, rows.flatten(0, 1), code, weight
        )

    def tune(self, rules: AnyRules, x: Tensor, context: Context) -> Tensor:
        """Set each gate to the likelihood ratio of two Gaussians on the hidden layer: the rule's
        own niche, and the data at large.

        One threshold, in standard deviations of each rule's own niche, then sets the size of the
        match sets. The data at large is drawn from the population, so a batch of one class does
        not bend the others' gates.
        """
        network, draws = Network(rules), context.draws
        hidden = network.project(torch.cat([network.draw_rows(_BACKGROUND_ROWS, draws), x]))[:, :-1]
        mean = hidden[:_BACKGROUND_ROWS].mean(0)
        variance = (hidden[:_BACKGROUND_ROWS] - mean).square_().mean(0) + _VARIANCE_FLOOR
        own = self.spread.T + rules.error * (0.1 / network.n_hidden) + _VARIANCE_FLOOR  # (H, N)
        in_use = self.in_use().T
        scale = torch.maximum(1 / own - 1 / variance, 0.05 / own).sqrt()
        shift = mean / variance / scale * in_use
        scale = scale * in_use

        # The mean and deviation of the radius over a rule's own niche, a sum of squared normals.
        inside = scale.square() * own
        typical = (inside + shift.square()).sum(0)
        deviation = (2 * inside * (inside + 2 * shift.square())).sum(0).sqrt() + _VARIANCE_FLOOR
        network.gate_scale, network.gate_shift = scale.contiguous(), shift.contiguous()
        radius = network.radius(hidden[-max(len(x), 64) :])
        specialised = self.specialised()
        scores = torch.where(specialised, (radius - typical) / deviation, torch.inf).flatten()
        if len(scores) > 8192:
            scores = scores.index_select(0, draws.integers(len(scores), 8192))
        wanted = (MATCH_SHARE * (specialised.sum() + 1) - 1).clamp_min(0.2) / len(rules)
        threshold = scores.sort().values.index_select(0, (wanted * len(scores)).long().view(1))

        limit = (typical + deviation * threshold.clamp(-1e6, 1e6)).clamp_min(_VARIANCE_FLOOR)
        narrowing = limit.rsqrt() * specialised
        self.gate_scale.copy_((scale * narrowing).T)
        self.gate_shift.copy_(torch.where(self.width[:, None] == 0, 1.0, (shift * narrowing).T))
        return (radius[-len(x) :] * narrowing.square() >= 1).float().mean(0)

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
        self.width[places] = self.gate_scale[places] = 0
        self.gate_shift[places] = 1.0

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
