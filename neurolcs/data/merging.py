"""Making one table's columns, and one table, from parts that were read apart."""

from collections import Counter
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

_LEVELLED = ("flag", "category")


def merged_columns(parts: Sequence[Sequence[Column]], counts: Sequence[int]) -> list[Column]:
    """Columns that can read all of the `parts`, which have the same names and `counts` rows.

    A column is of the kind that most rows were taken for, with every part's levels.
    """
    return [_merged(versions, counts) for versions in zip(*parts, strict=True)]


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


def _merged(versions: Sequence[Column], counts: Sequence[int]) -> Column:
    if all(version == versions[0] for version in versions):
        return versions[0]
    votes: Counter[str] = Counter()
    for version, count in zip(versions, counts, strict=True):
        votes[_family(version)] += 0 if version.reason == EMPTY else count
    family = votes.most_common(1)[0][0]
    alike = [v for v in versions if _family(v) == family and v.reason != EMPTY]
    if family == "date":
        finest = max((version.resolution for version in alike), key=list(dates.RESOLUTIONS).index)
        return replace(alike[0], resolution=finest)
    if family != "category" or len({(version.kind, version.levels) for version in alike}) == 1:
        return alike[0]
    found = [level for version in alike for level in version.levels]
    joined = levels.find_levels(found, [1] * len(found), in_order=alike[0].ordered)
    if any(version.kind == "flag" for version in alike) and (pair := levels.flag_levels(joined)):
        return replace(alike[0], kind="flag", levels=pair)
    return replace(alike[0], kind="category", levels=tuple(joined))


def _family(column: Column) -> str:
    """A part that shows only "yes" and "no" may belong to a category that has "maybe" too."""
    return "category" if column.kind in _LEVELLED else column.kind


def _joined_labels(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """If any part's labels are text, all are."""
    if any(part.dtype == object for part in parts):
        parts = [part if part.dtype == object else _as_text(part) for part in parts]
    return np.concatenate(parts)


def _as_text(numbers: NDArray[Any]) -> NDArray[Any]:
    return np.array(["" if np.isnan(n) else levels.key(n) for n in numbers.tolist()], object)
