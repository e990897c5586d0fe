"""Reading a column's cells as a given kind. Files and frames both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from neurolcs.data import amounts, dates, levels, names
from neurolcs.data.columns import Column
from neurolcs.data.numerals import (
    ANY_NUMBER,
    NUMBER,
    Cells,
    Mask,
    Parsed,
    blank_out,
    is_missing,
    is_number,
    is_text,
    matches,
    parse,
    parse_plain,
    trimmed,
)

Problem = Literal["number", "percentage", "flag", "date", "decimal mark", "date order"]
_PROBLEMS = {
    "number": "which isn't a number",
    "percentage": "which isn't a number like the others, and may be on another scale",
    "flag": "which isn't one of the flag's two values",
    "date": "which isn't a date",
    "decimal mark": "which could have decimals or thousands",
    "date order": "in which the order of day and month is unclear",
}
_PEEK = 100  # cells that show whether a column is worth parsing whole as numbers


@dataclass(frozen=True)
class Spelling:
    """What is known of how a whole table is written.

    Attributes
    ----------
    decimal
        The decimal mark of its plain numbers, if it has one for all columns.
    told_decimal
        Whether the user named that mark, so that it holds for amounts too.
    in_memory
        Whether it is a frame. Its text is kept as it is, and each column has its own decimal mark.
    """

    decimal: str | None = None
    told_decimal: bool = False
    missing: Sequence[str] = ()
    date_order: str = ""
    in_memory: bool = False


class BadCell(ValueError):
    """A cell that can't be read. Whoever catches this knows its row's name, and what to advise."""

    def __init__(self, name: str, cells: Cells, which: Mask, problem: Problem) -> None:
        self.name, self.problem = name, problem
        self.position, self.count = int(which.argmax()), int(which.sum())
        self.text = str(cells[self.position].as_py()).strip()
        super().__init__(
            f"column {names.shown(name)} holds {names.shown(self.text)}, {_PROBLEMS[problem]}"
        )


class Typed(NamedTuple):
    """A column, with whatever its cells settled, and their numeric forms unless it is unused."""

    column: Column
    values: NDArray[np.float64]


class Source:
    """One column's cells. Text is mostly looked at as its different values, which are fewer."""

    def __init__(self, name: str, cells: Cells, spelling: Spelling) -> None:
        self.name, self.spelling = name, spelling
        self.declared: pa.DictionaryArray | None = None
        if pa.types.is_dictionary(cells.type):
            self.declared = _whole(cells)
            cells = self.declared.dictionary.take(self.declared.indices)
        if pa.types.is_time(cells.type):
            cells = cells.cast(pa.string())
        self.cells, self.is_text, self.is_number = cells, is_text(cells), is_number(cells)
        self.is_date = pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)
        self.is_duration = pa.types.is_duration(cells.type)
        self._dates: dict[tuple[str, str, bool], dates.Dates] = {}  # by how they were read

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        if self.declared is not None:
            return self.declared
        cells = self.cells
        if pa.types.is_nested(cells.type):
            raise self._wrong_type("single values")
        if pa.types.is_decimal(cells.type) or cells.type == pa.float16():
            cells = pa.array(self.numbers.values)
        return _whole(cells.cast(pa.string()) if pa.types.is_null(cells.type) else cells, True)

    @cached_property
    def _places(self) -> NDArray[np.intp]:
        indices = self._encoded.indices
        if indices.null_count:
            indices = indices.cast(pa.int64()).fill_null(len(self._encoded.dictionary))
        return np.asarray(indices, dtype=np.intp)

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        """How many cells have each different value."""
        return np.bincount(self._places, minlength=len(self._encoded.dictionary) + 1)[:-1]

    @cached_property
    def different(self) -> list[levels.Level]:
        """The different values. Those that the user named as missing are empty."""
        found = self._encoded.dictionary
        values = np.asarray(found) if pa.types.is_floating(found.type) else found.to_pylist()
        different = [levels.as_level("" if value is None else value) for value in values]
        if self.declared is None:
            different = [int(v) if type(v) is float and v.is_integer() else v for v in different]
        if self.is_text and not self.spelling.in_memory:
            different = [str(value).strip() for value in different]
        if missing := {levels.key(word).lower() for word in self.spelling.missing}:
            return ["" if levels.key(value).lower() in missing else value for value in different]
        return different

    @cached_property
    def texts(self) -> Cells:
        """The different values as trimmed text."""
        return trimmed(self._encoded.dictionary.cast(pa.large_string()))

    @cached_property
    def present(self) -> Mask:
        """Which of the different values occur, and don't spell a missing number."""
        return ~is_missing(self.texts, self.spelling.missing) & (self.counts > 0)

    def spread(self, values: NDArray[np.float64] | Sequence[float]) -> NDArray[np.float64]:
        """One value for each cell, from one for each different value."""
        return np.append(values, np.nan).take(self._places)

    def refuse(self, which: Mask, problem: Problem) -> None:
        """Name the first cell that has one of the different values marked by `which`."""
        if which.any() and (cells := np.append(which, False)[self._places]).any():
            raise BadCell(self.name, self.cells, cells, problem)

    @cached_property
    def plain(self) -> NDArray[np.float64] | None:
        """Text as numbers, if it has no words, padding or marks that could be misread."""
        return parse_plain(self.cells, self.spelling.decimal) if self.is_text else None

    @cached_property
    def _different_numbers(self) -> Parsed | None:
        """The different values as plain numbers, if the column seems to hold words."""
        decimal, missing = self.spelling.decimal, self.spelling.missing
        if not self.is_text or self.plain is not None:
            return None
        has_letter = self.declared is None and str(self.cells[0].as_py() or "")[:1].isalpha()
        if not has_letter and not parse(self.cells[:_PEEK], decimal, missing).words.any():
            return None
        return parse(self.texts, decimal, missing)

    @cached_property
    def numbers(self) -> Parsed:
        """Every cell as a plain number."""
        if self.plain is not None:
            values = blank_out(self.plain, self.spelling.missing)
            return Parsed(values, np.zeros(len(values), bool))
        if self._different_numbers is None:
            return parse(self.cells, self.spelling.decimal, self.spelling.missing)
        values, words = self._different_numbers
        return Parsed(self.spread(values), np.append(words, False)[self._places])

    @property
    def has_words(self) -> bool:
        """Whether any cell is neither a plain number nor missing."""
        if self._different_numbers is None:
            return bool(self.numbers.words.any())
        return bool(self.counts[self._different_numbers.words].any())

    def read_as(self, column: Column) -> Typed:
        """The cells' numeric forms, with no guess at their kind."""
        if column.kind == "category":
            return Typed(column, self.spread([*map(column.finder.place, self.different)]))
        if column.kind == "flag":
            truths = np.array([*map(column.finder.truth, self.different)])
            self.refuse(truths == levels.UNSEEN, "flag")
            return Typed(column, self.spread(truths))
        return self._read_dates(column) if column.kind == "date" else self._read_numbers(column)

    def _read_numbers(self, column: Column) -> Typed:
        if self.is_duration and column.form == "duration":
            return Typed(column, np.asarray(self.cells) / np.timedelta64(1, "s"))
        if not self.is_text and not self.is_number:
            raise self._wrong_type("numbers")
        own_mark = self.is_text and (column.form or (self.spelling.in_memory and column.decimal))
        if not own_mark and not self.numbers.words.any():
            return Typed(column, self.numbers.values)
        texts = self.texts
        if column.form in ("percent", "money"):
            texts = amounts.bare(texts, "%" if column.form == "percent" else column.currency)
        decimal = self._decimal_of(texts, column)
        values, words = parse(texts, decimal, self.spelling.missing)
        if column.form == "duration":
            values = np.where(words, amounts.seconds(texts), values)
            words = words & np.isnan(values)
        if column.is_plain_number and words.any():
            self.refuse(words & matches(texts, f"(?:{ANY_NUMBER}) *%"), "percentage")
        self.refuse(words & ~matches(texts, ANY_NUMBER), "number")
        self.refuse(words, "number" if decimal else "decimal mark")
        return Typed(replace(column, decimal=decimal or ""), self.spread(values))

    def _decimal_of(self, texts: Cells, column: Column) -> str | None:
        """The mark that the user named, the cells show, the model knows, or the table has."""
        spelling = self.spelling
        if spelling.told_decimal or not (column.form or spelling.in_memory):
            return spelling.decimal
        point, comma = (matches(texts, NUMBER[mark]) for mark in ".,")
        by_point, by_comma = self.counts[point & ~comma].sum(), self.counts[comma & ~point].sum()
        if by_point or by_comma:
            return "," if by_comma > by_point else "."
        if known := column.decimal or spelling.decimal:
            return known
        if column.currency and column.currency not in amounts.POINT_CURRENCIES:
            self.refuse(point & matches(texts, r".*\..*"), "decimal mark")
        return "." if column.currency in amounts.POINT_CURRENCIES else None

    def _read_dates(self, column: Column) -> Typed:
        if self.is_date:
            days, _, _, zone, _ = dates.from_stamps(self.cells, column.zone)
            return Typed(replace(column, zone=zone), days)
        if not self.is_text and not self.is_number:
            raise self._wrong_type("dates")
        found = self.as_dates(column, bare=True)
        self.refuse(self.present & np.isnan(found.days), "date")
        if found.unsettled is not None:
            self.refuse(np.arange(len(found.days)) == found.unsettled, "date order")
        format = found.format or column.date_format
        column = replace(column, date_format=format, date_order=found.order, zone=found.zone)
        return Typed(column, self.spread(found.days))

    def as_dates(self, column: Column, bare: bool) -> dates.Dates:
        """The different values as dates, where they are. `bare` allows 20240131."""
        texts = pc.if_else(self.present, self.texts, "")
        bare = bare and bool(matches(texts, r"[0-9]+(\.0)?").any())
        if bare:  # pandas writes 20240131.0 in a column that has gaps
            texts = pc.replace_substring_regex(texts, r"^([0-9]+)\.0$", r"\1")
        how = self.spelling.date_order or column.date_order, column.zone, bare
        if how not in self._dates:
            self._dates[how] = dates.from_text(texts, *how)
        return self._dates[how]

    def _wrong_type(self, wanted: str) -> ValueError:
        held = "dates or times" if pa.types.is_temporal(self.cells.type) else self.cells.type
        return ValueError(f"column {names.shown(self.name)} holds {held}, not {wanted}")


def _whole(cells: Cells, encode: bool = False) -> pa.DictionaryArray:
    """Cells as one array with one dictionary."""
    cells = cells.dictionary_encode() if encode else cells
    if isinstance(cells, pa.ChunkedArray):
        return (cells if encode else cells.unify_dictionaries()).combine_chunks()
    return cells
