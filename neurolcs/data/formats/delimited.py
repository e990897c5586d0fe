"""Delimited text as columns of cells, with nothing yet taken for a header or a number."""

import bz2
import csv
import gzip
import io
import logging
import lzma
import os
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from neurolcs.data import amounts, limits
from neurolcs.data.numerals import ANY_NUMBER, Cells, matches, trimmed
from neurolcs.data.options import ReadOptions

_ENCODINGS = ["utf-8", "windows-1252"]  # for a file with no byte-order mark, in this order
_SEPARATORS = "\t;|, "  # a tie goes to the first
_MEMORY_PER_BYTE = 6
_MAX_CELL_LENGTH = 2**27
_START_BYTES = 2**21  # enough to tell the format by
_CACHED_BYTES = 2**18  # a block of this size is searched within the processor's cache
_HEAD_LINES, _HEAD_LENGTH, _MAX_HEAD_LENGTH = 200, 2**19, 2**22  # that show the separator

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # its warning is our error


class Text:
    """A file's text as UTF-8. Most of a regular table never becomes a Python string.

    The memory is Arrow's own, because its threads abort the process if they release Python's
    while it is exiting.
    """

    def __init__(self, utf8: pa.Buffer) -> None:
        self.utf8 = utf8

    def __str__(self) -> str:
        return str(self.utf8, "utf-8")

    @cached_property
    def start(self) -> str:
        """As much as it takes to tell the format."""
        return str(self.utf8[:_START_BYTES], "utf-8", "ignore")

    def head(self) -> list[str]:
        """The first lines, with their ends."""
        lines: list[str] = []
        length = 0
        with io.TextIOWrapper(pa.BufferReader(self.utf8), "utf-8", newline="") as stream:
            while len(lines) < _HEAD_LINES and length <= _HEAD_LENGTH:
                if not (line := stream.readline(_MAX_HEAD_LENGTH - length)):
                    break
                lines.append(line)
                length += len(line)
        return lines

    def holds(self, part: str) -> bool:
        """Whether `part` occurs in it."""
        wanted, view = part.encode(), memoryview(self.utf8)
        starts = range(0, len(view), _CACHED_BYTES)
        return any(wanted in bytes(view[i : i + _CACHED_BYTES + len(wanted)]) for i in starts)

    def count_lines(self) -> int:
        """How many lines there are, a few empty ones at the end apart."""
        data = np.frombuffer(self.utf8, np.uint8)
        ending = data[-99:].tobytes()
        data = data[: len(data) - len(ending) + len(ending.rstrip(b"\r\n"))]
        blocks = (data[i : i + _CACHED_BYTES] for i in range(0, len(data), _CACHED_BYTES))
        return 1 + sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)


def read_text(path: Path, options: ReadOptions) -> tuple[Text, list[str]]:
    """Return a file's text, unpacked and decoded, and notes on how it was read."""
    data = _unpack(path)
    codes = np.frombuffer(data, np.uint8)
    if not options.encoding and codes.max(initial=0) < 128 and codes[:1000].all():
        return Text(data), []  # ASCII is UTF-8 already
    text, notes = _decode(data.to_pybytes(), options.encoding)
    return Text(pa.scalar(text, pa.large_string()).as_buffer()), notes


def split_delimited(text: Text, options: ReadOptions) -> tuple[list[Cells], str]:
    """Return a file's columns and its separator.

    Row i of each column is row i + 1 of the file. A cell is null where its row ended early.
    """
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_LENGTH))
    head = text.head()
    separator = options.separator or _find_separator(head)
    columns = _split_regular(text, head, separator) or columns_of(_rows(str(text), separator))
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


def _unpack(path: Path) -> pa.Buffer:
    suffix = path.suffix.lower()
    if suffix not in OPENERS:
        _require_text_fits(size := path.stat().st_size)
        if size and path.is_file():
            # A map spares a copy. Pipes, and files on some mounts, can't have one.
            with suppress(OSError), pa.memory_map(os.fsencode(path.absolute())) as file:
                return file.read_buffer()
        return pa.scalar(path.read_bytes(), pa.large_binary()).as_buffer()
    unpacked = pa.BufferOutputStream()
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
    from bs4.dammit import UnicodeDammit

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
    candidates = [mark for mark in _SEPARATORS if any(mark in line for line in lines)]
    if candidates == [","]:
        return ","
    scores = {}
    for separator in candidates:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        even = len({len(row) for row in rows[: len(rows) // 2 + 1]}) == 1
        rows = rows[len(rows) // 2 :]  # titles and headers are in the upper half
        counts = Counter(len(row) for row in rows)
        width = max(counts, key=lambda length: (counts[length], length), default=0)
        if width > 1:
            cells = [cell for row in rows if len(row) == width for cell in row]
            cells = trimmed(pa.array(cells, pa.string()))
            numbers = matches(cells, ANY_NUMBER) | amounts.are_amounts(cells)
            score = float(np.asarray(pc.utf8_length(cells))[numbers].sum())
            # Spaces also occur inside text, so beside text they are the last resort.
            last_resort = separator == " " and not numbers.all()
            if not last_resort:
                scores[separator] = (even and score > 0, max(score, 0.75 * even))
            elif even or score:
                scores[separator] = (False, min(score, 0.5))
    return max(scores, key=lambda separator: scores[separator], default=",")


def _split_regular(text: Text, head: list[str], separator: str) -> list[Cells] | None:
    """Split with Arrow, which is fast, if each line is one row and all are of one length."""
    has_quotes = text.holds('"')
    if separator == " " or not head or (has_quotes and text.holds(f'{separator} "')):
        return None
    width = len(next(csv.reader(head, delimiter=separator)))
    if width < 2:
        return None
    limits.require_shape(n_lines := text.count_lines(), width)
    names = [str(j) for j in range(width)]
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.utf8),
            pyarrow.csv.ReadOptions(
                column_names=names,
                block_size=min(2**20 + 2**14 * width, 2**28),
                use_threads=False,  # which would take half as much work again
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes),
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
