"""Workbooks, Parquet and NumPy's files."""

import datetime
import re
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

from neurolcs.data.tables import ReadOptions, read_table

X = np.arange(12, dtype=np.float32).reshape(4, 3) / 7


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_a_workbook_with_notes_a_title_and_margins(tmp_path):
    path, day = tmp_path / "data.xlsx", datetime.datetime(2024, 1, 31)
    rows = [["code", "when", "a", "b"], [7, day, 0.1, "2"], [], [12, day, None, 1e-30]]
    book = workbook(path, notes=[["Read me"]], data=[[None, *row] for row in [["Title"], *rows]])
    book["data"]["B3"].number_format = book["data"]["B5"].number_format = "000"
    book.save(path)
    table = read_table(path)
    assert_array_equal(table.values, [[19753, 0.1, 2], [19753, np.nan, 1e-30]])
    assert table.aside.to_dict("list") == {"code": ["007", "012"], "when": ["2024-01-31"] * 2}
    assert "sheet 'data'" in table.describe()


def test_a_workbooks_percentages_are_on_the_scale_that_a_model_knows(read, tmp_path):
    book = workbook(path := tmp_path / "data.xlsx", data=[["share"], [0.07]])
    book["data"]["A2"].number_format = "0%"
    book.save(path)
    assert read_table(path).values.tolist() == [[0.07]]
    assert read_table(path, features=read("share\n12%\n").columns).values.tolist() == [[7]]


def test_two_sheets_of_numbers_need_a_choice(tmp_path):
    path = tmp_path / "data.xlsx"
    workbook(path, first=[["a"], [1.5]], second=[["a"], [2.5]])
    with pytest.raises(ValueError, match=r"'first', 'second'.*--sheet"):
        read_table(path)
    for sheet in ("second", "2"):
        assert read_table(path, options=ReadOptions(sheet=sheet)).values.tolist() == [[2.5]]


@pytest.mark.parametrize(
    ("cell", "message"), [("=A3*2", "B3 has no saved result"), ("#DIV/0!", "row 3, column 'b'")]
)
def test_a_cell_without_a_value_is_not_read_as_missing(tmp_path, cell, message):
    workbook(tmp_path / "data.xlsx", data=[["a", "b"], [1, 2], [3, cell], [5, 6]])
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path / "data.xlsx")


def test_formulas_give_their_saved_results(tmp_path):
    workbook(tmp_path / "typed.xlsx", data=[["a", "b"], [1, "=8"], [3, 4], [5, "=9"]])
    with (
        zipfile.ZipFile(tmp_path / "typed.xlsx") as typed,
        zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as saved,
    ):
        for name in typed.namelist():
            formula, result = rb"<f>(\d)</f><v ?(/>|></v>)", rb"<f>\1</f><v>\1</v>"
            saved.writestr(name, re.sub(formula, result, typed.read(name)))
    assert_array_equal(read_table(tmp_path / "saved.xlsx").values, [[1, 8], [3, 4], [5, 9]])


def test_parquet_types(tmp_path):
    columns = {
        "count": pa.array([3, None]),
        "flag": pa.array([True, False]),
        "price": pa.array([Decimal("0.1"), Decimal("2.7")]),
        "when": pa.array([datetime.date(2024, 1, 31)] * 2),
        "tags": pa.array([[1], [2, 3]]),
        "kind": pa.array(["a", "b"]).dictionary_encode(),
    }
    parquet.write_table(pa.table(columns), tmp_path / "data.parquet")
    table = read_table(tmp_path / "data.parquet", label="kind")
    assert_array_equal(table.values, [[3, 1, 0.1, 19753], [np.nan, 0, 2.7, 19753]])
    assert (list(table.aside), table.labels.tolist()) == (["when", "tags", "kind"], ["a", "b"])


def test_a_pandas_index_and_periods_in_parquet_are_copied_as_they_were(tmp_path):
    columns = {"a": [0.5, 1.5], "month": pd.PeriodIndex(["2024-03", None], freq="M")}
    pd.DataFrame(columns, index=pd.Index([9, 2], name="part")).to_parquet(tmp_path / "data.parquet")
    aside = read_table(tmp_path / "data.parquet").aside
    assert (aside["part"].tolist(), aside["month"][0]) == ([9, 2], pd.Timestamp("2024-03-01"))


def test_npy_is_mapped_and_images_are_flattened(tmp_path):
    np.save(tmp_path / "data.npy", X.reshape(2, 2, 3))
    table = read_table(tmp_path / "data.npy")
    assert isinstance(table.values, np.memmap)
    assert_array_equal(table.values, X.reshape(2, 6), strict=True)
    assert (table.image_shape, table.feature_names[-1], len(table.aside)) == ((2, 3), "x5", 2)


def test_an_array_column_as_label_and_a_model_of_another_width(tmp_path):
    np.save(path := tmp_path / "data.npy", X.astype(">f4"))
    table = read_table(path, label="x0")
    assert_array_equal(table.labels, X[:, 0])
    assert_array_equal(read_table(path, features=table.feature_names).values, X[:, 1:])
    assert_array_equal(read_table(path, features=["a", "b", "c"]).values, X)
    with pytest.raises(ValueError, match="3 columns, but the model has 2"):
        read_table(path, features=["x0", "x1"])


def test_an_array_column_as_a_category(tmp_path):
    np.save(path := tmp_path / "data.npy", [[5, 30], [6, 4], [7, 30]])
    table = read_table(path, options=ReadOptions(kind=["x1=category"]))
    assert (table.values.tolist(), table.features[1].levels) == ([[5, 1], [6, 0], [7, 1]], (4, 30))
    np.save(path, [[8, 4.0], [9, 2.0]])
    assert read_table(path, features=table.columns).values.tolist() == [[8, 0], [9, -1]]


def test_npz_conventions(tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, X=X, y=[3, 1, 3, 1], kind=list("abab"), other=X[:2])
    assert read_table(path).labels.tolist() == [3, 1, 3, 1]
    table = read_table(path, label="kind")
    assert (table.labels.tolist(), list(table.aside)) == (list("abab"), ["y", "kind"])
    np.savez(path, data=X, seed=3)
    assert_array_equal(read_table(path).values, X)
    np.savez(path, train=X, test=X[:2])
    with pytest.raises(ValueError, match=r"'train', 'test'.*--sheet"):
        read_table(path)
    assert_array_equal(read_table(path, options=ReadOptions(sheet="test")).values, X[:2])


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return type(self.path).touch, (self.path,)


def test_nothing_is_unpickled(tmp_path):
    objects = np.array([Touches(tmp_path / "ran")] * 4)
    np.save(tmp_path / "data.npy", objects)
    np.savez(tmp_path / "data.npz", X=X, names=objects)
    assert "Left out 'names'" in read_table(tmp_path / "data.npz").describe()
    for name in ("data.npy", "data.npz"):
        with pytest.raises(ValueError, match="Python objects"):
            read_table(tmp_path / name, label="names")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[1, 2], [3, np.inf]]), "row 2, column 'x1' is infinite"),
        (np.zeros((0, 3)), "no rows"),
        (np.ones((2, 2), complex), "not real numbers"),
    ],
)
def test_unusable_arrays(tmp_path, array, message):
    np.save(tmp_path / "data.npy", array)
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path / "data.npy")


def test_other_formats_and_absent_files(read, tmp_path):
    with pytest.raises(ValueError, match=r"\.xls files aren't read"):
        read("1,2\n", "data.xls")
    with pytest.raises(FileNotFoundError):
        read_table(tmp_path / "absent.xlsx")
