"""Turning a sweep's points into runs, all checked before any of them starts."""

import difflib
import json
from collections.abc import Collection
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from sklearn.base import clone

from neurolcs import __version__
from neurolcs.data.table import Table
from neurolcs.estimators.checks import check_choice, check_number
from neurolcs.estimators.neural.ycsae import YCSAE
from neurolcs.runs.maze import SYSTEMS, make_model
from neurolcs.sweeps.grid import Point
from neurolcs.sweeps.sources import KINDS, Bits, Source, open_source

_NO_SETTINGS = {
    **dict.fromkeys(("seed", "seeds", "random_state"), "give seeds once, above [settings]"),
    "log_dir": "each run logs to its own folder under --out",
    "column_kinds": 'give kind = ["COLUMN=KIND"], or numbers_only = true',
    "device": "choose it with --device",
    "distributed": "each run has one worker",
}


@dataclass(frozen=True, eq=False)
class Run:
    """An unfitted `model`, and a `key` that digests all that decides what it will learn."""

    point: Point
    seed: int
    model: Any
    n_steps: int | None  #: in a maze
    source: Source
    key: str

    def __str__(self) -> str:
        return ", ".join(filter(None, [str(self.point), f"seed={self.seed}"]))


def plan(points: list[Point], seeds: list[int], base: Path) -> list[Run]:
    """A run for each point and seed. Each data file is read once, from the folder `base`."""
    sources: dict[str, Source] = {}
    runs = []
    for point in points:
        try:
            model, n_steps, source = _set_up(dict(point.settings), sources, base)
        except ValueError as error:
            raise ValueError(f"with {point}: {error}" if point.place else str(error)) from error
        settings = {name: _by_value(value) for name, value in model.settings().items()}
        for seed in seeds:
            facts = [__version__, type(model).__name__, settings, n_steps, source.digest, seed]
            key = sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
            seeded = clone(model).set_params(random_state=seed)
            runs.append(Run(point, seed, seeded, n_steps, source, key))
    return runs


def _set_up(
    given: dict[str, Any], sources: dict[str, Source], base: Path
) -> tuple[Any, int | None, Source]:
    for name in given.keys() & _NO_SETTINGS.keys():
        raise ValueError(f"{name} is no setting of a sweep: {_NO_SETTINGS[name]}")
    if len(kinds := [kind for kind in KINDS if kind in given]) != 1:
        _require_known([name for name in given if _closest(name, KINDS)], KINDS, "a sweep")
        raise ValueError(
            "a run needs one of data (a table's file), maze or noisy_bits; "
            f"got {' and '.join(kinds) or 'none'}"
        )
    kind, in_maze = kinds[0], kinds == ["maze"]
    model = _new_model(given.pop("model", None), given.pop("paper", False), kind)
    own = [kind, *KINDS[kind], *(["n_steps"] if in_maze else [])]
    parameters = model.get_params().keys() - _NO_SETTINGS.keys()
    _require_known(given, [*own, *parameters, "model", "paper"], type(model).__name__)
    data = {name: given.pop(name) for name in own if name in given}
    n_steps = data.pop("n_steps", None)
    for name, value in given.items():
        if isinstance(value, list) and name != "image_shape":
            raise ValueError(f"{name} is a list: to try each value, move it to [grid]")
    model.set_params(**{name: None if v == "none" else v for name, v in given.items()})
    if (described := json.dumps(data, default=str)) not in sources:
        sources[described] = open_source(kind, data, base)
    content = sources[described].content
    if isinstance(content, Table | Bits):
        _check_autoencoder(model, content)
    else:
        check_number("n_steps", n_steps, 1, integer=True)
        model.check_parameters()
    return model, n_steps, sources[described]


def _new_model(name: Any, paper: Any, kind: str) -> Any:
    choices = list(SYSTEMS) if kind == "maze" else ["ycsae"]
    name = name.lower() if isinstance(name, str) else choices[0] if name is None else name
    check_choice(f"with {kind}, model", name, choices)
    if kind == "maze":
        return make_model(name, paper is True, None if isinstance(paper, bool) else paper)
    if not isinstance(paper, bool):
        raise ValueError(f"for YCSAE, paper must be true or false; got {paper!r:.60}")
    return (YCSAE.paper if paper else YCSAE)(device="cpu")


def _check_autoencoder(model: YCSAE, content: Table | Bits) -> None:
    if isinstance(content, Table) and model.image_shape is None:
        model.set_params(image_shape=content.image_shape)
    model.check_parameters(content.n_bits if isinstance(content, Bits) else content.values.shape[1])
    if model.supervised and getattr(content, "labels", None) is None:
        raise ValueError("supervised needs label, the column of data that holds the labels")


def _require_known(given: Collection[str], known: Collection[str], owner: str) -> None:
    for name in given:
        if name not in known:
            hint = f": the closest is {close}" if (close := _closest(name, known)) else ""
            raise ValueError(f"{owner} has no setting {name!r:.60}{hint}")


def _closest(name: str, known: Collection[str]) -> str | None:
    return next(iter(difflib.get_close_matches(name.lower(), known, n=1)), None)


def _by_value(value: Any) -> Any:
    """1.0 and 1 are one setting."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
