"""Noticing that the world has changed."""

from dataclasses import replace

import numpy as np

from neurolcs.ternary.acting.evidence import estimate_novelty, evidence_in_groups, n_outcomes
from neurolcs.ternary.acting.experience import Experience
from neurolcs.ternary.acting.kernels.hashing import number_rows, sums
from neurolcs.ternary.layout import Words

#: The evidence that decides: odds of a million to one. A false alarm costs all that was counted,
#: and each factor of ten costs about one more visit.
_CHANGED = 14.0


def settle(seen: Experience, attended: Words) -> tuple[Experience, bool]:
    """Count the recent rows among the earlier ones, and say whether they show a change.

    A niche's recent rows stay apart for as long as they look different, so that evidence adds up.
    After a change, they replace its earlier ones.
    """
    niches = seen.niches(attended)
    outcomes = seen.outcomes(attended, seen.reward_sides(niches))  # which survive averaging
    n_distinct = n_outcomes(niches, outcomes)
    differs = ((n_distinct > 1) & (n_outcomes(niches, seen.is_recent) > 1))[niches]
    if differs.any():
        novelty = estimate_novelty(sums(niches, seen.count), n_distinct)
        groups, rows = number_rows(niches[differs])[0], seen[differs]
        sides = rows.is_recent
        evidence = evidence_in_groups(groups, sides, outcomes[differs], rows.count, novelty)
        differs[differs] = evidence[groups] > 0
        if evidence.max() - np.log(len(evidence)) > _CHANGED:
            seen = seen[~differs | (seen.is_recent == 1)].latest(attended)
            return replace(seen, is_recent=np.zeros_like(seen.is_recent)), True
    return replace(seen, is_recent=seen.is_recent * differs), False
