"""Users' names and numbers as text that is safe to draw."""

import math
from typing import Any

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  #: for matplotlib's Text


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
    text = f"{value:z,.{max(decimals, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text
