"""Parsing a table's columns as numbers, and laying the chosen ones side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from neurolcs.data import spool
from neurolcs.data.grids import Body
from neurolcs.data.numerals import Parsed, is_number, is_text, parse

_CACHED_ROWS = 4096  # a block of this many rows is turned around within the processor's cache


class Numbers:
    """Each column of `body` as numbers. They are kept, unless the table is too large for that."""

    def __init__(self, body: Body, decimal: str | None, missing: Sequence[str]) -> None:
        self._body, self._decimal, self._missing = body, decimal, missing
        self._kept: dict[int, Parsed] = {}

    def __getitem__(self, j: int) -> Parsed | None:
        """Column `j`, or None if it is of a type that holds no numbers."""
        kind = self._body.kinds[j]
        return self._parse(j) if is_text(kind) or is_number(kind) else None

    def side_by_side(self, chosen: list[int]) -> NDArray[Any]:
        """(n, I), C-ordered: float32 if all the `chosen` columns are, and otherwise float64."""
        body = self._body
        single = all(body.kinds[j].type == pa.float32() for j in chosen)
        shape, dtype = (len(body.rows), len(chosen)), np.float32 if single else np.float64
        if body.stream is None:
            values = np.empty(shape, dtype)
            _fill(values, [self._parse(j).values for j in chosen])
            return values
        values = spool.matrix(*shape, dtype)
        for row, left, cells in body.stream.pieces(chosen):
            columns = [parse(part, self._decimal, self._missing).values for part in cells]
            _fill(values[row : row + len(columns[0]), left : left + len(columns)], columns)
        return values

    def _parse(self, j: int) -> Parsed:
        if j not in self._kept:
            if self._body.stream is not None:
                self._kept.clear()
            self._kept[j] = parse(self._body.columns[j], self._decimal, self._missing)
        return self._kept[j]


def _fill(values: NDArray[Any], columns: list[NDArray[np.float64]]) -> None:
    for start in range(0, len(values), _CACHED_ROWS):
        block = slice(start, start + _CACHED_ROWS)
        values[block] = np.array([column[block] for column in columns]).T
