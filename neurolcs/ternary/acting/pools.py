"""Generalising over chance: rules that anticipate several outcomes, with their probabilities.

An evolved rule anticipates one outcome, so it can't say that a card is drawn in the same way
whatever the dealer shows. A pool does. Its condition starts as the bits that the action can change,
and is specialised for as long as the niches that it matches differ by more than chance.
"""

import math
from collections.abc import Iterator

import numpy as np

from neurolcs.ternary.acting.evidence import evidence_of_splits
from neurolcs.ternary.acting.experience import Experience
from neurolcs.ternary.acting.kernels.hashing import number_rows
from neurolcs.ternary.acting.layout import OUTCOME, POOL, Pools
from neurolcs.ternary.layout import Words
from neurolcs.ternary.packing import pack, unpack

_MAX_CELLS = 2**22  # niches times outcomes or bits in a pool, past which they stay apart

#: The bits that a pool's condition specifies (W,), and the transitions that it matches.
Pool = tuple[Words, Experience]


def find_pools(seen: Experience, attended: Words, actions: Words, novelty: float) -> Pools:
    """The pools of these `actions`, in their order."""
    found: list[Pool] = []
    for action in actions:
        taken = seen[seen.action == action]
        changing = np.bitwise_or.reduce(taken.changes(attended))
        groups = number_rows(taken.before & changing)[0]
        n_niches = np.bincount(groups[number_rows(taken.before & attended)[1]])
        by_group = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups)))
        for group in np.flatnonzero(n_niches > 1):
            found += _specialise(changing, taken[by_group[group]], attended, novelty)
    return _as_arrays(found, attended)


def _specialise(care: Words, seen: Experience, attended: Words, novelty: float) -> Iterator[Pool]:
    """Split by the bit that best tells outcomes apart, or else set apart a niche that differs."""
    niches, firsts = number_rows(seen.before & attended)
    effects = number_rows(seen.changes(attended), seen.ended)[0]
    bits = unpack(seen.before[firsts] & attended, 64 * len(attended))
    varying = np.flatnonzero(bits.min(0) != bits.max(0))
    n_outcomes = 2 * effects.max() + 2
    if len(firsts) * max(n_outcomes, len(varying)) > _MAX_CELLS:
        return
    tests, waiting = bits[:, varying].T.astype(float), [(care, np.arange(len(seen)))]
    while waiting:
        care, rows = waiting.pop()
        rewards, counts = seen.reward[rows], seen.count[rows]
        outcomes = 2 * effects[rows] + (rewards > rewards @ counts / counts.sum())
        table = np.bincount(niches[rows] * n_outcomes + outcomes, counts, len(firsts) * n_outcomes)
        table = table.reshape(len(firsts), n_outcomes)
        members, table = np.flatnonzero(table.any(1)), table[:, table.any(0)]
        if len(members) == 1:
            continue
        whole = table.sum(0)
        evidence = evidence_of_splits(tests @ table, whole, novelty)
        if evidence.max() > 0:  # a needless split costs little, and a missed one misleads
            best = evidence.argmax()
            care = care | pack(np.arange(bits.shape[1]) == varying[best])
            waiting += [(care, rows[tests[best, niches[rows]] == value]) for value in (0, 1)]
            continue
        evidence = evidence_of_splits(table[members], whole, novelty)
        if evidence.max() > math.log(len(members)):
            is_odd = niches[rows] == members[evidence.argmax()]
            yield attended, seen[rows[is_odd]]
            waiting.append((care, rows[~is_odd]))
        else:
            yield care, seen[rows]


def _as_arrays(found: list[Pool], attended: Words) -> Pools:
    traits, conditions = np.zeros(len(found), POOL), np.zeros((len(found), 2, len(attended)), int)
    if not found:
        return Pools(conditions, traits, conditions[:, 0].copy(), np.zeros(0, OUTCOME))
    seen = Experience.joined([rows for _, rows in found])
    sizes = [len(rows) for _, rows in found]
    pools, starts = np.repeat(np.arange(len(found)), sizes), np.cumsum(sizes) - sizes
    conditions[:, 0] = [care for care, _ in found]
    conditions[:, 1] = seen.before[starts] & conditions[:, 0]
    changes = seen.changes(attended)
    effects, firsts = number_rows(pools, changes, seen.ended)
    outcomes = np.zeros(len(firsts), OUTCOME)
    outcomes["ended"], outcomes["weight"] = seen.ended[firsts], np.bincount(effects, seen.count)
    traits["action"], traits["start"] = seen.action[starts], effects[starts]
    traits["stop"] = np.cumsum(np.bincount(pools[firsts]))
    traits["n_niches"] = np.bincount(pools[number_rows(pools, seen.before & attended)[1]])
    traits["weight"], traits["reward"] = np.bincount(pools, seen.count), seen.mean_rewards(pools)
    deviations = seen.reward - traits["reward"][pools]
    traits["scatter"] = np.bincount(pools, seen.count * deviations**2)
    return Pools(conditions, traits, changes[firsts], outcomes)
