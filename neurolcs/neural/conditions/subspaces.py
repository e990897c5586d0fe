"""The linear algebra of regions: neighbourhoods, their principal axes, and following them."""

from typing import NamedTuple

import torch
from torch import Tensor

from neurolcs.neural.devices.blocks import in_blocks
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import TINY, Pairs
from neurolcs.neural.engine.portions import Portion
from neurolcs.neural.inputs.sparse import Values

_EXACT_RANK = 256  # up to this, one pass with a full basis is exact and no slower
_NEIGHBOURHOOD_OVERLAP = 7  # how many rules' neighbourhoods hold a row: smoother, but less local


class Subspaces(NamedTuple):
    """G planes of H dimensions."""

    centre: Tensor  #: (G, I)
    axes: Tensor  #: (G, H, I) orthonormal, in order of falling variance
    spread: Tensor  #: (G, H) the variance along each axis


def principal_axes(rows: Values, count: int, draws: Draws, passes: int, spare: int) -> Tensor:
    """(..., count, I): the leading axes of centred `rows`, (..., K, I), by subspace iteration.

    They are orthonormal even when the rows span fewer dimensions.
    """
    n_inputs = rows.shape[-1]
    basis = draws.normal(*rows.shape[:-2], n_inputs, min(count + spare, n_inputs))
    for _ in range(passes):
        basis = torch.linalg.qr(((rows @ basis).mT @ rows).mT).Q
    scores = rows @ basis
    turn = torch.linalg.eigh((scores.mT @ scores).double()).eigenvectors.float()
    return turn.flip(-1)[..., :count].mT @ basis.mT


def fit_planes(
    rows: Tensor, share: Tensor, n_axes: int, draws: Draws, passes: int = 2, spare: int = 0
) -> tuple[Subspaces, Tensor]:
    """A plane for each group of `rows`, (G, K, I), weighted by `share`, (K,); and its error."""
    centre = share @ rows
    rows = (rows - centre[:, None]).mul_(share.sqrt()[:, None])
    axes = principal_axes(rows, n_axes, draws, passes, spare).contiguous()
    spread = (rows @ axes.mT).square().sum(1)
    error = torch.linalg.vector_norm(rows, dim=(1, 2)).square() - spread.sum(1)
    return Subspaces(centre, axes, spread), error.clamp_min(0)


def pca(
    rows: Tensor, n_axes: int, draws: Draws, weights: Tensor | None = None
) -> tuple[Subspaces, Tensor]:
    """The one plane of `rows`, (P, I), found more exactly than `fit_planes` does by default."""
    weights = rows.new_ones(len(rows)) if weights is None else weights
    rank = min(rows.shape)
    passes, spare = (1, rank) if rank <= _EXACT_RANK else (6, 24)
    return fit_planes(rows[None], weights / weights.sum(), n_axes, draws, passes, spare)


def distances(planes: Subspaces, rows: Tensor, locality: float) -> Tensor:
    """(G, K): from each plane to its own `rows`, (G, K, I), squared, plus the share `locality` of
    the squared distance along it."""
    offsets = rows - planes.centre[:, None]
    return offsets.square().sum(2) - (1 - locality) * (offsets @ planes.axes.mT).square().sum(2)


def nearest_rows(seeds: Tensor, pool: Tensor, size: int) -> Tensor:
    """(G, size): the rows of `pool`, (P, I), nearest to each of `seeds`, (G, I), nearest first."""
    bias = torch.linalg.vector_norm(pool, dim=1).square() / -2
    block = 256 if pool.is_cpu else 8192
    return in_blocks(lambda s: [torch.addmm(bias, s, pool.T).topk(size).indices], block, seeds)[0]


def neighbourhood_size(n_rows: int, n_rules: int, n_hidden: int) -> int:
    """Enough rows to set a rule's axes, and to overlap its neighbours' rows."""
    return min(n_rows, max(min(_NEIGHBOURHOOD_OVERLAP * n_rows // n_rules, 256), 2 * n_hidden + 2))


def taper(size: int, device: torch.device) -> Tensor:
    """(size,): the weights of a neighbourhood's rows, nearest first. They sum to 1."""
    weights = torch.linspace(1, 0.05, size, dtype=torch.float32, device=device).square()
    return weights / weights.sum()


def descend(
    planes: Subspaces,
    experience: Tensor,
    pairs: Pairs,
    x: Tensor,
    code: Tensor,
    weight: Tensor,
    portion: Portion | None = None,
) -> Tensor:
    """Move each plane down the error of its rows, in place. Returns `experience` with them added.

    `x` is (B, I), or (B, K, I) when a row differs by plane; `code` is (B, K, H) and `weight`
    (B, K). There is no step size to tune: a centre's is one over its experience, and an axis's is
    one over the variance it has seen, which is the curvature of the error. With a `portion`, the
    other ranks' rows count too.
    """
    centre, axes, spread = planes
    sums = [pairs.total(weight), pairs.sum(code, weight), pairs.outer(code, code, weight)]
    sums += [pairs.sum(x, weight), pairs.outer(code, x, weight)]
    mass, first, second, pull, step = portion.sum(*sums) if portion else sums
    total = (experience + mass)[:, None].clamp_min(TINY)
    energy = experience[:, None] * spread + second.diagonal(dim1=1, dim2=2)

    # Sanger's form of the gradient, in which an axis learns what the axes before it leave.
    step.addcmul_(first[..., None], centre[:, None], value=-1)
    step.baddbmm_(second.tril(), axes, alpha=-1)
    length = torch.linalg.vector_norm(step, dim=2)
    floor = 1e-5 * (energy.sum(1, keepdim=True) + total)  # rounding is no signal
    limit = torch.maximum(energy + floor, length)  # no axis turns by over 45 degrees
    turned = torch.addcdiv(axes, step, limit[..., None], out=step)
    _orthonormalise(turned, axes)

    centre.addcdiv_(pull.addcmul_(mass[:, None], centre, value=-1), total)
    spread.copy_(energy / total)
    return experience + mass


def _orthonormalise(vectors: Tensor, axes: Tensor) -> None:
    """Write the Gram–Schmidt basis of `vectors` into `axes`, except where they are dependent."""
    factor, failed = torch.linalg.cholesky_ex(vectors @ vectors.mT)
    sound = (failed == 0) & (factor.diagonal(dim1=1, dim2=2).amin(1) > 0.05)
    identity = torch.eye(axes.shape[1], dtype=axes.dtype, device=axes.device)
    factor = torch.where(sound[:, None, None], factor, identity)
    inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
    torch.where(sound[:, None, None], inverse @ vectors, axes, out=axes)
