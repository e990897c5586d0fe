"""Reading a user's table, whatever its format."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from neurolcs.data.columns import Column
from neurolcs.data.formats import arff, libsvm
from neurolcs.data.formats.arrays import FileMatrix, read_arrays
from neurolcs.data.formats.delimited import OPENERS, read_text, split_delimited
from neurolcs.data.formats.grids import find_body
from neurolcs.data.grid_selection import select_from_grid
from neurolcs.data.matrix_selection import select_from_matrix
from neurolcs.data.options import ReadOptions
from neurolcs.data.selection import Request
from neurolcs.data.table import Table

__all__ = ["ReadOptions", "Table", "read_table"]

_DEFAULTS = ReadOptions()
_PARQUET, _WORKBOOKS, _ARRAYS = (".parquet", ".pq"), (".xlsx", ".xlsm"), (".npy", ".npz")
_GAPS_TO_PANDAS = ("None", "NA")  # of the words that it reads as NaN, those that can be levels
_FOREIGN = (
    *(".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".xml", ".html", ".pdf", ".tar"),
    *(".pkl", ".pickle", ".pt", ".safetensors", ".h5", ".hdf5", ".mat", ".feather", ".arrow"),
)


def read_table(
    path: str | os.PathLike[str],
    *,
    label: str | None = None,
    ignore: Sequence[str] = (),
    features: Sequence[str] | Sequence[Column] | None = None,
    options: ReadOptions = _DEFAULTS,
) -> Table:
    """Read delimited text, ARFF or libsvm (compressed or not), Parquet, .xlsx, .npy or .npz.

    Parameters
    ----------
    path
        The file. One with an unknown suffix is read as text.
    label
        The column, or the array of an .npz file, that holds the labels.
    ignore
        More columns to set aside.
    features
        A fitted model's columns, or their names if all are numbers. They are looked up in any
        order and read as those kinds, all other columns are set aside, and `label` and `ignore`
        need not exist. None finds the features.
    options
        What the file leaves ambiguous.

    Raises
    ------
    ValueError
        With one line that names the file, the place in it, and the option that settles it.
    OSError
        If the file can't be opened.
    """
    file = Path(path)
    if not file.is_fifo():
        file.open("rb").close()  # a missing or forbidden file is the same error in every format
    model = features and [Column(f, "number") if isinstance(f, str) else f for f in features]
    try:
        return _read(file, Request(label, ignore, model or None, options))
    except ValueError as error:
        raise ValueError(" ".join(f"{os.fspath(path)}: {error}".splitlines())) from error


def _read(path: Path, request: Request) -> Table:
    options, suffix = request.options, path.suffix.lower()
    inner = Path(path.stem).suffix.lower() if suffix in OPENERS else suffix
    if inner in _FOREIGN:
        raise ValueError(f"{inner} files aren't read: save it as .csv, .xlsx, .parquet or .npy")
    if suffix in _ARRAYS:
        return select_from_matrix(read_arrays(path, request.label, options), request)
    if suffix in _PARQUET:
        from neurolcs.data.formats.parquet import open_parquet

        with open_parquet(path) as body:
            return select_from_grid(body, request)
    if suffix in _WORKBOOKS:
        from neurolcs.data.formats.workbooks import read_workbook

        percentages = any(column.form == "percent" for column in request.features)
        separator, (columns, notes) = None, read_workbook(path, options, percentages)
    elif inner in _PARQUET + _WORKBOOKS + _ARRAYS:
        raise ValueError(f"only text is read compressed: unpack it to {path.stem}")
    else:
        text, notes = read_text(path, options)
        if inner in libsvm.SUFFIXES or (not options.separator and libsvm.is_libsvm(text.start)):
            matrix = libsvm.read_libsvm(
                str(text), request.label, request.features, options.first_index
            )
            return select_from_matrix(matrix, request)
        if inner == ".arff" or arff.is_arff(text.start):
            found = arff.read_arff(str(text))
            found.notes += notes
            if isinstance(found, FileMatrix):
                return select_from_matrix(found, request)
            return select_from_grid(found, request)
        columns, separator = split_delimited(text, options)
        del text
    body = find_body(columns, options, request.mentioned, request.feature_names)
    body.notes, body.semicolons = notes + body.notes, separator == ";"
    table = select_from_grid(body, request)
    return table if request.features else _with_lost_levels(table)


def _with_lost_levels(table: Table) -> Table:
    """Mark the levels that pandas would lose, so that its frame of the file gets the same codes."""
    marked = {}
    for j, column in enumerate(table.features):
        lost = [place for place, level in enumerate(column.levels) if level in _GAPS_TO_PANDAS]
        if len(lost) == 1 and not np.isnan(table.values[:, j]).any():
            marked[column.name] = replace(column, lost_level=lost[0])
    return replace(table, columns=[marked.get(column.name, column) for column in table.columns])
