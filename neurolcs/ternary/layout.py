"""The learner's state as the kernels see it: zero-copy NumPy views of its tensors.

L is the number of input bits, W = ceil(L / 64) the 64-bit words that hold them, and A the number
of actions. Bit i of an input is bit i % 64 of word i // 64. A ternary string is two such rows:
`care` is set where the symbol is not #, and `bits` where it is 1.
"""

from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.int64]
Floats = NDArray[np.float64]
Record = Any  #: one element of a structured array, whose fields the kernels read as attributes

CONDITION, ANTICIPATION = 0, 1  # axis 1 of `genes`
CARE, BITS = 0, 1  # axis 2 of `genes`
SELECTION, DELETION = 0, 1  # the two roulette wheels

# Numba compiles a kernel again for each Python constant that it is called with, but not for these.
FIRST_CHILD, SECOND_CHILD = cast(list[int], list(np.array([-2, -1])))  # rows for new rules
YES, NO = cast(list[int], list(np.array([1, 0])))
IN, OUT = cast(list[int], list(np.array([1, -1])))

PAYOFF = 1000.0  # P for a right anticipation, and E for a wrong one
FIRST_ESTIMATE = 10.0  # of fitness, error and niche size
SLACK = 6  # spare places at the end of a list of members
N_OUTCOMES = 8  # remembered for each niche

# The options that are words in the public API. A kernel sees an option's position.
MUTATIONS = ("fixed", "single", "parts", "genes")
FIXED, SINGLE, PARTS, GENES = range(4)
COSTS = (None, "halve", "default")
FREE, HALVE, DEFAULT = range(3)
ANTICIPATION_COVERS = (None, "unchanged", "anywhere", "changes")
NO_COVER, UNCHANGED, ANYWHERE, CHANGES = range(4)


def record(integers: str, floats: str = "", small: str = "") -> np.dtype[np.void]:
    groups = {"<i4": small, "<i8": integers, "<f8": floats}
    fields = [(name, kind) for kind, names in groups.items() for name in names.split()]
    return np.dtype(fields, align=True)


#: One rule's numbers, in one cache line. `hits` and `misses` count the remembered niches that it
#: gets right and wrong; without `verify`, `misses` counts its mistakes. `uncovered` marks a random
#: rule that awaits anticipation cover.
RULE = record(
    "experience last_ga misses", "fitness error niche_size", "action numerosity hits uncovered"
)

#: A niche is an (observation, action) pair. `sound_rules` counts its rules that have no misses,
#: and `streak` the latest visits that all ended in outcome `latest`.
NICHE = record("action sound_rules latest streak")

#: What changes as the learner runs: rows in use, their total numerosity, real steps, updates
#: (real and replayed), niches ever stored, and sums over the real steps before the next log.
COUNTERS = record(
    "size copies steps clock niches_seen tallied",
    "right_share fittest_right actions_matched",
)

#: `Settings`, as numbers, and the problem's size.
CONSTANTS = record(
    "n_bits n_actions action_bits accuracy_based growing max_rules memory_size evolve niche_ga "
    "ga_threshold fitness_exponent mutation reproduction_cost anticipation_cover "
    "cover_action_sets verify replay subsumption of_rewards",
    "learning_rate ga_rate crossover_rate mutation_rate wildcard_rate "
    "selection_scale deletion_scale",
)

#: Those two, and what need not be saved. Steps are tallied from step `tally_from`.
RUN = np.dtype(
    CONSTANTS.descr + COUNTERS.descr + record("n_queued n_uncovered tally_from").descr, align=True
)


class Rules(NamedTuple):
    """The rulebase, with room for C rules. The first `run.size` rows are in use."""

    genes: Words  #: (C + 2, 2, 2, W)
    traits: NDArray[np.void]  #: (C + 2,) of RULE
    log_rates: Floats  #: (C + 2, R) of self-adaptive mutation; R is 0, 1, 3 or the gene count
    wheels: Words  #: (2, C) roulette weights in fixed point, derived from `traits`
    block_sums: Words  #: (2, C / 64) their sums
    match_index: Words  #: (2 L + A + 1, C / 64), see `kernels/matching.py`
    members: Words  #: (C,) scratch: the rows of a set
    odds: Floats  #: (C,) scratch: the niche GA's running total of their fitness


class Memory(NamedTuple):
    """The transitions seen, with room for M niches. The oldest niche makes way for a new one."""

    observations: Words  #: (M, W)
    niches: NDArray[np.void]  #: (M,) of NICHE
    outcomes: Words  #: (M, N_OUTCOMES, W), the likeliest first
    counts: Words  #: (M, N_OUTCOMES)
    match_index: Words  #: (2 L + A + 1, M / 64)
    members: Words  #: (M,) scratch: the niches that a rule matches
    cover_queue: Words  #: (M,) scratch: niches that lost their last sound rule in this step
