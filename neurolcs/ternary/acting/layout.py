"""The graph of states as the kernels see it.

A state is an observation less the fields that are ignored. A pair is a state and an action, and
its edges are the outcomes that it can have.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurolcs.ternary.layout import Record, Rules, Words, record

END, UNKNOWN = -1, -2  # where an edge leads, if not to a state of the graph

#: `visited` is 0 for a state that rules have only anticipated. The explorer's last search reached
#: the states whose `search` is its number, in about `distance` steps; `nearness` is the discounted
#: chance of getting from there to its target, by the action `heading`.
STATE = record("visited search heading", "value distance nearness")

#: `edge` is the first of a pair's edges, or 0. `weight` is their sum: the pair's `visits`, or its
#: pool's. `scatter` is the sum of squares around the mean `reward`. `doubt` is the chance that the
#: next visit brings a surprise, and `trust` the share of the pair's value that its edges decide.
#: `provisional` edges are dropped at the next visit.
PAIR = record("edge provisional", "visits weight reward scatter doubt trust")

EDGE = record("target next", "weight")

#: Rules may add states up to `state_limit`. An UNKNOWN state has `worst_value`: that of the worst
#: visited one, or of idling if that is more. The others are explained where `Plan` sets them, and
#: from `state` on, in `kernels/exploring.py`.
HEAD = record(
    "n_states n_edges n_expanded state_limit one_hot ignores_fields "
    "state action target target_action is_untried is_free search n_reached is_outdated work",
    "discount idle_value worst_value fallback untried tolerance optimism novelty credit lure",
)

#: A pool's outcomes are rows `start` to `stop` of `Pools.changes` and `Pools.outcomes`.
POOL = record("action start stop n_niches", "weight reward scatter")
OUTCOME = record("ended", "weight")


class Graph(NamedTuple):
    """Room for S states of W words, with A actions, and for E edges."""

    head: Record
    attended: Words  #: (W,) the bits that are not ignored
    keys: Words  #: (S, W) the states
    samples: Words  #: (S, W) a whole observation of each, for the rules to match
    slots: Words  #: a hash table of `keys`
    states: NDArray[np.void]  #: (S,) of STATE
    pairs: NDArray[np.void]  #: (S, A) of PAIR
    edges: NDArray[np.void]  #: (E,) of EDGE. Edge 0 ends a list
    queue: Words  #: (S,) the states that the last search reached, the nearest first
    #: (L, W) for each bit of one-hot fields, the bits that a visited state has had with it.
    #: It has no rows for other encodings
    companions: Words
    scratch: Words  #: (2, W)


class Pools(NamedTuple):
    """P rules that each anticipate several outcomes, K in all. The first that matches applies."""

    conditions: Words  #: (P, 2, W)
    traits: NDArray[np.void]  #: (P,) of POOL
    changes: Words  #: (K, W) the bits that flip
    outcomes: NDArray[np.void]  #: (K,) of OUTCOME


class Guessers(NamedTuple):
    """The rules that anticipate a pair that has not been tried."""

    moves: Rules
    moves_run: Record
    payoffs: Rules
    payoffs_run: Record
    pools: Pools
