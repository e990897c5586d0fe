"""Rules of tests while they learn: a deme for each fold, all held in the same tensors.

A rule's body is a weight for each score, and the rules that match a row add their weights up. So a
rule's fitness is what it adds to its deme's prediction, and one that repeats others has none.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.neural.devices.products import inner_products
from neurolcs.neural.engine import operators
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import GENERAL, TINY
from neurolcs.neural.supervised import arcs
from neurolcs.neural.supervised.arcs import Codes
from neurolcs.neural.supervised.examples import Examples
from neurolcs.neural.supervised.losses import Slopes

_BY_RULE = ("conditions", "weights", "fitness", "mutation_rate", "signature")
RIDGE = 3.0  #: the curvature that holds a small weight to 0: more trusts small niches less
# The ridge halves at this weight, as under a Cauchy prior. So where one rule is exact, it takes the
# weight from the many that are nearly right.
_LARGE_WEIGHT = 0.7
_STEP = 0.4  # of a Newton step: shorter ones generalise better, and take more generations
_DAMPING = 0.2  # keeps like rules from taking large weights that cancel
_REVISED = 40  # older rules that learn again beside each generation's offspring
_FIRST_FITNESS = 0.05  # of the gain that chose it, an offspring's fitness until it has learnt again
_MOST_SHRINKAGE = 0.3  # the most that scores are scaled down by, when they are judged


class Offspring(NamedTuple):
    conditions: Tensor  #: (demes, G, K)
    gain: Tensor  #: (demes, G) the loss that each could take off
    mutation_rate: Tensor  #: (demes, G)


@dataclass(frozen=True)
class Demes:
    """N places in each deme. The first holds the general rule. A generation makes a new object."""

    examples: Examples
    conditions: Tensor  #: (demes, N, K) int64, as in `arcs`
    weights: Tensor  #: (demes, N, O)
    fitness: Tensor  #: (demes, N), and 0 for an empty place
    mutation_rate: Tensor  #: (demes, N)
    signature: Tensor  #: (demes, N) int64, alike for rules that match the same rows
    scores: Tensor  #: (demes, O, n) for every row, held out or not

    @classmethod
    def general(cls, examples: Examples, mutation_rate: float) -> Self:
        """Demes with only the general rule."""
        weights = examples.prior.expand(examples.n_folds, 1, -1)
        ones = torch.ones_like(weights[..., 0])
        conditions = ones.long()[..., None].expand(-1, -1, arcs.MOST_TESTS) * arcs.EMPTY
        scores = weights.mT.expand(-1, -1, len(examples))
        signature = _as_signature(_marks(len(examples)).sum(1)).to(ones.device) * ones.long()
        return cls(
            examples, conditions, weights, TINY * ones, mutation_rate * ones, signature, scores
        )

    def __len__(self) -> int:
        return self.fitness.shape[1]

    @cached_property
    def slopes(self) -> Slopes:
        """Weighted, and 0 for the rows that a deme holds out, except for the loss."""
        residual, curvature, loss = self.examples.loss.slopes(self.scores, self.examples.wanted)
        training = self.examples.training
        return Slopes(residual.mul_(training), curvature.mul_(training), loss)

    @cached_property
    def held_out_loss(self) -> float:
        """Once the scores are scaled to suit held-out rows, as a committee's shares will do."""
        examples, scores = self.examples, self.examples.held_out(self.scores)
        slopes = examples.loss.slopes(scores, examples.wanted)
        change = scores - examples.prior[:, None]
        pull = (slopes.residual * change).sum(0) @ examples.judged
        bend = examples.loss.curvature_along(scores, slopes, change) @ examples.judged
        step = (pull / (bend + TINY)).clamp(-_MOST_SHRINKAGE, 0)
        return examples.mean_loss(scores + change * step)

    @cached_property
    def training_loss(self) -> Tensor:
        """(demes,)."""
        training = self.examples.training[:, 0]
        return (self.slopes.loss * training).sum(1) / (training.sum(1) + TINY)

    def where_beaten_by(self, trial: Self) -> Self:
        """Each deme as in `trial`, if that has less training loss."""
        is_better = trial.training_loss <= self.training_loss
        if is_better.all():
            return trial
        chosen: dict[str, Any] = {}
        for name in (*_BY_RULE, "scores"):
            new, old = getattr(trial, name), getattr(self, name)
            chosen[name] = torch.where(is_better.view(-1, *[1] * (new.ndim - 1)), new, old)
        return replace(self, **chosen)

    def fittest(self, count: int, codes: Codes) -> Self:
        """With only `count` rules in each deme. The general one takes over the others' mean."""
        if len(self) <= count:
            return self
        fitness = pad(self.fitness[:, GENERAL + 1 :], (1, 0), value=torch.inf)
        order = fitness.argsort(dim=1, descending=True, stable=True)
        victims, training = order[:, count:], self.examples.training
        lost = codes.add_up(at(self.conditions, victims), at(self.weights, victims))
        mean = (lost * training).sum(2, keepdim=True) / (training.sum(2, keepdim=True) + TINY)
        rest: dict[str, Any] = {n: at(getattr(self, n), order[:, :count]) for n in _BY_RULE}
        rest["weights"][:, GENERAL] += mean[..., 0]
        return replace(self, **rest, scores=self.scores - lost + mean)

    def joined_by(self, offspring: Offspring, codes: Codes, draws: Draws) -> Self:
        """The next generation: `offspring` learn their weights together with a few older rules."""
        size, (n_demes, count) = len(self), offspring.gain.shape
        odds = pad(self.fitness[:, GENERAL + 1 :].log() / 2, (1, 0), value=torch.inf)
        older = operators.distinct_roulette(odds, draws.uniform(n_demes, size), min(size, _REVISED))
        new = torch.arange(size, size + count, device=self.scores.device).expand(n_demes, -1)
        conditions = torch.cat([self.conditions, offspring.conditions], 1)
        weights, places = pad(self.weights, (0, 0, 0, count)), torch.cat([older, new], 1)

        learners = at(conditions, places)
        matched = [arcs.match(learners, block) for block in codes.blocks]
        step, change, variance = self._newton(matched, at(weights, places), codes)
        signature = torch.cat([self.signature, signature_of(offspring.conditions, codes)], 1)
        owners = _subsume(conditions, signature, new)
        places = torch.cat([older, owners], 1)
        weights += (places[:, None] == _range(signature)[:, None]).float() @ step

        worth = (at(weights, older).square() * variance[:, :-count]).sum(2) + TINY
        fitness = self.fitness.scatter(1, older, worth * (at(self.fitness, older) > 0))
        return replace(
            self,
            conditions=conditions,
            weights=weights,
            fitness=torch.cat(
                [fitness, (_FIRST_FITNESS * offspring.gain + TINY) * (owners == new)], 1
            ),
            mutation_rate=torch.cat([self.mutation_rate, offspring.mutation_rate], 1),
            signature=signature,
            scores=self.scores + change,
        )

    def _newton(
        self, matched: list[Tensor], weights: Tensor, codes: Codes
    ) -> tuple[Tensor, Tensor, Tensor]:
        """A damped Newton step for the `weights`, (demes, A, O), of the rules that have `matched`
        rows in each block, (demes, A, B). The general rule is first.

        Returns the step, the change in the scores, and the curvature that each rule has apart from
        the general one. All scores share one matrix of the overlaps between rules.
        """
        (residual, curvature, _), (_, count, n_scores) = self.slopes, weights.shape
        sums = weights.new_zeros(len(weights), count, 2 * n_scores + count)
        for own, (_, *slopes) in zip(matched, codes.beside(residual, curvature), strict=True):
            own = own.float()
            sums += inner_products(own, torch.cat([*slopes, own * slopes[1].mean(1, True)], 1))
        pull, bend, overlap = sums.split([n_scores, n_scores, count], 2)
        ridge = torch.where(_range(pull) == GENERAL, 1e-3, RIDGE).float()[:, None]
        ridge = ridge / (1 + (weights / _LARGE_WEIGHT).square().sum(2, keepdim=True))
        pull = pull - (_range(pull) != GENERAL)[:, None] * ridge * weights

        size = (overlap.diagonal(dim1=1, dim2=2)[..., None] + ridge).rsqrt()
        overlap = overlap * size * size.mT
        overlap.diagonal(dim1=1, dim2=2).fill_(1 + _DAMPING)
        unit = (bend + ridge).rsqrt()
        step = unit * torch.linalg.solve_ex(overlap, unit * pull).result

        change = torch.cat([step.mT @ own.float() for own in matched], 2)
        along = (curvature * change * change).sum(2) + (ridge * step * step).sum(1)
        longest = self.examples.loss.longest_step / (change.abs().amax(2) + TINY)
        length = _STEP * ((pull * step).sum(1) / (along + TINY)).clamp(0, 1).minimum(longest)
        variance = bend * (1 - bend / (bend[:, :1] + TINY)).clamp_min(0)
        return step * length[:, None], change.mul_(length[..., None]), variance


def at(values: Tensor, places: Tensor) -> Tensor:
    """Each deme's `values`, (demes, N, ...), at its own `places`, (demes, G)."""
    return values[torch.arange(len(values), device=values.device)[:, None], places]


def _range(values: Tensor) -> Tensor:
    return torch.arange(values.shape[1], device=values.device)


def signature_of(conditions: Tensor, codes: Codes) -> Tensor:
    """(demes, N): from sums of whole numbers that stand for the matched rows."""
    marks = _marks(codes.whole.shape[1]).to(conditions.device).expand(len(conditions), -1, -1)
    return _as_signature(codes.sums(conditions, marks))


def _as_signature(sums: Tensor) -> Tensor:
    first, second, third = sums.long().unbind(-1)
    return (first << 42) + (second << 21) + third  # it overflows, as a hash may


@lru_cache(maxsize=1)
def _marks(n_rows: int) -> Tensor:
    """(3, n): random, and so small that single precision sums a block of them exactly."""
    return torch.from_numpy(np.random.default_rng(0).integers(1, 2**12, (3, n_rows))).float()


def _subsume(conditions: Tensor, signature: Tensor, new: Tensor) -> Tensor:
    """The places that take the weights of the offspring at `new`, (demes, G).

    An offspring that matches just the rows of an earlier rule adds its weight to that rule's. The
    more general of their `conditions` stays.
    """
    owners = (at(signature, new)[..., None] == signature[:, None]).byte().argmax(2)
    own, other = at(conditions, new), at(conditions, owners)
    is_broader = arcs.count(own) < arcs.count(other)
    is_broader &= ~(owners[..., None] == owners[:, None]).tril(-1).any(2)  # one writer for a place
    demes = torch.arange(len(new), device=new.device)[:, None]
    conditions[demes, torch.where(is_broader, owners, new)] = own
    return owners
