"""What a ternary learner is told, and the paper's set-ups."""

from dataclasses import dataclass
from typing import Any

MAX_BITS = 65_536
MAX_ACTIONS = 4_096
MAX_RULES = 10_000_000
MAX_AUTO_RULES = 100_000


@dataclass(frozen=True)
class Settings:
    """The estimators' parameters of the same names, which document them, and `of_rewards`."""

    accuracy_based: bool
    n_rules: int | str
    learning_rate: float
    evolve: bool
    ga: str
    ga_rate: float
    ga_threshold: int
    crossover_rate: float
    mutation: str
    mutation_rate: float | str
    wildcard_rate: float
    anticipation_cover: str | None
    cover_action_sets: bool
    verify: bool
    replay: int
    subsumption: bool
    memory_size: int
    reproduction_cost: str | None = None
    fitness_exponent: int = 1
    #: whether the rules anticipate a payoff, which has no #, in place of the next observation
    of_rewards: bool = False


#: These shape the learnt state, so they can't change between calls of `partial_fit`.
STRUCTURAL = ("n_rules", "memory_size", "mutation", "verify")

_PUBLISHED = {
    "cover_action_sets": False,
    "verify": False,
    "replay": 0,
    "subsumption": False,
    "learn_rewards": False,
    "exploration": "paper",
    "crossover_rate": 0.5,
    "mutation": "fixed",
    "learning_rate": 0.2,
    "ga": "global",
    "ga_rate": 0.25,
}
_T_MAZE = _PUBLISHED | {
    "n_rules": 400,
    "wildcard_rate": 0.33,
    "mutation_rate": 0.01,
    "anticipation_cover": None,
}
_WOODS = _PUBLISHED | {
    "n_rules": 5000,
    "wildcard_rate": 0.6,
    "mutation_rate": 0.04,
    "anticipation_cover": "unchanged",
}
_EAGER = {"learning_rate": 1.0, "ga_rate": 1.0, "reproduction_cost": None}
_HALVING = _WOODS | _EAGER | {"reproduction_cost": "halve"}
_NICHE_GA = _WOODS | {"ga": "niche", "ga_threshold": 100, "fitness_exponent": 10}

#: The parameters behind each of the paper's figures, by system.
FIGURES: dict[str, dict[str, dict[str, Any]]] = {
    "MCSL": {
        "5": _T_MAZE | {"reproduction_cost": None},
        "6b": _T_MAZE | _EAGER,
        "8a": _WOODS | _EAGER,
        "8b": _HALVING,
        "9b": _WOODS | _EAGER | {"reproduction_cost": "default"},
        "10a": _HALVING | {"mutation": "single"},
        "11a": _HALVING | {"mutation": "parts"},
        "12a": _HALVING | {"mutation": "genes"},
    },
    "YCSL": {
        "6a": _T_MAZE | {"fitness_exponent": 1},
        "9a": _NICHE_GA,
        "10b": _NICHE_GA | {"mutation": "single"},
        "11b": _NICHE_GA | {"mutation": "parts"},
        "12b": _NICHE_GA | {"mutation": "genes"},
        "13": _NICHE_GA | {"mutation": "genes", "n_rules": 15_000},
    },
}
