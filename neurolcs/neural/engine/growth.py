"""How large a population becomes: it grows by generations while held-out rows gain from that."""

import math

import torch
from torch import Tensor

from neurolcs.neural.engine.niches import GENERAL
from neurolcs.neural.engine.population import AnyRules

FIRST_RULES = 4  #: the general rule, and a few that each cover a large part of the data
ROWS_A_RULE = 16  #: that a generation learns from: more judge each size better, and take longer
_GROWTH_FACTOR = 2**0.5  # of a generation's size over the last one's
_LEAST_GAIN = 0.05  # the share of the error that twice the rules must remove
_NEARLY_TWICE = 1.9  # how much two generations grow, once deletions are allowed for
_FEWEST_JUDGED = 16  # rules; the errors of fewer are too much a matter of luck
_NOISE_MARGIN = 1.1  # times the gain that noise allows: higher takes weak structure for noise
_FEWEST_FREE = 8  # inputs; in fewer, even the gain on noise is a fifth for each doubling
_MOST_DELETED = 0.1  # of the population at once, since each of two twins looks needless

History = list[list[float]]  #: each generation's size, held-out error, and the general rule's


def next_size(size: int, limit: int) -> int:
    return min(math.ceil(size * _GROWTH_FACTOR), limit)


def should_stop(history: History, n_free: int, lost: float) -> bool:
    """Whether the rules have found only noise, or have too little error left to matter.

    `n_free` is the inputs less the hidden nodes. `lost` is an error that no rule can lower: where
    it is large, even halving the rules' own error would gain too little.

    Even on noise, the best of N rules does better than one, as its number carries log N bits of
    the row. Rate–distortion theory puts that gain at up to N ** (-2 / `n_free`). Rules that gain
    no more have found no structure.
    """
    size, error, general = history[-1]
    chance = size ** (-2 * _NOISE_MARGIN / max(n_free, _FEWEST_FREE))
    is_noise = _can_judge(history) and error >= general * chance
    return is_noise or error / 2 < _LEAST_GAIN * (error + lost)


def still_gains(history: History, lost: float) -> bool:
    """Whether to breed another generation. `lost` is an error beside those in `history`."""
    # One poor figure may be chance.
    return not _can_judge(history) or any(_has_gained(h, lost) for h in (history, history[:-1]))


def _can_judge(history: History) -> bool:
    return history[-1][0] >= _FEWEST_JUDGED and len(history) > 1


def _has_gained(history: History, lost: float) -> bool:
    size, error, _ = history[-1]
    smaller = [entry for entry in history if entry[0] <= size / _NEARLY_TWICE]
    earlier, before, _ = (smaller or history[:1])[-1]
    return error + lost <= (before + lost) * (1 - _LEAST_GAIN) ** math.log2(size / earlier)


def worth_keeping(rules: AnyRules, error: Tensor) -> Tensor:
    """The places of the rules to keep, given the population's `error` per row.

    A rule must save what growth asks of a new one. One whose rows another rule serves as well
    saves nothing, and so is subsumed by it.
    """
    least_saving = _LEAST_GAIN / math.log(2) * error / len(rules)
    rank = rules.usefulness.argsort(stable=True).argsort()
    keep = (rules.usefulness >= least_saving) | (rank >= int(_MOST_DELETED * len(rules)))
    return (keep | (torch.arange(len(rules), device=keep.device) == GENERAL)).nonzero()[:, 0]
