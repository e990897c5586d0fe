"""Delimited text as columns of cells, with nothing yet taken for a header or a number."""

import bz2
import csv
import gzip
import io
import logging
import lzma
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from neurolcs.data import amounts, limits
from neurolcs.data.numerals import ANY_NUMBER, Cells, matches, trimmed
from neurolcs.data.options import ReadOptions

_ENCODINGS = ["utf-8", "windows-1252"]  # for a file with no byte-order mark, in this order
_SEPARATORS = "\t;|, "  # a tie goes to the first
_MEMORY_PER_BYTE = 6
_MAX_CELL_LENGTH = 2**27

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # its warning is our error


def read_text(path: Path, options: ReadOptions) -> tuple[str, list[str]]:
    """Return a file's text, unpacked and decoded, and notes on how it was read."""
    return _decode(_unpack(path), options.encoding)


def split_delimited(text: str, options: ReadOptions) -> tuple[list[Cells], str]:
    """Return a file's columns and its separator.

    Row i of each column is row i + 1 of the file. A cell is null where its row ended early.
    """
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_LENGTH))
    head = io.StringIO(text[: 2**22], newline="").readlines(2**19)[:200]
    separator = options.separator or _find_separator(head)
    columns = _split_regular(text, head, separator) or columns_of(_rows(text, separator))
    return columns, separator


def columns_of(rows: Iterator[list[str]]) -> list[Cells]:
    """Turn rows of any lengths into columns, null where a row is too short."""
    kind = pa.large_list(pa.large_string())
    batches = [pa.array(batch, kind) for batch in iter(lambda: list(islice(rows, 500)), [])]
    table = pa.chunked_array(batches, kind).combine_chunks()
    offsets = np.asarray(table.offsets)
    lengths = np.diff(offsets)
    width = int(lengths.max(initial=0))
    limits.require_shape(len(table), width)
    return [table.values.take(pa.array(offsets[:-1] + j, mask=lengths <= j)) for j in range(width)]


def _open_zipped(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        names = [name for name in names if not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} files, so unpack the one to read")
        return archive.open(names[0])


OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zipped,
    ".zst": lambda path: pa.CompressedInputStream(path.open("rb"), "zstd"),
}


def _unpack(path: Path) -> bytes:
    suffix = path.suffix.lower()
    if suffix not in OPENERS:
        _require_text_fits(path.stat().st_size)
        return path.read_bytes()
    unpacked = io.BytesIO()
    with ExitStack() as stack:
        with limits.opening(suffix):
            stream = stack.enter_context(OPENERS[suffix](path))
        while True:
            with limits.opening(suffix):
                if not unpacked.write(stream.read(2**24)):
                    return unpacked.getvalue()
            _require_text_fits(unpacked.tell())


def _require_text_fits(n_bytes: int) -> None:
    limits.require_size(n_bytes, limits.MAX_TEXT_BYTES)
    limits.require_room(n_bytes * _MEMORY_PER_BYTE)


def _decode(data: bytes, encoding: str | None) -> tuple[str, list[str]]:
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff"), []
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"--encoding {encoding} doesn't read it: {error}") from None
    decoded = UnicodeDammit(data, user_encodings=_ENCODINGS)
    text, used = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    garbled = decoded.contains_replacement_characters or text[:1000].count("\0") > 8
    if text and (garbled or not used.startswith(("utf", *_ENCODINGS))):
        raise ValueError(
            "it isn't text in UTF-8, UTF-16 or Windows-1252: if it is text, name its --encoding"
        )
    return text, [] if used.startswith("utf") else [f"decoded as {used} (--encoding changes this)"]


def _find_separator(head: list[str]) -> str:
    """The separator that splits the top rows evenly, with the most characters in numbers."""
    lines = [line.strip("\r\n ") for line in head if line.strip()]
    scores = {}
    for separator in _SEPARATORS:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        even = len({len(row) for row in rows[: len(rows) // 2 + 1]}) == 1
        rows = rows[len(rows) // 2 :]  # titles and headers are in the upper half
        counts = Counter(len(row) for row in rows)
        width = max(counts, key=lambda length: (counts[length], length), default=0)
        if width > 1:
            cells = [cell for row in rows if len(row) == width for cell in row]
            cells = trimmed(pa.array(cells, pa.string()))
            numbers = cells.filter(
                pa.array(matches(cells, f"{ANY_NUMBER}|{amounts.AMOUNT}"))
            ).to_pylist()
            score = float(sum(map(len, numbers)))
            # Spaces also occur inside text, so beside text they are the last resort.
            last_resort = separator == " " and len(numbers) < len(cells)
            if not last_resort:
                scores[separator] = (even and score > 0, max(score, 0.75 * even))
            elif even or score:
                scores[separator] = (False, min(score, 0.5))
    return max(scores, key=lambda separator: scores[separator], default=",")


def _split_regular(text: str, head: list[str], separator: str) -> list[Cells] | None:
    """Split with Arrow, which is fast, if each line is one row and all are of one length."""
    if separator == " " or not head or ('"' in text and f'{separator} "' in text):
        return None
    width = len(next(csv.reader(head, delimiter=separator)))
    if width < 2:
        return None
    n_lines = (
        text.count("\n", 0, max(len(text) - 99, 0)) + text[-99:].rstrip("\r\n").count("\n") + 1
    )
    limits.require_shape(n_lines, width)
    # Arrow's threads abort the process if they release Python's memory while it is exiting.
    data = pa.scalar(text, pa.large_string()).as_buffer()
    names = [str(j) for j in range(width)]
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=min(2**20 + 2**14 * width, 2**28)
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
        if len(table) == n_lines:
            return list(table.columns)
    return None


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="").readlines()
    if separator == " ":
        lines = [line.strip().removeprefix("# ") + "\n" for line in lines]
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
    reader = csv.reader(lines, **dialect)
    number = start = 0
    try:
        for row in reader:
            if reader.line_num > start + 1:  # a line break in a cell, or a quote left open
                list(csv.reader(lines[start : reader.line_num], strict=True, **dialect))
            number, start = number + 1, reader.line_num
            yield row if len(row) > 1 or lines[start - 1].strip() else []
    except csv.Error:
        raise ValueError(f'row {number + 1} opens a quote (") that it never closes') from None
