"""What a sweep's runs learn from, held in a form that can be sent to a worker."""

import json
from dataclasses import dataclass, field, fields, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from neurolcs.data.bits import noisy_bits
from neurolcs.data.names import generated
from neurolcs.data.tables import ReadOptions, Table, read_table
from neurolcs.envs.maze import Maze
from neurolcs.estimators.checks import check_number
from neurolcs.runs.maze import open_maze
from neurolcs.runs.reduction import table_digest
from neurolcs.runs.source import table_source

MAX_TABLE_BYTES = 10**9
_MOST_BITS = MAX_TABLE_BYTES // 4
_OPTIONS = tuple(option.name for option in fields(ReadOptions))
#: each kind of data, and the settings that go with it
KINDS = {
    "data": ("label", "ignore", *_OPTIONS),
    "noisy_bits": ("n_rows", "noise"),
    "maze": (),
}
_LISTS = ("ignore", "missing", "keep", "kind")
_WHOLE_NUMBERS = ("header_row", "first_row", "last_row", "first_index")


@dataclass(frozen=True)
class Bits:
    """The autoencoder paper's data. A worker draws the rows, from the seed of its run."""

    n_rows: int
    n_bits: int
    noise: float

    def table(self, seed: int) -> Table:
        values = noisy_bits(self.n_rows, self.n_bits, self.noise, seed)
        return Table(values, generated(self.n_bits), pd.DataFrame(index=range(self.n_rows)))


@dataclass(frozen=True, eq=False)
class Source:
    """`content`, a digest that changes whenever it does, and where it came from."""

    content: Table | Bits | Maze
    digest: str
    origin: dict[str, Any] = field(default_factory=dict)


def open_source(kind: str, given: dict[str, Any], base: Path) -> Source:
    """Read the data that the settings `given` describe. Paths start from `base`."""
    if kind == "noisy_bits":
        return _bits(given["noisy_bits"], given.get("n_rows", 10_000), given.get("noise", 0.1))
    if not isinstance(name := given[kind], str):
        raise ValueError(f"{kind} must be text in quotes; got {name!r:.60}")
    path = base / Path(name).expanduser()
    if kind == "data":
        return _table(path, {key: _checked(key, v) for key, v in given.items() if key != kind})
    maze = open_maze(name if name in Maze.NAMES else str(path))
    return Source(maze, str(maze.digest))


def _bits(n_bits: Any, n_rows: Any, noise: Any) -> Source:
    check_number("noisy_bits", n_bits, 1, _MOST_BITS, integer=True)
    check_number("n_rows", n_rows, 1, _MOST_BITS // n_bits, integer=True)
    check_number("noise", noise, 0, 1)
    bits = Bits(n_rows, n_bits, float(noise))
    return Source(bits, _digest(vars(bits)), {"noisy_bits": vars(bits)})


def _table(path: Path, options: dict[str, Any]) -> Source:
    label, ignore = options.pop("label", None), options.pop("ignore", [])
    table = read_table(path, label=label, ignore=ignore, options=ReadOptions(**options))
    values = table.values
    parts = [values.data, values.indices, values.indptr] if issparse(values) else [values]
    if (n_bytes := sum(part.nbytes for part in parts)) > MAX_TABLE_BYTES:
        raise ValueError(
            f"{path} holds {n_bytes / 1e9:.1f} GB of features, and a sweep sends its "
            f"workers at most {MAX_TABLE_BYTES / 1e9:g} GB: sweep over a sample of the rows"
        )
    classes = None if table.labels is None else pd.unique(table.labels).tolist()
    digest = _digest(table_digest(table, with_labels=True), classes)
    origin = table_source(path, label, ignore, options)
    # A copy, so that what is sent is what was digested even if a mapped file changes meanwhile.
    values = values if issparse(values) else np.array(values)
    content = replace(table, values=values, aside=table.aside[[]])
    return Source(content, digest, origin)


def _checked(name: str, value: Any) -> Any:
    """An option of the table reader, with the type that the command line would give it."""
    if name == "numbers_only":
        if not isinstance(value, bool):
            raise ValueError(f"{name} must be true or false; got {value!r:.60}")
        return value
    if name in _WHOLE_NUMBERS:
        check_number(name, value, 0, integer=True)
        return value
    items = value if name in _LISTS and isinstance(value, list | tuple) else [value]
    if not all(type(item) in (str, int, float) for item in items):
        raise ValueError(f"{name} must be text in quotes; got {value!r:.60}")
    return list(map(str, items)) if name in _LISTS else str(value)


def _digest(*parts: Any) -> str:
    return sha256(json.dumps(parts).encode()).hexdigest()
