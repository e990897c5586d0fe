"""Writing codes beside the columns that were set aside."""

import bz2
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
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from neurolcs.data.names import unique
from neurolcs.data.numerals import ANY_NUMBER, Cells, containing, is_text, joined
from neurolcs.data.table import Table
from neurolcs.files import replacing

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_TEXT_CELLS, _PARQUET_CELLS = 2**18, 2**22  # written at once
_FORMULA = re.compile(rf"(?!\s*(?:{ANY_NUMBER}|-+|\+)\s*\Z)\s*[-=+@＝＋－＠]")
_SIGN_OF_FORMULA = "^[^0-9A-Za-z]*[-=+@＝＋－＠]"  # which Arrow can look for in a whole column
_DEFLATE_LEVEL = 1  # zlib's usual 6 takes several times as long, to save a tenth of the digits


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
            from pyarrow.parquet import ParquetWriter

            # Codes hardly repeat, so only the other columns are worth a dictionary.
            schema = next(chunks(1)).schema
            with ParquetWriter(file, schema, use_dictionary=list(columns)) as writer:
                for chunk in chunks(_PARQUET_CELLS):
                    writer.write_table(chunk)
            return
        with ExitStack() as stack:
            stream = _compressing(file, Path(path), stack)
            _write_text(stream, titles, chunks(_TEXT_CELLS), _SEPARATORS[suffix])


def _compressing(file: Any, path: Path, stack: ExitStack) -> Any:
    """A stream into `file` that compresses as the suffix of `path` asks, until `stack` closes."""
    match path.suffix.lower():
        case ".gz":
            return stack.enter_context(
                gzip.GzipFile(path.stem, "wb", _DEFLATE_LEVEL, file, mtime=0)
            )
        case ".bz2":
            return stack.enter_context(bz2.BZ2File(file, "wb"))
        case ".xz":
            return stack.enter_context(lzma.LZMAFile(file, "wb"))
        case ".zip":
            archive = zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=_DEFLATE_LEVEL)
            stack.enter_context(archive)
            return stack.enter_context(archive.open(path.stem, "w", force_zip64=True))
    return file


def _write_text(stream: Any, titles: list[str], chunks: Iterator[pa.Table], separator: str) -> None:
    """Arrow's own CSV writer is no use here, since it quotes either all text or none."""
    header = _quoted(pa.array(unique([*map(escape_formula, titles)]), pa.large_string()), separator)
    stream.write(f"{separator.join(header.to_pylist())}\n".encode())
    for chunk in chunks:
        rows = _side_by_side([*(_as_text(cells, separator) for cells in chunk.columns)], separator)
        lines = pa.LargeListArray.from_arrays([0, len(rows)], rows)
        stream.write(pc.binary_join(lines, _text("\n"))[0].as_buffer())
        stream.write(b"\n")


def _text(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def _side_by_side(parts: list[pa.Array | pa.Scalar], between: str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _text(between), null_handling="replace")


def _as_text(column: Cells, separator: str) -> pa.Array:
    """A column's cells as they stand in the file, null where they are empty."""
    if pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64()):
        return joined([column.cast(pa.large_string())])
    if is_text(column):
        return _quoted(_escaped(joined([column.cast(pa.large_string())])), separator)
    if pa.types.is_temporal(column.type) or pa.types.is_boolean(column.type):
        different = column.unique()  # each of which is spelled once
        return _spelled(different, separator).take(joined([pc.index_in(column, different)]))
    return _spelled(column, separator)


def _spelled(column: Cells, separator: str) -> pa.Array:
    cells = [None if cell is None else escape_formula(str(cell)) for cell in column.to_pylist()]
    return _quoted(pa.array(cells, pa.large_string()), separator)


def _escaped(cells: pa.Array) -> pa.Array:
    suspects = pc.match_substring_regex(cells, _SIGN_OF_FORMULA).fill_null(False)
    if not suspects.true_count:
        return cells
    escaped = [*map(escape_formula, cells.filter(suspects).to_pylist())]
    return pc.replace_with_mask(cells, suspects, pa.array(escaped, cells.type))


def _quoted(cells: pa.Array, separator: str) -> pa.Array:
    """Cells with quotes around those that hold a separator, a quote or a line's end."""
    marks = separator, '"', "\n", "\r"
    needy = pa.array(np.any([containing(cells, mark) for mark in marks], axis=0))
    if not needy.true_count:
        return cells
    inner = pc.replace_substring(cells.filter(needy), '"', '""')
    return pc.replace_with_mask(cells, needy, _side_by_side([_text('"'), inner, _text('"')], ""))
