"""Numbers that are written with something beside them: 12%, $1,200.50, (3.00) and 1:30:00."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from neurolcs.data.numerals import ANY_NUMBER, Cells, Mask, matches, to_mask

_CODES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|ZAR|kr\\.?|zł|Kč"
_SYMBOL = rf"(?-i:%|[A-Z]{{0,2}}\p{{Sc}}|{_CODES})"
_SPACE = "[ \u00a0\u202f\u2009]*"
_BODY = rf"(?:{ANY_NUMBER}|\((?:{ANY_NUMBER})\)|-)"
_SIGNED = rf"[-+−]?(?:{_SYMBOL}{_SPACE}{_BODY}|{_BODY}{_SPACE}{_SYMBOL})"
_IN_BRACKETS = r"\([0-9][0-9.,]*[.,][0-9]+\)"  # an accountant's minus; (1) is rather a footnote
AMOUNT = rf"{_SIGNED}|\({_SIGNED}\)|{_IN_BRACKETS}"
_SIGN_OF_AMOUNT = rf"^\(|{_SYMBOL}"
DURATION = (
    r"(?:(?P<days>-?[0-9]+) days?,? \+?)?(?P<hours>[0-9]+):(?P<minutes>[0-5][0-9])"
    r"(?::(?P<seconds>[0-5][0-9](?:\.[0-9]+)?))?|(?P<only_days>-?[0-9]+) days?"
)
_SECONDS = {"days": 86400, "only_days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
POINT_CURRENCIES = ("$", "US$", "USD", "£", "GBP", "¥", "₹")  # in which 1,200 is over a thousand
_PARTS = re.compile(r"([^0-9]*?)([.,]?[0-9](?:.*[0-9])?)([^0-9]*)")


def are_amounts(cells: Cells) -> Mask:
    """Which trimmed cells are amounts."""
    return matches(cells, AMOUNT, hint=_SIGN_OF_AMOUNT)


def symbols(cells: Cells) -> NDArray[np.object_]:
    """Each trimmed cell's percent sign or currency: "" for (3.00), None if it is no amount."""
    found = pc.struct_field(pc.extract_regex(cells, f"(?P<symbol>{_SYMBOL})"), 0).fill_null("")
    return np.asarray(pc.if_else(are_amounts(cells), found, None), dtype=object)


def bare(cells: Cells, symbol: str) -> Cells:
    """Trimmed cells with the amounts in `symbol` as plain numbers, and the others as they were."""
    numbers = pc.replace_substring_regex(cells, f"{_SPACE}{_SYMBOL}{_SPACE}", "")
    numbers = pc.replace_substring_regex(numbers, "^-$", "0")  # a spreadsheet's "$ -"
    numbers = pc.replace_substring_regex(numbers, r"^\((.*)\)$", r"-\1")
    found = symbols(cells)
    return pc.if_else((found == symbol) | (found == ""), numbers, cells)


def seconds(cells: Cells) -> NDArray[np.float64]:
    """Trimmed durations and times of day in seconds, and NaN for any other cell."""
    parts = pc.extract_regex(cells, f"^(?:{DURATION})$")
    total = np.zeros(len(cells))
    for name, size in _SECONDS.items():
        part = pc.replace_substring_regex(pc.struct_field(parts, name), "^$", "0")
        total += size * np.asarray(part.fill_null("0").cast(pa.float64()))
    return np.where(to_mask(parts.is_valid()), total, np.nan)


def written_like(examples: Sequence[str], values: Sequence[float], decimal: str) -> list[str]:
    """Numbers as text, with the symbol and the most decimals that `examples` have."""
    parts = [_PARTS.fullmatch(re.sub(r"[-+−()]", "", text)) for text in examples]
    written = [part.groups() for part in parts if part]
    before, _, after = max(written, key=lambda part: bool(part[0] or part[2]))
    places = max(len(digits.partition(decimal)[2]) for _, digits, _ in written)
    return [
        f"{'-' * (value < 0)}{before}{f'{abs(value):.{places}f}'.replace('.', decimal)}{after}"
        for value in values
    ]


def as_durations(values: Sequence[float], with_seconds: bool) -> list[str]:
    """Seconds as text that `seconds` reads."""
    texts = []
    for value in values:
        whole = round(value) if with_seconds else 60 * round(value / 60)
        days, rest = divmod(whole, 86400) if whole < 0 else (0, whole)
        clock = f"{rest // 3600:02}:{rest // 60 % 60:02}" + f":{rest % 60:02}" * with_seconds
        texts.append(f"{days} days +{clock}" if days else clock)
    return texts
