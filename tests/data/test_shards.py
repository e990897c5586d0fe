"""A folder of shards gives what its rows give in one file, however it is cut and dealt."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Barrier

import numpy as np
import pandas as pd
import pytest

from neurolcs.data import limits
from neurolcs.data.shards import read_shards
from neurolcs.data.tables import ReadOptions, read_table
from neurolcs.neural.devices.distributed import Team

N = 65
SIZE = np.random.default_rng(0).normal(size=N)
CUTS = {"a short last": [30, 60], "six rows each": range(6, N, 6), "one row first": [1, 1, 40]}


@dataclass(frozen=True)
class Threads(Team):
    """Ranks that are threads of this process."""

    barrier: Barrier = None
    board: dict = None

    def _exchange(self, value):
        self.board[self.rank] = value
        self.barrier.wait()
        values = [self.board[rank] for rank in range(self.size)]
        self.barrier.wait()
        return values


def read_together(folder, size=1, **how):
    barrier, board = Barrier(size, timeout=30), {}
    with ThreadPoolExecutor(size) as pool:
        teams = [Threads(rank, size, barrier, board) for rank in range(size)]
        return list(pool.map(lambda team: read_shards(folder, team, **how), teams))


def save(folder, parts):
    folder.mkdir()
    for number, part in enumerate(parts):
        if isinstance(part, np.ndarray):
            np.save(folder / f"part-{number}.npy", part)
        else:
            pd.DataFrame(part).to_parquet(folder / f"part-{number}.parquet")
    return folder


def cut(frame, places):
    return [frame.iloc[rows].reset_index(drop=True) for rows in np.split(np.arange(N), places)]


def assert_as_one_file(tmp_path, whole, parts, **how):
    (file,) = save(tmp_path / "whole", [whole]).iterdir()
    expected, folder = read_table(file, **how), save(tmp_path / "shards", parts)
    for size in (3, 1):
        tables = read_together(folder, size, **how)
        np.testing.assert_array_equal(np.concatenate([t.values for t in tables]), expected.values)
        for table in tables:
            assert (table.columns, table.image_shape) == (expected.columns, expected.image_shape)
            assert table.values.dtype == expected.values.dtype
        if "label" in how:
            assert {table.labels.dtype for table in tables} == {expected.labels.dtype}
            np.testing.assert_array_equal(
                np.concatenate([table.labels for table in tables]), expected.labels
            )
    assert tables[0].describe() == expected.describe()
    return expected


def ending(usual, last):
    return [usual] * (N - 1) + [last]


@pytest.mark.parametrize("places", CUTS.values(), ids=CUTS)
def test_every_column_is_judged_on_all_its_rows(tmp_path, places):
    row = np.arange(N)
    columns = {
        "size": SIZE,
        "shop": [f"shop{i % 18}" for i in range(60)] + list("vwxyz"),
        "store_id": row % 13,
        "cycle": row % 6 + 1,
        "counter": row,
        "shuffled": np.random.default_rng(0).permutation(N) + 100,
        "answer": ending("yes", "maybe"),
        "region": ending("NA", "EU"),
        "late": ending(np.nan, 1.5),
        "day": ending("01/02/2024", "31/01/2024"),
        "weight": ending("1,234", "0,5"),
        "price": ending("1.200 €", "3,50 €"),
        "tip": ["0"] * 40 + ["12%"] * 25,
        "grade": pd.Categorical(9 - row // 10, ordered=True),
        "height": pd.Categorical(ending("low", "high"), ["low", "mid", "high"], ordered=True),
        "y": ending("1.50", "b"),
    }
    frame = pd.DataFrame(columns)
    table = assert_as_one_file(tmp_path, frame, cut(frame, places), label="y")
    assert len(table.features[1].levels) == 23 and (table.values[:, 1] >= 0).all()
    assert table.reasons.keys() == {"counter", "shuffled", "y"}


def test_columns_that_are_too_large_to_hold_together(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LARGE_BYTES", 100)
    frame = pd.DataFrame({"a": SIZE.astype("f4"), "note": ending("1", "x"), "b": np.float32(2)})
    assert_as_one_file(tmp_path, frame, cut(frame, [20]), ignore=["note"])


def test_shards_may_differ_in_order_types_and_index(tmp_path):
    frame = pd.DataFrame({"size": SIZE, "count": np.arange(N) % 7.0, "job": ending(None, "cook")})
    frame["wait"] = pd.to_timedelta(np.arange(N) % 5, "s")
    frame["colour"] = pd.Categorical(ending("red", "blue"))
    first, second, third = cut(frame, [20, 40])
    first = first.astype({"count": int, "wait": "m8[ms]"}).assign(job=np.nan)
    first["colour"] = first.colour.cat.remove_unused_categories()
    third = third.iloc[:, ::-1].set_axis(np.arange(25) ** 2)
    assert_as_one_file(tmp_path, frame, [first, second, third])


def test_named_columns_of_arrays_are_judged_on_all_their_rows(tmp_path):
    array = np.c_[SIZE, np.arange(N) // 10, np.ones(N), ending(1, 0.5)]
    parts = [array[:60], array[60:].astype(">f8")]
    options = ReadOptions(kind=["x1=category"])
    table = assert_as_one_file(tmp_path, array, parts, label="x3", options=options)
    assert table.features[1].levels == tuple(range(7))


def test_images_keep_their_shape_in_a_type_that_holds_them_all(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(N, 8, 10, 3)).astype(np.float32)
    table = assert_as_one_file(tmp_path, images, [images[:40].astype(np.uint8), images[40:]])
    assert table.image_shape == (8, 10, 3)


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(
    ("parts", "words"),
    [
        (
            [np.ones((5, 8, 10, 3)), np.ones((5, 3, 8, 10))],
            r"part-1.npy has rows of shape \(3, 8, 10\), but part-0.npy has \(8, 10, 3\)",
        ),
        ([np.ones((5, 8, 10)), np.ones((5, 80))], r"rows of shape \(80,\)"),
        ([np.ones((5, 2)), np.array([[1, 2], [3, np.inf]])], "part-1.npy, row 2, column 'x1'"),
        ([np.ones((5, 1)), {"x0": [1.5]}], "both Parquet and .npy"),
        ([{"a": [1.5]}, {"a": [1.5], "b": [2]}], "part-1.parquet has other columns .* 'b'"),
        (
            [{"tip": [0.12, 0.5, 0.3]}, {"tip": [None, "12%"]}],
            "part-1.parquet, row 2, column 'tip' holds '12%'",
        ),
        ([{"pay": ["$5", "$6"]}, {"pay": ["€7"]}], "part-1.parquet, row 1, column 'pay'"),
        ([{"day": ["01/02/2024"]}, {"day": ["03/04/2024"]}], "pass --date-order"),
        ([{"day": ["31/01/2024"] * 3}, {"day": ["01/31/2024"]}], "column 'day' holds"),
        (
            [{"w": ["1.5", "2.5"]}, {"w": ["1,5"]}],
            "part-0.parquet, row 1, .* but part-1.parquet, row 1, .* --decimal",
        ),
        (
            [{"wait": pd.to_timedelta([1, 2], "s")}, {"wait": [1.5]}],
            "column 'wait' holds duration.* in part-0.parquet and double in part-1.parquet",
        ),
    ],
)
def test_what_one_table_could_not_hold_is_refused_by_name(tmp_path, parts, words, size):
    with pytest.raises(ValueError, match=words):
        read_together(save(tmp_path / "shards", parts), size)


def test_percentages_beside_fractions_are_refused_whichever_are_more(tmp_path):
    folder = save(tmp_path / "shards", [{"tip": [0.12, 0.0]}, {"tip": ["12%"] * 9}])
    with pytest.raises(ValueError, match=r"'12%', .* may be on another scale: write all"):
        read_together(folder)


def test_no_option_for_text_files_is_advised(tmp_path):
    folder = save(tmp_path / "shards", [{"w": ["1", "2", "5"]}, {"w": ["7", "oops"]}])
    with pytest.raises(ValueError, match=r"part-1\.parquet, row 2, .* --missing=oops, or fit with"):
        read_together(folder)
