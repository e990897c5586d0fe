"""The sections that reports share: curves, the rules' statistics, settings and columns."""

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd

from neurolcs.data.columns import KINDS, Column
from neurolcs.data.wording import number, plain
from neurolcs.reports.curves import Log, plot_curves, plot_rule_statistic
from neurolcs.reports.page import THIRD, Listing, Picture, Section

_MOST_NAMED = 60  # columns of each kind
_CURVES = {
    "The error in the model's scaled units, or a classifier's log-loss": (
        "error/train",
        "error/held_out",
    ),
    "Specificity: the rows that a region misses, or the columns that a rule tests": (
        "rules/specificity",
    ),
    "New rules since the last point": ("ga/offspring", "ga/covers"),
    "The rules that match a row, and all rules": ("match/set_size", "rules/count"),
    "The layout's loss": ("layout/neighbours", "layout/tethered", "layout/labels"),
    "Hidden nodes in a rule": ("rules/n_hidden",),
    "The share of moves anticipated": ("map_accuracy", "seen_accuracy", "online_score"),
    "The share of symbols that are not #": ("specificity",),
    "Different rules in the population": ("distinct_rules",),
    "The mean mutation rate": ("rules/mutation_rate", "mutation_rate"),
}
_HISTOGRAMS = {
    "error": "Each rule's running error",
    "specificity": "How specific each rule is",
    "n_hidden": "Hidden nodes in use",
    "numerosity": "Copies of each rule",
    "niche_size": "The size of the sets that each rule joins",
    "fitness": "Each rule's fitness",
}


def curves_section(log: Log) -> Section:
    """A picture for each group of metrics. Past the first, one that never moved is left out."""
    pictures: list[Picture] = []
    for caption, names in _CURVES.items():
        values = [{record[name] for record in log if name in record} for name in names]
        if max(map(len, values)) > (1 if pictures else 0):
            pictures.append(
                Picture(caption, partial(plot_curves, log=log, names=names), THIRD, 2.5)
            )
    return Section("Learning", "" if pictures else "No metrics were logged.", pictures)


def population_section(rules: pd.DataFrame) -> Section:
    """`rules` is a model's `describe_rules()`."""
    if rules.empty:
        return Section("Population", "There are no rules yet.")
    numbers = rules.select_dtypes("number").drop(columns="action", errors="ignore")
    varied = [name for name in _HISTOGRAMS if name in numbers and numbers[name].nunique() > 1]
    pictures = [
        Picture(_HISTOGRAMS[name], partial(plot_rule_statistic, rules=rules, column=name), THIRD, 2)
        for name in varied[:3]
    ]
    figures = numbers.agg(["min", "median", "mean", "max"]).astype(float)
    rows = [{"statistic": name, **figures[name].map(number)} for name in figures]
    return Section("Population", pictures=pictures, listing=Listing(rows))


def settings_section(settings: Mapping[str, object]) -> Section:
    return Section("Settings", facts={name: plain(value, 80) for name, value in settings.items()})


def columns_section(columns: Sequence[Column]) -> Section:
    rows = []
    for kind in KINDS:
        group = [column for column in columns if column.kind == kind]
        group.sort(key=lambda column: not column.detail())  # those with most to tell come first
        named = ", ".join(map(_described, group[:_MOST_NAMED]))
        if len(group) > _MOST_NAMED:
            named += f" and {len(group) - _MOST_NAMED:,} more"
        if group:
            rows.append({"kind": kind, "count": f"{len(group):,}", "columns": named})
    return Section("Columns", "What the fit took each column for.", listing=Listing(rows))


def _described(column: Column) -> str:
    detail = plain(column.detail(), 60)
    return plain(column.name) + (f" ({detail})" if detail else "")
