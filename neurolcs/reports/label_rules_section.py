"""The section of a report that lists the rules that count most in predicting a label."""

import pandas as pd

from neurolcs.data.names import counted
from neurolcs.data.wording import number, plain
from neurolcs.reports.page import Listing, Section

_LISTED, _LONGEST_CONDITION = 15, 240


def label_rules_section(rules: pd.DataFrame, title: str = "Rules for the label") -> Section:
    """`rules` is a predictor's `describe_rules()`. Its regions are listed as one."""
    if rules.empty:
        return Section(title, "No rule predicts the label better than a guess does.")
    regions = rules[rules.kind == "region"]
    joined = regions[:1].assign(usefulness=regions.usefulness.sum(), coverage=1.0)
    joined["condition"] = f"any row, by {counted(len(regions), 'region')} with a network each"
    listed = pd.concat([rules[rules.kind != "region"], joined]).nlargest(_LISTED, "usefulness")
    has_classes = "held_out_accuracy" in rules
    judged = "held_out_accuracy" if has_classes else "held_out_error"
    rows = []
    for rule in listed.to_dict("records"):
        row = {"if": plain(rule["condition"], _LONGEST_CONDITION), "then": "–", "adds": "–"}
        if rule["kind"] == "tests":
            row["then"] = plain(rule["prediction"]) if has_classes else _numbers(rule["prediction"])
            row["adds"] = _numbers(rule["effect"])
        is_share = has_classes and not pd.isna(rule[judged])
        row["coverage"] = f"{rule['coverage']:.1%}"
        row[judged.replace("held_out_", "held-out ")] = (
            f"{rule[judged]:.1%}" if is_share else number(rule[judged])
        )
        rows.append(row | {"usefulness": f"{rule['usefulness']:z.1%}"})
    adds = "to the log-odds of its class" if has_classes else "to the prediction"
    then = "" if has_classes else "“Then” is the mean among the rows that it matches. "
    text = (
        f"The most useful of {counted(len(rules), 'rule')}. Each rule that matches a row adds "
        f"{adds}. {then}Its usefulness is its share of all that the rules tell of held-out rows."
    )
    return Section(title, text, listing=Listing(rows))


def _numbers(values: float | tuple[float, ...]) -> str:
    return plain(", ".join(map(number, values if isinstance(values, tuple) else [values])), 60)
