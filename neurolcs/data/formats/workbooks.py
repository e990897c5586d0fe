"""A sheet of an .xlsx workbook as columns of text cells."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
import pyarrow.compute as pc

from neurolcs.data import limits
from neurolcs.data.formats.delimited import columns_of
from neurolcs.data.numerals import Cells
from neurolcs.data.options import ReadOptions

_KIND = "an .xlsx workbook"
_ZERO_PADDED = re.compile("00+")


def read_workbook(
    path: Path, options: ReadOptions, percentages: bool
) -> tuple[list[Cells], list[str]]:
    """Return the columns of the sheet that holds the data, and notes on how it was read.

    A cell that shows 12% holds 0.12. With `percentages` it is read as it shows, as a model that
    was fitted on such text needs it.
    """
    with limits.opening(_KIND), zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    limits.require_size(size, limits.MAX_WORKBOOK_BYTES)
    limits.require_room(size * 2)
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which hold no data

        def sheets(data_only: bool) -> dict[str, Any]:
            file = stack.enter_context(path.open("rb"))
            with limits.opening(_KIND):
                book = openpyxl.load_workbook(file, read_only=True, data_only=data_only)
                stack.enter_context(closing(book))
                return {sheet.title: sheet for sheet in book.worksheets}

        def results(name: str) -> Iterator[tuple[Any, ...]]:
            yield from _rows(sheets(data_only=True)[name])

        typed = sheets(data_only=False)
        name = _choose(typed, options.sheet)
        as_text = partial(_text, decimal=options.decimal or ".", percentages=percentages)
        columns = columns_of(_texts(_rows(typed[name]), results(name), as_text))
    columns = [column.fill_null("") for column in columns]
    while columns and not pc.max(columns[0]).as_py():
        del columns[0]
    return columns, [f"read sheet {name!r} (--sheet picks another)"] if len(typed) > 1 else []


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    with limits.opening(_KIND):
        sheet.reset_dimensions()  # some writers state a wrong size, which would cut the data short
        yield from sheet.iter_rows()


def _choose(sheets: dict[str, Any], wanted: str | None) -> str:
    listed = ", ".join(map(repr, sheets))
    if wanted is not None:
        known = {str(number): name for number, name in enumerate(sheets, 1)}
        known |= {name: name for name in sheets}
        if wanted not in known:
            raise ValueError(f"it has no sheet {wanted!r}: --sheet takes one of {listed}")
        return known[wanted]
    names = list(sheets)
    if len(names) > 1:
        names = [name for name in names if _has_numbers(sheets[name])]
    if len(names) != 1:
        raise ValueError(f"its sheets are {listed}: choose one with --sheet")
    return names[0]


def _has_numbers(sheet: Any) -> bool:
    cells = (cell for row in islice(_rows(sheet), 200) for cell in row)
    return any(
        cell.data_type == "f" or re.fullmatch(r"[-\d.,]+", str(cell.value)) for cell in cells
    )


def _texts(
    typed: Iterator[tuple[Any, ...]],
    computed: Iterator[tuple[Any, ...]],
    as_text: Callable[[Any], str],
) -> Iterator[list[str]]:
    """Each row's text. The saved results are parsed only if a formula turns up."""
    n_computed = 0
    for number, row in enumerate(typed, 1):
        if formulas := [j for j, cell in enumerate(row) if cell.data_type == "f"]:
            row, n_computed = next(islice(computed, number - n_computed - 1, None)), number
            for j in formulas:
                if row[j].value is None and row[j].data_type == "n":
                    raise ValueError(
                        f"the formula in cell {row[j].coordinate} has no saved result: "
                        "open the workbook in a spreadsheet and save it again"
                    )
        with limits.opening(_KIND):
            texts = [as_text(cell) for cell in row]
        while texts and not texts[-1]:  # formatting can reach far beyond the data
            texts.pop()
        yield texts


def _text(cell: Any, decimal: str, percentages: bool) -> str:
    value = cell.value
    if percentages and type(value) in (int, float) and cell.number_format.endswith("%"):
        return f"{100 * value:.15g}%".replace(".", decimal)
    if type(value) is float:
        return repr(value).replace(".", decimal)
    if type(value) is int and _ZERO_PADDED.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
