"""The neighbours of a sample's rows, and what they know that PCA's coordinates don't."""

from typing import NamedTuple

import torch
from torch import Tensor

from neurolcs.neural.conditions.subspaces import nearest_rows, principal_axes
from neurolcs.neural.devices.distributed import ALONE, Team
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import TINY, blend

_NEIGHBOURS = 10  #: more make a layout smoother and coarser
SEARCH_DIMENSIONS = 48  #: more would mostly add noise to the distances
# A trial seeks neighbours among so many rows, for so many of them, and hides one of so many groups
# of columns at a time. More give surer evidence, and cost time.
_TRIAL_ROWS, _ASKED_ROWS, _FOLDS = 1500, 500, 5
_LEADING = 12  # principal scores, from which as many more are guessed
_AGREEMENT_ROWS = 8192  # whose neighbours show which axes are steady
_AXIS_RIDGE = 0.2  # of the mean variance, added to each axis's: lower trusts faint axes more


class Evidence(NamedTuple):
    """The error of predicting hidden columns from a row's neighbours in the other columns."""

    over_pca: float  #: as a share of the error with neighbours in PCA's coordinates
    over_variance: float


def find_neighbours(x: Tensor, draws: Draws, team: Team = ALONE) -> Tensor:
    """(B, M): each row's nearest others, along the leading principal axes if `x` is wide."""
    if x.shape[1] > SEARCH_DIMENSIONS:
        x = _leading_scores(x, SEARCH_DIMENSIONS, draws)
    count = max(1, min(_NEIGHBOURS, len(x) // 15))
    (nearest,) = team.by_rows(lambda own: [nearest_rows(own, x, min(count + 1, len(x)))], x)
    return nearest[:, 1:].contiguous()


def weigh_neighbours(x: Tensor, owners: Tensor, n_hidden: int, draws: Draws) -> Evidence:
    """Hidden columns stand in for a downstream task. Noise makes rows near, but predicts nothing.

    `owners`, (D,), has the column behind each input, so that a category is hidden whole.
    """
    x, n_columns = x[:_TRIAL_ROWS], int(owners.max()) + 1
    if min(n_columns, x.shape[1] - n_hidden + 1) < 2 or n_hidden >= SEARCH_DIMENSIONS:
        return Evidence(1.0, 1.0)
    fold, errors = (draws.permutation(n_columns) % _FOLDS)[owners], x.new_zeros(2)
    for trial in range(min(_FOLDS, n_columns)):
        truth = x[:, fold == trial].contiguous()
        scores = _leading_scores(x[:, fold != trial], SEARCH_DIMENSIONS, draws)
        for place, seen in enumerate((scores, scores[:, :n_hidden])):
            errors[place] += errors_by_neighbours(seen, truth, 5).sum()
    error, with_pca = (errors + 1e-9).tolist()
    return Evidence(error / with_pca, error / (float(x[:_ASKED_ROWS].var(0).sum()) + 1e-9))


def nonlinear_share(scores: Tensor) -> float:
    """How much of the next principal `scores` a row's neighbours in the leading ones can tell.

    No linear model tells any of it. Each row counts alike, so that a few far ones can't decide.
    """
    count = min(_LEADING, scores.shape[1] // 2)
    leading, later = scores[: 3 * _TRIAL_ROWS, : 2 * count].split(max(count, 1), 1)
    later = torch.nn.functional.normalize(later)
    errors = errors_by_neighbours(leading, later, min(_NEIGHBOURS, len(scores) // 8))
    return 1 - float(errors.sum() / (later[:_ASKED_ROWS].var(0).sum() + TINY))


def steady_axes(scores: Tensor, draws: Draws) -> Tensor:
    """(E, E): the mixes of the centred `scores`, (B, E), in which neighbours agree most, first.

    These are locality preserving projections (He and Niyogi, 2003), each as long as that agreement.
    """
    x = scores[:_AGREEMENT_ROWS]
    near = find_neighbours(x[:, :SEARCH_DIMENSIONS].contiguous(), draws)[:, : _NEIGHBOURS // 2]
    if near.shape[1] == 0:
        return torch.eye(x.shape[1]).to(x)
    means = blend(x, near.contiguous(), torch.full_like(near, 1 / near.shape[1], dtype=x.dtype))
    shared, total = ((x.T @ other).cpu().double() for other in (means, x))
    total.diagonal().add_(_AXIS_RIDGE * total.diagonal().mean() + TINY)
    whitening = torch.linalg.inv(torch.linalg.cholesky(total))
    agreement, turn = torch.linalg.eigh(whitening @ (shared + shared.T) / 2 @ whitening.T)
    return (whitening.T @ turn * agreement.clamp_min(0.01)).flip(1).to(x) * len(x) ** 0.5


def errors_by_neighbours(points: Tensor, truth: Tensor, count: int) -> Tensor:
    """(D,): the mean squared error of guessing rows of `truth` from their neighbours' rows."""
    points = points - points.mean(0)
    near = nearest_rows(points[:_ASKED_ROWS], points, count + 1)[:, 1:].contiguous()
    guess = blend(truth, near, torch.full_like(near, 1 / count, dtype=truth.dtype))
    return (guess - truth[:_ASKED_ROWS]).square().mean(0)


def _leading_scores(x: Tensor, count: int, draws: Draws) -> Tensor:
    sample = x[:2048]
    return x @ principal_axes(sample - sample.mean(0), count, draws, passes=2, spare=8).T
