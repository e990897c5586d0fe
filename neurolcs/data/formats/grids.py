"""Cutting a grid of text cells down to the names and the rows of its table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from neurolcs.data import names
from neurolcs.data.formats import layout
from neurolcs.data.numerals import Cells, Mask, is_counter, matches, parse, to_mask, trimmed
from neurolcs.data.options import ReadOptions

_TOTAL = r"((grand |sub)?totals?|sum|summe|gesamt|mean|average):?"


class Piece(NamedTuple):
    """Some rows of some of the columns that were asked for, and where they start among them."""

    row: int
    left: int
    cells: list[Cells]


class Stream(Protocol):
    """A table that is too large to hold. `empty` has its columns with none of their rows."""

    empty: list[Cells]

    def pieces(self, chosen: Sequence[int]) -> Iterator[Piece]: ...


@dataclass
class Body:
    """A table's columns, before any is chosen as a feature.

    Attributes
    ----------
    titles
        The header's cell above each column, or None if there is no header.
    rows
        The row of the file that each row came from, counted from 0.
    blank
        The rows that hold separators and nothing else.
    index
        The columns that the file itself marks as row ids.
    stream
        Set if the table is large. Then `columns` reads each from the file when it is asked for.
    was_cut
        Whether it was cut from a grid of text, where options can move its header and its end.
    """

    titles: list[str] | None
    columns: Sequence[Cells]
    rows: NDArray[np.intp]
    blank: Mask
    notes: list[str] = field(default_factory=list)
    semicolons: bool = False
    index: Sequence[str] = ()
    stream: Stream | None = None
    was_cut: bool = False

    @property
    def kinds(self) -> Sequence[Cells]:
        """Columns to ask for their types, which reads nothing."""
        return self.columns if self.stream is None else self.stream.empty


def as_grid(columns: Sequence[Cells]) -> pa.Table:
    """Columns side by side, so that one call reaches rows of them all."""
    return pa.Table.from_arrays(columns, names=[""] * len(columns))


def sample(grid: pa.Table, rows: NDArray[np.intp], options: ReadOptions) -> layout.Sample:
    """Look at the first of `rows`: 200 of them, or fewer in a very wide table."""
    count = min(200, max(20, 40_000 // max(grid.num_columns, 1)))
    return layout.Sample.of(grid, rows[:count], options.missing or ())


def find_body(
    columns: list[Cells],
    options: ReadOptions,
    mentioned: Sequence[str],
    features: Sequence[str] | None,
) -> Body:
    """Part the header and the data from titles, blank lines and margins."""
    if options.last_row is not None:
        columns = [column[: options.last_row] for column in columns]
    grid, blank = as_grid(columns), _blank_rows(columns)
    filled = np.flatnonzero(~blank)
    if not len(filled):
        raise ValueError("it is empty")
    if options.header_row is None:
        header, start = layout.find_header(sample(grid, filled, options), mentioned, features)
    else:
        header, start = options.header_row - 1 if options.header_row else None, options.header_row
        if header is not None and header not in filled:
            raise ValueError(f"--header-row {options.header_row} is blank or past the last row")
    start = max(start, (options.first_row or 0) - 1)
    data = filled[filled >= start]
    if not len(data):
        raise ValueError("it has a header but no rows of data")
    head = sample(grid, data, options)
    titles = None
    if header is not None:
        titles = layout.header_names(sample(grid, np.array([header]), options))
        if len(titles) == head.width - 1 and _are_row_names(columns[0].take(data), head):
            titles.insert(0, "")
    width = _check_lengths(columns, data, titles, head.width)
    layout.check_first_row(head, options)
    if options.last_row is None:
        _check_last_row(grid, data)

    # An empty line is no row, except in a file of one column. Bare separators may be one.
    is_row = ~blank | to_mask(columns[width - 1].is_valid()) | (width == 1)
    end = len(blank) if options.blank_rows == "keep" else int(data[-1]) + 1
    rows = start + np.flatnonzero(is_row[start:end])
    unbroken = rows[-1] - rows[0] + 1 == len(rows)
    kept = (grid.slice(rows[0], len(rows)) if unbroken else grid.take(rows)).columns[:width]
    notes = []
    if above := int((filled < start).sum()) - (header is not None):
        notes.append(f"skipped {names.counted(above, 'row')} of text above the data")
    if below := int(is_row[end:].sum()):
        notes.append(f"skipped {names.counted(below, 'blank row')} at the end")
    if titles is None and options.header_row is None:
        notes.append("found no header (--header-row names one)")
    return Body(titles and titles[:width], kept, rows, blank[rows], notes, was_cut=True)


def _blank_rows(columns: list[Cells]) -> Mask:
    blank = np.ones(len(columns[0]) if columns else 0, dtype=bool)
    for column in columns:
        if not blank.any():
            break
        cells = column if blank.all() else column.filter(pa.array(blank))
        blank[blank] = np.asarray(pc.binary_length(trimmed(cells))) == 0
    return blank


def _are_row_names(first: Cells, head: layout.Sample) -> bool:
    """Whether the first column holds row names, which R leaves out of the header."""
    if not head.filled[:, head.width - 1].any() or pc.count_distinct(first).as_py() < len(first):
        return False
    return not head.numeric[0] or is_counter(parse(first, None).values)


def _check_lengths(
    columns: list[Cells], data: NDArray[np.intp], titles: list[str] | None, usual: int
) -> int:
    """Return the table's width, once every row is known to have it, empty margins apart."""
    width = usual if titles is None else len(titles)
    needed = width
    while titles and needed > 1 and not titles[needed - 1]:
        needed -= 1
    wrong = ~to_mask(columns[needed - 1].is_valid())[data]
    if width < len(columns):
        wrong |= ~_blank_rows(columns[width:])[data]
    if wrong.any():
        row = int(data[wrong.argmax()])
        cells = [column[row].as_py() for column in columns if column[row].is_valid]
        at_end = wrong[wrong.argmax() :].all() and not wrong[0]
        advice = (
            f"end the data with --last-row {row}"
            if at_end
            else "check --separator, --header-row and --first-row"
        )
        raise ValueError(
            f"row {row + 1} ({names.listed(cells, 2)}) has {names.counted(len(cells), 'cell')}, "
            f"but {'other rows have' if titles is None else 'the header has'} {width}: "
            f"correct it, or {advice}"
        )
    return width


def _check_last_row(grid: pa.Table, data: NDArray[np.intp]) -> None:
    row = int(data[-1])
    last = layout.Sample.of(grid, data[-1:], ())
    for j in np.flatnonzero(last.matching(_TOTAL)[0]):
        if len(data) > 2 and matches(trimmed(grid.column(int(j)).take(data)), _TOTAL).sum() <= 2:
            raise ValueError(
                f"row {row + 1} ({last.text[0, j]!r}) looks like a summary of the others: "
                f"leave it out with --last-row {row}, or keep it with --last-row {row + 1}"
            )
