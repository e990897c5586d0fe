"""Weka's ARFF files, read by the parser that scikit-learn keeps for OpenML."""

import io
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse

from neurolcs.data import limits, names
from neurolcs.data.formats.arrays import FileMatrix, as_csr
from neurolcs.data.formats.grids import Body
from neurolcs.data.numerals import Cells

_FLAGS = re.IGNORECASE | re.MULTILINE
_START = re.compile(r"(?:\s*%[^\r\n]*)*+\s*@relation\s", _FLAGS)
_DATA = re.compile(r"^[ \t]*@data\b.*\n?", _FLAGS)
_SPARSE_ROW = re.compile(r"^[ \t]*\{", _FLAGS)
_ATTRIBUTE = re.compile(
    r"""^[ \t]*@attribute\s+('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^\s{]+)[ \t]*(\{.*\}|\w+)(.*)""",
    _FLAGS,
)
_JAVA_FIELDS = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d"},
    **{"d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S"},
    **{"SSS": "%f", "EEE": "%a", "a": "%p", "Z": "%z", "XXX": "%z", "X": "%z"},
}


def is_arff(text: str) -> bool:
    """Whether `text` starts as an ARFF file does."""
    return bool(_START.match(text))


def read_arff(text: str) -> Body | FileMatrix:
    """The file's columns in their declared types, or a matrix if its rows are sparse."""
    from sklearn.externals import _arff

    text = io.StringIO(text, newline=None).read()  # any line ends become "\n"
    if not (data := _DATA.search(text)):
        raise ValueError("it can't be read as ARFF: it has no @data line")
    declared = _ATTRIBUTE.findall(text, 0, data.start())
    limits.require_width(len(declared))
    titles = [re.sub(r"\\(.)", r"\1", n[1:-1]) if n[0] in "'\"" else n for n, _, _ in declared]
    # The parser knows no dates, cuts "integer" values short, and trips over some quoted names.
    # So it gets the declarations in their plainest form, each on the line where it was.
    numbers = iter(range(len(declared)))
    header = _ATTRIBUTE.sub(
        lambda line: f"@attribute a{next(numbers)} {_plain_type(line[2])}", text[: data.end()]
    )
    header = re.sub(r"^[ \t]*@relation\b.*", "@relation r", header, flags=_FLAGS)
    header = _DATA.sub("@data\n", header)
    is_sparse = bool(_SPARSE_ROW.search(text, data.end()))
    with limits.opening("ARFF"):
        lines = (header + text[data.end() :]).split("\n")
        file = _arff.load(lines, True, _arff.LOD if is_sparse else _arff.DENSE)
    rows, types = file["data"], [kind for _, kind in file["attributes"]]
    if not rows:
        raise ValueError("it has no rows of data")

    def column(j: int, values: Any) -> Cells:
        if isinstance(types[j], list):
            levels = pa.array(types[j], pa.string()).fill_null("")
            return pa.DictionaryArray.from_arrays(pa.array(values, pa.int32()), levels)
        if declared[j][1].lower() == "date":
            return _dates(titles[j], values, declared[j][2])
        return pa.array(values, pa.string() if types[j] == "STRING" else pa.float64())

    if not is_sparse:
        columns = [column(j, values) for j, values in enumerate(zip(*rows, strict=True))]
        return Body(titles, columns, np.arange(len(rows)), np.zeros(len(rows), bool))
    # An attribute of 0 and 1 is its own numeric form. Other kinds can't be in a sparse matrix.
    numeric = [j for j, kind in enumerate(types) if kind in ("NUMERIC", ["0", "1"])]
    titles = names.unique(titles)
    others = {
        titles[j]: column(j, [row.get(j, None if kind == "STRING" else 0) for row in rows])
        for j, kind in enumerate(types)
        if kind not in ("NUMERIC", ["0", "1"])
    }
    return FileMatrix(_matrix(rows, numeric), others, titles=[titles[j] for j in numeric])


def _plain_type(kind: str) -> str:
    return {"date": "string", "integer": "numeric", "real": "numeric"}.get(kind.lower(), kind)


def _dates(title: str, values: Any, pattern: str) -> Cells:
    """Text as timestamps, by a declaration's Java pattern, which is ISO's if there is none."""
    pattern = re.sub(r"""^(["'])(.*)\1$""", r"\2", pattern.strip()).replace("\\'", "'")
    format = re.sub(
        r"'([^']*)'|([A-Za-z])\2*", lambda m: m[1] or _JAVA_FIELDS.get(m[0], m[0]), pattern
    )
    with limits.opening(f"ARFF with dates in {names.shown(title)}"):
        stamps = pd.to_datetime(list(values), format=format or "ISO8601", utc="%z" in format)
    return pa.array(stamps)


def _matrix(rows: list[dict[int, Any]], numeric: list[int]) -> scipy.sparse.csr_matrix:
    places = {j: place for place, j in enumerate(numeric)}
    cells = [
        (i, places[j], value)
        for i, row in enumerate(rows)
        for j, value in row.items()
        if j in places
    ]
    i, j, values = np.array(cells, dtype=float).reshape(-1, 3).T
    where = (i.astype(int), j.astype(int))
    return as_csr(scipy.sparse.coo_matrix((values, where), (len(rows), len(numeric))))
