"""Generalising over chance: rules that anticipate several outcomes, with their probabilities.

An evolved rule anticipates one outcome, so it can't say that a card is drawn in the same way
whatever the dealer shows. A pool does. Its condition starts as the bits that the action can change,
and is specialised for as long as the niches that it matches differ by more than chance.
"""

import math
from collections.abc import Iterator

import numpy as np

from neurolcs.ternary.acting.evidence import evidence_of_splits
from neurolcs.ternary.acting.experience import FEW_REWARDS, Experience
from neurolcs.ternary.acting.kernels.hashing import number_rows, sums
from neurolcs.ternary.acting.layout import OUTCOME, POOL, Pools
from neurolcs.ternary.layout import Floats, Words
from neurolcs.ternary.packing import pack, unpack

_MAX_CELLS = 2**23  # niches times outcomes or bits in a pool, past which they stay apart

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
    effects, n_bits = number_rows(seen.changes(attended), seen.ended)[0], 64 * len(attended)
    if len(firsts) * max(FEW_REWARDS * effects.max(), n_bits) > _MAX_CELLS:
        return
    bits = unpack(seen.before[firsts] & attended, n_bits)
    varying = np.flatnonzero(bits.min(0) != bits.max(0))
    tests, waiting = bits[:, varying].astype(float), [(care, np.arange(len(seen)))]
    rewards = number_rows(seen.reward.view(np.int64))[0]
    are_few = rewards.max() < FEW_REWARDS
    while waiting:
        care, rows = waiting.pop()
        members, leading = number_rows(niches[rows])
        if len(leading) == 1:
            continue
        classes = rewards[rows] if are_few else seen[rows].reward_classes(np.zeros_like(rows))
        table = _outcome_counts(members, effects[rows], classes, seen.count[rows])
        whole, passes = table.sum(0), tests[niches[rows[leading]]]
        evidence = evidence_of_splits(passes.T @ table, whole, novelty)
        if evidence.max() > 0:  # a needless split costs little, and a missed one misleads
            best = evidence.argmax()
            care = care | pack(np.arange(n_bits) == varying[best])
            waiting += [(care, rows[passes[members, best] == value]) for value in (0, 1)]
            continue
        evidence = evidence_of_splits(table, whole, novelty)
        if evidence.max() > math.log(len(table)):
            is_odd = members == evidence.argmax()
            yield attended, seen[rows[is_odd]]
            waiting.append((care, rows[~is_odd]))
        else:
            yield care, seen[rows]


def _outcome_counts(niches: Words, effects: Words, rewards: Words, counts: Floats) -> Floats:
    """A row for each niche, and a column for each effect with each class of reward."""
    outcomes, firsts = number_rows(effects, rewards)
    n_cells = (niches.max() + 1) * len(firsts)
    return sums(niches * len(firsts) + outcomes, counts, n_cells).reshape(-1, len(firsts))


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
    outcomes["ended"], outcomes["weight"] = seen.ended[firsts], sums(effects, seen.count)
    traits["action"], traits["start"] = seen.action[starts], effects[starts]
    traits["stop"] = np.cumsum(np.bincount(pools[firsts]))
    traits["n_niches"] = np.bincount(pools[number_rows(pools, seen.before & attended)[1]])
    traits["weight"], traits["reward"] = sums(pools, seen.count), seen.mean_rewards(pools)
    deviations = seen.reward - traits["reward"][pools]
    traits["scatter"] = sums(pools, seen.count * deviations**2)
    return Pools(conditions, traits, changes[firsts], outcomes)
