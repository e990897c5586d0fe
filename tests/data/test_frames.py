"""Tables in memory: reading them, and giving their own values back."""

import datetime
import json
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from neurolcs.data import limits, spool
from neurolcs.data.columns import Column
from neurolcs.data.frames import (
    fill_gaps,
    frame_bytes,
    frame_from_bytes,
    is_frame,
    read_frame,
    read_frames,
    to_frame,
)
from neurolcs.data.tables import read_table

NAN = np.nan
DAY = 19753  # 2024-01-31
DAYS = ["2024-01-31", None, "2024-02-02"]
STAMPS = pd.to_datetime(DAYS)
SIZES = pd.CategoricalDtype(["small", "medium", "large"], ordered=True)


def objects(*values):
    return pd.Series(values, dtype=object)


# Each has a gap in the middle: its cells, kind and numeric forms, a fill, and the filled cell.
COLUMNS = {
    "floats": ([0.5, NAN, 2.0], "number", [0.5, 2], 1.25, 1.25),
    "nullable": (pd.array([5, None, 9], "Int64"), "number", [5, 9], 6.6, 7),
    "narrow": (pd.array([5, None, 9], "UInt8"), "number", [5, 9], 300.2, 300),
    "arrow": (pd.array([5, None, 9], "int64[pyarrow]"), "number", [5, 9], 6.6, 7),
    "sparse": (pd.arrays.SparseArray([0, NAN, 1.5], fill_value=0), "number", [0, 1.5], 2.5, 2.5),
    "objects": (objects(1.5, pd.NA, 2), "number", [1.5, 2], 1.75, 1.75),
    "numbers and text": (objects(1.5, "?", " 2"), "number", [1.5, 2], 1.75, 1.75),
    "commas": (["1,5", "n/a", "2"], "number", [1.5, 2], 1.75, "1,75"),
    "decimal": (
        objects(Decimal("0.10"), None, Decimal("2.70")),
        *("number", [0.1, 2.7], 1.234, Decimal("1.23")),
    ),
    "percent": (["12%", None, "7.5%"], "number", [12, 7.5], 9.26, "9.3%"),
    "dollars": (["$1,200.50", "", "($3.00)"], "number", [1200.5, -3], -7.5, "-$7.50"),
    "euros": (["5,10 €", None, "1.200,00 €"], "number", [5.1, 1200], 7.5, "7,50 €"),
    "duration": (
        pd.to_timedelta([60, None, 90], "s"),
        *("number", [60, 90], 75.0, pd.Timedelta(seconds=75)),
    ),
    "clock": (["01:30", None, "12:00"], "number", [5400, 43200], 7210, "02:00"),
    "bools": (pd.array([True, None, False], "boolean"), "flag", [1, 0], 0.8, True),
    "bool objects": (objects(True, None, False), "flag", [1, 0], 0.2, False),
    "yes": (["Yes", None, "No"], "flag", [1, 0], 0.8, "Yes"),
    "bytes": (objects(b"b", b"?", b"a"), "category", [1, 0], 1, b"b"),
    "padded": ([" b", " ?", " a"], "category", [1, 0], 1, " b"),
    "mixed": (objects("A1", pd.NaT, 3), "category", [1, 0], 0, 3),
    "sizes": (pd.Series(["large", None, "small"], dtype=SIZES), "category", [2, 0], 1, "medium"),
    "whole levels": (pd.Categorical([30, None, 4]), "category", [1, 0], 1, 30),
    "real levels": (pd.Categorical([0.5, None, 2.0]), "category", [0, 1], 1, 2.0),
    "intervals": (pd.cut([1, NAN, 7], [0, 5, 9]), "category", [0, 1], 1, pd.Interval(5, 9)),
    "stamps": (STAMPS, "date", [DAY, DAY + 2], DAY + 0.7, pd.Timestamp("2024-02-01")),
    "zoned": (
        STAMPS.tz_localize("America/Chicago"),
        *("date", [DAY + 0.25, DAY + 2.25], DAY + 1.6),
        pd.Timestamp("2024-02-01", tz="America/Chicago"),
    ),
    "days": (objects(*STAMPS.date), "date", [DAY, DAY + 2], DAY + 1, datetime.date(2024, 2, 1)),
    "months": (
        pd.PeriodIndex(["2024-02", None, "2024-04"], freq="M"),
        *("date", [DAY + 1, DAY + 61], DAY + 25, pd.Period("2024-03")),
    ),
    "dotted": (["31.01.2024", "", "02.02.2024"], "date", [DAY, DAY + 2], DAY + 1.2, "01.02.2024"),
    "sale_date": ([20240131, NAN, 20240202], "date", [DAY, DAY + 2], DAY + 1, 20240201),
}
EVERYTHING = pd.DataFrame({name: case[0] for name, case in COLUMNS.items()})


def assert_same(table, expected):
    assert table.columns == expected.columns
    assert repr(table.columns) == repr(expected.columns)  # 3 equals 3.0, but isn't of its type
    assert_array_equal(table.values, expected.values, strict=True)


@pytest.mark.parametrize("name", COLUMNS)
def test_each_type_is_read_and_filled_in_its_own_form(name):
    _, kind, (first, last), fill, cell = COLUMNS[name]
    frame = EVERYTHING[[name]].set_axis(list("pqr"))
    table = read_frame(frame)
    assert table.features[0].kind == kind
    assert_array_equal(table.values[:, 0], [first, NAN, last])
    filled = fill_gaps(frame, np.full((3, 1), float(fill)), table.features)
    assert filled.loc["q", name] == cell
    assert_frame_equal(filled.iloc[::2], frame.iloc[::2], check_dtype=name != "narrow")
    assert_frame_equal(frame, EVERYTHING[[name]].set_axis(list("pqr")))


def test_one_row_of_gaps_is_read_and_filled_by_the_models_columns():
    table = read_frame(EVERYTHING)
    for empty in (EVERYTHING.iloc[1:2], pd.DataFrame(NAN, [0], EVERYTHING.columns)):
        assert read_frame(empty, columns=table.columns).n_missing == len(COLUMNS)
        filled = fill_gaps(empty, table.values[:1], table.features)
        assert_array_equal(read_frame(filled, columns=table.columns).values, table.values[:1])


def test_the_way_back():
    table = read_frame(EVERYTHING)
    back = to_frame(table.values, table.features)
    assert_array_equal(read_frame(back, columns=table.columns).values, table.values)
    assert back.iloc[1].isna().all()
    same = ["floats", "bools", "yes", "sizes", "whole levels", "real levels"]
    assert_frame_equal(back[same], EVERYTHING[same])
    assert back.loc[2, ["mixed", "percent", "padded"]].tolist() == [3, 7.5, " a"]
    near = to_frame(table.values - 0.3, table.features)
    assert_frame_equal(near[["stamps", "zoned", "yes"]], back[["stamps", "zoned", "yes"]])
    assert str(near["zoned"][0]) == "2024-01-31 00:00:00-06:00"


def test_columns_and_frames_are_saved_without_loss():
    table = read_frame(EVERYTHING)
    saved = json.loads(json.dumps([column.saved() for column in table.columns], allow_nan=False))
    assert repr([Column.from_saved(column) for column in saved]) == repr(table.columns)
    assert saved[0] == {"name": "floats", "kind": "number"}
    assert_same(read_frame(frame_from_bytes(frame_bytes(EVERYTHING))), table)
    odd = pd.DataFrame({7: pd.Categorical([1, "a"]), 8: [[1], [2]], 9: np.float32([0.1, 2])})
    odd = odd.set_axis([7, 7, "x"], axis=1)
    assert_same(read_frame(frame_from_bytes(frame_bytes(odd))), read_frame(odd))
    with pytest.raises(ValueError, match="can't be read as a saved frame"):
        frame_from_bytes(frame_bytes(odd)[:-40])


def test_unseen_levels_stay_and_a_categorical_gains_the_fill():
    features = read_frame(pd.DataFrame({"c": list("abab")})).features
    later = pd.DataFrame({"note": [None] * 3, "c": pd.Categorical(["z", None, "a"])})
    assert_array_equal(read_frame(later, columns=features).values[:, 0], [-1, NAN, 0])
    filled = fill_gaps(later, np.ones((3, 1)), features)
    assert (filled["c"].tolist(), filled["c"].dtype) == (["z", "b", "a"], "category")
    assert filled["note"].isna().all()
    assert to_frame(np.array([[-1.0]]), features)["c"].isna().all()


def test_a_level_is_the_same_from_any_source(tmp_path):
    text = (
        "work,store_id,zip,town,ok\n" + " Private,3,02134,Ze\u0301,TRUE\n Own,,90210,Ay,FALSE\n" * 3
    )
    (path := tmp_path / "data.csv").write_text(text + " Own,12,90210,Ay,TRUE\n", "utf-8")
    frame = pd.read_csv(path).replace({"Ze\u0301": "Zé"})
    frame.to_parquet(tmp_path / "data.parquet")
    readers = [
        lambda columns: read_table(path, features=columns),
        lambda columns: read_table(tmp_path / "data.parquet", features=columns),
        lambda columns: read_frame(frame, columns=columns),
        lambda columns: read_frame(pd.read_csv(path, dtype=str), columns=columns),
    ]
    for fit in readers:
        for read in readers:
            values = read(fit(None).columns).values
            assert_array_equal(values[:2], [[1, 0, 0, 1, 1], [0, NAN, 1, 0, 0]])


def test_polars_and_arrow():
    frame = pl.DataFrame(
        {
            "n": [5, None, 9],
            "text": ["b", None, "a"],
            "kind": pl.Series(["u", None, "v"], dtype=pl.Categorical),
            "size": pl.Series(["large", None, "small"], dtype=pl.Enum(["small", "large"])),
            "day": [datetime.date(2024, 1, 31), None, datetime.date(2024, 2, 2)],
            "ok": [True, None, False],
        }
    )
    arrow = pa.table(frame)
    for X in (frame, arrow, arrow.to_batches()[0]):
        assert is_frame(X)
        expected = [[5, 1, 0, 1, DAY, 1], [NAN] * 6, [9, 0, 1, 0, DAY + 2, 0]]
        assert_array_equal(read_frame(X).values, expected)
    assert not any(map(is_frame, (frame["n"], frame.lazy(), arrow.to_reader(), np.eye(2))))


def test_reading_needs_neither_torch_nor_polars():
    code = "import sys, neurolcs.data.frames, neurolcs.data.tables; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert {"pandas", "torch", "polars"} & set(loaded.split()) == {"pandas"}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_frame_of_floats_is_not_copied(dtype):
    X = np.random.default_rng(0).random((100, 5)).astype(dtype)
    frame = pd.DataFrame(X, copy=False)
    table = read_frame(frame)
    assert table.feature_names == list("01234")
    for values in (table.values, read_frame(frame, columns=table.columns).values):
        assert np.shares_memory(values, X) and values.dtype == dtype
    assert_array_equal(
        read_frame(frame.iloc[:, ::-1], columns=table.columns).values, X, strict=True
    )


def test_plain_bools_are_flags_and_a_categorical_can_be_ids():
    names = pd.Categorical(list("abcdef"))
    frame = pd.DataFrame({"x": 0.5, "who": names, "ok": [True, False] * 3})
    for table in (read_frame(frame), read_frames([frame[:2], frame[2:]])):
        assert table.features == [Column("x", "number"), Column("ok", "flag", (False, True))]
        assert_array_equal(table.values[:2], np.array([[0.5, 1], [0.5, 0]]), strict=True)
    backwards = [Column("ok", "category", (True, False))]
    assert read_frame(frame, columns=backwards).values[:2].tolist() == [[0], [1]]


def test_kinds_overrule_the_guess():
    frame = pd.DataFrame({"id": range(6), 7: [1, 2] * 3, "sex": list("mf") * 3, "x": 0.5})
    table = read_frame(frame, kinds={"id": "number", 7: "category", "sex": "flag", "x": "unused"})
    assert [c.kind for c in table.columns] == ["number", "category", "flag", "unused"]
    assert_array_equal(table.values[:2], [[0, 0, 1], [1, 1, 0]])
    assert read_frame(frame, kinds="numbers").feature_names == ["id", "7", "x"]


@pytest.mark.parametrize(
    ("cells", "arguments", "message"),
    [
        ([1.5, "low", 2, 3], {}, r"row 'q', column 'a' holds 'low'.*column_kinds={\"a\": \"categ"),
        ([1.5, np.inf, 2, 3], {}, "row 'q', column 'a' is infinite"),
        (["01/02/2024"] * 4, {}, "row 'p', column 'a' holds '01/02/2024'.*dayfirst"),
        (["1,234"] * 4, {}, "'1,234', which could have decimals or thousands"),
        ([None] * 4, {}, "no feature .'a': empty"),
        ([1j] * 4, {}, "Complex data"),
        ([1, 2, 3, 3], {"kinds": {"b": "number"}}, "no column 'b' for column_kinds"),
        ([1, 2, 3, 3], {"kinds": {"a": "text"}}, "'a' can't be a 'text'"),
        ([1, 2, 3, 3], {"kinds": "all"}, "column_kinds must be"),
        ([1, 2, 3, 3], {"kinds": {"a": "flag"}}, "3 different values"),
        ([1, 2, 3, 3], {"columns": [Column("b", "number")]}, "no column 'b', which the model"),
        ([1, 0, 3, 3], {"columns": [Column("a", "flag", ("n", "y"))]}, "row 'r'.*holds '3'"),
        (STAMPS[[0] * 4], {"columns": [Column("a", "number")]}, "dates or times, not numbers"),
    ],
)
def test_refusals_speak_of_python(cells, arguments, message):
    with pytest.raises(ValueError, match=message) as raised:
        read_frame(pd.DataFrame({"a": cells}, index=list("pqrs")), **arguments)
    assert "--" not in str(raised.value)


def test_a_stream_gives_what_its_rows_give_together(tmp_path, monkeypatch):
    frame = pd.DataFrame(
        {
            "x": [*range(39), 0.1],
            "late": [None] * 30 + list("uv") * 5,
            "ticket": [7, 8] * 15 + ["PC 1", "PC 2"] * 5,
            "when": ["01/02/2024"] * 39 + ["31/01/2024"],
            "store_id": [2**60 + 1, 2**60 + 2] * 20,
            "n": range(40),
        }
    )
    frame.to_csv(path := tmp_path / "data.csv", index=False)
    expected = read_frame(pd.read_csv(path))
    assert [len(column.levels) for column in expected.features] == [0, 2, 4, 0, 2]
    monkeypatch.setattr(limits, "LARGE_BYTES", 0)
    for columns in (None, expected.columns):
        with pd.read_csv(path, chunksize=10) as batches:
            table = read_frames(batches, columns=columns)
        assert table.features == expected.features
        assert_array_equal(table.values, expected.values)
    assert_same(read_frames([EVERYTHING[1:2], EVERYTHING]).rows([1, 2, 3]), read_frame(EVERYTHING))
    unmixed = EVERYTHING.drop(columns="mixed")
    assert_same(read_frames(unmixed.iloc[[i]] for i in range(3)), read_frame(unmixed))


def test_a_stream_is_not_held_in_memory():
    batch = pd.DataFrame(np.random.default_rng(0).random((1000, 100), np.float32))
    tracemalloc.start()
    values = read_frames(batch.copy() for _ in range(100)).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 4
    assert_array_equal(values[-1000:], batch, strict=True)


def test_batches_must_agree_and_have_rows():
    frame = pd.DataFrame({"a": [0.5], "b": [1.5]})
    with pytest.raises(ValueError, match="first one's columns, in its order"):
        read_frames([frame, frame[["b", "a"]]])
    for batches in ([], [frame[:0]]):
        with pytest.raises(ValueError, match="no rows"):
            read_frames(batches)


def test_stacked_blocks_keep_their_precision():
    blocks = [np.float32([[0.5, 1]]), np.empty((0, 2)), np.array([[0.1, 2], [3, 4]]).T]
    assert_array_equal(spool.stacked(blocks), [[0.5, 1], [0.1, 3], [2, 4]])
    assert spool.stacked(blocks[:2]).dtype == np.float32
    with pytest.raises(ValueError, match="first one's columns"):
        spool.stacked([np.eye(2), np.eye(3)])


def test_times_keep_their_instant_and_resolution():
    times = ["2024-03-31T00:30:00+01:00", "2024-03-31T12:45:00+02:00"]
    table = read_frame(pd.DataFrame({"t": times}))
    assert_allclose(np.diff(table.values[:, 0]) * 24, 11.25)
    back = to_frame(table.values + 10 / 86400, table.features)["t"]
    assert back.tolist() == [pd.Timestamp(time) for time in times]


def test_times_with_and_without_an_offset_are_read_again_as_they_were():
    frame = pd.DataFrame({"t": ["2024-01-31 06:00+06:00"] * 2 + ["2024-01-31 06:00"]})
    for columns in (None, read_frame(frame).columns):
        assert read_frame(frame, columns=columns).values[1:, 0].tolist() == [DAY, DAY + 0.25]


def test_some_rows_of_a_table(read):
    table = read("a,c,y\n0.5,u,p\n,v,q\n2.5,u,r\n", label="y").rows([2, 1])
    assert_array_equal(table.values, [[2.5, 0], [NAN, 1]])
    assert (table.labels.tolist(), table.aside["c"].tolist()) == (["r", "q"], ["u", "v"])
    assert table.describe().splitlines() == [
        "2 rows, 2 features, 1 missing cell",
        "Used as numbers 'a'; as categories 'c' (2 levels)",
        "Set aside 'y' (the label)",
    ]
