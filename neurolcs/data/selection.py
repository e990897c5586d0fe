"""Which of a file's columns are features, which is the label, and which are set aside.

`grid_selection` decides that for a file of cells, and `matrix_selection` for one of numbers.
"""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from neurolcs.data import judging, names, spool
from neurolcs.data.cells import BadCell, Spelling
from neurolcs.data.columns import Column, used
from neurolcs.data.numerals import (
    ANY_NUMBER,
    Cells,
    has_leading_zeros,
    is_number,
    is_text,
    matches,
    parse,
    trimmed,
    unpadded,
)
from neurolcs.data.options import ReadOptions
from neurolcs.data.table import Table, count_missing

LABEL, _NOT_IN_MODEL = "the label", "not in the model"


@dataclass(frozen=True)
class Judgement:
    """What all of a table's rows settled, so that a part of them is read as the whole would be."""

    columns: dict[int, Column]  #: by position, those that no option sets aside
    decimal: str | None
    label_type: np.dtype[Any] | None


@dataclass(frozen=True)
class Request:
    """What the caller of `read_table` asked for. `model` has a fitted model's columns."""

    label: str | None
    ignore: Sequence[str]
    model: Sequence[Column] | None
    options: ReadOptions
    judgement: Judgement | None = None  #: if the rows to read are part of a table

    @cached_property
    def features(self) -> list[Column]:
        """The model's features, or none if they are to be found."""
        return used(self.model or ())

    @property
    def feature_names(self) -> list[str]:
        return [column.name for column in self.features]

    @property
    def is_nameless(self) -> bool:
        """Whether the model's features had no names, so that only their order can match them."""
        numbered = [str(j) for j in range(len(self.features))]  # as pandas labels such columns
        return self.feature_names in (names.generated(len(numbered)), numbered)

    @property
    def mentioned(self) -> list[str]:
        """The names that the user gave."""
        label = [self.label] if self.label else []
        return [*label, *self.ignore, *(self.options.keep or ()), *self.options.kinds()]

    def spelling(self, decimal: str | None) -> Spelling:
        """How cells are written, given the `decimal` mark that was named or found."""
        options = self.options
        told = options.decimal is not None
        return Spelling(decimal, told, options.missing or (), options.date_order or "")


class ColumnRoles:
    """What each of a file's columns is for, by its position."""

    def __init__(self, columns: list[str], request: Request, width: int) -> None:
        """Apply the options that name columns. Only the first `width` can be features."""
        self.columns, self.request = columns, request
        self.features: dict[int, Column] = {}
        self.wishes: dict[int, judging.Wish] = {}
        self.reasons: dict[int, str] = {}
        if not request.features:
            kinds = request.options.kinds()
            self.wishes |= dict.fromkeys(self._find("--keep", request.options.keep or ()), "keep")
            self.wishes |= zip(self._find("--kind", list(kinds)), kinds.values(), strict=True)
            self.reasons |= {j: "--kind" for j, wish in self.wishes.items() if wish == "unused"}
        self.reasons |= dict.fromkeys(self._find("--ignore", request.ignore), "--ignore")
        label = [] if request.label is None else [request.label]
        self.reasons |= dict.fromkeys(self._find("--label", label), LABEL)
        if len(request.features) == width:  # there is no room for a label among the features
            self.reasons = {j: reason for j, reason in self.reasons.items() if j >= width}
        self.free = [j for j in range(width) if j not in self.reasons]
        found = names.locate(request.feature_names, columns[:width])
        self.by_name = [j for j in found if j is not None]
        self.absent = [
            name for name, j in zip(request.feature_names, found, strict=True) if j is None
        ]

    def _find(self, flag: str, wanted: Sequence[str]) -> list[int]:
        """Only a fit needs the columns that an option names to exist."""
        if not self.request.features:
            return names.require(flag, wanted, self.columns)
        return [j for j in names.locate(wanted, self.columns) if j is not None]

    def require_names(self) -> None:
        if self.absent:
            raise ValueError(f"it has no column {names.listed(self.absent)}, which the model needs")

    def set_features(self, positions: Sequence[int]) -> None:
        self.features = dict(zip(positions, self.request.features, strict=True))

    def copied(self, margins: Iterable[int] = ()) -> list[int]:
        """The columns that go to the output as they were typed."""
        plain = {j for j, column in self.features.items() if is_numeric(column)}
        return sorted(set(range(len(self.columns))) - plain - set(margins))

    def labels(self, cells: Callable[[int], Cells], decimal: str | None) -> NDArray[Any] | None:
        """The label's column, if there is one."""
        labelled = [j for j, reason in self.reasons.items() if reason == LABEL]
        dtype = self.request.judgement.label_type if self.request.judgement else None
        return _to_labels(cells(labelled[0]), decimal, dtype) if labelled else None

    def judgement(
        self, columns: dict[int, Column], cells: Callable[[int], Cells], decimal: str | None = None
    ) -> Judgement:
        """That of a table whose free columns were judged to be `columns`."""
        labels = self.labels(cells, decimal)
        return Judgement(columns, decimal, None if labels is None else labels.dtype)

    def table(
        self,
        values: Any,
        cells: Callable[[int], Cells],
        copied: list[int],
        row_name: Callable[[int], object],
        decimal: str | None = None,
        **details: Any,
    ) -> Table:
        """The table of `values`. A model's features keep its order, in the places that they had."""
        features = iter(self.features.values())
        columns = [
            next(features)
            if j in self.features
            else Column(self.columns[j], "unused", reason=self.reasons.get(j, _NOT_IN_MODEL))
            for j in sorted({*self.features, *copied})
        ]
        feature_names = [column.name for column in self.features.values()]
        n_missing, n_empty_rows = count_missing(values, feature_names, row_name)
        return Table(
            values,
            feature_names,
            _as_typed([self.columns[j] for j in copied], map(cells, copied), values.shape[0]),
            self.labels(cells, decimal),
            columns=columns,
            n_missing=n_missing,
            n_empty_rows=n_empty_rows,
            **details,
        )


def is_numeric(column: Column) -> bool:
    """Whether its cells are numbers or booleans, so that the output needs no copy of them."""
    is_bool = column.kind == "flag" and isinstance(column.levels[0], bool)
    return column.is_plain_number or is_bool


def _undeclared(cells: Cells) -> Cells:
    return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells


def _to_labels(cells: Cells, decimal: str | None, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    """A column in `dtype`, or as integers, floats or strings: the first that loses nothing."""
    cells = _undeclared(cells)
    if not is_text(cells) and not is_number(cells):
        cells = pa.array(["" if cell is None else str(cell) for cell in cells.to_pylist()])
    values, words = parse(cells, decimal)
    too_long = (np.abs(values) >= 2**53).any()
    if dtype == np.dtype(object) or words.any() or too_long or has_leading_zeros(cells):
        codes, classes = pd.factorize(np.asarray(trimmed(cells.cast(pa.large_string()))))
        composed = [unicodedata.normalize("NFC", name) for name in classes]
        return np.asarray(np.array(composed, dtype=object)[codes])
    if dtype is not None:
        return values.astype(dtype)
    return values.astype(np.int64) if (values == np.floor(values)).all() else values


def _as_typed(titles: list[str], columns: Iterable[Cells], n_rows: int) -> pd.DataFrame:
    """Columns as they were typed, less their padding. Other types stay Arrow's own."""
    with spool.Shelf() as shelf:
        for cells in map(_undeclared, columns):
            shelf.put(unpadded(cells) if is_text(cells) else cells)
        kept = shelf.everything()
    arrays = dict(zip(titles, map(pd.arrays.ArrowExtensionArray, kept), strict=True))
    return pd.DataFrame(arrays, index=pd.RangeIndex(n_rows), copy=False)


@contextmanager
def naming_cells(
    rows: NDArray[np.intp] | range, has_header: bool = True, *, takes_row_options: bool = False
) -> Iterator[None]:
    """Give a bad cell its row in the file, and the options that would settle it."""
    try:
        yield
    except BadCell as bad:
        i, name = bad.position, names.argument(bad.name)
        row = rows[i] + 1
        advice = f"correct it, read it as missing with --missing={names.argument(bad.text)}"
        if bad.problem == "date order":
            advice = "pass --date-order dmy or --date-order mdy"
        elif bad.problem == "decimal mark":
            advice = "pass --decimal . or --decimal ,"
        elif bad.problem == "date" and matches(pa.array([bad.text]), r"\d\d?\W\d\d?\W\d.*")[0]:
            advice += ", name the --date-order"
        elif bad.problem == "number" and matches(pa.array([bad.text]), ANY_NUMBER)[0]:
            advice = "correct it, name the decimal mark with --decimal"
        elif bad.problem == "percentage":
            advice = "write all of the column's numbers in one way"
        elif takes_row_options and i < 3 and bad.count == 1 and (not has_header or i == 0):
            advice += f", pass --header-row {row} if that row names the columns"
        elif takes_row_options and i + 1 == len(rows) > 1:
            advice += f", end the data with --last-row {row - 1}"
        category = names.argument(f"{bad.name}=category")
        raise ValueError(
            f"row {row}, {bad}: {advice}, or fit with --kind {category} or --ignore {name}"
        ) from None
