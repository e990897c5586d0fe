"""Finding a table's header and its decimal mark."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from neurolcs.data import amounts, dates, names
from neurolcs.data.numerals import (
    ANY_NUMBER,
    INFINITY,
    NUMBER,
    Mask,
    containing,
    is_missing,
    joined,
    matches,
    to_mask,
    trimmed,
)
from neurolcs.data.options import ReadOptions

_LONG_RUN = 8  # this many cells are not in order by chance


@dataclass(frozen=True, eq=False)
class Sample:
    """Some rows of text columns, as (rows, columns) arrays that say what each cell holds.

    Each array is worked out when it is first asked for. `places` says where in `cells` each is.
    """

    cells: pa.Array
    places: NDArray[np.intp]
    rows: NDArray[np.intp]
    missing: Sequence[str]

    @classmethod
    def of(cls, grid: pa.Table, rows: NDArray[np.intp], missing: Sequence[str]) -> "Sample":
        """The `rows` of a table of text, which must be in order."""
        start, width = int(rows[0]), grid.num_columns
        pieces, places, n_cells = [], [], 0
        for batch in grid.slice(start, int(rows[-1]) + 1 - start).to_batches():
            first, end = np.searchsorted(rows, [start, start + len(batch)])
            if count := end - first:
                taken = batch if count == len(batch) else batch.take(rows[first:end] - start)
                pieces += taken.columns
                places.append(n_cells + np.arange(count * width).reshape(width, count).T)
                n_cells += count * width
            start += len(batch)
        return cls(joined(pieces), np.concatenate(places), rows, missing)

    def part(self, rows: slice = slice(None), columns: Mask | slice = slice(None)) -> "Sample":
        """A sample of fewer rows or columns."""
        places = self.places[rows, columns]
        cells, renumbered = self.cells.take(places.ravel()), np.arange(places.size)
        return Sample(cells, renumbered.reshape(places.shape), self.rows[rows], self.missing)

    @cached_property
    def _trimmed(self) -> pa.Array:
        return trimmed(self.cells)

    @cached_property
    def text(self) -> NDArray[np.object_]:
        return np.asarray(self._trimmed)[self.places]

    def row(self, i: int) -> NDArray[np.object_]:
        """One row of `text`, which spares making the others."""
        return np.asarray(self._trimmed.take(self.places[i]))

    @cached_property
    def exists(self) -> Mask:
        return to_mask(self.cells.is_valid())[self.places]

    @cached_property
    def filled(self) -> Mask:
        return np.asarray(pc.binary_length(self._trimmed))[self.places] > 0

    @cached_property
    def numbers(self) -> Mask:
        return self.matching(f"{ANY_NUMBER}|{INFINITY}|true|false")

    @cached_property
    def words(self) -> Mask:
        words = ~self.numbers
        words[words] = ~is_missing(self._trimmed.take(self.places[words]), self.missing)
        return words

    @cached_property
    def numeric(self) -> Mask:
        """Which columns hold numbers in the lower half. Titles and headers are in the upper."""
        lower = slice(len(self.rows) // 2, None)
        return self.numbers[lower].sum(0) >= np.maximum(self.words[lower].sum(0), 1)

    @cached_property
    def width(self) -> int:
        """The commonest length of a row in the lower half."""
        lengths = np.bincount(self.exists[len(self.rows) // 2 :].sum(1), minlength=1)
        return len(lengths) - 1 - int(lengths[::-1].argmax())

    def matching(self, pattern: str) -> Mask:
        """Which cells match a regular expression."""
        return matches(self._trimmed, pattern)[self.places]

    def holding(self, mark: str) -> Mask:
        """Which cells hold a punctuation mark."""
        return containing(self.cells, mark)[self.places]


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
            found = expected.intersection(map(names.folded, _header_cells(head.row(i))))
            if found == expected or (head.words[i].any() and 2 * len(found) > len(expected)):
                return Top(rows[i], rows[i] + 1)
    if not numeric.any() and not is_data[0] and head.words[len(rows) // 2 :].any():
        return _top_of_text(head, mentioned)
    # Of the rows of words above the data, the header has the most different cells.
    scope = numeric if numeric.any() else np.asarray(head.filled.any(0))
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
    return _header_cells(head.row(0)[head.exists[0]])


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
    fits = not head.filled[i, head.width :].any() and not head.row(i)[0].startswith("# ")
    n_different = len(set(head.row(i)[head.filled[i] & scope]))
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
    commas, points = (np.asarray(body.holding(mark).any(0)) for mark in ",.")
    marked = commas | points
    if not marked.any():
        return None
    # One column mostly shows a decimal point, and only those with commas could contradict it.
    telling = commas | (np.arange(len(points)) == points.argmax())
    _, by_point, by_comma = _readings(body.part(columns=telling))
    if by_point.any() and not by_comma.any():
        return "."
    body, titles = body.part(columns=marked), list(compress(titles, marked))
    by_both, by_point, by_comma = _readings(body)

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
    either = by_both & body.matching(".*[.,].*" if semicolons else ".*,.*")
    if either.any() and settled:
        return settled
    if either.any():
        raise ValueError(
            f"{example(either)}, which could have decimals or thousands: "
            "pass --decimal . or --decimal ,"
        )
    return None


def _readings(body: Sample) -> tuple[Mask, Mask, Mask]:
    """The cells of numeric columns that read with both marks, only a point, and only a comma."""
    numeric = body.numbers.sum(0) >= body.words.sum(0)
    point, comma = (body.matching(NUMBER[mark]) & numeric for mark in ".,")
    return point & comma, point & ~comma, comma & ~point & body.holding(",")


def check_first_row(body: Sample, options: ReadOptions) -> None:
    """Refuse a first row of data that holds units."""
    if options.first_row or len(body.rows) < 2 or body.part(slice(1)).numbers.any():
        return
    cells = body.row(0)
    if body.words[0, body.numeric].sum() > 1 or {*cells} == {"-", ""}:
        row = body.rows[0] + 1
        raise ValueError(
            f"row {row} ({names.listed([cell for cell in cells if cell], 3)}) looks like units or "
            f"a second header: skip it with --first-row {row + 1}, or name the --header-row"
        )
