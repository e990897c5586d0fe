"""How scores are judged against a target: measurements, two classes, or more.

Scores and what is wanted of them are (..., O, n), with the rows last. A class's score is a logit.
Throughout this package, `pull` is a sum of residuals, and so minus a gradient, and `bend` is the
matching sum of curvatures. A Newton step is `pull / bend`.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

_MANY_CLASSES = 64  # beyond which the linear rule is found in closed form, to save time
_LEAST_LOG = -30.0  # of a probability: lower ones would be denormal numbers, which are slow


class Slopes(NamedTuple):
    residual: Tensor  #: (..., O, n) minus the loss's gradient
    curvature: Tensor  #: (..., O, n) the diagonal of its Hessian
    loss: Tensor  #: (..., n)


@dataclass(frozen=True)
class Loss(ABC):
    n_outputs: int  #: the classes, or the measurements
    longest_step: ClassVar[float] = math.inf  #: in any score: beyond it, curvature is no guide

    @property
    def n_scores(self) -> int:
        return self.n_outputs

    @property
    def has_many_classes(self) -> bool:
        """So many that every step over all the rows is costly."""
        return isinstance(self, Classes) and self.n_outputs > _MANY_CLASSES

    @abstractmethod
    def outputs(self, y: Tensor) -> Tensor:
        """(outputs, n) from `y`, (n, T): one-hot classes, or the measurements themselves."""

    @abstractmethod
    def slopes(self, scores: Tensor, wanted: Tensor) -> Slopes: ...

    @abstractmethod
    def predictions(self, scores: Tensor) -> Tensor:
        """(outputs, n): probabilities, or measurements."""

    @abstractmethod
    def scores(self, predictions: Tensor) -> Tensor:
        """Undo `predictions`."""

    def wanted(self, outputs: Tensor) -> Tensor:
        """The part of `outputs` that scores aim at."""
        return outputs[-self.n_scores :]

    def curvature_along(self, scores: Tensor, slopes: Slopes, change: Tensor) -> Tensor:
        """(..., n): each row's exact curvature along `change`."""
        return (slopes.curvature * change * change).sum(-2)

    def prior(self, outputs: Tensor, weight: Tensor) -> Tensor:
        """(O,): the best scores for all rows alike."""
        return self.scores((outputs @ weight / weight.sum())[:, None])[:, 0]


class Measurements(Loss):
    """Half the squared error."""

    def outputs(self, y: Tensor) -> Tensor:
        return y.T.contiguous()

    def slopes(self, scores: Tensor, wanted: Tensor) -> Slopes:
        residual = wanted - scores
        return Slopes(residual, torch.ones_like(residual), residual.square().sum(-2) / 2)

    def predictions(self, scores: Tensor) -> Tensor:
        return scores

    def scores(self, predictions: Tensor) -> Tensor:
        return predictions


class Classes(Loss):
    """Cross-entropy under a softmax."""

    longest_step: ClassVar[float] = 4.0

    def outputs(self, y: Tensor) -> Tensor:
        return (torch.arange(self.n_outputs, device=y.device)[:, None] == y.T).to(y.dtype)

    def slopes(self, scores: Tensor, wanted: Tensor) -> Slopes:
        logs = scores.log_softmax(-2).clamp_min_(_LEAST_LOG)
        loss, chance = -(wanted * logs).sum(-2), logs.exp_()
        return Slopes(wanted - chance, chance.addcmul(chance, chance, value=-1), loss)

    def curvature_along(self, scores: Tensor, slopes: Slopes, change: Tensor) -> Tensor:
        moved = scores.softmax(-2) * change
        return ((moved * change).sum(-2) - moved.sum(-2).square()).clamp_min(0)

    def predictions(self, scores: Tensor) -> Tensor:
        return scores.softmax(-2)

    def scores(self, predictions: Tensor) -> Tensor:
        return predictions.log().clamp_min(_LEAST_LOG)

    def prior(self, outputs: Tensor, weight: Tensor) -> Tensor:
        """Each class has half a row more, so that none is ruled out."""
        counts = outputs @ weight + 0.5
        return self.scores((counts / counts.sum())[:, None])[:, 0]

    def logits(self, scores: Tensor) -> Tensor:
        """(classes, n): a score for every class."""
        return scores


class TwoClasses(Classes):
    """One score is enough: the second class's logit, less the first's."""

    @property
    def n_scores(self) -> int:
        return 1

    def slopes(self, scores: Tensor, wanted: Tensor) -> Slopes:
        scores = scores.clamp(_LEAST_LOG, -_LEAST_LOG)
        chance, loss = scores.sigmoid(), softplus(scores * (1 - 2 * wanted))
        return Slopes(wanted - chance, chance * (1 - chance), loss[..., 0, :])

    def curvature_along(self, scores: Tensor, slopes: Slopes, change: Tensor) -> Tensor:
        return Loss.curvature_along(self, scores, slopes, change)

    def predictions(self, scores: Tensor) -> Tensor:
        return self.logits(scores).softmax(-2)

    def scores(self, predictions: Tensor) -> Tensor:
        return super().scores(predictions).diff(dim=-2)

    def logits(self, scores: Tensor) -> Tensor:
        return torch.cat([-scores, scores], -2) / 2


def loss_for(n_outputs: int, *, has_classes: bool) -> Loss:
    if not has_classes:
        return Measurements(n_outputs)
    return TwoClasses(2) if n_outputs == 2 else Classes(n_outputs)
