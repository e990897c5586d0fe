"""One general rule whose scores are linear in all the inputs, as suits trends and wide tables."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.neural.conditions.subspaces import principal_axes
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import TINY
from neurolcs.neural.inputs.sparse import SparseRows, Values, mean_squares
from neurolcs.neural.supervised.examples import Examples
from neurolcs.neural.supervised.front_end import Block
from neurolcs.neural.supervised.members import Effects, Member, Trained
from neurolcs.storage import saved_as

_AXES, _AXES_ROWS = 128, 4096  # along which steps are scaled exactly, and the rows that show them
_FIRST_RIDGE = 0.3  # times an input's variance over all rows
_RIDGE_STEP, _RIDGES = 8, 10  # the ridge falls by this factor until held-out rows gain no more,
_WORTHWHILE = 0.002  # which is this share of their loss
_STEPS, _SPARSE_STEPS = 8, 16  # at each ridge. A few axes tell less of how sparse inputs vary.


@dataclass
class Linear(Member):
    kind: ClassVar[str] = "linear"

    weight_names: ClassVar[tuple[str, ...]] = ("weights",)

    weights: Tensor = saved_as("weights")  #: (O, D + 1), with the constants last
    experience: Tensor = saved_as("experience")  #: (1,)
    error: Tensor = saved_as("error")  #: (1,) per output, on held-out rows

    @classmethod
    def train(cls, examples: Examples, draws: Draws) -> Trained:
        draws.restart(2)
        method = _discriminants if examples.loss.has_many_classes else _regressions
        weights, held_out = method(x := cls._training_inputs(examples), examples, draws)
        weights = weights - pad(examples.prior[:, None], (weights.shape[1] - 1, 0))
        spread = mean_squares(x[:_AXES_ROWS], weights)
        importance = examples.front_end.by_column(weights[:, :-1].square().sum(0) * spread)
        figures = (spread.new_full((1,), v) for v in (len(examples), examples.error(held_out)))
        return Trained(cls(importance, weights, *figures), held_out - examples.prior[:, None])

    def __len__(self) -> int:
        return 1

    def scores(self, block: Block) -> Tensor:
        weights = self.weights.to(block.dtype)
        return weights[:, :-1] @ self._inputs(block).T + weights[:, -1:]

    def match(self, block: Block) -> Tensor:
        return torch.ones(len(block.values), 1, dtype=torch.bool, device=block.device)

    def effects(self, block: Block, count: int) -> Effects:
        everyone = self.match(block)
        return Effects(0 * everyone.long(), self.scores(block).T[:, None], everyone.float())

    def describe(self) -> dict[str, Tensor]:
        zero = 0 * self.error
        figures = {"error": self.error, "experience": self.experience, "coverage": zero + 1}
        return figures | {"specificity": zero, "n_hidden": zero.long(), "usefulness": zero + 1}

    @staticmethod
    def _training_inputs(examples: Examples) -> Values:
        return examples.for_linear

    @staticmethod
    def _inputs(block: Block) -> Values:
        return block.for_linear


@dataclass
class Sum(Linear):
    """A text's meaning is in the mix of its words, but a basket's price is a sum over its items."""

    kind: ClassVar[str] = "sum"

    @staticmethod
    def _training_inputs(examples: Examples) -> Values:
        return examples.for_sum()

    @staticmethod
    def _inputs(block: Block) -> Values:
        return block.for_sum


@dataclass
class _Covariance:
    """Of some inputs: exact along their leading axes, and alike in all other directions."""

    axes: Tensor  #: (E, D)
    spread: Tensor  #: (E,)
    rest: Tensor  #: 0-d

    @classmethod
    def of(cls, x: Values, draws: Draws) -> "_Covariance":
        axes = principal_axes(x, min(_AXES, x.shape[1]), draws, passes=2, spare=8)
        spread, n_others = (x @ axes.T).square().mean(0), x.shape[1] - len(axes)
        rest = (mean_squares(x, axes).sum() - spread.sum()).clamp_min(0) / max(n_others, 1)
        return cls(axes, spread, rest if n_others else spread[0])

    def solve(self, vectors: Tensor, factor: Tensor | float, ridge: Tensor | float) -> Tensor:
        """`vectors`, (..., D), over `factor` times the covariance, plus `ridge`."""
        along, rest = vectors @ self.axes.T, 1 / (factor * self.rest + ridge)
        return rest * vectors + (along * (1 / (factor * self.spread + ridge) - rest)) @ self.axes


def _regressions(x: Values, examples: Examples, draws: Draws) -> tuple[Tensor, Tensor]:
    """The folds' mean weights, (O, D + 1), and the held-out scores: ridge or logistic regression by
    preconditioned conjugate gradients, along a path of falling ridges."""
    loss, training = examples.loss, examples.training
    covariance, axes = _Covariance.of(x[:_AXES_ROWS], draws), (1, 2)
    ridge = _FIRST_RIDGE * len(x) * float(mean_squares(x[:_AXES_ROWS], training).mean()) + 1e-6
    weights = pad(examples.prior[:, None], (x.shape[1], 0)).expand(examples.n_folds, -1, -1)
    scores = weights[..., -1:].expand(-1, -1, len(x))
    best = torch.inf, weights, scores[0]
    for _ in range(_RIDGES):
        held = pad(training.new_full(x.shape[1:], ridge), (0, 1))
        direction, before, last = 0 * weights, 0 * weights, torch.inf + weights[:, :1, :1]
        for _ in range(_SPARSE_STEPS if isinstance(x, SparseRows) else _STEPS):
            slopes = loss.slopes(scores, examples.wanted)
            residual, mass = slopes.residual * training, (slopes.curvature * training).sum(2, True)
            pull = torch.cat([residual @ x, residual.sum(2, True)], 2) - held * weights
            inputs = covariance.solve(pull[..., :-1], mass, ridge)
            step = torch.cat([inputs, pull[..., -1:] / (mass + 1e-3)], 2)
            momentum = (((pull - before) * step).sum(axes, True) / last).clamp_min(0)
            direction = step + momentum * direction
            before, last = pull, (pull * step).sum(axes, True) + TINY
            change = direction[..., :-1] @ x.T + direction[..., -1:]
            curvature = loss.curvature_along(scores, slopes, change)
            bend = (curvature[:, None] * training).sum(axes, True)
            bend += (held * direction * direction).sum(axes, True) + TINY
            length = (pull * direction).sum(axes, True) / bend
            longest = loss.longest_step / (change.abs().amax(axes, True) + TINY)
            length = length.clamp(-longest, longest)
            weights, scores = weights + length * direction, scores + length * change
        least, found = best[0], examples.mean_loss(held_out := examples.held_out(scores))
        if found < least:
            best = found, weights, held_out
        if not found < (1 - _WORTHWHILE) * least:
            break
        ridge /= _RIDGE_STEP
    return best[1].mean(0), best[2]


def _discriminants(x: Values, examples: Examples, draws: Draws) -> tuple[Tensor, Tensor]:
    """As `_regressions`, by linear discriminant analysis, which takes no steps."""
    outputs = examples.outputs
    within = sample = x[:_AXES_ROWS]
    if isinstance(sample, Tensor):  # sparse rows would fill up, and differ little from this
        means = outputs @ x / outputs.sum(1, keepdim=True).clamp_min(1)
        within = sample - outputs[:, :_AXES_ROWS].T @ means
    covariance = _Covariance.of(within, draws)
    ridge = 0.02 * mean_squares(sample, outputs).mean() + TINY
    held_out, total = torch.zeros_like(outputs), outputs.new_zeros(len(outputs), x.shape[1] + 1)
    for training, is_held_out in zip(examples.training, examples.is_held_out, strict=True):
        means = (outputs * training) @ x / (outputs @ training.T + TINY)
        slopes = covariance.solve(means, 1.0, ridge)
        constants = examples.prior[:, None] - (slopes * means).sum(1, keepdim=True) / 2
        held_out[:, is_held_out] = slopes @ x[is_held_out].T + constants
        total += torch.cat([slopes, constants], 1)
    return total / examples.n_folds, held_out
