"""Reading a user's table, whatever its format."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from neurolcs.data import limits
from neurolcs.data.arrays import read_arrays
from neurolcs.data.delimited import OPENERS, read_delimited
from neurolcs.data.grids import Body, find_body
from neurolcs.data.options import ReadOptions
from neurolcs.data.selection import select
from neurolcs.data.table import Table

__all__ = ["ReadOptions", "Table", "read_table"]

_DEFAULTS = ReadOptions()
_PARQUET, _WORKBOOKS, _ARRAYS = (".parquet", ".pq"), (".xlsx", ".xlsm"), (".npy", ".npz")
_FOREIGN = (
    *(".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".xml", ".html", ".pdf", ".tar"),
    *(".pkl", ".pickle", ".pt", ".safetensors", ".h5", ".hdf5", ".mat", ".feather", ".arrow"),
)


def read_table(
    path: str | os.PathLike[str],
    *,
    label: str | None = None,
    ignore: Sequence[str] = (),
    features: Sequence[str] | None = None,
    options: ReadOptions = _DEFAULTS,
) -> Table:
    """Read delimited text (compressed or not), Parquet, .xlsx, .npy or .npz, by suffix.

    Parameters
    ----------
    path
        The file. One with an unknown suffix is read as delimited text.
    label
        The column, or the array of an .npz file, that holds the labels.
    ignore
        More columns to set aside.
    features
        A fitted model's column names. They are looked up in any order, all other columns are
        set aside, and `label` and `ignore` need not exist. None finds the features.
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
    try:
        if file.suffix.lower() in _ARRAYS:
            return read_arrays(file, label, ignore, features, options)
        mentioned = [*([label] if label else []), *ignore, *(options.keep or ())]
        body = _read_body(file, options, mentioned, features)
        return select(body, label, ignore, features, options)
    except ValueError as error:
        raise ValueError(" ".join(f"{os.fspath(path)}: {error}".splitlines())) from error


def _read_body(
    path: Path, options: ReadOptions, mentioned: list[str], features: Sequence[str] | None
) -> Body:
    suffix = path.suffix.lower()
    if suffix in _PARQUET:
        return _read_parquet(path)
    inner = Path(path.stem).suffix.lower() if suffix in OPENERS else suffix
    if inner in _FOREIGN:
        raise ValueError(f"{inner} files aren't read: save it as .csv, .xlsx, .parquet or .npy")
    if suffix in _WORKBOOKS:
        from neurolcs.data.workbooks import read_workbook

        separator, (columns, notes) = None, read_workbook(path, options)
    elif inner in _PARQUET + _WORKBOOKS + _ARRAYS:
        raise ValueError(f"only text is read compressed: unpack it to {path.stem}")
    else:
        columns, separator, notes = read_delimited(path, options)
    body = find_body(columns, options, mentioned, features)
    body.notes, body.semicolons = notes + body.notes, separator == ";"
    return body


def _read_parquet(path: Path) -> Body:
    import pyarrow.parquet

    with pa.OSFile(os.fspath(path)) as stream:  # a Python file can abort Arrow's threads at exit
        with limits.opening("Parquet"):
            file = pyarrow.parquet.ParquetFile(stream)
        limits.require_shape(file.metadata.num_rows, file.metadata.num_columns)
        with limits.opening("Parquet"):
            table = file.read()
            table.validate(full=True)
            from_pandas = table.schema.pandas_metadata or {}
            types = {c["field_name"]: c["numpy_type"] for c in from_pandas.get("columns", [])}
            pairs = zip(table.column_names, table.columns, strict=True)
            columns = [_plain(column, types.get(name, "")) for name, column in pairs]
    index = from_pandas.get("index_columns", [])
    if not len(table):
        raise ValueError("it has no rows of data")
    titles = [name.strip() for name in table.column_names]
    return Body(titles, columns, np.arange(len(table)), np.zeros(len(table), bool), index=index)


def _plain(column: pa.ChunkedArray, pandas_type: str) -> pa.ChunkedArray:
    if pandas_type.startswith("period"):  # stored as integers, which would pass for a feature
        ordinals = np.asarray(column.cast(pa.int64()).fill_null(pd.NaT.value))
        periods = pd.arrays.PeriodArray(ordinals, dtype=pandas_type)
        return pa.chunked_array([periods.to_timestamp().to_numpy()])
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column
