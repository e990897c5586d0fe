"""Covering: making a rule for a row out of the principal axes of the row's neighbourhood."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import embedding

from neurolcs.neural.blocks import in_blocks
from neurolcs.neural.draws import Draws
from neurolcs.neural.rules import Rules

_BLOCK = 2**21  # numbers in the neighbourhoods that are held at once


def principal_axes(rows: Tensor, count: int, draws: Draws, passes: int, spare: int) -> Tensor:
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


def cover_all(pool: Tensor, n_hidden: int, draws: Draws) -> Rules:
    """The general rule: the principal components of all of `pool`, (P, I)."""
    weights = pool.new_full((len(pool),), 1 / len(pool))
    rank = min(pool.shape)  # when it is small, one pass with a full basis is exact
    passes, spare = (1, rank) if rank <= 256 else (6, 24)
    return _fit(pool[None], weights, n_hidden, draws, passes, spare)


def nearest_rows(seeds: Tensor, pool: Tensor, size: int) -> Tensor:
    """(G, size): the rows of `pool`, (P, I), nearest to each of `seeds`, (G, I), nearest first."""
    bias = torch.linalg.vector_norm(pool, dim=1).square() / -2
    block = 256 if pool.device.type == "cpu" else 8192
    return in_blocks(lambda s: [torch.addmm(bias, s, pool.T).topk(size).indices], block, seeds)[0]


def neighbourhood_size(n_rows: int, n_rules: int, n_hidden: int) -> int:
    """Enough rows to set a rule's axes, and to overlap its neighbours' rows."""
    return min(n_rows, max(min(7 * n_rows // n_rules, 256), 2 * n_hidden + 2))


def taper(size: int, device: torch.device) -> Tensor:
    """(size,): the weights of a neighbourhood's rows, nearest first. They sum to 1."""
    weights = torch.linspace(1, 0.05, size, dtype=torch.float32, device=device).square()
    return weights / weights.sum()


def cover(seeds: Tensor, pool: Tensor, size: int, n_hidden: int, draws: Draws) -> Rules:
    """A rule for each of `seeds`, (G, I), from its `size` nearest rows in `pool`, (P, I)."""
    weights = taper(size, pool.device)

    def fit(nearest: Tensor) -> Iterable[Tensor]:
        return vars(_fit(embedding(nearest, pool), weights, n_hidden, draws, 2, 0)).values()

    block = max(1, _BLOCK // (size * pool.shape[1]))
    return Rules(*in_blocks(fit, block, nearest_rows(seeds, pool, size)))


def _fit(
    rows: Tensor, share: Tensor, n_hidden: int, draws: Draws, passes: int, spare: int
) -> Rules:
    """Rules for the neighbourhoods `rows`, (G, K, I). Their gates match everything."""
    centre = share @ rows
    rows = (rows - centre[:, None]).mul_(share.sqrt()[:, None])
    axes = principal_axes(rows, n_hidden, draws, passes, spare).contiguous()
    spread = (rows @ axes.mT).square().sum(1)
    error = torch.linalg.vector_norm(rows, dim=(1, 2)).square() - spread.sum(1)
    return Rules(
        error=error.clamp_min(0),
        niche_size=torch.ones_like(error),
        specificity=torch.zeros_like(error),
        mutation_rate=torch.zeros_like(error),
        timestamp=torch.zeros_like(error, dtype=torch.int64),
        centre=centre,
        axes=axes,
        gate_scale=torch.zeros_like(spread),
        gate_shift=torch.zeros_like(spread),
        spread=spread,
        experience=torch.ones_like(error),
        usefulness=torch.zeros_like(error),
        width=torch.full_like(error, n_hidden, dtype=torch.int64),
    )
