"""Region rules: an ellipsoid about a niche, and a ridge regression on its inputs and sine nodes.

They follow smooth changes across many columns at once, so they suit pixels and other dense data.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.caching import FieldsOnly, derived
from neurolcs.neural.bodies.base import Body, votes
from neurolcs.neural.conditions.base import Matcher
from neurolcs.neural.conditions.ellipsoid import Ellipsoid
from neurolcs.neural.conditions.subspaces import principal_axes
from neurolcs.neural.devices.blocks import in_blocks
from neurolcs.neural.devices.tracing import is_traced
from neurolcs.neural.engine import credit
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.learner import covered
from neurolcs.neural.engine.niches import GENERAL, TINY, Pairs
from neurolcs.neural.engine.population import Rules, RuleTensors
from neurolcs.neural.engine.settings import Context, Settings
from neurolcs.neural.inputs.basis import Basis
from neurolcs.neural.supervised.examples import Examples
from neurolcs.neural.supervised.front_end import Block
from neurolcs.neural.supervised.losses import Classes, Loss
from neurolcs.neural.supervised.members import Effects, Member, Trained
from neurolcs.storage import saved_as

MOST_REGION_AXES = 48  #: that regions see of the inputs, once each is weighted by its relevance
_POOL_ROWS = 8192  # that the niches are found among
_MOST_WEIGHTS = 2**22  # of all the rules' outputs, so that thousands of classes get fewer rules
_FREQUENCY, _SPAN = 0.2, 2.5  # the lowest, per niche radius; and the log of the highest over it
_FIRST_RIDGE, _RIDGE_STEP, _RIDGES = 0.1, 8.0, 5  # held-out rows move the ridge by this factor
_FLOOR = 0.06  # of a class's share of the rows: its least vote, as least squares can give it none
_NOTABLE = 0.25  # of the mean importance: a column with this much counts half
_PROBES = 64  # rows that the columns' importance is measured on
_ROWS_AT_ONCE, _FETCHED = 2**14, 2**27  # and weights


@dataclass
class Ridge(RuleTensors):
    """F = E + 1 + M features: the offset from `origin`, a constant, and the sine nodes."""

    general_cost: ClassVar[float] = 16.0  # so the general rule only answers far from every niche

    weight_names: ClassVar[tuple[str, ...]] = ("nodes", "head")

    origin: Tensor = saved_as("origin")  #: (N, E)
    nodes: Tensor = saved_as("nodes")  #: (N, E + 1, M) weights, then phases
    head: Tensor = saved_as("head")  #: (N, F, outputs)

    def features(self, rule: int | Tensor, x: Tensor) -> Tensor:
        """(..., B, F) from the rows `x`, (..., B, E), for one rule or for `rule`, (...)."""
        offset = pad(x - self.origin[rule].to(x.dtype)[..., None, :], (0, 1), value=1.0)
        return torch.cat([offset, (offset @ self.nodes[rule].to(x.dtype)).sin_()], -1)

    def outputs(self, rule: Tensor, x: Tensor) -> Tensor:
        """(B, K, outputs) for `rule`, (B, K), and the rows `x`, (B, E).

        A CPU takes the rules in turn. Elsewhere each row fetches its own rules' weights.
        """

        def fetched(rule: Tensor, x: Tensor) -> list[Tensor]:
            return [(self.features(rule, x[:, None, None]) @ self.head[rule].to(x.dtype))[:, :, 0]]

        if is_traced() or not x.is_cpu:
            per_row = rule.shape[1] * (self.nodes[0].numel() + self.head[0].numel())
            return in_blocks(fetched, max(1, _FETCHED // per_row), rule, x)[0]
        outputs = x.new_empty(rule.numel(), self.head.shape[2])
        for number, places in _by_group(rule):
            features = self.features(number, x[places // rule.shape[1]])
            outputs[places] = features @ self.head[number].to(x.dtype)
        return outputs.unflatten(0, rule.shape)


@dataclass
class RegionRules(Member, FieldsOnly):
    """The few rules that match a row best vote, by their match outputs and their fitness."""

    kind: ClassVar[str] = "region"

    rules: Rules[Ellipsoid, Ridge] = saved_as("rules")
    axes: Tensor = saved_as("axes")  #: (E, D) from the scaled inputs to what the regions see
    #: (2, E) the range of that in the fit. Beyond it a region's slopes would be no guide.
    span: Tensor = saved_as("span")
    floor: Tensor = saved_as("floor")  #: (outputs,) added to each class's vote
    prior: Tensor = saved_as("prior")  #: (O,)
    loss: Loss = field(kw_only=True)
    settings: Settings = field(kw_only=True)

    @classmethod
    def train(
        cls, examples: Examples, relevance: Tensor, n_rules: int, settings: Settings, draws: Draws
    ) -> Trained:
        """`relevance`, (I,), has each column's importance to other rules."""
        draws.restart(3)
        axes = _find_axes(examples, relevance, draws).contiguous()
        x, zero = examples.x @ axes.T, examples.x.new_zeros(())
        context = Context(settings, draws, len(x), zero.long(), zero, zero, zero)
        rules = covered(Ellipsoid, x[:_POOL_ROWS], Basis.none(x), n_rules, context)
        rules.specificity = rules.condition.tune(rules, x[:512], context)
        rules.body = _random_nodes(rules, examples.loss.n_outputs, context)
        floor = _FLOOR * examples.loss.predictions(examples.prior[:, None])[:, 0].clamp_max(0.5)
        regions = cls(
            zero,
            rules,
            axes,
            torch.stack([x.amin(0), x.amax(0)]),
            floor,
            examples.prior,
            loss=examples.loss,
            settings=settings,
        )
        held_out = regions._fit_heads(x, examples)
        loadings = axes.square() * examples.x[:_POOL_ROWS].var(0, correction=0)
        by_input = regions._sensitivity(x) @ (loadings / (loadings.sum(1, keepdim=True) + TINY))
        regions.importance = examples.front_end.by_column(by_input, of_regions=True)
        return Trained(regions, regions._as_scores(held_out))

    @staticmethod
    def count_rules(examples: Examples, settings: Settings) -> int:
        """How many suit `examples`."""
        n_inputs = min(examples.x.shape[1], MOST_REGION_AXES)
        size = (n_inputs + 1 + settings.n_nodes) * examples.loss.n_outputs
        usual = Body.count_rules(len(examples), n_inputs, settings, examples.x.device)
        return min(usual, max(2, _MOST_WEIGHTS // size))

    def __len__(self) -> int:
        return len(self.rules)

    def scores(self, block: Block) -> Tensor:
        return self._as_scores(self._votes(self._seen(block)))

    def match(self, block: Block) -> Tensor:
        return self._matcher(block.dtype).match(self._seen(block))

    def effects(self, block: Block, count: int) -> Effects:
        rule, share, outputs = self._answer(self._seen(block))
        own = self._as_scores(outputs.flatten(0, 1)).T.unflatten(0, rule.shape)
        return Effects(rule, own * share[..., None], torch.ones_like(share))

    def describe(self) -> dict[str, Tensor]:
        rules, n_inputs = self.rules, len(self.axes)
        return rules.statistics() | {
            "error": rules.error / self.loss.n_outputs,
            "coverage": 1 - rules.specificity,
            "n_hidden": rules.body.head[:, n_inputs + 1 :].any(2).sum(1),
            "experience": rules.experience,
            "usefulness": rules.experience * (rules.specificity > 0),
        }

    def _seen(self, block: Block) -> Tensor:
        low, high = self.span.to(block.dtype)
        return (block.for_regions @ self.axes.T.to(block.dtype)).clamp(low, high)

    @derived
    def _matchers(self) -> dict[torch.dtype, Matcher]:
        return {}

    def _matcher(self, dtype: torch.dtype) -> Matcher:
        if dtype not in self._matchers:
            self._matchers[dtype] = self.rules.condition.matcher(self.rules, self.settings, dtype)
        return self._matchers[dtype]

    def _answer(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Rules, (B, K), their shares of each row, and their outputs, (B, K, outputs)."""
        niches = self._matcher(x.dtype).rank(x, Body.niche)
        outputs = self.rules.body.outputs(niches.rule, x)
        return niches.rule, votes(self.rules, niches, self.settings), outputs

    def _votes(self, x: Tensor) -> Tensor:
        _, share, outputs = self._answer(x)
        return (share[..., None] * outputs).sum(1)

    def _as_scores(self, outputs: Tensor) -> Tensor:
        """(O, B) from (B, outputs)."""
        if isinstance(self.loss, Classes):
            outputs = outputs.clamp_min(0) + self.floor
        return self.loss.scores(outputs.T) - self.prior[:, None]

    def _fit_heads(self, x: Tensor, examples: Examples) -> Tensor:
        """Solve for the outputs' weights. Returns (n, outputs): the votes for held-out rows."""
        rules, y = self.rules, examples.outputs.T
        niches = self._matcher(x.dtype).rank(x, Body.niche)
        moments = self._moments(x, niches.rule, examples)
        total, rules.error = moments.sum(0), torch.ones_like(rules.error)
        share = votes(rules, niches, self.settings)

        def outputs_for(fold: int, ridge: float) -> Tensor:
            body = replace(rules.body, head=_solve(total - moments[fold], x.shape[1], ridge))
            rows = examples.is_held_out[fold]
            return body.outputs(niches.rule[rows], x[rows])

        def error_of(outputs: Tensor) -> float:
            rows = examples.is_held_out[0]
            misses = (share[rows, :, None] * outputs).sum(1) - y[rows]
            return float(misses.square().sum(1) @ examples.judged[rows])

        ridge, first = _FIRST_RIDGE, outputs_for(0, _FIRST_RIDGE)
        for factor in (_RIDGE_STEP, 1 / _RIDGE_STEP):
            for _ in range(_RIDGES if ridge == _FIRST_RIDGE else 0):
                outputs = outputs_for(0, ridge * factor)
                if not error_of(outputs) < 0.995 * error_of(first):
                    break
                ridge, first = ridge * factor, outputs
        outputs = x.new_zeros(len(x), *first.shape[1:])
        for fold, rows in enumerate(examples.is_held_out):
            outputs[rows] = outputs_for(fold, ridge) if fold else first

        rules.body.head = _solve(total, x.shape[1], ridge)
        pairs, errors = Pairs(niches.rule, len(rules)), (outputs - y[:, None]).square().sum(2)
        usual = (share * errors).sum(1).mean()
        rules.error = (pairs.total(share * errors) + usual) / (pairs.total(share) + 1)
        sizes = share * niches.match_set_size[:, None]
        rules.niche_size = pairs.total(sizes) / (pairs.total(share) + TINY)
        return (share[..., None] * outputs).sum(1)

    def _moments(self, x: Tensor, best: Tensor, examples: Examples) -> Tensor:
        """(folds, N, F, F + outputs): each rule's sums of features times features and outputs.

        Each row teaches its `best` rules, (n, K), by their rank, and the general rule in full.
        """
        rules, body = self.rules, self.rules.body
        shares = credit.rank_weights(best.shape[1], Body.rank_decay, x.device)
        rule = pad(best, (0, 1), value=GENERAL)
        weight = examples.weight[:, None] * pad(shares * (best != GENERAL), (0, 1), value=1.0)
        rules.experience = Pairs(rule, len(rules)).total(weight)
        n_features, n_outputs = body.head.shape[1:]
        moments = x.new_zeros(examples.n_folds, len(rules), n_features, n_features + n_outputs)
        y = examples.outputs.T
        for group, places in _by_group(rule + len(rules) * examples.fold[:, None]):
            rows, (fold, number) = places // rule.shape[1], divmod(group, len(rules))
            features = body.features(number, x[rows])
            weighted = features.T * weight.view(-1)[places]
            moments[fold, number].addmm_(weighted, torch.cat([features, y[rows]], 1))
        return moments

    def _sensitivity(self, x: Tensor) -> Tensor:
        """(E,): how far the votes move when a row takes another's value along each axis."""
        rows, n_axes = x[:_PROBES], x.shape[1]
        is_swapped = torch.eye(n_axes + 1, n_axes, dtype=x.dtype, device=x.device)[:, None]
        found = self._votes(rows.lerp(rows.roll(1, 0), is_swapped).flatten(0, 1))
        found = found.unflatten(0, (n_axes + 1, -1))
        return (found[:-1] - found[-1]).square().sum((1, 2))


def _by_group(group: Tensor) -> Iterator[tuple[int, Tensor]]:
    """Each value in `group`, with its flat places, a block at a time."""
    ordered, places = group.flatten().sort(stable=True)
    values, counts = ordered.cpu().unique_consecutive(return_counts=True)
    for value, own in zip(values.tolist(), places.split(counts.tolist()), strict=True):
        for block in own.split(_ROWS_AT_ONCE) if len(own) > _ROWS_AT_ONCE else (own,):
            yield value, block


def _find_axes(examples: Examples, relevance: Tensor, draws: Draws) -> Tensor:
    """(E, D): columns that other rules found no use for shrink, and then the leading axes stay."""
    size = torch.ones_like(examples.x[0])
    if examples.front_end.sees_columns:
        relevance = relevance / (relevance.mean() + TINY) + 1e-3
        size = (relevance / (relevance + _NOTABLE)).sqrt()[examples.scaling.owners.to(size.device)]
    x = examples.x[:_POOL_ROWS] * size
    if len(size) > MOST_REGION_AXES:
        axes = principal_axes(x[:4096], MOST_REGION_AXES, draws, passes=3, spare=16)
    else:
        axes = torch.eye(len(size), dtype=x.dtype, device=x.device)
    return axes * size / ((x @ axes.T).square().mean() + TINY).sqrt()


def _random_nodes(rules: Rules[Ellipsoid, Ridge], n_outputs: int, context: Context) -> Ridge:
    """Most nodes bend gently across the niche, and a few sharply."""
    region, draws, n_nodes = rules.condition, context.draws, context.settings.n_nodes
    count, n_inputs = region.centre.shape
    frequency = _FREQUENCY * (_SPAN * draws.uniform(count, 1, n_nodes) ** 4).exp()
    weights = draws.normal(count, n_inputs, n_nodes) * frequency
    weights /= region.radius(rules)[:, None, None]
    nodes = torch.cat([weights, 2 * torch.pi * draws.uniform(count, 1, n_nodes)], 1)
    head = weights.new_zeros(count, n_inputs + 1 + n_nodes, n_outputs)
    return Ridge(region.centre.clone(), nodes, head)


def _solve(moments: Tensor, n_inputs: int, ridge: float) -> Tensor:
    """(N, F, outputs): the least squares weights. A rule whose sums are unsound gets zeros."""
    n_features = moments.shape[1]
    gram, place = moments[..., :n_features].clone(), torch.arange(n_features, device=moments.device)
    diagonal = gram.diagonal(dim1=1, dim2=2)
    diagonal += 1e-5 * diagonal.abs() + torch.where(place == n_inputs, 1e-3, ridge).float()
    factor, failed = torch.linalg.cholesky_ex(gram)
    half = torch.linalg.solve_triangular(factor, moments[..., n_features:], upper=False)
    head = torch.linalg.solve_triangular(factor.mT, half, upper=True)
    return torch.where(failed[:, None, None] == 0, head, 0.0).contiguous()
