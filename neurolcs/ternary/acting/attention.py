"""Choosing the fields of an observation that a plan can do without.

Rules generalise over a field that doesn't matter, but every value of it would still be a state to
explore and to plan from. A field is ignored if the agent can't change it, until it is found to
decide an outcome.
"""

import math

import numpy as np

from neurolcs.ternary.acting.evidence import (
    BY_CHANCE,
    estimate_novelty,
    evidence_in_groups,
    evidence_in_some,
    evidence_of_dependence,
    n_outcomes,
)
from neurolcs.ternary.acting.experience import Experience
from neurolcs.ternary.acting.fields import Fields
from neurolcs.ternary.acting.kernels.hashing import number_rows, sums
from neurolcs.ternary.layout import Words

#: Evidence, as in `evidence.py`, that decides: odds of 20 to 1. More is slower to attend to a
#: field that matters, and less attends to more that don't.
_CONVINCING = 3.0
_REPEATS = 5  # a random bit gives the same outcome so often with odds of 1 to 31
_CORRELATED = 3.0  # standard errors
_MAX_CELLS = 2**22  # rows times bits, above which only the latest rows are searched for noise
_MAX_TRIALS = 256  # fields that are tested one by one


def attended_bits(seen: Experience, fields: Fields, payoff_error: float) -> Words:
    """(W,) the bits of the fields that count.

    `payoff_error` is how often the evolved rules, which see every field, have lately been wrong.
    """
    everything = fields.everything
    if len(fields) == 1:
        return everything
    ignored = _beyond_control(seen, fields)
    while ignored.any():
        attended = fields.mask(~ignored)
        niches = seen.niches(attended)
        outcomes = seen.outcomes(attended, seen.reward_classes(niches))
        n_distinct = n_outcomes(niches, outcomes)
        if n_distinct.max() == 1:
            return attended
        novelty = estimate_novelty(sums(niches, seen.count), n_distinct)
        mixed = n_distinct[niches] > 1
        deciding = _deciding(
            seen[mixed], number_rows(niches[mixed])[0], outcomes[mixed], fields, ignored, novelty
        )
        if not deciding.any():
            return everything if 2 * payoff_error < _payoff_error(seen, niches) else attended
        ignored &= ~deciding
    return everything


def deciding_bits(taken: Experience, fields: Fields, attended: Words) -> tuple[Words, int]:
    """(W,) the `attended` bits less the fields that have never made a difference to one action.

    Also returns how many of the states in which it was `taken` are alike but for those fields.
    """
    changes = taken.changes(attended)
    effects = number_rows(changes, taken.ended, taken.reward.view(np.int64))[0]
    n_states = n_kinds = len(number_rows(taken.before & attended)[1])
    for field in np.flatnonzero(~fields.touched(np.bitwise_or.reduce(changes)))[:_MAX_TRIALS]:
        fewer = attended & ~fields.only(field)
        kinds, firsts = number_rows(taken.before & fewer)
        if len(firsts) < n_kinds and (effects == effects[firsts][kinds]).all():
            attended, n_kinds = fewer, len(firsts)
    return attended, n_states - n_kinds


def _beyond_control(seen: Experience, fields: Fields) -> Words:
    """(F,) whether each field is fixed through an episode, or else is noise."""
    steps = seen[np.flatnonzero(seen.ended == 0)]
    varies = fields.touched(np.bitwise_or.reduce(seen.before ^ seen.before[0]))
    changes = fields.touched(np.bitwise_or.reduce(steps.before ^ steps.after))
    beyond = varies & ~changes
    if changes.any() and not _is_repeatable(steps):
        steps = steps[: max(_MAX_CELLS // fields.n_bits, 2)]
        for field in np.flatnonzero(changes & ~_change_together(steps, fields))[:_MAX_TRIALS]:
            before, after = (fields.values(words, field) for words in (steps.before, steps.after))
            evidence = evidence_in_groups(before, steps.action, after, steps.count, BY_CHANCE)
            beyond[field] = evidence.sum() < -_CONVINCING  # the action makes no difference
    return beyond


def _is_repeatable(steps: Experience) -> bool:
    """Whether enough steps were repeated, all with the same outcome, to rule out noise."""
    pairs, firsts = number_rows(steps.before, steps.action)
    is_same = (steps.after == steps.after[firsts][pairs]).all()
    return bool(is_same and steps.count.sum() - len(firsts) >= _REPEATS)


def _change_together(steps: Experience, fields: Fields) -> Words:
    """(F,) whether each field's changes are correlated with how many of the others change."""
    own = fields.touched(steps.before ^ steps.after).astype(np.float32)
    own -= (steps.count @ own) / steps.count.sum()
    others = own.sum(1, keepdims=True) - own
    products, own_squares, other_squares = (
        steps.count @ table for table in (own * others, own * own, others * others)
    )
    return products**2 * steps.count.sum() > _CORRELATED**2 * own_squares * other_squares


def _deciding(
    mixed: Experience,
    niches: Words,
    outcomes: Words,
    fields: Fields,
    ignored: Words,
    novelty: float,
) -> Words:
    """(F,) the ignored field that best explains why niches have had several outcomes, if one does.

    Failing that, it is all of them if they explain it together. So it is if most of their
    combinations have been seen, and none with two outcomes: that is a table, and not chance.
    """

    def evidence(values: Words) -> float:
        exceptions = evidence_in_groups(niches, values, outcomes, mixed.count, novelty)
        odds = evidence_of_dependence(niches, values, outcomes, mixed.count)
        return max(exceptions.max() - math.log(len(exceptions)), evidence_in_some(odds))

    candidates = np.flatnonzero(ignored)[:_MAX_TRIALS]
    columns = [fields.values(mixed.before, field) for field in candidates]
    scores = [evidence(values) for values in columns]
    if max(scores) > _CONVINCING + math.log(len(candidates)):
        return np.arange(len(fields)) == candidates[np.argmax(scores)]
    contexts = number_rows(mixed.before & fields.mask(ignored))[0]
    if len(candidates) > 1:
        odds = evidence_of_dependence(niches, contexts, outcomes, mixed.count)
        if evidence_in_some(odds) > _CONVINCING:
            return ignored
    cells, firsts = number_rows(niches, contexts)
    n_possible = math.prod(int(values.max()) + 1 for values in columns) * (int(niches.max()) + 1)
    is_table = 2 * len(firsts) >= n_possible and (outcomes == outcomes[firsts][cells]).all()
    return ignored & is_table


def _payoff_error(seen: Experience, niches: Words) -> float:
    """The share of repeated visits that didn't get their niche's commonest payoff."""
    cells, firsts = number_rows(niches, seen.ended, seen.reward_sides(niches))
    commonest = np.zeros(niches.max() + 1)
    np.maximum.at(commonest, niches[firsts], sums(cells, seen.count))
    n_visits = seen.count.sum()
    return float((n_visits - commonest.sum()) / (n_visits - len(commonest)))
