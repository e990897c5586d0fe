"""How numbers and missing values are spelled, and their parsing a column at a time."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Cells: TypeAlias = pa.Array | pa.ChunkedArray
Mask: TypeAlias = NDArray[np.bool_]

MISSING = (
    *("", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "\\n"),
    *("none", "missing", "?", ".", "-", "--", "–", "—"),
)
SHORTEST_COUNTER = 5  # a column that holds just 1, 2, 3 may well be data
_SPACERS = " '’\u00a0\u202f\u2009"


def _pattern(mark: str, grouping: str) -> str:
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{grouping}{_SPACERS}][0-9]{{3}})+)"
    return rf"[-+−]?({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+−]?[0-9]+)?"


# Until the decimal mark is known, 1,234 is not a number: it could be either of two.
NUMBER = {".": _pattern(".", ","), ",": _pattern(",", "."), None: _pattern(".", "")}
ANY_NUMBER = f"{NUMBER['.']}|{NUMBER[',']}"
INFINITY = "[-+−]?(inf|infinity)"


class Parsed(NamedTuple):
    """A column's values, NaN where there is no number, and which cells hold words instead."""

    values: NDArray[np.float64]
    words: Mask


def to_mask(flags: Cells) -> Mask:
    """Arrow booleans as NumPy's, null being False."""
    return np.asarray(flags.fill_null(False), dtype=bool)


def trimmed(cells: Cells) -> Cells:
    """Text without its padding, an absent cell being empty."""
    return pc.utf8_trim_whitespace(cells).fill_null("")


def matches(cells: Cells, pattern: str) -> Mask:
    """Which cells match `pattern` from end to end, in either letter case."""
    return to_mask(pc.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True))


def is_missing(cells: Cells, missing: Sequence[str] = ()) -> Mask:
    """Which trimmed cells spell a missing value, `missing` being the user's own spellings."""
    spellings = pa.array([*MISSING, *(word.strip().lower() for word in missing)], cells.type)
    return to_mask(pc.is_in(pc.utf8_lower(cells), spellings))


def is_text(cells: Cells) -> bool:
    """Whether a column holds strings."""
    return cells.type in (pa.string(), pa.large_string())


def is_number(cells: Cells) -> bool:
    """Whether a column's type is one of numbers, of flags, or of nothing but nulls."""
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return pa.types.is_null(cells.type) or any(test(cells.type) for test in tests)


def blank_out(values: NDArray[np.float64], missing: Sequence[str]) -> NDArray[np.float64]:
    """Replace the numbers among `missing` with NaN, so that -999 also covers -999.0."""
    for word in missing:
        with suppress(ValueError):
            values = np.where(values == float(word), np.nan, values)
    return values


def parse(cells: Cells, decimal: str | None, missing: Sequence[str] = ()) -> Parsed:
    """Read a column of text or of numbers as correctly rounded float64. True is 1, False 0."""
    words = np.zeros(len(cells), dtype=bool)
    if not is_text(cells):
        exact = cells.cast(pa.string()) if pa.types.is_decimal(cells.type) else cells
        values = np.asarray(exact.cast(pa.float64(), safe=False))
    elif (plain := parse_plain(cells, decimal)) is not None:
        values = plain
    else:
        values, words = _parse_spelled(trimmed(cells), decimal, missing)
    return Parsed(blank_out(values, missing), words)


def parse_plain(cells: Cells, decimal: str | None) -> NDArray[np.float64] | None:
    """Text as numbers if each cell is empty or written as a program would, which is fast."""
    return None if decimal == "," else _cast(_empty_as_null(cells))


def _parse_spelled(cells: Cells, decimal: str | None, missing: Sequence[str]) -> Parsed:
    present = ~is_missing(cells, missing)
    cells = pc.if_else(present, cells, None)
    if decimal != "," or not to_mask(pc.match_substring(cells, ".")).any():
        plain = _cast(pc.replace_substring(cells, ",", ".") if decimal == "," else cells)
        if plain is not None:
            return Parsed(plain, np.zeros_like(present))
    numbers = matches(cells, f"{NUMBER[decimal]}|{INFINITY}")
    values = np.full(len(cells), np.nan)
    if not numbers.any():
        true, false = matches(cells, "true"), matches(cells, "false")
        values[true], values[false] = 1, 0
        return Parsed(values, present & ~true & ~false)
    grouping = "." if decimal == "," else ","
    bare = pc.replace_substring_regex(
        cells.filter(pa.array(numbers)), f"[+{grouping}{_SPACERS}]", ""
    )
    bare = pc.replace_substring(pc.replace_substring(bare, ",", "."), "−", "-")
    values[numbers] = np.asarray(bare.cast(pa.float64()))
    return Parsed(values, present & ~numbers)


def _empty_as_null(cells: Cells) -> Cells:
    """The commonest missing value, marked without copying any text."""
    marked = []
    for chunk in getattr(cells, "chunks", [cells]):
        lengths = pc.binary_length(chunk)
        if pc.min(lengths).as_py() == 0:
            chunk = pa.concat_arrays([chunk]) if chunk.offset else chunk
            filled = pc.greater(lengths, 0).fill_null(False).buffers()[1]
            chunk = pa.Array.from_buffers(chunk.type, len(chunk), [filled, *chunk.buffers()[1:]])
        marked.append(chunk)
    return pa.chunked_array(marked, cells.type)


def _cast(cells: Cells) -> NDArray[np.float64] | None:
    try:
        cells[:64].cast(pa.float64())  # Arrow visits every cell before it reports a failure
        return np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def is_counter(values: NDArray[np.float64]) -> bool:
    """Whether a column runs 0, 1, 2, ... or 1, 2, 3, ... for longer than data would."""
    starts = len(values) >= SHORTEST_COUNTER and values[0] in (0, 1)
    return starts and np.array_equal(values, values[0] + np.arange(len(values)))


def has_leading_zeros(cells: Cells) -> bool:
    """Whether a column holds text such as 007, which a number would not keep."""
    if not is_text(cells):
        return False
    one, digit_one = pa.scalar(1, pa.int32()), pa.scalar("1")  # of the types that spare a cast
    longer, low = pc.greater(pc.binary_length(cells), one), pc.less(cells, digit_one)
    suspects = cells.filter(pc.and_(longer, low))  # these start with a space or a zero
    return len(suspects) > 0 and bool(matches(suspects, r"\s*0\d+\s*").any())
