"""Finding a table's header and its decimal mark."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from neurolcs.data import amounts, dates, names
from neurolcs.data.numerals import (
    ANY_NUMBER,
    INFINITY,
    NUMBER,
    Cells,
    Mask,
    is_missing,
    matches,
    to_mask,
    trimmed,
)
from neurolcs.data.options import ReadOptions

_LONG_RUN = 8  # this many cells are not in order by chance


class Sample:
    """Some rows of text columns, as (rows, columns) arrays that say what each cell holds."""

    def __init__(self, columns: Iterable[Cells], rows: NDArray[np.intp], missing: Sequence[str]):
        indices, first, last = pa.array(rows - rows.min()), int(rows.min()), int(rows.max())
        taken = [_take(column[first : last + 1], indices) for column in columns]
        cells = pa.chunked_array(taken, pa.large_string())
        self.rows, self._cells = rows, trimmed(cells.combine_chunks())
        self.text = np.asarray(self._cells).reshape(len(taken), len(rows)).T
        self.exists = self._fold(to_mask(cells.is_valid()))
        self.filled = self.text != ""
        self.numbers = self.matching(f"{ANY_NUMBER}|{INFINITY}|true|false")
        self.words = ~self.numbers & ~self._fold(is_missing(self._cells, missing))
        lower = slice(len(rows) // 2, None)  # titles and headers are in the upper half
        self.numeric = self.numbers[lower].sum(0) >= np.maximum(self.words[lower].sum(0), 1)
        lengths = np.bincount(self.exists[lower].sum(1), minlength=1)
        self.width = len(lengths) - 1 - int(lengths[::-1].argmax())

    def matching(self, pattern: str) -> Mask:
        """Which cells match a regular expression."""
        return self._fold(matches(self._cells, pattern))

    def _fold(self, flags: Mask) -> Mask:
        return flags.reshape(self.text.shape[::-1]).T


def _take(column: Cells, indices: pa.Array) -> pa.Array:
    taken = column.take(indices).cast(pa.large_string())
    return taken.combine_chunks() if isinstance(taken, pa.ChunkedArray) else taken


class Top(NamedTuple):
    """The header's row, if any, and the first row that can be data. Both count from 0."""

    header: int | None
    start: int


def find_header(head: Sample, mentioned: Sequence[str], features: Sequence[str] | None) -> Top:
    """Find the header among a table's first rows that aren't blank.

    `mentioned` are the names that the user gave, and `features` those that a model expects.
    """
    numeric, rows = head.numeric, head.rows.tolist()
    full = head.exists.sum(1) >= head.width - 1
    is_data = full & (2 * head.numbers[:, numeric].sum(1) > numeric.sum())
    first = int(is_data.argmax()) if is_data.any() else len(rows) // 2
    if features:
        expected = set(map(names.folded, features))
        for i in range(first + 1):
            found = expected.intersection(map(names.folded, _header_cells(head.text[i])))
            if found == expected or (head.words[i].any() and 2 * len(found) > len(expected)):
                return Top(rows[i], rows[i] + 1)
    if not numeric.any() and not is_data[0] and head.words[len(rows) // 2 :].any():
        return _top_of_text(head, mentioned)
    # Of the rows of words above the data, the header has the most different cells.
    scope = numeric if numeric.any() else head.filled.any(0)
    above = range(max(first, not is_data[0]))
    if candidates := [i for i in above if full[i] and _could_name(head, i, scope, first)]:
        best = max(candidates, key=lambda i: _header_score(head, i, scope))
        return Top(rows[best], rows[best] + 1)
    top = next((i for i in range(first) if not _is_title(head, i)), first)
    if _is_header_of_numbers(head, top, mentioned):
        return Top(rows[top], rows[top] + 1)
    return Top(None, rows[top])


def _top_of_text(head: Sample, mentioned: Sequence[str]) -> Top:
    """In a table without plain numbers, the top row is the header unless it is like the rest."""
    rows, width = head.rows.tolist(), head.filled[len(head.rows) // 2 :].any(0).sum()
    wide = (head.exists.sum(1) >= head.width - 1) & (head.filled.sum(1) >= min(width, 2))
    wide &= [not cell.startswith("# ") for cell in head.text[:, 0]]
    top = int((wide & (2 * head.filled.sum(1) > width)).argmax())
    cells, filled = head.text[top], head.filled[top]
    is_named = set(map(names.folded, mentioned)) & set(map(names.folded, cells))
    is_value = head.matching(f"{amounts.AMOUNT}|{amounts.DURATION}|{dates.DATE}")[top:]
    is_alike = (head.text[top + 1 :] == cells).any(0) | (is_value[0] & is_value[1:].any(0))
    if not is_named and 2 * is_alike[filled].sum() > filled.sum():
        return Top(None, rows[top])
    return Top(rows[top], rows[top] + 1)


def header_names(head: Sample) -> list[str]:
    """The cells of a sample's first row, as names."""
    return _header_cells(head.text[0, head.exists[0]])


def _header_cells(row: Sequence[str] | NDArray[np.object_]) -> list[str]:
    cells = list(row)
    if cells and re.fullmatch(r"# [A-Za-z_]\w*", cells[0]):  # as numpy.savetxt writes a header
        cells[0] = cells[0][2:]
    return cells


def _could_name(head: Sample, i: int, scope: Mask, first: int) -> bool:
    """Whether row `i` has words above most of the columns in `scope`, and is no title."""
    unnamed_index = not head.filled[i, 0]
    no_index_cell = head.exists[i].sum() < head.width and head.rows[i] + 1 == head.rows[first]
    if unnamed_index or no_index_cell:
        scope = np.roll(scope, -1) if no_index_cell else np.append(False, scope[1:])
        scope = scope & head.exists[i]
    elif head.filled[i].sum() == 1 and head.filled.any(0).sum() > 1:
        return False
    words, numbers = head.words[i, scope].sum(), head.numbers[i, scope].sum()
    return bool(words > numbers and 2 * head.filled[i, scope].sum() > scope.sum())


def _header_score(head: Sample, i: int, scope: Mask) -> tuple[int, ...]:
    fits = not head.filled[i, head.width :].any() and not head.text[i, 0].startswith("# ")
    n_different = len(set(head.text[i, head.filled[i] & scope]))
    adjoins = head.rows[i] + 1 in head.rows
    return fits, n_different, int(head.exists[i].sum() >= head.width), adjoins


def _is_title(head: Sample, i: int) -> bool:
    if head.exists[i].sum() < head.width:
        return bool(head.words[i, 0])
    alone = head.filled[i].sum() == 1 and head.words[i].any()
    return bool(
        alone and (head.words[i, head.numeric].any() or head.rows[i + 1] > head.rows[i] + 1)
    )


def _is_header_of_numbers(head: Sample, i: int, mentioned: Sequence[str]) -> bool:
    """Tell a header such as 0,1,2 or name,2019,2020 from a first row of data."""
    given = set(map(names.folded, mentioned))
    if any(names.folded(word) in given | {"id"} for word in head.text[i, head.words[i]]):
        return True
    plain = head.matching(r"-?\d{1,15}([.,]\d+)?")
    cells = head.text[i, plain[i]]
    if not len(cells) or i + 1 == len(head.rows):
        return False
    values, below = (
        np.array([float(cell.replace(",", ".")) for cell in head.text[k, plain[i] & plain[k]]])
        for k in (i, i + 1)
    )
    stands_out = _is_axis(values) and not _is_axis(below)
    rises = all(cell.isdigit() for cell in cells) and bool((np.diff(values) > 0).all())
    counts = rises and np.array_equal(values, np.arange(len(values)))
    fractions = head.matching(r".*[.,]\d.*")[i + 1 :, plain[i]].any(0).all()
    many_fractions = fractions and len(cells) > 2
    corner = not head.filled[i, 0] and head.filled[i + 1 :, 0].all()
    if counts and (corner or stands_out or many_fractions):
        return True
    if stands_out or (counts and (len(cells) > 1 or fractions)) or (rises and many_fractions):
        row = head.rows[i] + 1
        raise ValueError(
            f"row {row} ({names.listed(list(cells), 3)}) could be column names or data: "
            f"pass --header-row {row} for names, or --header-row 0 for data"
        )
    return False


def _is_axis(values: NDArray[np.float64]) -> bool:
    """Whether a row runs in order as years, wavelengths or column numbers do."""
    years = len(values) > 1 and ((values >= 1900) & (values <= 2100)).all()
    steps = np.diff(values)
    return bool((years or len(values) >= _LONG_RUN) and ((steps > 0).all() or (steps < 0).all()))


def find_decimal(
    body: Sample, titles: Sequence[str], semicolons: bool, settled: str = ""
) -> str | None:
    """The decimal mark that the numeric columns show, or None if they need none.

    Where they could have either, it is the one that was `settled` when a model was fitted.
    """
    numeric = body.numbers.sum(0) >= body.words.sum(0)
    point, comma = (body.matching(NUMBER[mark]) & numeric for mark in ".,")
    by_point, by_comma = point & ~comma, comma & ~point & body.matching(".*,.*")

    def example(cells: Mask) -> str:
        i, j = np.argwhere(cells)[0]
        return f"row {body.rows[i] + 1}, column {names.shown(titles[j])} holds {body.text[i, j]!r}"

    if by_point.any() and by_comma.any():
        raise ValueError(
            f"{example(by_point)}, but {example(by_comma)}: "
            "name the decimal mark with --decimal, or set a column aside with --ignore"
        )
    if by_point.any() or by_comma.any():
        return "." if by_point.any() else ","
    either = point & comma & body.matching(".*[.,].*" if semicolons else ".*,.*")
    if either.any() and settled:
        return settled
    if either.any():
        raise ValueError(
            f"{example(either)}, which could have decimals or thousands: "
            "pass --decimal . or --decimal ,"
        )
    return None


def check_first_row(body: Sample, options: ReadOptions) -> None:
    """Refuse a first row of data that holds units."""
    if options.first_row or len(body.rows) < 2 or body.numbers[0].any():
        return
    cells = body.text[0]
    if body.words[0, body.numeric].sum() > 1 or {*cells} == {"-", ""}:
        row = body.rows[0] + 1
        raise ValueError(
            f"row {row} ({names.listed([cell for cell in cells if cell], 3)}) looks like units or "
            f"a second header: skip it with --first-row {row + 1}, or name the --header-row"
        )
