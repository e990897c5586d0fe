"""How numbers and missing values are spelled, and their parsing a column at a time."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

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
_TEXT_TYPES = (pa.string(), pa.large_string())
_SHORT = 4  # digits, which fit in 32 bits as text
_GLANCE = 16  # cells among which a column's first value is looked for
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
    return np.asarray(flags.fill_null(False) if flags.null_count else flags, dtype=bool)


def unpadded(cells: Cells) -> Cells:
    """Text without its padding. It isn't copied if it is ASCII with no space anywhere."""
    for chunk in getattr(cells, "chunks", [cells]):
        data, bounds = _spelled_out(chunk)
        if data[bounds[0] : bounds[-1]].view(np.int8).min(initial=127) <= ord(" "):
            return pc.utf8_trim_whitespace(cells)
    return cells


def trimmed(cells: Cells) -> Cells:
    """Text without its padding, an absent cell being empty."""
    cells = unpadded(cells)
    return cells.fill_null("") if cells.null_count else cells


def matches(cells: Cells, pattern: str, hint: str = "") -> Mask:
    """Which cells match `pattern` from end to end, in either letter case.

    Arrow compiles a pattern at every call. A long one may come with a short `hint`, which is
    found somewhere in every match, and is not compiled unless some cell has that.
    """
    if r"\pL" in pattern:
        pattern = for_alphabet(cells, pattern)
    if hint and not to_mask(pc.match_substring_regex(cells, hint, ignore_case=True)).any():
        return np.zeros(len(cells), dtype=bool)
    return to_mask(pc.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True))


def for_alphabet(cells: Cells, pattern: str) -> str:
    """`pattern`, but for ASCII cells without the class of all letters, which is slow to compile."""
    is_ascii = pc.all(pc.string_is_ascii(cells)).as_py()
    return pattern.replace(r"\pL", "[A-Za-z]") if is_ascii else pattern


def is_missing(cells: Cells, missing: Sequence[str] = ()) -> Mask:
    """Which trimmed cells spell a missing value, `missing` being the user's own spellings."""
    spellings = pa.array([*MISSING, *(word.strip().lower() for word in missing)], cells.type)
    return to_mask(pc.is_in(pc.utf8_lower(cells), spellings))


def is_text(cells: Cells) -> bool:
    """Whether a column holds strings."""
    return cells.type in _TEXT_TYPES


def is_number(cells: Cells) -> bool:
    """Whether a column's type is one of numbers, of flags, or of nothing but nulls."""
    return is_measure(cells.type) or cells.type in (pa.bool_(), pa.null())


def is_measure(kind: pa.DataType) -> bool:
    """Whether a type is one of integers, floats or decimals."""
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(test(kind) for test in tests)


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


def starts_plainly(cells: Cells) -> bool:
    """Whether the first value in a column of text is a number as a program would write it."""
    for i in range(min(len(cells), _GLANCE)):
        if (text := cells[i].as_py()) and text.lower() not in MISSING:
            try:
                float(text)
            except ValueError:
                return False
            break
    return True


def parse_plain(cells: Cells, decimal: str | None) -> NDArray[np.float64] | None:
    """Text as numbers if each cell is a gap or written as a program would, which is fast."""
    if decimal == "," or not starts_plainly(cells):
        return None
    if (marked := _gaps_as_null(joined([cells]))) is None:
        return None
    if (whole := _short_integers(marked)) is not None:
        return whole
    try:
        return np.asarray(marked.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def joined(columns: Sequence[Cells]) -> pa.Array:
    """Columns of text end to end, as one array."""
    chunks = [chunk for cells in columns for chunk in getattr(cells, "chunks", [cells])]
    if len(chunks) == 1:
        return chunks[0]
    with suppress(pa.ArrowInvalid):  # their types differ, or they hold over 2 GB
        return pa.concat_arrays(chunks)
    return pa.chunked_array(
        [c.cast(pa.large_string()) for c in chunks], pa.large_string()
    ).combine_chunks()


def _spelled_out(cells: pa.Array) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    """A view of the bytes behind some text, and where each cell starts and the last one ends."""
    _, offsets, data = cells.buffers()
    if not len(cells) or not data:
        return np.zeros(1, np.uint8), np.zeros(len(cells) + 1, np.intp)
    bounds = np.frombuffer(offsets, np.int32 if cells.type == pa.string() else np.int64)
    return np.frombuffer(data, np.uint8), bounds[cells.offset : cells.offset + len(cells) + 1]


def containing(cells: pa.Array, mark: str) -> Mask:
    """Which cells hold an ASCII character."""
    data, bounds = _spelled_out(cells)
    found = data[bounds[0] : bounds[-1]] == ord(mark)
    if not found.any():
        return np.zeros(len(cells), dtype=bool)
    return to_mask(pc.match_substring(cells, mark))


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


def _gaps_as_null(cells: pa.Array) -> pa.Array | None:
    """Text with its empty cells and words for a gap marked, or None if it has other words."""
    data, bounds = _spelled_out(cells)
    filled = bounds[1:] > bounds[:-1]
    if data[bounds[0] : bounds[-1]].max(initial=0) > ord("9"):
        words = np.flatnonzero(filled & (data.take(bounds[1:] - 1) > ord("9")))
        if len(words) and not is_missing(cells.take(words).unique()).all():
            return None
        filled[words] = False
    if filled.all():
        return cells
    if cells.null_count:
        filled &= to_mask(cells.is_valid())
    valid = np.packbits(np.append(np.zeros(cells.offset, bool), filled), bitorder="little")
    buffers = [pa.py_buffer(valid), *cells.buffers()[1:]]
    return pa.Array.from_buffers(cells.type, len(cells), buffers, offset=cells.offset)


def _short_integers(cells: pa.Array) -> NDArray[np.float64] | None:
    """Text as numbers if no cell has more than a few digits, as pixels and counts don't.

    Arrow's cast branches on each cell's length, which takes three times as long for these.
    """
    data, bounds = _spelled_out(cells)
    data, lengths = data[bounds[0] : bounds[-1]], np.diff(bounds)
    if not len(data) or lengths.max() > _SHORT or data.min() < ord("0") or data.max() > ord("9"):
        return None
    digits = np.append(data - np.uint8(ord("0")), np.zeros(_SHORT, np.uint8))
    # Four digits from each cell's start are read as one word, whose shift drops the next cell's.
    words = np.ndarray(len(data) + 1, "<u4", digits, strides=1)[bounds[:-1] - bounds[0]]
    words <<= (8 * (_SHORT - lengths)).astype(np.uint32)
    pairs = (10 * words + (words >> 8)) & 0x00FF00FF
    values = (100 * (pairs & 0xFF) + (pairs >> 16)).astype(np.float64)
    if cells.null_count:
        values[to_mask(cells.is_null())] = np.nan
    return values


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
    return is_text(cells) and bool(with_leading_zeros(joined([cells])).any())


def with_leading_zeros(cells: pa.Array) -> Mask:
    """Which cells are whole numbers with a needless zero in front."""
    data, bounds = _spelled_out(cells)
    starts = bounds[:-1]
    low = np.flatnonzero(data.take(starts, mode="clip") <= ord("0"))
    low = low[bounds[low + 1] - starts[low] > 1]
    first, second = data[starts[low]], data[starts[low] + 1]
    suspects = low[(first <= ord(" ")) | ((first == ord("0")) & (second != ord(".")))]
    found = np.zeros(len(cells), dtype=bool)
    if len(suspects):
        found[suspects] = matches(cells.take(suspects), r"\s*0\d+\s*")
    return found
