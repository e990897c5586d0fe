"""What reading a file or a frame gives."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse

from neurolcs.data import names, spool
from neurolcs.data.columns import Column, used

_PLURALS = {"number": "numbers", "category": "categories", "flag": "flags", "date": "dates"}
_MOST_NAMED = 8  # of each kind, in a description


@dataclass(frozen=True, eq=False)
class Table:
    """A table's features, and the columns that travel beside them.

    Attributes
    ----------
    values : (n, I) array
        The features' numeric forms (see `Column`), NaN where missing. Arrays and float32 keep
        their type, and all else is float64. It may be a memory map, or a CSR matrix.
    feature_names
        One name for each column of `values`.
    aside
        A file's columns that aren't features or aren't plain numbers, as typed and in its order.
    labels : (n,) array or None
        Numbers if every label is one (NaN where missing), or else strings ("" where empty).
    image_shape
        (h, w), with any channels, if each row is a flattened image.
    columns
        Every column in the source's order, used or not. By default the features are numbers.
    notes
        What was skipped or assumed in reading.
    n_missing, n_empty_rows
        How many values are missing, and how many rows have no others.
    """

    values: Any
    feature_names: list[str]
    aside: pd.DataFrame
    labels: NDArray[Any] | None = None
    image_shape: tuple[int, ...] | None = None
    columns: list[Column] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    n_missing: int = 0
    n_empty_rows: int = 0

    def __post_init__(self) -> None:
        if not self.columns:
            numbers = [Column(name, "number") for name in self.feature_names]
            object.__setattr__(self, "columns", numbers)

    @property
    def features(self) -> list[Column]:
        """The columns that are used, one for each column of `values`."""
        return used(self.columns)

    @property
    def reasons(self) -> dict[str, str]:
        """Why each unused column was set aside."""
        return {column.name: column.reason for column in self.columns if column.kind == "unused"}

    def rows(self, index: Any) -> "Table":
        """The rows that a slice, a mask or an array of positions picks."""
        values = self.values[index]
        n_missing, n_empty_rows = count_missing(values, self.feature_names, str)
        return replace(
            self,
            values=values,
            aside=self.aside.iloc[index].reset_index(drop=True) if len(self.aside) else self.aside,
            labels=None if self.labels is None else self.labels[index],
            n_missing=n_missing,
            n_empty_rows=n_empty_rows,
        )

    def describe(self, *, name_numbers: bool = False) -> str:
        """Say what was read, what was used as what, and what was set aside or assumed.

        Features that are all plain numbers are only counted, unless `name_numbers` is set.
        """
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
        is_plain = all(column.is_plain_number for column in self.features)
        uses = self._uses() if name_numbers or not is_plain else ""
        lines = [", ".join(sizes), uses, details[:1].upper() + details[1:]]
        return "\n".join(filter(None, lines))

    def _uses(self) -> str:
        """Which features are of which kind."""
        features, parts = self.features, []
        for kind, plural in _PLURALS.items():
            group = [column for column in features if column.kind == kind]
            group.sort(key=lambda column: column.is_plain_number)
            shown = [
                names.shown(column.name) + (f" ({column.detail()})" if column.detail() else "")
                for column in group[:_MOST_NAMED]
            ]
            more = f" and {len(group) - _MOST_NAMED:,} more" if len(group) > _MOST_NAMED else ""
            if group:
                parts.append(f"as {plural} {', '.join(shown)}{more}")
        return f"Used {'; '.join(parts)}"


def count_missing(
    values: Any,
    feature_names: list[str],
    row_name: Callable[[int], object],
    advice: str = "read it as missing with --missing={}",
) -> tuple[int, int]:
    """Count the missing cells and the wholly missing rows, and refuse an infinity.

    `row_name` gives what the user calls the row at a position. Going by blocks keeps a mapped
    array out of memory.
    """

    def refuse(i: int, j: int) -> NoReturn:
        raise ValueError(
            f"row {row_name(int(i))}, column {names.shown(feature_names[j])} is infinite: "
            f"correct it, or {advice.format(values[i, j])}"
        )

    if issparse(values):
        odd = np.flatnonzero(~np.isfinite(values.data))
        rows = np.searchsorted(values.indptr, odd, "right") - 1
        for k in np.flatnonzero(np.isinf(values.data[odd])):
            refuse(rows[k], values.indices[odd[k]])
        return len(odd), int((np.bincount(rows) == values.shape[1]).sum())
    n_missing = n_empty_rows = 0
    for part in spool.blocks(*values.shape) if values.dtype.kind == "f" else ():
        block = values[part]
        if np.isfinite(block).all():
            continue
        for i, j in np.argwhere(np.isinf(block)):
            refuse(part.start + i, j)
        n_missing += int(np.isnan(block).sum())
        n_empty_rows += int(np.isnan(block).all(1).sum())
    return n_missing, n_empty_rows
