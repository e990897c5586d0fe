"""The features of a file that holds a matrix of numbers, such as .npy or libsvm."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import issparse

from neurolcs.data import judging, limits, names, spool
from neurolcs.data.cells import Source
from neurolcs.data.columns import Column
from neurolcs.data.formats.arrays import FileMatrix
from neurolcs.data.numerals import (
    Cells,
    blank_out,
)
from neurolcs.data.selection import ColumnRoles, Judgement, Request, naming_cells
from neurolcs.data.table import Table


def select_from_matrix(matrix: FileMatrix, request: Request) -> Table:
    """Choose among the columns x0, x1, ... All are numbers, unless the user says otherwise."""
    if request.label is None:
        request = replace(request, label=matrix.label)
    array, others = matrix.values, list(matrix.others.values())
    n_rows, width = array.shape
    roles = ColumnRoles(
        names.unique([*(matrix.titles or names.generated(width)), *matrix.others]), request, width
    )
    spelling = request.spelling(None)

    def cells(j: int) -> Cells:
        column = others[j - width] if j >= width else array[:, j]
        with limits.opening("columns of numbers or text"):
            return _to_arrow(column.toarray().ravel() if issparse(column) else column)

    with naming_cells(range(n_rows)):
        if request.features:
            if matrix.titles and not request.is_nameless:
                roles.require_names()
            roles.set_features(_in_matrix(roles, bool(matrix.titles)))
        else:
            judged = request.judgement.columns if request.judgement else _judge(roles, cells)
            roles.features = {j: c for j, c in judged.items() if c.kind != "unused"}
            roles.reasons |= {j: c.reason for j, c in judged.items() if c.kind == "unused"}
        if not roles.features:
            raise ValueError("--label and --ignore leave it no features")
        typed = {
            place: Source(column.name, cells(j), spelling).read_as(column).values
            for place, (j, column) in enumerate(roles.features.items())
            if column.kind != "number"
        }
    chosen = list(roles.features)
    if matrix.first_index is not None and not request.features:
        first = roles.features[chosen[0]]
        roles.features[chosen[0]] = replace(first, first_index=matrix.first_index)
    for j in range(width, len(roles.columns)):
        roles.reasons.setdefault(j, "not a feature")
    return roles.table(
        _take_columns(array, chosen, typed, spelling.missing),
        cells,
        roles.copied(),
        lambda i: i + 1,
        image_shape=matrix.image_shape if chosen == list(range(width)) else None,
        notes=matrix.notes,
    )


def judge_matrix(
    shape: tuple[int, int], column: Callable[[int], NDArray[Any]], request: Request
) -> Judgement:
    """Judge a matrix as `select_from_matrix` would. Only the columns that options name are read."""
    roles = ColumnRoles(names.generated(shape[1]), request, shape[1])

    def cells(j: int) -> Cells:
        return _to_arrow(column(j))

    with naming_cells(range(shape[0])):
        return roles.judgement(_judge(roles, cells), cells)


def _judge(roles: ColumnRoles, cells: Callable[[int], Cells]) -> dict[int, Column]:
    columns = {j: Column(roles.columns[j], "number") for j in roles.free}
    for j in columns.keys() & roles.wishes.keys():
        source = Source(roles.columns[j], cells(j), roles.request.spelling(None))
        columns[j] = judging.judge(source, source.name, roles.wishes[j]).column
    return columns


def _in_matrix(roles: ColumnRoles, is_named: bool) -> list[int]:
    """A model's features by position. Columns past its last one suggest another data set."""
    free, count = roles.free, len(roles.request.features)
    if not roles.absent and (is_named or max(roles.by_name) >= max(free, default=0)):
        return roles.by_name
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
