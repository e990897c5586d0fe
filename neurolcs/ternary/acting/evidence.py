"""Whether counts of outcomes differ by more than chance.

Evidence is the logarithm of a Bayes factor: that the sides of a split each have probabilities of
their own, against that they share them. The probabilities of k outcomes have a Dirichlet prior
with parameters `novelty` / k. With a small `novelty` the world is nearly deterministic, and one
contradiction is strong evidence.
"""

import numpy as np
from scipy.special import digamma, gammaln

from neurolcs.ternary.acting.kernels.hashing import number_rows, sums
from neurolcs.ternary.layout import Floats, Words

BY_CHANCE = 1.0  #: the least novelty for outcomes that are known to be left to chance
_PRIOR_REPEATS = 1.0  # imagined before any are seen, half of them with a new outcome
_MAX_NOVELTY = 100.0


def n_outcomes(groups: Words, outcomes: Words) -> Words:
    """How many distinct `outcomes` (n,) each of the `groups` (n,) has."""
    return np.bincount(groups[number_rows(groups, outcomes)[1]])


def estimate_novelty(visits: Floats, n_distinct: Words) -> float:
    """The α for which visit i + 1 brings a new outcome with probability α / (i + α).

    This is the fixed point at which niches with these `visits` expect these numbers of outcomes.
    """
    found, novelty = n_distinct.sum() - len(visits) + _PRIOR_REPEATS / 2, 1.0
    for _ in range(3):
        chances = digamma(visits + novelty).sum() - len(visits) * digamma(1 + novelty)
        novelty = min(found / (chances + _PRIOR_REPEATS), _MAX_NOVELTY)
    return float(novelty)


def _log_rising(start: Floats | float, n: Floats) -> Floats:
    """log(start × (start + 1) × ...), with n factors."""
    return gammaln(start + n) - gammaln(start)


def evidence_in_groups(
    groups: Words, sides: Words, outcomes: Words, counts: Floats, novelty: float
) -> Floats:
    """For each group of the n rows, the evidence that its `sides`, (n,) or (n, W), differ."""
    prior = novelty / np.maximum(n_outcomes(groups, outcomes), 1)

    def log_likelihood(samples: Words, sample_groups: Words) -> Floats:
        cells, firsts = number_rows(samples, outcomes)
        terms = _log_rising(prior[groups[firsts]], sums(cells, counts))
        totals = _log_rising(novelty, sums(samples, counts))
        return sums(groups[firsts], terms) - sums(sample_groups, totals)

    samples, firsts = number_rows(groups, sides)
    return log_likelihood(samples, groups[firsts]) - log_likelihood(groups, np.arange(len(prior)))


def evidence_of_splits(parts: Floats, whole: Floats, novelty: float) -> Floats:
    """For each of the `parts` (m, k) of the counts `whole` (k,), that the rest differs from it."""

    def log_likelihood(counts: Floats) -> Floats:
        terms = _log_rising(novelty / len(whole), counts).sum(-1)
        return terms - _log_rising(novelty, counts.sum(-1))

    evidence = log_likelihood(parts) + log_likelihood(whole - parts) - log_likelihood(whole)
    return np.where(parts.any(1) & (parts != whole).any(1), evidence, -np.inf)


def evidence_in_some(evidence: Floats) -> float:
    """The evidence that one, some or all of m groups differ, from that (m,) for each."""
    shares = np.array([[1.0], [0.5], [0.0]])
    shares = len(evidence) ** -shares * (1 - 1e-9)
    return float(np.logaddexp(np.log1p(-shares), np.log(shares) + evidence).sum(1).max())
