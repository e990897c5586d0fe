"""Crossing a sweep's cases with its grid."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np

from neurolcs.estimators.checks import check_number

MAX_RUNS = 10_000


@dataclass(frozen=True)
class Point:
    """One combination of settings, which is run once for each seed."""

    place: dict[str, Any]  #: what tells it from the others: its case, and its values in the grid
    settings: dict[str, Any]

    def __str__(self) -> str:
        return ", ".join(f"{name}={spelled(value)}" for name, value in self.place.items())


def spelled(value: Any) -> str:
    """A setting's value on one line, much as a sweep's file has it."""
    if value is None:
        return "none"
    plain = isinstance(value, str) and value.isprintable()
    return value if plain else json.dumps(value, default=str)


def expand(settings: Any, grid: Any, cases: Any, seeds: Any) -> tuple[list[Point], list[int]]:
    """Every case with every combination of the grid's values, and the seeds as a list."""
    settings = _table("settings", settings)
    axes = {name: _values(f"the grid's {name}", v) for name, v in _table("grid", grid).items()}
    named = {name: _table(f"case {name!r}", c) for name, c in _table("cases", cases).items()}
    for where, given in {"the settings": settings, **named}.items():
        for name in axes.keys() & given.keys():
            where = where if given is settings else f"case {where!r}"
            raise ValueError(f"{name} is both in the grid and in {where}: keep one of them")
    seeds = _seeds(seeds)
    count = max(len(named), 1) * math.prod(map(len, axes.values())) * len(seeds)
    if count > MAX_RUNS:
        raise ValueError(f"the sweep has {count:,} runs, over the limit of {MAX_RUNS:,}")
    combinations = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    points = [
        Point(({"case": case} if named else {}) | values, settings | changes | values)
        for case, changes in (named or {"": {}}).items()
        for values in combinations
    ]
    return points, seeds


def _table(what: str, table: Any) -> dict[str, Any]:
    if table is None:
        return {}
    if not isinstance(table, Mapping) or not all(isinstance(name, str) for name in table):
        raise ValueError(f"{what} must be a table of names and values; got {table!r:.60}")
    return {name: _plain(value) for name, value in table.items()}


def _plain(value: Any) -> Any:
    """NumPy's numbers as Python's, and a path as text."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return value.__fspath__() if hasattr(value, "__fspath__") else value


def _values(what: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise ValueError(f"{what} must be a list of values; got {values!r:.60}")
    values = [_plain(value) for value in islice(values, MAX_RUNS + 1)]
    if not 1 <= len(values) <= MAX_RUNS:
        raise ValueError(f"{what} must have 1 to {MAX_RUNS:,} values")
    seen = set()
    for text in map(spelled, values):
        if text in seen:
            raise ValueError(f"{what} has {text} twice")
        seen.add(text)
    return list(values)


def _seeds(seeds: Any) -> list[int]:
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        check_number("seeds, if not a list,", seeds, 1, MAX_RUNS, integer=True)
        return list(range(int(seeds)))
    values = _values("the list of seeds", seeds)
    for seed in values:
        check_number("a seed", seed, 0, integer=True)
    return values
