"""The neighbours of a sample's rows, and whether they mean anything."""

import torch
from torch import Tensor

from neurolcs.neural.conditions.subspaces import nearest_rows, principal_axes
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import blend

NEIGHBOURS = 14
_SEARCH_DIMENSIONS = 48
_TRIAL_ROWS, _FOLDS = 1500, 5


def find_neighbours(x: Tensor, draws: Draws) -> Tensor:
    """(B, M): each row's nearest others, along the leading principal axes if `x` is wide."""
    if x.shape[1] > _SEARCH_DIMENSIONS:
        x = _leading_scores(x, _SEARCH_DIMENSIONS, draws)
    count = max(1, min(NEIGHBOURS, len(x) // 15))
    return nearest_rows(x, x, count + 1)[:, 1:].contiguous()


def neighbours_help(x: Tensor, n_hidden: int, draws: Draws) -> bool:
    """Whether neighbours hold clearly more than PCA's first `n_hidden` coordinates keep.

    Hidden columns stand in for a downstream task: each is predicted from a row's neighbours,
    found on the other columns. Noise makes rows look near, but predicts nothing.
    """
    x = x[:_TRIAL_ROWS]
    n_inputs = x.shape[1]
    if n_inputs - n_inputs // _FOLDS <= n_hidden or n_hidden >= _SEARCH_DIMENSIONS:
        return False
    # On few rows a learnt layout is itself noisy, so it takes more evidence.
    trials, clear_gain = (3, 0.9) if len(x) >= 1000 else (_FOLDS, 0.65)
    order, errors = draws.permutation(n_inputs), x.new_zeros(2)
    for trial in range(min(trials, n_inputs)):
        hidden = order % _FOLDS == trial
        truth = x[:, hidden].contiguous()
        scores = _leading_scores(x[:, ~hidden], _SEARCH_DIMENSIONS, draws)
        for place, seen in enumerate((scores, scores[:, :n_hidden])):
            near = nearest_rows(seen[:500], seen, 6)[:, 1:].contiguous()
            guess = blend(truth, near, torch.full_like(near, 0.2, dtype=x.dtype))
            errors[place] += (guess - truth[:500]).square().sum()
    return bool(errors[0] < clear_gain * errors[1])


def _leading_scores(x: Tensor, count: int, draws: Draws) -> Tensor:
    sample = x[:2048]
    return x @ principal_axes(sample - sample.mean(0), count, draws, passes=2, spare=8).T
