"""An autoencoder's body: the hidden nodes' activation, and the layer from them to the outputs.

    hidden = PReLU(axes @ (x - centre))
    output = Outputs(centre + axes.T @ hidden + offsets.T @ (hidden, 1))

The region holds the encoder. The decoder's weights are kept as `offsets` from the encoder's, so a
new rule starts as the linear solution, and a rule with few rows stays near it. Only the rules that
match a row are decoded, and the one that reconstructs it best answers alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from neurolcs.neural.bodies import widths
from neurolcs.neural.bodies.base import Body, Review
from neurolcs.neural.conditions import subspaces
from neurolcs.neural.conditions.network import LOCALITY_IN_LEARNING, MATCH_SET, Network
from neurolcs.neural.conditions.region import Region, Regions
from neurolcs.neural.devices.blocks import cached_rows, in_blocks
from neurolcs.neural.devices.sizing import SMALL_TABLE
from neurolcs.neural.engine import credit
from neurolcs.neural.engine.niches import GENERAL, TINY, Batch, Lesson, Niches, blend
from neurolcs.neural.engine.population import RuleKind
from neurolcs.neural.engine.settings import Context, Settings
from neurolcs.neural.inputs.basis import Basis
from neurolcs.neural.inputs.outputs import Outputs
from neurolcs.storage import saved_as

_WORK = {"cpu": 2**21, "cuda": 2**23}  # multiplications that matching one row may cost
_WORK_PER_RULE = 1000  # ranking, beside a rule's weights
_FEWEST_RULES = 32  # that a small or very wide table may still grow to
_STEP = 1.0  # times one over the curvature that a rule has seen: longer is faster, and noisier
_SLOPE_STEP = 0.3  # the same for the hidden nodes' slopes
_TYING_ROWS = 1.0  # how many rows' worth of ridge holds the decoder to the encoder's weights
_TIE_BREAK = 1e-10  # the locality that gives a row which several rules fit exactly to the nearest
_CREDIT_SHARPNESS = 8  # higher gives more of a row to the rule that reconstructs it best
_SHARING_MARGIN = 32  # times the overfitting: rules this close in error share a row, which curbs it


@dataclass
class Decoder(Body):
    niche: ClassVar[int] = MATCH_SET
    rank_decay: ClassVar[float] = 2.5  # only for usefulness: `appraise` shares rows out by error
    steps: ClassVar[int] = 8

    offsets: Tensor = saved_as("offsets")  #: (N, H + 1, E) the last row is the bias's
    slope: Tensor = saved_as("slope")  #: (N, H) of each hidden node below 0; above, it is 1
    outputs: Outputs = saved_as("outputs")

    @classmethod
    def start(cls, rules: Regions, batch: Batch, context: Context) -> Self:
        widths.start(rules, context)
        region = rules.condition
        offsets = torch.zeros_like(_tied(region))
        return cls(offsets, torch.ones_like(region.spread), Outputs.linear(batch.x))

    @classmethod
    def find_basis(cls, x: Tensor, context: Context) -> Basis:
        return Basis.find(x, context.settings.n_components, context.draws)

    @classmethod
    def grows(cls, settings: Settings) -> bool:
        """With a target, rules of all widths compete from the start, and most are shed."""
        return settings.target_error is None

    @classmethod
    def count_rules(
        cls, n_rows: int, n_inputs: int, settings: Settings, device: torch.device
    ) -> int:
        """As many as leave each rule more rows than fix a plane, and a row cheap to match."""
        n_hidden = min(settings.n_components, n_inputs)
        work = (n_hidden + 1) * n_inputs + _WORK_PER_RULE
        affordable = max(_WORK.get(device.type, _WORK["cpu"]) // work, _FEWEST_RULES)
        count = min(n_rows // (n_hidden + 3), affordable)
        return max(count, 1 if n_rows >= SMALL_TABLE else min(_FEWEST_RULES, n_rows))

    @classmethod
    def n_features(cls, n_inputs: int, settings: Settings) -> int:
        return 0

    def n_outputs(self, rules: Regions) -> int:
        return rules.basis.n_inputs

    def test(self, rules: Regions, batch: Batch, settings: Settings) -> Tensor:
        network = rules.condition.matcher(rules, settings, batch.x.dtype)
        return Decoding(self, network).best(batch.x).error[:, 0]

    def appraise(
        self, rules: Regions, matcher: Any, lesson: Lesson, gaps: bool, context: Context
    ) -> tuple[Tensor, Tensor]:
        """Decode the match sets, and share each row among them by how well they did.

        In a gap, each rule sees its own output, and so no error.
        """
        ranked, learners, basis = lesson.ranked, lesson.learners, rules.basis
        loss = credit.deletion_loss(ranked.cost, ranked.matches, lesson.weight[:, :-1])

        def measure(x: Tensor, outputs: Tensor) -> list[Tensor]:
            misses = (x - outputs).nan_to_num_(0.0) if gaps else outputs.neg_().add_(x)
            seen = [basis.project(outputs + misses)] if gaps else []
            return [torch.linalg.vecdot(misses, misses), basis.project(misses), *seen]

        decoding = Decoding(self, matcher)
        error, lesson.misses, *seen = decoding.compare(measure, lesson.batch.x, learners)
        learners.error, lesson.seen = error.clamp_min_(TINY), seen[0] if gaps else lesson.seen
        cost = error + LOCALITY_IN_LEARNING * learners.code.square().sum(2)
        cost = cost + matcher.charges(learners.rule) + _SHARING_MARGIN * context.overfitting
        matches = learners.matches[:, :-1]
        claims = torch.where(matches, -_CREDIT_SHARPNESS * cost[:, :-1].log(), -1e30)
        lesson.weight[:, :-1] = claims.softmax(1) * matches
        least = torch.where(learners.matches, error, torch.inf).amin(1)
        ranked.error[:, 0] = least  # which decides where the GA runs
        return loss, least

    def learn(self, rules: Regions, lesson: Lesson, context: Context) -> None:
        """A step down the gradient, of one over the variance that each hidden node has seen.

        The misses are the gradient at the outputs' sums of each node's own loss: squared error for
        a linear node, and cross-entropy for a logistic or softmax one.
        """
        region, pairs, weight = rules.condition, lesson.pairs, lesson.weight
        rule, code = lesson.learners.rule, lesson.learners.code
        if context.settings.target_error is not None:
            code = code * region.in_use()[rule]
        hidden = pad(self.activate(rule, code), (0, 1), value=1.0)
        variance = region.spread + 0.1 * region.spread.mean(1, keepdim=True) + 1e-4
        variance = pad(variance, (0, 1), value=1.0)
        curvature = variance * (rules.experience[:, None] + _TYING_ROWS)
        decay = _TYING_ROWS * min(1.0, lesson.portion.n_rows / context.horizon) * variance

        bend = pairs.outer(code.clamp_max(0), lesson.misses, weight)
        bend = torch.linalg.vecdot(bend, self.weights(region)[:, :-1])
        energy, bend, pull = lesson.portion.sum(
            pairs.sum(hidden.square(), weight), bend, pairs.outer(hidden, lesson.misses, weight)
        )
        curvature += 2 * _STEP * energy  # so no batch is overshot
        bend += decay[:, :-1] * (1 - self.slope)
        self.slope.addcdiv_(bend, curvature[:, :-1], value=_SLOPE_STEP).clamp_(0.1, 4.0)
        pull.addcmul_(decay[..., None], self.offsets, value=-1)
        self.offsets.addcdiv_(pull, curvature[..., None], value=_STEP)

    def vary(self, rules: Regions, population: Regions, context: Context) -> None:
        """As the region moves on by a share μ, the decoder forgets that share of what it learnt."""
        kept = 1 - rules.mutation_rate[:, None]
        self.offsets *= kept[..., None]
        self.slope.sub_(1).mul_(kept).add_(1)

    def forget(self) -> None:
        self.offsets.zero_()
        self.slope.fill_(1.0)

    def review(self, rules: Regions, held_out: Batch, context: Context) -> Review:
        network = rules.condition.matcher(rules, context.settings, held_out.x.dtype)
        decoding = Decoding(self, network)
        best = Niches(*context.team.by_rows(lambda x: vars(decoding.best(x)).values(), held_out.x))
        self.outputs.calibrate(decoding.sums(best.rule, best.code), held_out.x)
        if context.settings.target_error is not None:
            return widths.review(rules, best, context.settings)
        return Review(best.error.mean(), float(best.error.mean() / network.region.variance(rules)))

    def upkeep(self, rules: Regions, capacity: int, context: Context) -> Tensor | None:
        return None if context.settings.target_error is None else widths.upkeep(rules, capacity)

    def prune(self, rules: Regions, n_rows: int, context: Context) -> None:
        if context.settings.target_error is not None:
            widths.evolve(rules, n_rows, context)

    def settle(self, rules: Regions, x: Tensor, weights: Tensor | None, context: Context) -> None:
        """Make the general rule's region the sample's PCA."""
        region, x = rules.condition, rules.basis.project(x)
        plane = subspaces.pca(x, region.axes.shape[1], context.draws, weights)[0]
        turn = pad(plane.axes[0] @ region.axes[GENERAL].T, (0, 1, 0, 1))
        turn[-1:, -1:].fill_(1.0)
        self.offsets[GENERAL] = turn @ self.offsets[GENERAL]
        for tensor, new in zip(region.planes, plane, strict=True):
            tensor[GENERAL] = new[0]

    def meet_batch(self, rules: Regions, batch: Batch, context: Context) -> None:
        if (target := context.settings.target_error) is not None and context.now:
            errors = self.test(rules, batch, context.settings)
            error, n_rows = context.team.mean(errors)
            widths.steer(rules, error, target, gain=min(1.0, 2 * n_rows / context.horizon))

    def activate(self, rule: Tensor, code: Tensor) -> Tensor:
        """(B, K, H): the hidden nodes of `rule`, (B, K), for their weighted sums `code`."""
        return torch.where(code < 0, code * embedding(rule, self.slope), code)

    def weights(self, region: Region) -> Tensor:
        """(N, H + 1, E): the decoder's weights, and then its bias."""
        return _tied(region) + self.offsets

    def lifted(self, basis: Basis) -> Self:
        """The same bodies, with `basis` multiplied out."""
        return replace(self, offsets=basis.lift(self.offsets))


class Decoding:
    """The decoders of a `Network`'s rules, laid out for a batched pass."""

    def __init__(self, body: Decoder, network: Network) -> None:
        self.body, self.network = body, network
        self.table = body.weights(network.region).flatten(0, 1).to(network.layers.dtype)

    def sums(self, rule: Tensor, code: Tensor) -> Tensor:
        """(B K, I): what the output nodes of `rule`, (B, K), take in for `code`, (B, K, H)."""
        hidden = self.body.activate(rule, self.network.visible(rule, code))
        hidden = pad(hidden, (0, 1), value=1.0).flatten(0, 1)
        width = hidden.shape[1]
        index = rule.reshape(-1, 1) * width + torch.arange(width, device=rule.device)
        return self.network.basis.lift(blend(self.table, index, hidden))

    def outputs(self, rule: Tensor, code: Tensor) -> Tensor:
        """(B, K, I)."""
        return self.body.outputs.apply(self.sums(rule, code)).unflatten(0, rule.shape)

    def compare(
        self, measure: Callable[[Tensor, Tensor], list[Tensor]], x: Tensor, niches: Niches
    ) -> list[Tensor]:
        """`measure` of the rows, (B, 1, I), and their rules' outputs, a block at a time."""

        def block(x: Tensor, rule: Tensor, code: Tensor) -> list[Tensor]:
            return measure(x[:, None], self.outputs(rule, code))

        size = cached_rows(niches.rule.shape[1] * x.shape[1], x.device)
        return in_blocks(block, size, x, niches.rule, niches.code)

    def best(self, x: Tensor) -> Niches:
        """Each row's best matching rule, with its visible code and its error on observed cells."""
        network = self.network
        whole = network.complete_where_needed(x)
        niches = network.whole_match_set(whole)
        measure = partial(_squared_errors, gaps=whole is not x)
        niches.error = self.compare(measure, x if network.is_open else whole, niches)[0]
        niches.code = network.visible(niches.rule, niches.code)
        cost = niches.error + network.charges(niches.rule)
        cost = cost + _TIE_BREAK * niches.code.square().sum(2)
        return niches.at(torch.where(niches.matches, cost, torch.inf).argmin(1, keepdim=True))


AUTOENCODERS = RuleKind(Region, Decoder)


def _tied(region: Region) -> Tensor:
    return torch.cat([region.axes, region.centre[:, None]], 1)


def _squared_errors(x: Tensor, outputs: Tensor, *, gaps: bool) -> list[Tensor]:
    misses = outputs.sub_(x).nan_to_num_(0.0) if gaps else outputs.sub_(x)
    return [torch.linalg.vecdot(misses, misses)]
