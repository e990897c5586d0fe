"""Users' names and values as text that is safe to show."""

import math

import numpy as np

from neurolcs.data import levels, series
from neurolcs.data.columns import Column

_GROUPED_FROM = 10_000  # a smaller number gets no comma, so a year looks like one
_DATE_FORMATS = {"Y": "%Y", "M": "%Y-%m", "D": "%Y-%m-%d"}  # by resolution


def plain(value: object, most: int = 40) -> str:
    """`value` on one line, without control characters, and cut to `most` characters."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = "".join(c if c.isprintable() else " " for c in str(value)[: most + 1])
    return text if len(text) <= most else text[: most - 1] + "…"


def number(value: float, spread: float = 0.0) -> str:
    """`value` to three figures, or to those that tell it from values a `spread` away."""
    if not math.isfinite(value):
        return "–"
    size = 3 * spread if spread > 0 else abs(value) or 1.0
    decimals = 2 - math.floor(math.log10(size))
    if decimals > 7 or abs(value) >= 1e12:
        figures = 3 + math.floor(math.log10(max(abs(value) / size, 1)))
        return f"{value:.{min(figures, 15)}g}"
    comma = "," if abs(value) >= _GROUPED_FROM else ""
    text = f"{value:z{comma}.{max(decimals, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def cell(value: float, column: Column, spread: float = 0.0) -> str:
    """A numeric form as the user's own category, flag, date, amount or number."""
    if not math.isfinite(value):
        return "–"
    if column.levels:
        if value == levels.UNSEEN:
            return "a new value"
        return plain(column.levels[int(np.clip(round(value), 0, len(column.levels) - 1))]).strip()
    if column.kind == "date":
        form = column.date_format or _DATE_FORMATS.get(column.resolution, "%Y-%m-%d %H:%M:%S")
        return plain(series.restored(np.array([value]), column)[0].strftime(form))
    text = number(value, spread)
    if column.form == "duration":
        return f"{text} s"
    if column.form == "percent":
        return f"{text}%"
    return f"{text} {column.currency}" if column.currency.isalpha() else column.currency + text
