"""Checking a neural estimator's parameters, and turning them into a learner's settings."""

from dataclasses import replace
from typing import Any

from neurolcs.estimators.checks import check_each
from neurolcs.neural.embedding.autoencoder import Autoencoder
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.paper.autoencoder import PaperAutoencoder
from neurolcs.neural.protocols import Reducer, System
from neurolcs.neural.supervised.regions import MOST_REGION_AXES

MOST_RULES, MOST_HIDDEN = 1_000_000, 4096
REDUCERS: dict[str, type[Reducer]] = {"default": Autoencoder, "paper": PaperAutoencoder}
#: the defaults of the rules that learn from labels
COMMITTEE = Settings(
    n_components=MOST_REGION_AXES,
    n_rules=None,
    n_nodes=96,
    evolve=True,
    validation_fraction=0.25,
    tolerance=0.005,
    patience=2,
    ga_threshold=25,
    mutation_rate=0.3,
    mutation_size=0.1,
    fitness_exponent=1.0,
)
_AUTO = ["auto"]
_RANGES: dict[str, dict[str, Any]] = {
    "n_components": {"low": 1, "high": MOST_HIDDEN, "integer": True},
    "n_rules": {"low": 2, "high": MOST_RULES, "integer": True, "also": _AUTO},
    "n_nodes": {"low": 1, "high": 512, "integer": True, "also": _AUTO},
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
    "algorithm": tuple(REDUCERS),
    "scale": ("auto", "columns", "shared", "range"),
    "output": ("embedding", "niches"),
}


def check_ranges(parameters: dict[str, Any]) -> None:
    check_each(parameters, _RANGES, _CHOICES, _FLAGS)


def learner_settings(parameters: dict[str, Any], system: type[System]) -> Settings:
    """The settings for checked `parameters`, with "auto" resolved where the data has no say."""
    for name in system.lacks:
        if parameters[name]:
            raise ValueError(f"{name} is not part of algorithm={parameters['algorithm']!r}")
    values: dict[str, Any] = {
        name: system.automatic.get(name) if value == "auto" else value
        for name, value in parameters.items()
        if name in Settings.__dataclass_fields__
    }
    return Settings(**values)


def committee_settings(parameters: dict[str, Any]) -> Settings:
    given = {name: value for name, value in parameters.items() if value != "auto"}
    return replace(COMMITTEE, **{name: given[name] for name in given.keys() & vars(COMMITTEE)})
