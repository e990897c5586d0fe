"""The section of a report that says what YCSAE's main rules cover."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from neurolcs.data.names import counted
from neurolcs.reports.coverage import (
    MAIN_RULES,
    Coverage,
    coverage_of_rows,
    coverage_of_rules,
)
from neurolcs.reports.embedding import (
    is_measurement,
    known_labels,
)
from neurolcs.reports.page import WHOLE, Listing, Picture, Section, strips_height
from neurolcs.reports.reconstruction import Reconstruction, largest
from neurolcs.reports.rules import MOST_COLUMNS, column_names, plot_coverage
from neurolcs.reports.text import number, plain

if TYPE_CHECKING:
    from neurolcs.estimators.neural.ycsae import YCSAE

_TELLING_COLUMNS = 3
_ENDS = ". The last two lines show how its first hidden node changes the picture"


def rules_section(model: "YCSAE", seen: Reconstruction | None) -> Section:
    if seen is None:
        coverage = coverage_of_rules(model, column_names(model), MAIN_RULES)
    else:
        names = seen.sample.table.feature_names
        coverage = coverage_of_rows(model, seen.rows, seen.winners, names, MAIN_RULES)
    rows = []
    for place, (rule, title) in enumerate(zip(coverage.rules, coverage.titles(), strict=True)):
        row: dict[str, object] = {"rule": title, "share": f"{coverage.shares[place]:.1%}"}
        if seen is not None:
            own = seen.winners == rule
            row |= {"rows": f"{own.sum():,}", "error": number(seen.mean_error("YCSAE", own))}
            if seen.sample.table.labels is not None:
                row["label"] = _usual_label(known_labels(seen.sample.table.labels), own)
        if not model.image_shape:
            row["what sets it apart"] = _ranges(coverage, place)
        rows.append(row)
    text = (
        f"The {counted(len(rows), 'busiest rule')} of {len(model.describe_rules()):,}, with "
        f"{coverage.shares.sum():.0%} of the rows. A row belongs to the matching rule that "
        "reconstructs it best. "
    )
    if coverage.general in coverage.rules.tolist():
        text += "The general rule matches every row, and wins those that no other fits as well. "
    if seen is None:
        text += "Without the table, shares and ranges are the rules' own rough estimates. "
    if model.image_shape:
        caption = "A column for each rule" + _ENDS * (model.algorithm != "paper")
        height = strips_height(model.image_shape, len(coverage.pictures))
    else:
        if seen is not None:
            text += "A range holds the middle 80% of a rule's rows, in the table's units."
        caption = "Each rule's mean: red is above that of all rows, and blue below"
        if len(coverage.names) > MOST_COLUMNS:
            caption += f". These {MOST_COLUMNS} columns differ most among the rules"
        height = 0.6 + 0.3 * min(len(coverage.names), MOST_COLUMNS)
    plot = partial(plot_coverage, coverage=coverage, image_shape=model.image_shape)
    width = WHOLE * (len(rows) + 4) / (MAIN_RULES + 4)
    return Section("Main rules", text, [Picture(caption, plot, width, height)], Listing(rows))


def _ranges(coverage: Coverage, place: int) -> list[str]:
    lines, contrast = [], np.abs(coverage.contrast()[place])
    for column in largest(contrast, _TELLING_COLUMNS):
        spread = coverage.deviation[column]
        low, high = (number(ends[place, column], spread) for ends in (coverage.low, coverage.high))
        mean = number(coverage.mean[column], spread)
        span = low if low == high else f"{low} to {high}"
        lines.append(f"{plain(coverage.names[column])}: {span} (all rows average {mean})")
    return lines


def _usual_label(labels: pd.Series, own: np.ndarray) -> str:
    if labels[own].isna().all():
        return "–"
    if is_measurement(labels):
        return f"median {number(labels[own].median(), labels.std())}"
    shares = labels[own].value_counts(normalize=True)
    return f"{plain(shares.index[0])} ({shares.iloc[0]:.0%})"
