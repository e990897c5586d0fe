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


def _log_likelihoods(
    groups: Words, samples: Words, kinds: Words, counts: Floats, priors: Floats, strength: float
) -> Floats:
    """For each group, of the counts of `kinds` if each of its `samples` has odds of its own.

    All are (n,). `priors` are the Dirichlet's parameters, whose sum in a sample is `strength`.
    """
    cells, firsts = number_rows(samples, kinds)
    terms = sums(groups[firsts], _log_rising(priors[firsts], sums(cells, counts)))
    owners = np.empty(samples.max() + 1, np.int64)
    owners[samples] = groups
    return terms - sums(owners, _log_rising(strength, sums(samples, counts)))


def evidence_in_groups(
    groups: Words, sides: Words, outcomes: Words, counts: Floats, novelty: float
) -> Floats:
    """For each group of the n rows, the evidence that the outcomes on its `sides` (n,) differ."""
    rest = outcomes, counts, novelty / n_outcomes(groups, outcomes)[groups], novelty
    apart = _log_likelihoods(groups, number_rows(groups, sides)[0], *rest)
    return apart - _log_likelihoods(groups, groups, *rest)


def evidence_of_dependence(groups: Words, values: Words, outcomes: Words, counts: Floats) -> Floats:
    """For each group, the evidence that its outcomes go with different `values` (n,) of a field.

    This asks how well outcomes predict values. So unlike `evidence_in_groups`, it can be summed
    over groups that were picked for their outcomes: each would otherwise add a little by luck.
    """
    shares = sums(values, counts) / counts.sum()
    rest = values, counts, len(shares) * shares[values], len(shares)
    apart = _log_likelihoods(groups, number_rows(groups, outcomes)[0], *rest)
    as_everywhere = sums(groups, counts * np.log(shares[values]))
    return apart - np.maximum(_log_likelihoods(groups, groups, *rest), as_everywhere)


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
