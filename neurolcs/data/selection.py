"""Sharing a file's columns out between the features, the label and those set aside."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import issparse

from neurolcs.data import judging, limits, names, spool
from neurolcs.data.cells import BadCell, Source, Spelling, Typed
from neurolcs.data.columns import Column, used
from neurolcs.data.formats import layout
from neurolcs.data.formats.arrays import Matrix
from neurolcs.data.formats.grids import Body, as_grid
from neurolcs.data.numerals import (
    ANY_NUMBER,
    Cells,
    blank_out,
    has_leading_zeros,
    is_number,
    is_text,
    joined,
    matches,
    parse,
    parse_plain,
    starts_plainly,
    trimmed,
    unpadded,
    with_leading_zeros,
)
from neurolcs.data.options import ReadOptions
from neurolcs.data.table import Table, count_missing

LABEL, _NOT_IN_MODEL = "the label", "not in the model"
_CELLS_AT_ONCE = 2**17  # short columns of numbers are parsed together, within the cache


@dataclass(frozen=True)
class Request:
    """What the caller of `read_table` asked for. `model` has a fitted model's columns."""

    label: str | None
    ignore: Sequence[str]
    model: Sequence[Column] | None
    options: ReadOptions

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


class _Shares:
    """What each of a file's columns is for, by its position."""

    def __init__(self, columns: list[str], request: Request, width: int) -> None:
        """Take the user's word for the columns. Only the first `width` can be features."""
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

    def give_to_model(self, positions: Sequence[int]) -> None:
        self.features = dict(zip(positions, self.request.features, strict=True))

    def copied(self, margins: Iterable[int] = ()) -> list[int]:
        """The columns that go to the output as they were typed."""
        plain = {j for j, column in self.features.items() if _is_numeric(column)}
        return sorted(set(range(len(self.columns))) - plain - set(margins))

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
        labelled = [j for j, reason in self.reasons.items() if reason == LABEL]
        n_missing, n_empty_rows = count_missing(values, feature_names, row_name)
        return Table(
            values,
            feature_names,
            _as_typed([self.columns[j] for j in copied], map(cells, copied), values.shape[0]),
            _to_labels(cells(labelled[0]), decimal) if labelled else None,
            columns=columns,
            n_missing=n_missing,
            n_empty_rows=n_empty_rows,
            **details,
        )


def _is_numeric(column: Column) -> bool:
    is_bool = column.kind == "flag" and isinstance(column.levels[0], bool)
    return column.is_plain_number or is_bool


def _undeclared(cells: Cells) -> Cells:
    return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells


def _to_labels(cells: Cells, decimal: str | None) -> NDArray[Any]:
    """A column as integers, floats or strings: the first that loses nothing."""
    cells = _undeclared(cells)
    if not is_text(cells) and not is_number(cells):
        cells = pa.array(["" if cell is None else str(cell) for cell in cells.to_pylist()])
    values, words = parse(cells, decimal)
    too_long = (np.abs(values) >= 2**53).any()
    if words.any() or too_long or has_leading_zeros(cells):
        codes, classes = pd.factorize(np.asarray(trimmed(cells.cast(pa.large_string()))))
        composed = [unicodedata.normalize("NFC", name) for name in classes]
        return np.asarray(np.array(composed, dtype=object)[codes])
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
def _naming_cells(rows: NDArray[np.intp] | range, has_header: bool) -> Iterator[None]:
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
        elif i < 3 and bad.count == 1 and (not has_header or i == 0):
            advice += f", pass --header-row {row} if that row names the columns"
        elif i + 1 == len(rows) > 1:
            advice += f", end the data with --last-row {row - 1}"
        category = names.argument(f"{bad.name}=category")
        raise ValueError(
            f"row {row}, {bad}: {advice}, or fit with --kind {category} or --ignore {name}"
        ) from None


def select(body: Body, request: Request) -> Table:
    """Judge a table's columns, or look a model's up among them, and read the features."""
    options = request.options
    titles = names.generated(len(body.columns)) if body.titles is None else body.titles
    filled_in = [title or f"Unnamed: {j}" for j, title in enumerate(titles)]
    columns = names.unique(filled_in)
    notes = list(body.notes)
    if renamed := [new for new, old in zip(columns, filled_in, strict=True) if new != old]:
        notes.append(f"numbered the repeated names: {names.listed(renamed)}")
    shares = _Shares(columns, request, len(columns))
    if body.titles is not None and (shares.by_name or not request.is_nameless):
        shares.require_names()
    if request.features and not shares.absent:
        shares.give_to_model(shares.by_name)
    decimal = options.decimal or _find_decimal(body, shares)
    if decimal == ",":
        notes.append("read decimal commas")
    spelling = _spelling(options, decimal)
    with _naming_cells(body.rows, body.titles is not None):
        if shares.absent:
            shares.give_to_model(_by_position(body, shares, spelling))
            notes.append("matched the model's features by position")
        values = _read_features(body, titles, shares, spelling)
    margins = [
        j
        for j in range(len(columns))
        if j not in shares.features
        and not (body.titles and titles[j])
        and _is_margin(body.columns[j])
    ]
    copied = shares.copied(margins)
    # With no id or label to go by, a row of bare separators is a row of missing values.
    if body.blank.any() and (options.blank_rows or ("skip" if copied else "keep")) == "skip":
        kept, count = ~body.blank, names.counted(int(body.blank.sum()), "blank row")
        values = values[kept]
        body = replace(
            body, columns=[c.filter(pa.array(kept)) for c in body.columns], rows=body.rows[kept]
        )
        notes.append(f"skipped {count} (--blank-rows keep reads them as missing)")
    elif body.blank.any():
        notes.append("read blank rows as missing (--blank-rows skip leaves them out)")
    cells, rows = body.columns.__getitem__, body.rows
    return shares.table(values, cells, copied, lambda i: rows[i] + 1, decimal, notes=notes)


def _spelling(options: ReadOptions, decimal: str | None) -> Spelling:
    told = options.decimal is not None
    return Spelling(decimal, told, options.missing or (), options.date_order or "")


def _read_features(body: Body, titles: list[str], shares: _Shares, spelling: Spelling) -> Any:
    """(n, I), C-ordered: float32 if all the features are, and otherwise float64.

    A table that is too large to hold is read twice: whole columns settle how each is written,
    and then its pieces are laid side by side.
    """
    typed: dict[int, Typed] = {}
    plain = {} if body.stream else dict(_plain_numbers(body, titles, shares, spelling))
    for j in list(shares.features) or shares.free:
        model = shares.features.get(j)
        if j in plain:
            found = plain[j]
        elif model and model.is_plain_number and body.stream and is_number(body.kinds[j]):
            found = Typed(model, np.empty(0))
        elif model:
            found = Source(shares.columns[j], body.columns[j], spelling).read_as(model)
        elif (found := _judge(body, j, titles[j], shares, spelling)).column.kind == "unused":
            shares.reasons[j] = found.column.reason
            continue
        typed[j] = found._replace(values=np.empty(0)) if body.stream else found
    if not typed:
        reasons = sorted(shares.reasons.items())[:3]
        why = ", ".join(f"{names.shown(shares.columns[j])}: {reason}" for j, reason in reasons)
        raise ValueError(
            f"it has no feature ({why or 'no cells'}): "
            "check --separator, --decimal and --header-row, or name a column with --keep"
        )
    shares.features = shares.features or {j: found.column for j, found in typed.items()}
    single = all(
        body.kinds[j].type == pa.float32() and typed[j].column.kind == "number" for j in typed
    )
    shape, dtype = (len(body.rows), len(typed)), np.float32 if single else np.float64
    if body.stream is None:
        values = np.empty(shape, dtype)
        spool.fill(values, [found.values for found in typed.values()])
        return values
    values, features = spool.matrix(*shape, dtype), [found.column for found in typed.values()]
    for row, left, piece in body.stream.pieces(list(typed)):
        pairs = zip(features[left:], piece, strict=False)
        parts = [Source(c.name, cells, spelling).read_as(c).values for c, cells in pairs]
        spool.fill(values[row : row + len(parts[0]), left : left + len(parts)], parts)
    return values


def _plain_numbers(
    body: Body, titles: list[str], shares: _Shares, spelling: Spelling
) -> Iterator[tuple[int, Typed]]:
    """The columns of text that are sure to be plain numbers, read many at a time."""
    if shares.features:
        wanted = [j for j, column in shares.features.items() if column.is_plain_number]
    elif shares.request.options.numbers_only:
        return
    else:
        wanted = [j for j in shares.free if j not in shares.wishes and titles[j] not in body.index]
    wanted = [j for j in wanted if is_text(body.columns[j]) and starts_plainly(body.columns[j])]
    decimal = spelling.decimal if _is_mark_remembered(spelling, body) else None
    step = max(1, _CELLS_AT_ONCE // len(body.rows))
    for group in (wanted[start : start + step] for start in range(0, len(wanted), step)):
        cells = joined([body.columns[j] for j in group])
        if (parsed := parse_plain(cells, spelling.decimal)) is None:
            continue
        values = blank_out(parsed, spelling.missing).reshape(len(group), -1)
        if shares.features:
            yield from ((j, Typed(shares.features[j], values[k])) for k, j in enumerate(group))
            continue
        head = values[:, : judging.PEEK].T
        sure = judging.are_plainly_measures([titles[j] for j in group], head)
        if not judging.have_fractions(head).all():
            sure &= ~with_leading_zeros(cells).reshape(values.shape).any(1)
        for k, j in enumerate(group):
            if sure[k]:
                column = Column(shares.columns[j], "number", decimal=decimal or "")
                yield j, Typed(column, values[k])


def _judge(body: Body, j: int, title: str, shares: _Shares, spelling: Spelling) -> Typed:
    name, wish = shares.columns[j], shares.wishes.get(j)
    if wish is None and title in body.index:
        return judging.unused(name, judging.ROW_IDS)
    judge = judging.judge_numbers_only if shares.request.options.numbers_only else judging.judge
    source = Source(name, body.columns[j], spelling)
    column, values = judge(source, title, wish)
    if column.is_plain_number and source.is_text and _needs_remembering(source, body):
        column = replace(column, decimal=spelling.decimal or "")
    return Typed(column, values)


def _is_mark_remembered(spelling: Spelling, body: Body) -> bool:
    """Whether a later file of this kind could leave its decimal mark unclear in any column."""
    return spelling.decimal == "," or spelling.told_decimal or body.semicolons


def _needs_remembering(source: Source, body: Body) -> bool:
    """Whether a later file of this kind could leave this column's decimal mark unclear."""
    if _is_mark_remembered(source.spelling, body):
        return True
    return source.plain is None and bool(pc.any(pc.match_substring(source.cells, ",")).as_py())


def _is_margin(cells: Cells) -> bool:
    return is_text(cells) and not pc.max(trimmed(cells)).as_py()


def _find_decimal(body: Body, shares: _Shares) -> str | None:
    numbers = [j for j, column in shares.features.items() if column.kind == "number"]
    unknown = [j for j in shares.free if shares.wishes.get(j) in (None, "keep", "number")]
    texts = [j for j in (numbers if shares.features else unknown) if is_text(body.kinds[j])]
    if not texts:
        return None
    count = min(len(body.rows), max(20, 40_000 // len(texts)))
    spread = np.linspace(0, len(body.rows) - 1, count).round().astype(np.intp)
    missing = shares.request.options.missing or ()
    if body.stream:  # which holds one column at a time
        grid, rows = as_grid([body.columns[j].take(spread) for j in texts]), np.arange(count)
    else:
        grid, rows = as_grid([body.columns[j] for j in texts]), spread
    sample = replace(layout.Sample.of(grid, rows, missing), rows=body.rows[spread])
    marks = (column.decimal for column in shares.request.features if column.is_plain_number)
    settled = next(filter(None, marks), "")
    return layout.find_decimal(sample, [shares.columns[j] for j in texts], body.semicolons, settled)


def _by_position(body: Body, shares: _Shares, spelling: Spelling) -> list[int]:
    """The columns of a file without names that stand for a model's features."""
    model, features = shares.request.model or (), shares.request.features
    if len(shares.free) == len(features):
        return shares.free
    if len(shares.columns) == len(model):
        return [j for j, column in enumerate(model) if column.kind != "unused"]
    all_numbers = all(map(_is_numeric, features))
    judge = judging.judge_numbers_only if all_numbers else judging.judge
    sources = {j: Source(shares.columns[j], body.columns[j], spelling) for j in shares.free}
    reasons = {j: judge(source, source.name).column.reason for j, source in sources.items()}
    for allowed in ({""}, {"", judging.COUNTER}, {"", judging.EMPTY}):
        if len(chosen := [j for j in reasons if reasons[j] in allowed]) == len(features):
            shares.reasons |= {j: reason for j, reason in reasons.items() if reason}
            return chosen
    noun = "numeric column" if all_numbers else "usable column"
    raise ValueError(
        f"it has no header and {names.counted([*reasons.values()].count(''), noun)}, but the "
        f"model has {len(features)}: add a header, or set the others aside with --ignore"
    )


def select_from_matrix(matrix: Matrix, request: Request) -> Table:
    """Share out a matrix's columns, x0, x1, ... All are numbers, unless the user says otherwise."""
    if request.label is None:
        request = replace(request, label=matrix.label)
    array, others = matrix.values, list(matrix.others.values())
    n_rows, width = array.shape
    shares = _Shares(
        names.unique([*(matrix.titles or names.generated(width)), *matrix.others]), request, width
    )
    spelling = _spelling(request.options, None)

    def cells(j: int) -> Cells:
        column = others[j - width] if j >= width else array[:, j]
        with limits.opening("columns of numbers or text"):
            return _to_arrow(column.toarray().ravel() if issparse(column) else column)

    with _naming_cells(range(n_rows), has_header=True):
        if request.features:
            if matrix.titles and not request.is_nameless:
                shares.require_names()
            shares.give_to_model(_in_matrix(shares, bool(matrix.titles)))
        else:
            shares.features = {j: Column(shares.columns[j], "number") for j in shares.free}
            for j in shares.features.keys() & shares.wishes.keys():
                source = Source(shares.columns[j], cells(j), spelling)
                column = judging.judge(source, source.name, shares.wishes[j]).column
                shares.features[j] = column
                if column.kind == "unused":
                    shares.reasons[j] = shares.features.pop(j).reason
        if not shares.features:
            raise ValueError("--label and --ignore leave it no features")
        typed = {
            place: Source(column.name, cells(j), spelling).read_as(column).values
            for place, (j, column) in enumerate(shares.features.items())
            if column.kind != "number"
        }
    chosen = list(shares.features)
    if matrix.first_index is not None and not request.features:
        first = shares.features[chosen[0]]
        shares.features[chosen[0]] = replace(first, first_index=matrix.first_index)
    for j in range(width, len(shares.columns)):
        shares.reasons.setdefault(j, "not a feature")
    return shares.table(
        _take_columns(array, chosen, typed, spelling.missing),
        cells,
        shares.copied(),
        lambda i: i + 1,
        image_shape=matrix.image_shape if chosen == list(range(width)) else None,
        notes=matrix.notes,
    )


def _in_matrix(shares: _Shares, is_named: bool) -> list[int]:
    """A model's features by position. Columns past its last one suggest another data set."""
    free, count = shares.free, len(shares.request.features)
    if not shares.absent and (is_named or max(shares.by_name) >= max(free, default=0)):
        return shares.by_name
    if len(free) != count:
        raise ValueError(
            f"it has {names.counted(len(free), 'column')}, but the model has {count}"
            + (": set the others aside with --ignore" if len(free) > count else "")
        )
    return free


def _take_columns(
    array: Any, chosen: list[int], typed: dict[int, NDArray[np.float64]], missing: Sequence[str]
) -> Any:
    """The `chosen` columns. Neighbouring ones are a view, so a mapped file is not copied."""
    if issparse(array):
        if typed:
            raise ValueError("a sparse file's columns can only be numbers")
        values = array if chosen == list(range(array.shape[1])) else array[:, chosen]
        values.data = blank_out(values.data, missing)
        return values
    if not missing and not typed and chosen == list(range(chosen[0], chosen[-1] + 1)):
        return array[:, chosen[0] : chosen[-1] + 1]
    dtype = np.float64 if typed else array.dtype
    values = spool.converted(
        array, lambda rows: blank_out(rows.take(chosen, axis=1).astype(dtype, copy=False), missing)
    )
    for place, column in typed.items():
        values[:, place] = column
    return values


def _to_arrow(column: NDArray[Any] | Cells) -> Cells:
    if not isinstance(column, np.ndarray):
        return column
    if column.dtype.kind not in "biufM":
        return pa.array(column.astype(str).tolist(), pa.string())
    return pa.array(column.astype(column.dtype.newbyteorder("=")))
