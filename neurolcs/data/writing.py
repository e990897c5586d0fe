"""Writing codes beside the columns that were set aside."""

import bz2
import csv
import gzip
import lzma
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from numpy.typing import NDArray

from neurolcs.data.names import unique
from neurolcs.data.numerals import ANY_NUMBER, Cells, is_text, matches
from neurolcs.data.table import Table
from neurolcs.files import replacing

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_TEXT_CELLS, _PARQUET_CELLS = 2**18, 2**22  # written at once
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
    with replacing(path) as partial, partial.open("wb") as file:
        if suffix == ".npy":
            np.save(file, codes, allow_pickle=False)
            return
        columns = {name: pa.array(column) for name, column in table.aside.items()}
        titles = [*columns, *unique(names, columns)]

        def chunks(n_cells: int) -> Iterator[pa.Table]:
            step = max(1, n_cells // len(titles))
            for start in range(0, len(codes), step):
                rows = slice(start, start + step)
                yield pa.table([*(c[rows] for c in columns.values()), *codes[rows].T], titles)

        if suffix == ".parquet":
            with pyarrow.parquet.ParquetWriter(file, next(chunks(1)).schema) as writer:
                for chunk in chunks(_PARQUET_CELLS):
                    writer.write_table(chunk)
            return
        # The csv module quotes a lone carriage return only from Python 3.13 on.
        returns = "\r" in "".join(titles) or any(map(_has_return, chunks(_TEXT_CELLS)))
        with ExitStack() as stack:
            stream = _compressing(file, Path(path), stack)
            _write_text(stream, titles, chunks(_TEXT_CELLS), _SEPARATORS[suffix], returns)


def _compressing(file: Any, path: Path, stack: ExitStack) -> Any:
    """A stream into `file` that compresses as the suffix of `path` asks, until `stack` closes."""
    match path.suffix.lower():
        case ".gz":
            return stack.enter_context(gzip.GzipFile(path.stem, "wb", 6, file, mtime=0))
        case ".bz2":
            return stack.enter_context(bz2.BZ2File(file, "wb"))
        case ".xz":
            return stack.enter_context(lzma.LZMAFile(file, "wb"))
        case ".zip":
            archive = stack.enter_context(zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED))
            return stack.enter_context(archive.open(path.stem, "w", force_zip64=True))
    return file


def _write_text(
    stream: Any, titles: list[str], chunks: Iterator[pa.Table], separator: str, quote_all: bool
) -> None:
    header = unique([escape_formula(name) for name in titles])
    for number, chunk in enumerate(chunks):
        frame = pd.DataFrame(dict(zip(header, map(_as_text, chunk.columns), strict=True)))
        frame.to_csv(
            stream,
            mode="wb",
            sep=separator,
            header=number == 0,
            index=False,
            lineterminator="\n",
            quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL,
        )


def _has_return(chunk: pa.Table) -> bool:
    """Whether a cell holds a carriage return. Any type but text spells it out as \\r."""
    return any(matches(cells, r"(?s).*\r.*").any() for cells in chunk.columns if is_text(cells))


def _as_text(column: Cells) -> pd.Series:
    if pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64()):
        text = column.cast(pa.large_string())
    else:
        cells = [None if cell is None else escape_formula(str(cell)) for cell in column.to_pylist()]
        text = pa.array(cells, pa.large_string())
    return pd.Series(pd.arrays.ArrowExtensionArray(text.fill_null("")))
