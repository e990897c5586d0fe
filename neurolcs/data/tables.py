"""Reading a user's table, whatever its format."""

import os
from collections.abc import Sequence
from pathlib import Path

from neurolcs.data.arrays import read_arrays
from neurolcs.data.delimited import OPENERS, read_delimited
from neurolcs.data.grids import Body, find_body
from neurolcs.data.options import ReadOptions
from neurolcs.data.parquet import open_parquet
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
        if file.suffix.lower() in _PARQUET:
            with open_parquet(file) as body:
                return select(body, label, ignore, features, options)
        mentioned = [*([label] if label else []), *ignore, *(options.keep or ())]
        body = _read_body(file, options, mentioned, features)
        return select(body, label, ignore, features, options)
    except ValueError as error:
        raise ValueError(" ".join(f"{os.fspath(path)}: {error}".splitlines())) from error


def _read_body(
    path: Path, options: ReadOptions, mentioned: list[str], features: Sequence[str] | None
) -> Body:
    suffix = path.suffix.lower()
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
