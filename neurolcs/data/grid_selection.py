"""The features of a file of cells, such as CSV or Parquet, whose columns may be of any kind."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neurolcs.data import judging, names, spool
from neurolcs.data.cells import Source, Spelling, Typed
from neurolcs.data.columns import Column
from neurolcs.data.formats import layout
from neurolcs.data.formats.grids import Body, as_grid
from neurolcs.data.numerals import (
    Cells,
    blank_out,
    is_measure,
    is_number,
    is_text,
    joined,
    parse,
    parse_plain,
    starts_plainly,
    trimmed,
    with_leading_zeros,
)
from neurolcs.data.selection import ColumnRoles, Judgement, Request, is_numeric, naming_cells
from neurolcs.data.table import Table

_CELLS_AT_ONCE = 2**17  # short columns of numbers are parsed together, within the cache


def select_from_grid(body: Body, request: Request) -> Table:
    """Judge a table's columns, or look a model's up among them, and read the features."""
    options = request.options
    titles = _titles(body)
    columns, notes = _column_names(titles), list(body.notes)
    if renamed := [new for new, old in zip(columns, titles, strict=True) if old and new != old]:
        notes.append(f"numbered the repeated names: {names.listed(renamed)}")
    roles = ColumnRoles(columns, request, len(columns))
    if body.titles is not None and (roles.by_name or not request.is_nameless):
        roles.require_names()
    if request.features and not roles.absent:
        roles.set_features(roles.by_name)
    decimal = _decimal(body, roles)
    if decimal == ",":
        notes.append("read decimal commas")
    spelling = request.spelling(decimal)
    with naming_cells(body.rows, body.titles is not None, takes_row_options=body.was_cut):
        if roles.absent:
            roles.set_features(_by_position(body, roles, spelling))
            notes.append("matched the model's features by position")
        values = _read_features(body, titles, roles, spelling)
    margins = [
        j
        for j in range(len(columns))
        if j not in roles.features
        and not (body.titles and titles[j])
        and _is_margin(body.columns[j])
    ]
    copied = roles.copied(margins)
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
    return roles.table(values, cells, copied, lambda i: rows[i] + 1, decimal, notes=notes)


def judge_grid(body: Body, request: Request) -> Judgement:
    """Judge a streamed table as `select_from_grid` would, but keep none of its values."""
    titles = _titles(body)
    roles = ColumnRoles(_column_names(titles), request, len(titles))
    spelling = request.spelling(decimal := _decimal(body, roles))
    columns = {j: Column(roles.columns[j], "number") for j in _sure_measures(body, titles, roles)}
    with naming_cells(body.rows):
        for j in roles.free:
            columns[j] = columns.get(j) or _judge(body, j, titles[j], roles, spelling).column
    return roles.judgement(columns, body.columns.__getitem__, decimal)


def _titles(body: Body) -> list[str]:
    return names.generated(len(body.columns)) if body.titles is None else body.titles


def _column_names(titles: list[str]) -> list[str]:
    return names.unique([title or f"Unnamed: {j}" for j, title in enumerate(titles)])


def _left_to_judge(body: Body, titles: list[str], roles: ColumnRoles) -> list[int]:
    """The columns that are judged by the usual rules, since nothing else says what they are."""
    if roles.request.options.numbers_only:
        return []
    return [j for j in roles.free if j not in roles.wishes and titles[j] not in body.index]


def _sure_measures(body: Body, titles: list[str], roles: ColumnRoles) -> Iterator[int]:
    """A stream's columns whose first rows show them to be numbers, so that no more are needed."""
    chosen = [j for j in _left_to_judge(body, titles, roles) if is_measure(body.kinds[j].type)]
    missing = roles.request.options.missing or ()
    for row, left, piece in body.stream.pieces(chosen) if body.stream and chosen else ():
        if row == 0:
            some = chosen[left : left + len(piece)]
            head = np.array([parse(cells[: judging.PEEK], None, missing).values for cells in piece])
            yield from compress(
                some, judging.are_plainly_measures([titles[j] for j in some], head.T)
            )
            if some[-1] == chosen[-1]:
                return


def _read_features(body: Body, titles: list[str], roles: ColumnRoles, spelling: Spelling) -> Any:
    """(n, I), C-ordered: float32 if all the features are, and otherwise float64.

    A table that is too large to hold is read twice: whole columns settle how each is written,
    and then its pieces are laid side by side.
    """
    typed: dict[int, Typed] = {}
    plain = {} if body.stream else dict(_plain_numbers(body, titles, roles, spelling))
    for j in list(roles.features) or roles.free:
        model = roles.features.get(j)
        if j in plain:
            found = plain[j]
        elif model and model.is_plain_number and body.stream and is_number(body.kinds[j]):
            found = Typed(model, np.empty(0))
        elif model:
            found = Source(roles.columns[j], body.columns[j], spelling).read_as(model)
        elif (found := _judge(body, j, titles[j], roles, spelling)).column.kind == "unused":
            roles.reasons[j] = found.column.reason
            continue
        typed[j] = found._replace(values=np.empty(0)) if body.stream else found
    if not typed:
        reasons = sorted(roles.reasons.items())[:3]
        why = ", ".join(f"{names.shown(roles.columns[j])}: {reason}" for j, reason in reasons)
        raise ValueError(
            f"it has no feature ({why or 'no cells'}): "
            "check --separator, --decimal and --header-row, or name a column with --keep"
        )
    roles.features = roles.features or {j: found.column for j, found in typed.items()}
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
    body: Body, titles: list[str], roles: ColumnRoles, spelling: Spelling
) -> Iterator[tuple[int, Typed]]:
    """The columns of text that are sure to be plain numbers, read many at a time."""
    if roles.features:
        wanted = [j for j, column in roles.features.items() if column.is_plain_number]
    else:
        wanted = _left_to_judge(body, titles, roles)
    wanted = [j for j in wanted if is_text(body.columns[j]) and starts_plainly(body.columns[j])]
    decimal = spelling.decimal if _is_mark_remembered(spelling, body) else None
    step = max(1, _CELLS_AT_ONCE // len(body.rows))
    for group in (wanted[start : start + step] for start in range(0, len(wanted), step)):
        cells = joined([body.columns[j] for j in group])
        if (parsed := parse_plain(cells, spelling.decimal)) is None:
            continue
        values = blank_out(parsed, spelling.missing).reshape(len(group), -1)
        if roles.features:
            yield from ((j, Typed(roles.features[j], values[k])) for k, j in enumerate(group))
            continue
        head = values[:, : judging.PEEK].T
        sure = judging.are_plainly_measures([titles[j] for j in group], head)
        if not judging.have_fractions(head).all():
            sure &= ~with_leading_zeros(cells).reshape(values.shape).any(1)
        for k, j in enumerate(group):
            if sure[k]:
                column = Column(roles.columns[j], "number", decimal=decimal or "")
                yield j, Typed(column, values[k])


def _judge(body: Body, j: int, title: str, roles: ColumnRoles, spelling: Spelling) -> Typed:
    if judgement := roles.request.judgement:  # only a stream has one, and is read afterwards
        return Typed(judgement.columns[j], np.empty(0))
    name, wish = roles.columns[j], roles.wishes.get(j)
    if wish is None and title in body.index:
        return judging.unused(name, judging.ROW_IDS)
    judge = judging.judge_numbers_only if roles.request.options.numbers_only else judging.judge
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


def _decimal(body: Body, roles: ColumnRoles) -> str | None:
    if judgement := roles.request.judgement:
        return judgement.decimal
    return roles.request.options.decimal or _find_decimal(body, roles)


def _find_decimal(body: Body, roles: ColumnRoles) -> str | None:
    numbers = [j for j, column in roles.features.items() if column.kind == "number"]
    unknown = [j for j in roles.free if roles.wishes.get(j) in (None, "keep", "number")]
    texts = [j for j in (numbers if roles.features else unknown) if is_text(body.kinds[j])]
    if not texts:
        return None
    count = min(len(body.rows), max(20, 40_000 // len(texts)))
    spread = np.linspace(0, len(body.rows) - 1, count).round().astype(np.intp)
    missing = roles.request.options.missing or ()
    if body.stream:  # which holds one column at a time
        grid, rows = as_grid([body.columns[j].take(spread) for j in texts]), np.arange(count)
    else:
        grid, rows = as_grid([body.columns[j] for j in texts]), spread
    sample = replace(layout.Sample.of(grid, rows, missing), rows=body.rows[spread])
    marks = (column.decimal for column in roles.request.features if column.is_plain_number)
    settled = next(filter(None, marks), "")
    return layout.find_decimal(sample, [roles.columns[j] for j in texts], body.semicolons, settled)


def _by_position(body: Body, roles: ColumnRoles, spelling: Spelling) -> list[int]:
    """The columns of a file without names that stand for a model's features."""
    model, features = roles.request.model or (), roles.request.features
    if len(roles.free) == len(features):
        return roles.free
    if len(roles.columns) == len(model):
        return [j for j, column in enumerate(model) if column.kind != "unused"]
    all_numbers = all(map(is_numeric, features))
    judge = judging.judge_numbers_only if all_numbers else judging.judge
    sources = {j: Source(roles.columns[j], body.columns[j], spelling) for j in roles.free}
    reasons = {j: judge(source, source.name).column.reason for j, source in sources.items()}
    for allowed in ({""}, {"", judging.COUNTER}, {"", judging.EMPTY}):
        if len(chosen := [j for j in reasons if reasons[j] in allowed]) == len(features):
            roles.reasons |= {j: reason for j, reason in reasons.items() if reason}
            return chosen
    noun = "numeric column" if all_numbers else "usable column"
    raise ValueError(
        f"it has no header and {names.counted([*reasons.values()].count(''), noun)}, but the "
        f"model has {len(features)}: add a header, or set the others aside with --ignore"
    )
