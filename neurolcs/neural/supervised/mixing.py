"""How much say each member of a committee gets, judged by its scores for held-out rows.

The shares need not sum to 1. They minimise the loss itself, so they also calibrate probabilities.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from neurolcs.neural.engine.niches import TINY
from neurolcs.neural.inputs.matrix import Floats
from neurolcs.neural.supervised.examples import Examples
from neurolcs.neural.supervised.losses import Classes

_MOST_SCORES = 2**21  # rows times scores that are judged
_SHARE_RIDGE = 1.0  # how firmly the shares are held to be equal
_CONSTANT_RIDGE = 10.0  # and the constants to be 0
_LEAST_GAIN = 0.002  # of the loss: a member that saves less is not worth its time and its rules
_FEWEST_TO_TELL = 200  # rows, for that


class Mix(NamedTuple):
    shares: Tensor  #: (M, O)
    constant: Tensor  #: (O,) added to the prior
    loss: float

    def scores(self, examples: Examples, scores: Tensor) -> Tensor:
        """(O, n) from the members' `scores`, (M, O, n)."""
        return (self.shares[..., None] * scores).sum(0) + (examples.prior + self.constant)[:, None]


def choose(examples: Examples, scores: Tensor) -> tuple[list[int], Mix]:
    """The members that are worth keeping, and their mix. The first always stays."""
    kept, best = list(range(len(scores))), mix(examples, scores)
    for member in reversed(kept[1:]) if examples.judged.sum() >= _FEWEST_TO_TELL else ():
        others = [each for each in kept if each != member]
        if (without := mix(examples, scores[others])).loss < (1 + _LEAST_GAIN) * best.loss:
            kept, best = others, without
    return kept, best


def mix(examples: Examples, scores: Tensor) -> Mix:
    """Each measurement gets shares of its own. Classes have one for each member."""
    (n_members, n_scores, _), loss = scores.shape, examples.loss
    rows = slice(max(1024, _MOST_SCORES // n_scores))
    parts = (
        scores[..., rows],
        examples.wanted[:, rows],
        examples.judged[rows],
        examples.prior[:, None],
    )
    own, wanted, weight, prior = (part.cpu().double() for part in parts)
    shape = n_members, 1 if isinstance(loss, Classes) else n_scores
    if not isinstance(loss, Classes):  # the squared error as a log likelihood
        errors = (own + prior - wanted).square().mean(1) @ weight / (weight.sum() + TINY)
        weight = weight / (errors.min() + 1e-10)

    def unpack(values: Floats) -> tuple[Tensor, Tensor]:
        shares, constant = torch.from_numpy(values).split([shape[0] * shape[1], n_scores])
        return shares.view(shape), constant

    def objective(values: Floats) -> tuple[float, Floats, float]:
        shares, constant = unpack(values)
        slopes = loss.slopes((shares[..., None] * own).sum(0) + prior + constant[:, None], wanted)
        pull, uneven = slopes.residual * weight, shares - 1 / n_members
        by_share = _SHARE_RIDGE * uneven - (own * pull).sum(2).sum_to_size(shape)
        gradient = torch.cat([by_share.flatten(), _CONSTANT_RIDGE * constant - pull.sum(1)])
        penalty = _SHARE_RIDGE * uneven.square().sum() + _CONSTANT_RIDGE * constant.square().sum()
        total = float(slopes.loss @ weight)
        return total + float(penalty) / 2, gradient.numpy(), total / float(weight.sum() + TINY)

    first = np.r_[np.full(shape, 1 / n_members).ravel(), np.zeros(n_scores)]
    bounds = [(0, None)] * (len(first) - n_scores) + [(None, None)] * n_scores
    options = {"maxiter": 40, "ftol": 1e-6}
    found = minimize(lambda v: objective(v)[:2], first, jac=True, bounds=bounds, options=options).x
    shares, constant = (each.to(scores.device, torch.float32) for each in unpack(found))
    return Mix(shares.expand(-1, n_scores), constant, objective(found)[2])
