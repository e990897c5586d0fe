"""Writing codes beside the columns that were set aside."""

import csv
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from neurolcs.data.names import unique
from neurolcs.data.numerals import ANY_NUMBER
from neurolcs.data.table import Table
from neurolcs.files import replacing

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_FORMULA = re.compile(rf"(?!\s*(?:{ANY_NUMBER}|-+|\+)\s*\Z)\s*[-=+@＝＋－＠]")


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run. Numbers are left alone."""
    return f"'{text}" if _FORMULA.match(text) else text


def output_format(path: str | os.PathLike[str]) -> str:
    """The suffix that decides how `path` is written. Call it early, to refuse before any work."""
    file = Path(path)
    compressed = file.suffix.lower() in _COMPRESSED
    suffix = (Path(file.stem) if compressed else file).suffix.lower()
    if suffix not in _SEPARATORS and (compressed or suffix not in (".parquet", ".npy")):
        raise ValueError(
            f"{os.fspath(path)}: --out must end in .parquet, .npy, .csv or .tsv, "
            f"and only the last two may add {', '.join(_COMPRESSED)}"
        )
    return suffix


def write_codes(
    path: str | os.PathLike[str], table: Table, codes: NDArray[Any], names: Sequence[str]
) -> None:
    """Write one row for each row of `table`: the columns set aside, and then the codes.

    The file appears whole or not at all.

    Parameters
    ----------
    path
        A .csv or .tsv file (compressed or not), .parquet, or .npy for the codes alone.
    table
        What was read.
    codes : (n, k) array
        One row for each of the table's.
    names
        The k names of the codes. One that a column already has gets .1, .2, ... added.
    """
    suffix = output_format(path)
    if codes.shape != (expected := (len(table.aside), len(names))):
        raise ValueError(f"{os.fspath(path)}: codes of shape {codes.shape}, expected {expected}")
    with replacing(path) as partial:
        if suffix == ".npy":
            with partial.open("wb") as file:
                np.save(file, codes, allow_pickle=False)
            return
        columns = {name: pa.array(column) for name, column in table.aside.items()}
        columns |= dict(zip(unique(names, columns), map(pa.array, codes.T), strict=True))
        if suffix == ".parquet":
            from pyarrow import parquet

            with partial.open("wb") as file:
                parquet.write_table(pa.table(columns), file)
        else:
            _write_text(partial, Path(path), columns, _SEPARATORS[suffix])


def _write_text(partial: Path, path: Path, columns: dict[str, pa.Array], separator: str) -> None:
    header = unique([escape_formula(name) for name in columns])
    texts = [_as_text(column) for column in columns.values()]
    # The csv module quotes a lone carriage return only from Python 3.13 on.
    returns = "\r" in "".join(header) or any(text.str.contains("\r").any() for text in texts)
    compression: Any = {
        ".gz": {"method": "gzip", "mtime": 0, "compresslevel": 6, "filename": path.stem},
        ".bz2": "bz2",
        ".xz": "xz",
        ".zip": {"method": "zip", "archive_name": path.stem},
    }.get(path.suffix.lower())
    with partial.open("wb") as file:
        pd.DataFrame(dict(zip(header, texts, strict=True))).to_csv(
            file,
            sep=separator,
            index=False,
            lineterminator="\n",
            quoting=csv.QUOTE_ALL if returns else csv.QUOTE_MINIMAL,
            compression=compression,
        )


def _as_text(column: pa.Array) -> pd.Series:
    if pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64()):
        text = column.cast(pa.large_string())
    else:
        cells = [None if cell is None else escape_formula(str(cell)) for cell in column.to_pylist()]
        text = pa.array(cells, pa.large_string())
    return pd.Series(pd.arrays.ArrowExtensionArray(text.fill_null("")))
