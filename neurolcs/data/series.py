"""A pandas column as Arrow's cells, and numeric forms as the values that the column had."""

import datetime
import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from neurolcs.data import amounts, dates, levels, limits
from neurolcs.data.cells import Source
from neurolcs.data.columns import Column
from neurolcs.data.numerals import Cells, Mask, is_measure, matches

# The values that had to become text to share a column with other text, by that text.
OwnValues: TypeAlias = dict[str, levels.Level]

_TIMES = ("date", "datetime", "time", "timedelta")
_NULLABLE = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
_DESCRIPTION = b"neurolcs.frame"


def to_cells(column: pd.Series) -> tuple[Cells, OwnValues]:
    """A column in the nearest Arrow type. Objects of several types become text."""
    dtype = column.dtype
    if isinstance(dtype, pd.SparseDtype):
        return to_cells(column.sparse.to_dense())
    if isinstance(dtype, pd.PeriodDtype):
        return to_cells(column.dt.to_timestamp())
    if isinstance(dtype, pd.CategoricalDtype):
        found, own = _from_objects(dtype.categories.to_numpy(object), keep_times=False)
        codes = column.cat.codes.to_numpy()
        places = pa.array(codes, mask=codes < 0)
        return pa.DictionaryArray.from_arrays(places, found, ordered=bool(dtype.ordered)), own
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: column {str(column.name)!r} holds it")
    if dtype == np.dtype(object) or isinstance(dtype, pd.IntervalDtype) or dtype.kind == "S":
        return _from_objects(column.to_numpy(object), keep_times=True)
    if isinstance(dtype, np.dtype) and (not dtype.isnative or dtype.itemsize > 8):
        column = column.astype(np.float64)
    cells = pa.array(column, from_pandas=True)
    return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells, {}


def _from_objects(values: NDArray[np.object_], keep_times: bool) -> tuple[Cells, OwnValues]:
    values = values.copy()
    values[pd.isna(values)] = None
    held = pd.api.types.infer_dtype(values)
    if held == "period" and keep_times:
        return to_cells(pd.Series(pd.PeriodIndex(values)))
    if held in _TIMES and keep_times:
        is_day = held == "date" and not any(isinstance(v, datetime.datetime) for v in values)
        return pa.array(pd.to_datetime(values) if held == "date" and not is_day else values), {}
    if held in ("empty", "string", "boolean"):
        return pa.array(values, pa.bool_() if held == "boolean" else pa.large_string()), {}
    if any(isinstance(value, list | dict | set | np.ndarray) for value in values):
        return pa.array([None if v is None else [str(v)] for v in values]), {}  # no single values
    plain = [None if value is None else levels.as_level(value) for value in values]
    types = set(map(type, plain)) - {type(None)}
    if types <= {int, float} and all(abs(v) < 2**53 for v in plain if isinstance(v, int)):
        return pa.array(plain), {}
    own = {str(value): value for value in plain if value is not None and type(value) is not str}
    return pa.array([None if v is None else str(v) for v in plain], pa.large_string()), own


def joined(parts: Sequence[Cells], kind: pa.DataType | None = None) -> Cells:
    """One column from pieces of it, in the type `kind`, which by default is their `common_type`."""
    if kind is None:
        kind = common_type([part.type for part in filled_parts(parts)])
    chunks: list[pa.Array] = []
    for part in parts:
        # Nested values are never a feature, so they needn't be kept.
        if part.type != kind and (part.null_count == len(part) or pa.types.is_nested(kind)):
            part = pa.nulls(len(part), kind)
        part = part if part.type == kind else part.cast(kind, safe=False)
        chunks += getattr(part, "chunks", [part])
    return pa.chunked_array(chunks, kind)


def filled_parts(parts: Sequence[Cells]) -> Sequence[Cells]:
    """The pieces that have a say in their column's type: those with values, or else the first."""
    return [part for part in parts if part.null_count < len(part)] or parts[:1]


def common_type(types: Sequence[pa.DataType]) -> pa.DataType:
    """The type that holds the values of all these `types`, which is text if no other does."""
    if any(map(pa.types.is_nested, types)):
        return pa.list_(pa.string())
    if len(set(types)) == 1:
        return types[0]
    if all(map(pa.types.is_dictionary, types)):
        values = common_type([kind.value_type for kind in types])
        return pa.dictionary(pa.int32(), values, all(kind.ordered for kind in types))
    if all(map(pa.types.is_timestamp, types)):
        return pa.timestamp("us", types[0].tz)
    if all(map(pa.types.is_duration, types)):
        return pa.duration("us")
    if all(map(is_measure, types)):
        return pa.int64() if all(map(pa.types.is_integer, types)) else pa.float64()
    return pa.large_string()


def restored(values: NDArray[Any], column: Column) -> Any:
    """An array of what these numeric forms stand for. NaN and -1 are missing."""
    if column.kind == "date":
        return dates.to_stamps(values, column.zone, column.resolution)
    if column.form == "duration":
        return pd.to_timedelta(np.round(values.astype(np.float64), 6), unit="s").as_unit("us")
    if column.kind == "number":
        return values
    places = np.round(values)
    if column.kind == "flag":
        places = np.where(values == levels.UNSEEN, np.nan, np.clip(places, 0, 1))
    codes = np.where((places >= 0) & (places < len(column.levels)), places, -1).astype(np.intp)
    found = pd.Index(list(column.levels))
    if column.categorical:
        return pd.Categorical.from_codes(codes, found, ordered=column.ordered)
    if (codes < 0).any() and found.dtype.kind in "biu":  # which can't hold a gap
        return pd.array(found.tolist()).take(codes, allow_fill=True)
    return pd.Series(found.array.take(codes, allow_fill=True), dtype=found.dtype)


def filled(
    cells: pd.Series, source: Source, gaps: Mask, values: NDArray[Any], column: Column
) -> pd.Series:
    """`cells` with the numeric forms `values` in its `gaps`, written as its other cells are."""
    dtype = cells.dtype
    if isinstance(dtype, pd.SparseDtype):
        dense = filled(cells.sparse.to_dense(), source, gaps, values, column)
        return dense.astype(pd.SparseDtype(dense.dtype, dtype.fill_value))
    fills = pd.Series(restored(values, column))
    gaps, known = gaps.copy(), fills.notna().to_numpy()
    gaps[gaps.copy()], fills, values = known, fills[known], values[known]
    if column.levels:
        fills = _as_spelled(cells, source, np.clip(np.round(values), 0, None), column)
    elif (text := _as_text(cells, source, values, column)) is not None:
        fills = pd.Series(text, dtype=object)
    elif column.kind == "date":
        fills = _as_dates(cells, source, fills, column)
    elif column.form == "duration" and dtype.kind != "m":
        fills = pd.Series(values) if dtype.kind in "iuf" and cells.notna().any() else fills
    elif source.cells.type == pa.bool_():
        fills = fills >= 0.5
    elif dtype.kind in "iu":
        fills = fills.round()
    elif pd.api.types.infer_dtype(cells) == "decimal":
        like = cells.dropna().iloc[0]
        fills = fills.map(lambda value: Decimal(str(value)).quantize(like))
    if isinstance(dtype, pd.CategoricalDtype):
        cells = cells.cat.add_categories([v for v in fills.unique() if v not in dtype.categories])
    # Of these types, the first that holds the fills: its own, a wider one, and any object.
    for kind in (cells.dtype, *(["Int64"] * (dtype.kind in "iu")), object):
        if (converted := _converted(fills, kind)) is not None:
            result = cells.astype(kind).copy()
            result.iloc[np.flatnonzero(gaps)] = converted.array
            break
    return result


def _converted(fills: pd.Series, dtype: Any) -> pd.Series | None:
    """`fills` in that type, or None if it would make something else of them."""
    dtype = pd.api.types.pandas_dtype(dtype)
    held = pd.api.types.infer_dtype(fills)
    if dtype.kind in "iuf" and held not in ("integer", "floating", "mixed-integer-float", "empty"):
        return None
    try:
        converted = fills.astype(dtype)
    except (TypeError, ValueError, OverflowError):
        return None
    is_cut = dtype.kind in "iu" and (converted.to_numpy(float) != fills.to_numpy(float)).any()
    return None if is_cut else converted


def _as_spelled(
    cells: pd.Series, source: Source, places: NDArray[Any], column: Column
) -> pd.Series:
    """Levels as this column has them, such as 3 for "3", or else as the model has."""
    spelled: dict[int, Any] = dict(enumerate(column.levels))
    found = source.read_as(column).values
    known, first_rows = np.unique(np.nan_to_num(found, nan=levels.UNSEEN), return_index=True)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        for value in cells.cat.categories:
            if (place := column.finder.place(levels.as_level(value))) >= 0:
                spelled[int(place)] = value
    elif source.is_number and known.max() >= 0:
        numbers = pd.to_numeric(pd.Series(column.levels, dtype=object), errors="coerce")
        spelled |= numbers.dropna().to_dict()
    spelled |= zip(known.astype(int).tolist(), cells.iloc[first_rows], strict=True)
    last = len(column.levels) - 1
    return pd.Series([spelled[min(int(place), last)] for place in places], dtype=object)


def _as_text(
    cells: pd.Series, source: Source, values: NDArray[Any], column: Column
) -> list[str] | None:
    """Numbers or dates as text, if that is what the column holds or held in the model's data."""
    seen = (
        source.texts.filter(pa.array(source.present))
        if source.is_text
        else pa.array([], pa.string())
    )
    is_typed = source.is_date or source.is_duration or (source.is_number and cells.notna().any())
    if is_typed or (source.is_text and cells.dtype == object and _are_objects(cells, column)):
        return None
    column = source.read_as(column).column
    if column.kind == "date":
        stamps = dates.to_stamps(values, column.zone, column.resolution)
        format = column.date_format or "%Y-%m-%d %H:%M:%S" * isinstance(cells.dtype, pd.StringDtype)
        return stamps.strftime(format).tolist() if format else None
    if column.form == "duration" and len(seen):
        return amounts.as_durations(values.tolist(), not matches(seen, r"\d+:\d+").all())
    if column.form in ("percent", "money"):
        written = seen.filter(pa.array(matches(seen, amounts.AMOUNT))).to_pylist()
        usual = (
            "0.0%" if column.form == "percent" else f"{column.currency}0{column.decimal or '.'}00"
        )
        examples = [text for text in written if any(map(str.isdigit, text))] or [usual]
        return amounts.written_like(examples, values.tolist(), column.decimal or ".")
    if len(seen) or isinstance(cells.dtype, pd.StringDtype):
        return [f"{value:.15g}".replace(".", column.decimal or ".") for value in values]
    return None


def _are_objects(cells: pd.Series, column: Column) -> bool:
    """Whether a column of objects has plain numbers among its text, so that more will fit in."""
    return column.is_plain_number and pd.api.types.infer_dtype(cells).startswith("mixed")


def _as_dates(cells: pd.Series, source: Source, stamps: pd.Series, column: Column) -> pd.Series:
    """Timestamps in the type of date that the column has."""
    if source.is_number and cells.notna().any():
        return stamps.dt.strftime(source.read_as(column).column.date_format).astype(np.int64)
    if zone := getattr(source.cells.type, "tz", None):
        return (stamps if column.zone else stamps.dt.tz_localize("UTC")).dt.tz_convert(zone)
    stamps = stamps.dt.tz_localize(None) if source.is_date else stamps
    if pd.api.types.infer_dtype(cells) == "period":
        return stamps.dt.to_period(pd.PeriodIndex(cells.dropna()).freq)
    return stamps.dt.date if pa.types.is_date(source.cells.type) else stamps


def to_bytes(frame: pd.DataFrame) -> bytes:
    """A frame's columns as Arrow's IPC stream. Its index is left out, and nothing is pickled."""
    parts, described = {}, []
    for j, label in enumerate(frame.columns.tolist()):
        column = frame.iloc[:, j]
        parts[str(j)], own = to_cells(column)
        dtype = str(column.dtype) if isinstance(column.array, _NULLABLE) else ""
        described.append({"label": levels.as_level(label), "own": own, "dtype": dtype})
    table = pa.table(parts, metadata={_DESCRIPTION: json.dumps(described)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def from_bytes(data: bytes) -> pd.DataFrame:
    """The frame that `to_bytes` wrote."""
    with limits.opening("a saved frame"):
        table = pa.ipc.open_stream(data).read_all()
        table.validate(full=True)
        described = json.loads(table.schema.metadata[_DESCRIPTION])
        parts = {}
        for j, (cells, column) in enumerate(zip(table.columns, described, strict=True)):
            part, own = cells.to_pandas(integer_object_nulls=True), column["own"]
            if own and isinstance(part.dtype, pd.CategoricalDtype):
                part = part.cat.rename_categories([own.get(v, v) for v in part.cat.categories])
            elif own:
                part = pd.Series([own.get(v, v) for v in cells.to_pylist()], dtype=object)
            parts[j] = part.astype(column["dtype"]) if column["dtype"] else part
        return pd.DataFrame(parts).set_axis([column["label"] for column in described], axis=1)
