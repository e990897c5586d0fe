"""A linear autoencoder, whose decoder is tied to the hidden nodes of its rule's region.

    output = centre + axes.T @ hidden

So it has no weights of its own, and the region's steps train it. The best rule answers alone.

With a `target_error`, a hidden node has a price, in units of error. The price moves until the
population's error meets the target, and rules compete on error plus the price of their nodes.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from neurolcs.neural.bodies.base import Body, Review
from neurolcs.neural.conditions import subspaces
from neurolcs.neural.conditions.network import Network
from neurolcs.neural.conditions.region import Region
from neurolcs.neural.devices.sizing import SMALL_TABLE
from neurolcs.neural.engine import credit
from neurolcs.neural.engine.niches import Batch, Lesson, Niches
from neurolcs.neural.engine.population import GENERAL, TINY, RuleKind, Rules
from neurolcs.neural.engine.settings import Context, Settings

Regions = Rules[Region, Any]
_WORK = {"cpu": 2**21, "cuda": 2**23}  # multiplications that one row may cost
_WORK_PER_RULE = 1000  # matching and ranking, beside a rule's weights
_SCALING_NUMBERS = 16  # that a model holds for each column, beside its rules
_FEWEST_RULES = 32  # that a small or very wide table still gets
_FEWEST_KEPT = 16  # by shedding, so that the gates still cover the data
_PATIENCE_WITH_TARGET, _PATIENCE_OFF_TARGET = 3, 15  # the price needs rounds to find its level


@dataclass
class LinearAutoencoder(Body):
    niche: ClassVar[int] = 8

    @classmethod
    def start(cls, rules: Regions, batch: Batch, context: Context) -> Self:
        region, settings = rules.condition, context.settings
        if settings.target_error is not None:
            if settings.evolve:
                region.width[1:] = 1 + context.draws.integers(region.axes.shape[1], len(rules) - 1)
            region.price += settings.target_error * region.variance(rules) / batch.x.shape[1]
        return cls()

    def forward(self, rules: Regions, niches: Niches, x: Tensor) -> Tensor:
        return _outputs(Network(rules, x.dtype, priced=True), niches)

    def learn(self, rules: Regions, lesson: Lesson, context: Context) -> None:
        """The region has taken the step."""

    def vary(self, rules: Regions, population: Regions, context: Context) -> None:
        """The region has varied the weights."""

    def n_outputs(self, rules: Regions) -> int:
        return rules.condition.centre.shape[1]

    @classmethod
    def count_rules(
        cls, n_rows: int, n_inputs: int, settings: Settings, device: torch.device
    ) -> int:
        """As many as keep the model smaller than its data and a row cheap."""
        n_hidden = min(settings.n_components, n_inputs)
        weights = (n_hidden + 1) * n_inputs
        numbers = weights + 3 * n_hidden + 8 + 2 * n_hidden * (n_hidden + 1)
        affordable = _WORK.get(device.type, _WORK["cpu"]) // (weights + _WORK_PER_RULE)
        count = min(
            (n_rows - _SCALING_NUMBERS) * n_inputs // numbers, max(affordable, _FEWEST_RULES)
        )
        return max(count, 1 if n_rows >= SMALL_TABLE else min(_FEWEST_RULES, n_rows))

    @classmethod
    def n_features(cls, n_inputs: int, settings: Settings) -> int:
        return 0

    @classmethod
    def sharing(cls, settings: Settings) -> float:
        """Rules of different widths share less, so that short ones can take the easy rows."""
        return 1.0 if settings.target_error is not None and settings.evolve else 2.5

    def test(self, rules: Regions, batch: Batch, settings: Settings) -> Tensor:
        return _best(rules, batch, settings).error[:, 0]

    def appraise(
        self, rules: Regions, matcher: Any, lesson: Lesson, gaps: bool, settings: Settings
    ) -> tuple[Tensor, Tensor]:
        """Ranking gave the errors. In a gap, each rule sees its own output, and so no error."""
        ranked, learners, x = lesson.ranked, lesson.learners, lesson.x[:, None]
        if gaps:
            lesson.seen = torch.where(
                lesson.batch.x.isnan()[:, None], _outputs(matcher, learners), x
            )
            learners.error = (learners.error - (lesson.seen - x).square().sum(2)).clamp_min(TINY)
        loss = credit.deletion_loss(ranked.cost, ranked.matches, lesson.weight[:, :-1])
        return loss, torch.where(learners.matches, learners.error, torch.inf).amin(1)

    def review(self, rules: Regions, held_out: Batch, context: Context) -> Review:
        """With a target, aim a little under it. Once there, the figure is the code's length."""
        region, settings = rules.condition, context.settings
        best = _best(rules, held_out, settings)
        error = best.error.mean()
        figure = float(error / region.variance(rules))
        if settings.target_error is None:
            return Review(error, figure)
        if not settings.evolve:
            return Review(error, figure, _PATIENCE_WITH_TARGET)
        doubt = float(best.error.std(correction=0) / error) / len(best.error) ** 0.5
        aim = settings.target_error * (1 - min(doubt, 0.1))
        _steer(rules, error, aim, gain=1.5)
        width = float(region.width[best.rule].float().mean())
        low = figure < 0.95 * aim and width > 1.05
        high = figure > 1.01 * aim and width < 0.99 * region.axes.shape[1]
        patience = _PATIENCE_OFF_TARGET if low or high else _PATIENCE_WITH_TARGET
        return Review(error, width * max(1.0, figure / aim) ** 3, patience)

    def upkeep(self, rules: Regions, capacity: int, context: Context) -> Tensor | None:
        return None if context.settings.target_error is None else _upkeep(rules.condition, capacity)

    def prune(self, rules: Regions, n_rows: int, context: Context) -> None:
        """Only a share of the needless rules goes at a time, as each of two twins looks so."""
        if context.settings.target_error is None:
            return
        _mutate_widths(rules, context)
        region, share = rules.condition, min(0.25, 0.5 * n_rows / context.horizon)
        upkeep = _upkeep(region, len(rules)) * (context.now > context.horizon)
        living = region.specialised()
        doomed = living & (rules.usefulness < upkeep) & (context.draws.uniform(len(rules)) < share)
        doomed &= doomed.cumsum(0) <= living.sum() - _FEWEST_KEPT
        region.width.masked_fill_(doomed, 0)
        rules.usefulness.masked_fill_(doomed, 0.0)

    def settle(self, rules: Regions, x: Tensor, weights: Tensor | None, context: Context) -> None:
        """Make the general rule the sample's PCA."""
        region = rules.condition
        plane, error = subspaces.pca(x, region.axes.shape[1], context.draws, weights)
        for tensor, new in zip((*region.planes, rules.error), (*plane, error), strict=True):
            tensor[GENERAL] = new[0]

    def meet_batch(self, rules: Regions, batch: Batch, context: Context) -> None:
        if (target := context.settings.target_error) is not None and context.now:
            error = self.test(rules, batch, context.settings).mean()
            _steer(rules, error, target, gain=min(1.0, 2 * len(batch.x) / context.horizon))


LINEAR_RULES = RuleKind(Region, LinearAutoencoder)


def _best(rules: Regions, batch: Batch, settings: Settings) -> Niches:
    return rules.condition.matcher(rules, settings, batch.x.dtype).best(batch.x)


def _outputs(network: Network, niches: Niches) -> Tensor:
    outputs = network.decode(niches.rule.reshape(-1, 1), niches.code.flatten(0, 1)[:, None])
    return outputs.view(*niches.rule.shape, -1)


def _upkeep(region: Region, capacity: int) -> Tensor:
    """The price of each rule's nodes, on an even share of the rows."""
    return region.price * (region.width + 1) / capacity


def _mutate_widths(rules: Regions, context: Context) -> None:
    """Offer each rule one node more or less, at its own mutation rate; the fitter form stays.

    Idle nodes go on learning, so a node's variance tells what error it removes.
    """
    region, n_hidden = rules.condition, rules.condition.axes.shape[1]
    whether, direction = context.draws.uniform(2, len(rules))
    grow = direction < 0.5
    node = (region.width - 1 + grow.long()).clamp(0, n_hidden - 1)
    pays = region.spread.gather(1, node[:, None])[:, 0] > region.price
    changed = (region.width + (grow & pays).long() - (~grow & ~pays).long()).clamp(1, n_hidden)
    mutated = region.specialised() & (whether < rules.mutation_rate.clamp_min(0.2))
    region.width.copy_(torch.where(mutated, changed, region.width))


def _steer(rules: Regions, error: Tensor, target: float, gain: float) -> None:
    """Raise the price while `error` is under the share `target` of the variance, else lower it."""
    price, variance = rules.condition.price, rules.condition.variance(rules)
    ratio = (target * variance / error.clamp_min(1e-30)).pow(gain).clamp(0.5, 2.0)
    price.copy_(torch.minimum(torch.maximum(price * ratio, 1e-6 * variance), variance))
