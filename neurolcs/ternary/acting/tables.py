"""An agent's rules as tables for people."""

from typing import Any

import numpy as np

from neurolcs.ternary.acting.layout import Pools
from neurolcs.ternary.layout import ANTICIPATION, BITS, CARE, Words
from neurolcs.ternary.learner import Learner
from neurolcs.ternary.packing import spell, unpack


def payoff_columns(payoffs: Learner) -> dict[str, Any]:
    """A row for each rule that anticipates a reward and an end, those with most hits first."""
    rules = payoffs.rulebase()
    words = rules.genes[:, ANTICIPATION, BITS, 0].numpy()
    columns = {
        "condition": np.array(spell(rules.condition.numpy()), object),
        "action": rules.action.numpy(),
        "reward": (words >> 1).astype(np.uint32).view(np.float32),
        "terminated": (words & 1).astype(bool),
        **{name: getattr(rules, name).numpy() for name in ("hits", "misses", "numerosity")},
    }
    order = np.lexsort((-columns["hits"], columns["misses"] > 0))
    return {name: column[order] for name, column in columns.items()}


def pool_columns(pools: Pools, n_bits: int) -> dict[str, Any]:
    """A row for each outcome of each pool."""
    pool = np.repeat(np.arange(len(pools.traits)), pools.traits["stop"] - pools.traits["start"])
    conditions, traits = pools.conditions[pool], pools.traits[pool]

    def spelt(care: Words, bits: Words) -> list[str]:
        return spell(np.where(unpack(care, n_bits), unpack(bits, n_bits), 2))

    return {
        "pool": pool,
        "condition": spelt(conditions[:, CARE], conditions[:, BITS]),
        "action": traits["action"],
        "anticipation": spelt(pools.changes, conditions[:, BITS] ^ pools.changes),
        "terminated": pools.outcomes["ended"].astype(bool),
        "count": pools.outcomes["weight"].astype(np.int64),
        "probability": pools.outcomes["weight"] / traits["weight"],
        "mean_reward": traits["reward"],
    }
