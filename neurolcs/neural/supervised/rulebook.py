"""Evolved rules of tests as one population: the demes averaged, and like rules merged."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.neural.devices.tracing import is_traced
from neurolcs.neural.engine.niches import TINY
from neurolcs.neural.supervised import arcs
from neurolcs.neural.supervised.arcs import EMPTY
from neurolcs.neural.supervised.bins import Bins
from neurolcs.neural.supervised.demes import Demes
from neurolcs.neural.supervised.front_end import Block
from neurolcs.neural.supervised.losses import Classes
from neurolcs.neural.supervised.members import Effects, Member, Trained
from neurolcs.storage import saved_as

_JUDGED_ROWS = 2**15  # that the rules' figures are measured on


@dataclass
class Rulebook(Member):
    """The most useful rule is first. Only `bins` stays on the CPU."""

    kind: ClassVar[str] = "tests"

    weight_names: ClassVar[tuple[str, ...]] = ("weights", "bias")

    bins: Bins = saved_as("bins")
    conditions: Tensor = saved_as("conditions")  #: (N, K) int64, as in `arcs`
    weights: Tensor = saved_as("weights")  #: (N, O)
    bias: Tensor = saved_as("bias")  #: (O,)
    numerosity: Tensor = saved_as("numerosity")  #: (N,) the rules that were merged into each
    mutation_rate: Tensor = saved_as("mutation_rate")  #: (N,)
    experience: Tensor = saved_as("experience")  #: (N,) the weight of the rows that it matched
    coverage: Tensor = saved_as("coverage")  #: (N,) their share of all rows
    niche_size: Tensor = saved_as("niche_size")  #: (N,) the mean size of their match sets
    #: (N,) the place of the class that it favours; or (N, O) the mean measurements of its rows
    prediction: Tensor = saved_as("prediction")
    #: (N,) the mean squared error of that on held-out rows, or the share that are of other classes
    error: Tensor = saved_as("error")
    #: (N,) the covariance of what it adds with the target, on held-out rows
    usefulness: Tensor = saved_as("usefulness")

    @classmethod
    def train(cls, demes: Demes, bins: Bins, codes: Tensor) -> Trained:
        """`codes`, (V, n), are those of the demes' rows."""
        examples, n_demes = demes.examples, demes.examples.n_folds
        conditions, keys = _canonical(demes.conditions.flatten(0, 1).cpu(), bins)
        weights = demes.weights.flatten(0, 1).cpu() / n_demes
        is_general = arcs.count(conditions) == 0
        places = (~is_general & weights.any(1)).nonzero()[:, 0]
        found, group = keys[places].unique(return_inverse=True)

        def merged(values: Tensor) -> Tensor:
            total = values.new_zeros(len(found), *values.shape[1:]).cpu()
            return total.index_add_(0, group, values.cpu()[places])

        sums = {name: merged(values.flatten(0, 1)) for name, values in _judge(demes, codes).items()}
        numerosity, own = merged(torch.ones_like(keys)), merged(weights)
        if isinstance(examples.loss, Classes):
            prediction = examples.loss.logits(own.T).argmax(0)
            error = 1 - sums["held_outputs"].gather(1, prediction[:, None])[:, 0] / sums["held"]
        else:
            prediction = sums["outputs"] / (sums["weight"][:, None] + TINY)
            misses = sums["held_squares"] - 2 * prediction * sums["held_outputs"]
            error = (misses / sums["held"][:, None] + prediction.square()).mean(1).clamp_min(0)
        coverage = sums["weight"] / numerosity
        first = torch.zeros_like(found).scatter_reduce_(
            0, group, places, "amin", include_self=False
        )
        columns = {
            "conditions": conditions[first],
            "weights": own,
            "numerosity": numerosity,
            "mutation_rate": merged(demes.mutation_rate.flatten()) / numerosity,
            "experience": coverage * len(examples),
            "coverage": coverage,
            "niche_size": _niche_sizes(conditions[first], codes[:, :512].cpu()),
            "prediction": prediction,
            "error": error,
            "usefulness": sums["usefulness"] / n_demes,
        }
        order = columns["usefulness"].argsort(descending=True, stable=True)
        columns = {name: column[order] for name, column in columns.items()}
        importance = _importance(columns, bins, examples.rows.matrix.n_columns)
        columns["conditions"], bins = _with_own_views(columns["conditions"], bins)
        columns |= {
            "bias": weights[is_general].sum(0) - examples.prior.cpu(),
            "importance": importance,
        }
        rulebook = cls(bins=bins, **{name: t.to(codes.device) for name, t in columns.items()})
        return Trained(rulebook, examples.held_out(demes.scores) - examples.prior[:, None])

    def __len__(self) -> int:
        return len(self.conditions)

    def scores(self, block: Block) -> Tensor:
        codes, order = self.bins.encode(block.values).to(block.device), self._by_length
        conditions, weights = self.conditions[order], self.weights[order].to(block.dtype)
        if is_traced():
            added = weights.T @ arcs.passes(conditions, codes).amin(1).to(block.dtype)
        else:
            added = arcs.Codes(codes).add_up(conditions[None], weights[None])[0]
        return added + self.bias.to(block.dtype)[:, None]

    def match(self, block: Block) -> Tensor:
        codes = self.bins.encode(block.values).to(block.device)
        return torch.cat([arcs.match(part, codes) for part in self.conditions.split(256)]).T > 0

    def effects(self, block: Block, count: int) -> Effects:
        novelty = 1 - self.coverage
        strength = self.match(block) * (self.weights.norm(dim=1) * novelty)
        strength, rule = strength.topk(min(count, len(self)))
        return Effects(rule, self.weights[rule] * (strength > 0)[..., None], novelty[rule])

    def describe(self) -> dict[str, Tensor]:
        names = "coverage", "numerosity", "error", "niche_size", "mutation_rate", "experience"
        n_tests = arcs.count(self.conditions)
        return {name: getattr(self, name) for name in (*names, "usefulness")} | {
            "n_tests": n_tests,
            "specificity": n_tests / len(self.importance),
            "n_hidden": 0 * n_tests,
        }

    @cached_property
    def _by_length(self) -> Tensor:
        """Conditions that are matched together cost as much as the longest of them."""
        return arcs.count(self.conditions).argsort(stable=True)


def _canonical(conditions: Tensor, bins: Bins) -> tuple[Tensor, Tensor]:
    """`conditions`, (N, K), less the tests that nothing fails; and (N,) keys that are equal for
    conditions that pass the same values, whichever deme's views they test."""
    view, first, width = (part.long() for part in arcs.unpack(conditions))
    totals = pad(bins.marks().repeat(1, 2).cumsum(1), (1, 0))
    passed = totals[view, first + width + 1] - totals[view, first]
    is_idle = passed == totals[view, totals.shape[1] // 2]
    keys = (passed * (passed + 2**31 + 1)).masked_fill(is_idle, 0)  # it overflows, as a hash may
    return conditions.masked_fill(is_idle, EMPTY).sort().values, keys.sum(1)


def _judge(demes: Demes, codes: Tensor) -> dict[str, Tensor]:
    """Sums over the rows that each rule matches, each (demes, N, ...), as shares of all rows.

    A rule is as useful as what it adds to the scores goes with the target, among held-out rows.
    """
    examples, rows = demes.examples, slice(_JUDGED_ROWS)
    outputs, weight = examples.outputs[:, rows], examples.weight[rows] / examples.weight[rows].sum()
    everyone = weight.expand(examples.n_folds, 1, -1)
    held = everyone * examples.is_held_out[:, None, rows]
    parts = {"weight": everyone, "held": held, "held_outputs": held * outputs}
    if not isinstance(examples.loss, Classes):
        parts |= {"outputs": everyone * outputs, "held_squares": held * outputs.square()}
    totals = arcs.Codes(codes[:, rows]).sums(demes.conditions, torch.cat(list(parts.values()), 1))
    sums = dict(zip(parts, totals.split([p.shape[1] for p in parts.values()], 2), strict=True))

    found, share = sums["held_outputs"], sums["held"] / (sums["held"][:, :1] + TINY)
    excess = (found - share * found[:, :1])[..., -examples.loss.n_scores :]
    sums |= {"weight": sums["weight"][..., 0], "held": sums["held"][..., 0]}
    return sums | {"usefulness": (demes.weights * excess).sum(2) * examples.n_folds}


def _niche_sizes(conditions: Tensor, codes: Tensor) -> Tensor:
    matched = torch.cat([arcs.match(part, codes) for part in conditions.split(1024)]).float()
    return matched @ matched.sum(0) / matched.sum(1)


def _importance(columns: dict[str, Tensor], bins: Bins, n_columns: int) -> Tensor:
    """Each rule's usefulness is shared among its tests. Chance rules' cancel out."""
    conditions = columns["conditions"]
    shares = (columns["usefulness"] / arcs.count(conditions))[:, None] * (conditions != EMPTY)
    owners = bins.column[arcs.unpack(conditions).view].flatten()
    return shares.new_zeros(n_columns).index_add_(0, owners, shares.flatten()).clamp_min(0)


def _with_own_views(conditions: Tensor, bins: Bins) -> tuple[Tensor, Bins]:
    """Forget the views that no rule tests. A # reads the first."""
    view = arcs.unpack(conditions).view
    used = pad(view.flatten(), (1, 0)).unique()
    return conditions + ((torch.searchsorted(used, view) - view) << 16), bins.only(used)
