"""A Parquet file's columns: all in memory, or for a large file, read as they are needed."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from neurolcs.data import limits, spool
from neurolcs.data.formats.grids import Body, Piece
from neurolcs.data.numerals import Cells, is_number

_COLUMNS_AT_ONCE = 64  # while it is being read, a column holds a few MB of pages
_BYTES_PER_ROW = 64  # of the one column that is being judged
_BUFFER_BYTES = 2**16


@contextmanager
def open_parquet(path: Path) -> Iterator[Body]:
    """The file's table, whose columns can be read until the block ends."""
    with open_columns(path) as stored:
        n_rows = stored.n_rows
        require_column_room(n_rows)
        large = limits.is_large(stored.n_bytes)
        columns: Sequence[Cells] = stored if large else stored.read_all()
        if n_rows <= 0 or not columns:
            raise ValueError("it has no rows of data")
        yield Body(
            stored.titles,
            columns,
            np.arange(n_rows),
            np.zeros(n_rows, bool),
            index=stored.index_names,
            stream=stored if large else None,
        )


@contextmanager
def open_columns(path: Path) -> Iterator["StoredColumns"]:
    """The file's columns, none of which is read yet."""
    with pa.OSFile(os.fspath(path)) as stream:  # a Python file can abort Arrow's threads at exit
        with limits.opening("Parquet"):
            file = pyarrow.parquet.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            stored = StoredColumns(file)
        limits.require_width(file.metadata.num_columns)
        yield stored


def require_column_room(n_rows: int) -> None:
    """Refuse a table of which memory can't hold one column."""
    limits.require_room(n_rows * _BYTES_PER_ROW)


class StoredColumns(Sequence[Cells]):
    """Columns that stay in the file. Each is read when it is asked for, and the last is kept."""

    def __init__(self, file: pyarrow.parquet.ParquetFile) -> None:
        self._file, schema = file, file.schema_arrow
        self.names: list[str] = schema.names
        self.titles = [name.strip() for name in self.names]
        metadata = file.metadata
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        self.n_rows: int = metadata.num_rows
        as_floats = 8 * self.n_rows * metadata.num_columns
        self.n_bytes: int = max(sum(group.total_byte_size for group in groups), as_floats)
        from_pandas = schema.pandas_metadata or {}
        self.index_names = from_pandas.get("index_columns", [])
        types = {c["field_name"]: _pandas_type(c) for c in from_pandas.get("columns", [])}
        self._pandas_types = [types.get(name, "") for name in self.names]
        self._namesakes: list[int] = []  # how many earlier columns have each one's name
        seen: Counter[str] = Counter()
        for name in self.names:
            self._namesakes.append(seen[name])
            seen[name] += 1
        self.empty = [
            _plain(pa.chunked_array([], kind), pandas_type)
            for kind, pandas_type in zip(schema.types, self._pandas_types, strict=True)
        ]
        self._last: dict[int, Cells] = {}

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, j: Any) -> Any:
        if j not in self._last:
            self._last = {}
            self._last = {j: self.read([j])[0]}
        return self._last[j]

    def read(self, chosen: Sequence[int]) -> list[Cells]:
        return self._read(self._names_of(chosen), chosen)

    def read_all(self) -> list[Cells]:
        return self._read(None, range(len(self)))

    def pieces(self, chosen: Sequence[int]) -> Iterator[Piece]:
        """The `chosen` columns as record batches, a row group and a few columns at a time."""
        first_row, metadata = 0, self._file.metadata
        for group in range(metadata.num_row_groups):
            for left in range(0, len(chosen), _COLUMNS_AT_ONCE):
                some, row = chosen[left : left + _COLUMNS_AT_ONCE], first_row
                names = self._names_of(some)
                size = max(1, spool.BLOCK_CELLS // len(some))
                with limits.opening("Parquet"):
                    for batch in self._file.iter_batches(size, [group], names, use_threads=False):
                        yield Piece(row, left, self._pick(pa.table(batch), some))
                        row += len(batch)
                _require_rows(row - first_row, metadata.row_group(group).num_rows)
            first_row += metadata.row_group(group).num_rows
        _require_rows(first_row, metadata.num_rows)

    def _names_of(self, chosen: Sequence[int]) -> list[str]:
        return list(dict.fromkeys(self.names[j] for j in chosen))

    def _read(self, names: list[str] | None, wanted: Sequence[int]) -> list[Cells]:
        with limits.opening("Parquet"):
            table = self._file.read(names, use_threads=names is None)
            columns = self._pick(table, wanted)
        _require_rows(len(table), self._file.metadata.num_rows)
        return columns

    def _pick(self, table: pa.Table, wanted: Sequence[int]) -> list[Cells]:
        table.validate(full=True)
        schema = table.schema
        places = [schema.get_all_field_indices(self.names[j])[self._namesakes[j]] for j in wanted]
        pairs = zip(places, wanted, strict=True)
        return [_plain(table.column(place), self._pandas_types[j]) for place, j in pairs]


def with_sorted_levels(values: pa.ChunkedArray, levels: pa.Array, ordered: bool) -> pa.ChunkedArray:
    """`values` as a categorical, whose `levels` are put in order."""
    places = pc.index_in(values, levels := levels.sort()).combine_chunks()
    return pa.chunked_array([pa.DictionaryArray.from_arrays(places, levels, ordered=ordered)])


def _require_rows(found: int, promised: int) -> None:
    if found != promised:
        raise ValueError(f"it is damaged: it holds {found:,} rows where it promises {promised:,}")


def _pandas_type(column: dict[str, Any]) -> str:
    if column["pandas_type"] != "categorical":
        return column["numpy_type"]
    return "ordered categorical" if column["metadata"]["ordered"] else "categorical"


def _plain(column: pa.ChunkedArray, pandas_type: str) -> pa.ChunkedArray:
    if pandas_type.startswith("period"):  # stored as integers, which would pass for a feature
        ordinals = np.asarray(column.cast(pa.int64()).fill_null(pd.NaT.value))
        periods = pd.arrays.PeriodArray(ordinals, dtype=pandas_type)
        return pa.chunked_array([periods.to_timestamp().to_numpy()])
    if pandas_type.endswith("categorical") and is_number(column):
        levels = pc.unique(column).drop_null()  # Parquet keeps only text as a dictionary
        return with_sorted_levels(column, levels, ordered=pandas_type.startswith("ordered"))
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column
