"""Checking a neural estimator's parameters, and turning them into a learner's settings."""

from typing import Any

from neurolcs.estimators.checks import check_each
from neurolcs.neural.settings import Settings

MOST_RULES, MOST_HIDDEN = 1_000_000, 4096
#: the published constants, less ε₀ = I / 2 and σ₀ = N / 2, which follow from the others
PAPER = {
    "n_components": 5,
    "n_rules": 1000,
    "ga_threshold": 25,
    "mutation_rate": 0.05,
    "mutation_size": 0.1,
    "fitness_exponent": 50,
    "learning_rate": 0.2,
}
_DEFAULT = {"mutation_rate": 0.7, "fitness_exponent": 1.0}
_AUTO = ["auto"]
_RANGES: dict[str, dict[str, Any]] = {
    "n_components": {"low": 1, "high": MOST_HIDDEN, "integer": True},
    "n_rules": {"low": 2, "high": MOST_RULES, "integer": True, "also": _AUTO},
    "n_nodes": {"low": 1, "high": 512, "integer": True},
    "batch_size": {"low": 1, "integer": True, "also": _AUTO},
    "max_steps": {"low": 1, "integer": True, "also": [None]},
    "target_error": {"low": 0, "high": 1, "above": True, "also": [None]},
    "validation_fraction": {"low": 0, "high": 0.5},
    "tolerance": {"low": 0, "high": 1},
    "patience": {"low": 1, "integer": True},
    "ga_threshold": {"low": 0},
    "mutation_rate": {"low": 0, "high": 1, "also": _AUTO},
    "mutation_size": {"low": 0, "high": 1000},
    "fitness_exponent": {"low": 0, "high": 1000, "also": _AUTO},
    "learning_rate": {"low": 0, "high": 1, "above": True},
    "initial_error": {"low": 0, "high": 1e9, "also": _AUTO},
    "initial_niche_size": {"low": 0, "high": 1e9, "above": True, "also": _AUTO},
}
_FLAGS = ("evolve", "supervised", "cuda_graph", "distributed")
_CHOICES = {
    "algorithm": ("default", "paper"),
    "scale": ("auto", "columns", "shared", "range"),
    "output": ("embedding", "niches"),
}


def learner_settings(parameters: dict[str, Any]) -> Settings:
    """Check an estimator's `parameters`, and resolve "auto" where the data has no say."""
    check_each(parameters, _RANGES, _CHOICES, _FLAGS)
    paper = parameters.get("algorithm") == "paper"
    for name in ("supervised", "target_error", "distributed"):
        if paper and parameters[name]:
            raise ValueError(f"{name} is not part of algorithm='paper'")
    automatic: dict[str, Any] = PAPER if paper else _DEFAULT
    values: dict[str, Any] = {
        name: automatic.get(name) if value == "auto" else value
        for name, value in parameters.items()
        if name in Settings.__dataclass_fields__
    }
    return Settings(**values)
