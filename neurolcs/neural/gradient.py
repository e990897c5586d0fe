"""The gradient step that matching rules take on their reconstruction error."""

import torch
from torch import Tensor

from neurolcs.neural.niches import Pairs
from neurolcs.neural.rules import TINY, Rules


def descend(rules: Rules, pairs: Pairs, x: Tensor, code: Tensor, weight: Tensor) -> None:
    """Move each rule's centre and axes down the error of its rows, in place.

    `x` is (B, I), or (B, K, I) when a row differs by rule; `code` is (B, K, H) and `weight`
    (B, K). There is no step size to tune: a centre's is one over the rule's experience, and a
    hidden node's is one over the variance it has seen, which is the curvature of the error.
    """
    mass = pairs.total(weight)
    before = rules.experience[:, None] * rules.spread
    rules.experience += mass
    experience = rules.experience[:, None].clamp_min(TINY)
    first = pairs.sum(code, weight)
    second = pairs.outer(code, code, weight)
    energy = before + second.diagonal(dim1=1, dim2=2)

    # Sanger's form of the gradient, in which a node learns what the nodes before it leave.
    step = pairs.outer(code, x, weight)
    step.addcmul_(first[..., None], rules.centre[:, None], value=-1)
    step.baddbmm_(second.tril(), rules.axes, alpha=-1)
    length = torch.linalg.vector_norm(step, dim=2)
    floor = 1e-5 * (energy.sum(1, keepdim=True) + experience)  # rounding is no signal
    limit = torch.maximum(energy + floor, length)  # no axis turns by over 45 degrees
    turned = torch.addcdiv(rules.axes, step, limit[..., None], out=step)
    _orthonormalise(turned, rules.axes)

    pull = pairs.sum(x, weight).addcmul_(mass[:, None], rules.centre, value=-1)
    rules.centre.addcdiv_(pull, experience)
    rules.spread.copy_(energy / experience)


def _orthonormalise(vectors: Tensor, axes: Tensor) -> None:
    """Write the Gram–Schmidt basis of `vectors` into `axes`, except where they are dependent."""
    factor, failed = torch.linalg.cholesky_ex(vectors @ vectors.mT)
    sound = (failed == 0) & (factor.diagonal(dim1=1, dim2=2).amin(1) > 0.05)
    identity = torch.eye(axes.shape[1], dtype=axes.dtype, device=axes.device)
    factor = torch.where(sound[:, None, None], factor, identity)
    inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
    torch.where(sound[:, None, None], inverse @ vectors, axes, out=axes)
