"""What reading a file gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurolcs.data import names, spool


@dataclass(frozen=True, eq=False)
class Table:
    """A file's features, and the columns that travel beside them.

    Attributes
    ----------
    values : (n, I) array
        The features, NaN where missing. Arrays and Parquet's float32 keep their type, and all
        else is float64. It may be a memory map.
    feature_names
        One name for each column of `values`.
    aside
        The label and the other columns that aren't features, as typed and in the file's order.
    labels : (n,) array or None
        Numbers if every label is one (NaN where missing), or else strings ("" where empty).
    image_shape
        (h, w) if each row is a flattened image.
    reasons
        Why each column of `aside` is there.
    notes
        What was skipped or assumed in reading.
    n_missing, n_empty_rows
        How many values are missing, and how many rows have no others.
    """

    values: NDArray[Any]
    feature_names: list[str]
    aside: pd.DataFrame
    labels: NDArray[Any] | None = None
    image_shape: tuple[int, int] | None = None
    reasons: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    n_missing: int = 0
    n_empty_rows: int = 0

    def describe(self) -> str:
        """Say what was read, and on a second line what was set aside or assumed."""
        n_rows, n_features = self.values.shape
        sizes = [names.counted(n_rows, "row"), names.counted(n_features, "feature")]
        if self.n_missing:
            sizes.append(names.counted(self.n_missing, "missing cell"))
        if self.n_empty_rows:
            sizes.append(f"{names.counted(self.n_empty_rows, 'row')} with every feature missing")
        groups: dict[str, list[str]] = {}
        for name, reason in self.reasons.items():
            groups.setdefault(reason, []).append(name)
        parts = [f"{names.listed(group)} ({reason})" for reason, group in groups.items()]
        if more := sum(map(len, list(groups.values())[12:])):
            parts[12:] = [f"and {more:,} more"]
        details = "; ".join([*([f"set aside {', '.join(parts)}"] if parts else []), *self.notes])
        return ", ".join(sizes) + (f"\n{details[0].upper()}{details[1:]}" if details else "")


def count_missing(
    values: NDArray[Any], feature_names: list[str], rows: NDArray[np.intp] | range
) -> tuple[int, int]:
    """Count the missing cells and the wholly missing rows, and refuse an infinity.

    `rows` are the file's rows, from 0. Going by blocks keeps a mapped array out of memory.
    """
    n_missing = n_empty_rows = 0
    for part in spool.blocks(*values.shape) if values.dtype.kind == "f" else ():
        block = values[part]
        if np.isfinite(block).all():
            continue
        if np.isinf(block).any():
            i, j = np.argwhere(np.isinf(block))[0]
            row = rows[part.start + i] + 1
            raise ValueError(
                f"row {row}, column {names.shown(feature_names[j])} is infinite: "
                f"correct it, or read it as missing with --missing={block[i, j]}"
            )
        n_missing += int(np.isnan(block).sum())
        n_empty_rows += int(np.isnan(block).all(1).sum())
    return n_missing, n_empty_rows
