"""The section of a report that says what YCSAE's main rules cover."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from neurolcs.data.names import counted
from neurolcs.data.wording import cell, number, plain
from neurolcs.estimators.neural.assessment import is_measurement
from neurolcs.reports.coverage import (
    ALL_ROWS,
    MAIN_RULES,
    TELLING,
    Coverage,
    coverage_of_rows,
    coverage_of_rules,
    spread_of,
)
from neurolcs.reports.embedding import known_labels
from neurolcs.reports.page import WHOLE, Listing, Picture, Section, strips_height
from neurolcs.reports.reconstruction import Reconstruction, largest
from neurolcs.reports.rules import MOST_COLUMNS, plot_coverage

if TYPE_CHECKING:
    from neurolcs.estimators.neural.ycsae import YCSAE

_TELLING_COLUMNS = 3
_ENDS = ". The last two lines show how its first hidden node changes the picture"


def rules_section(model: "YCSAE", seen: Reconstruction | None) -> Section:
    if seen is None:
        coverage = coverage_of_rules(model, MAIN_RULES)
    else:
        coverage = coverage_of_rows(model, seen.rows, seen.winners, MAIN_RULES)
    rows = []
    for place, (rule, title) in enumerate(zip(coverage.rules, coverage.titles(), strict=True)):
        row: dict[str, object] = {"rule": title, "share": f"{coverage.shares[place]:.1%}"}
        if seen is not None:
            own = seen.winners == rule
            row |= {"rows": f"{own.sum():,}", "error": number(seen.mean_error("YCSAE", own))}
            if seen.sample.table.labels is not None:
                row["label"] = _usual_label(known_labels(seen.sample.table.labels), own)
        if not model.image_shape_:
            row["what sets it apart"] = _traits(coverage, place + 1)
        rows.append(row)
    text = (
        f"The {counted(len(rows), 'busiest rule')} of {len(model.describe_rules()):,}, with "
        f"{coverage.shares.sum():.0%} of the rows. A row belongs to the matching rule that "
        "reconstructs it best. "
    )
    if (coverage.rules < coverage.n_general).any():
        text += "The general rule matches every row, and wins those that no other fits as well. "
    if seen is None:
        text += "Without the table, shares and ranges are the rules' own rough estimates. "
    if model.image_shape_:
        caption = "A column for each rule" + _ENDS * (model.niche_models_ is not None)
        height = strips_height(model.image_shape_, len(coverage.pictures))
    else:
        if seen is not None:
            text += "A range holds the middle 80% of a rule's rows, in the table's units."
        caption = "Each rule's median: red where its rows lie above the others, and blue below"
        if has_levels := any(column.levels for column in coverage.features):
            caption += ". A category shows a typical level and its share, in red if that is larger"
        if np.isnan(coverage.usual).any():
            caption += ". A dash means that there is no typical value"
        if len(coverage.features) > MOST_COLUMNS:
            caption += f". These {MOST_COLUMNS} columns differ most among the rules"
        height = 0.6 + (0.38 if has_levels else 0.3) * min(len(coverage.features), MOST_COLUMNS)
    plot = partial(plot_coverage, coverage=coverage, image_shape=model.image_shape_)
    width = WHOLE * (len(rows) + 4) / (MAIN_RULES + 4)
    return Section("Main rules", text, [Picture(caption, plot, width, height)], Listing(rows))


def _traits(coverage: Coverage, group: int) -> list[str]:
    """The columns in which a rule's rows differ most from all rows."""
    contrast, lines = coverage.contrast[group], []
    has_levels = np.array([bool(column.levels) for column in coverage.features])
    strength = np.where(has_levels, contrast, np.abs(contrast))
    for j in largest(strength * (strength >= TELLING), _TELLING_COLUMNS):
        column = coverage.features[j]
        text = partial(cell, column=column, spread=coverage.spread[j])
        if column.levels:
            share = coverage.level_share[group, j]
            own = f"{text(coverage.usual[group, j])} in {share:.0%}"
            overall = f"{share - contrast[j]:z.0%}"
        else:
            own, overall = (
                " to ".join(dict.fromkeys([text(coverage.low[g, j]), text(coverage.high[g, j])]))
                for g in (group, ALL_ROWS)
            )
        lines.append(f"{plain(column.name)}: {own} (all rows: {overall})")
    return lines or ["no single column"]


def _usual_label(labels: pd.Series, own: np.ndarray) -> str:
    if labels[own].isna().all():
        return "–"
    if is_measurement(labels):
        spread = spread_of(labels.to_numpy(float)[:, None])[0]
        return f"median {number(labels[own].median(), spread)}"
    shares = labels[own].value_counts(normalize=True)
    return f"{plain(shares.index[0])} ({shares.iloc[0]:.0%})"
