"""Making one table's columns, and one table, from parts that were read apart."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurolcs.data import dates, levels
from neurolcs.data.columns import Column
from neurolcs.data.judging import EMPTY
from neurolcs.data.table import Table


def merged_column(versions: Sequence[Column]) -> Column | None:
    """The column that all the parts make, or None if only their cells together can tell.

    They may differ in their levels, in the resolution of their dates, and in being empty.
    """
    filled = [version for version in versions if version.reason != EMPTY] or versions
    first = filled[0]
    if all(version == first for version in filled):
        return first
    if len({replace(v, levels=(), resolution="", reason="") for v in filled}) > 1:
        return None
    if first.kind == "date":
        finest = max((version.resolution for version in filled), key=dates.RESOLUTIONS.index)
        return replace(first, resolution=finest)
    if first.kind == "category":
        found = [level for version in filled for level in version.levels]
        joined = levels.find_levels(found, [1] * len(found), in_order=first.ordered)
        return replace(first, levels=tuple(joined))
    return first if first.kind == "unused" else None


def joined_tables(parts: Sequence[Table], values: Any) -> Table:
    """The table of `values`, which are those of the `parts` end to end. Nothing is kept aside."""
    labels = [part.labels for part in parts if part.labels is not None]
    return replace(
        parts[0],
        values=values,
        aside=pd.DataFrame(index=pd.RangeIndex(values.shape[0])),
        labels=_joined_labels(labels) if labels else None,
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
        n_missing=sum(part.n_missing for part in parts),
        n_empty_rows=sum(part.n_empty_rows for part in parts),
    )


def _joined_labels(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """If any part's labels are text, all are."""
    if any(part.dtype == object for part in parts):
        parts = [part if part.dtype == object else _as_text(part) for part in parts]
    return np.concatenate(parts)


def _as_text(numbers: NDArray[Any]) -> NDArray[Any]:
    return np.array(["" if np.isnan(n) else levels.key(n) for n in numbers.tolist()], object)
