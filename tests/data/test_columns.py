"""Which row is the header, which columns are features, and how a model's are found again."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

MEASURES = [0.5, 1.5, 0.25, 3.5, 2.5, 9.5]


def beside_a_feature(name, cells):
    return f"{name},size\n" + "".join(f"{a},{b}\n" for a, b in zip(cells, MEASURES, strict=True))


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("n", range(6), "counts the rows"),
        ("n", range(1, 7), "counts the rows"),
        ("", [4, 9, 2, 4, 7, 1], "row ids"),
        ("Unnamed: 0", [4, 9, 2, 3, 7, 1], "row ids"),
        ("index", [4, 9, 2, 3, 7, 1], "row ids"),
        ("PassengerId", [4, 9, 2, 3, 7, 1], "named as an id"),
        ("store_id", [4, 4, 2, 2, 7, 7], "named as an id"),
        ("zip", ["90210", "02134", "10001"] * 2, "codes with leading zeros"),
        ("date", range(20240101, 20240107), "named as a date"),
        ("day", ["31.01.2024"] * 6, "text such as '31.01.2024'"),
        ("unused", [""] * 6, "empty"),
    ],
)
def test_numbers_only_sets_aside_as_typed(read, name, cells, reason):
    table = read(beside_a_feature(name, cells), numbers_only=True)
    assert table.feature_names == ["size"]
    assert table.aside.iloc[:, 0].tolist() == list(map(str, cells))
    assert f"({reason})" in table.describe()


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("year", range(2001, 2007)),
        ("pixel", [0, 0, 255, 3, 0, 1]),
        ("acid", [4, 9, 2, 3, 7, 1]),
        ("index", [0.4, 0.9, 0.2, 0.3, 0.7, 0.1]),
        ("flag", [True, False, False, True, True, False]),
    ],
)
def test_real_features_stay(read, name, cells):
    assert_array_equal(read(beside_a_feature(name, cells)).values[:, 0], list(cells))


def test_keep_and_ignore_overrule_the_guess(read):
    table = read(beside_a_feature("n", range(6)), keep=["n"], ignore=["size"])
    assert (table.feature_names, list(table.aside)) == (["n"], ["size"])


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize(
    "values", [np.random.default_rng(0).integers(0, 256, (6, 30)), np.full((6, 3), 0.5)]
)
def test_pandas_numbered_header_against_none(read, values, index):
    named = read(pd.DataFrame(values).to_csv(index=index))
    bare = read(pd.DataFrame(values).to_csv(index=index, header=False))
    assert_array_equal(named.values, values)
    assert_array_equal(bare.values, values)
    assert (named.feature_names[0], bare.feature_names[0]) == ("0", f"x{int(index)}")


def test_rows_that_all_count_upwards_are_not_taken_for_a_header(read):
    text = pd.DataFrame(np.arange(40).reshape(4, 10)).to_csv(index=False, header=False)
    with pytest.raises(ValueError, match="--header-row 0"):
        read(text)


@pytest.mark.parametrize("title", ["", "Letters\n", "Letters,,\n\n"])
def test_no_header_with_a_one_letter_label(read, title):
    table = read(title + "T,2,8\nI,5,12\nD,4,11\n", label="x0")
    assert_array_equal(table.values, [[2, 8], [5, 12], [4, 11]])
    assert table.labels.tolist() == ["T", "I", "D"]


def test_a_named_label_settles_a_header_of_years(read):
    assert read("land,2019,2020\nx,1,2\ny,3,4\n", label="land").feature_names == ["2019", "2020"]


def test_row_names_that_r_leaves_out_of_the_header(read):
    table = read('"mpg" "hp"\n"Mazda RX4" 21 110\n"Valiant" 18.1 105\n')
    assert table.feature_names == ["mpg", "hp"]
    assert_array_equal(table.values, [[21, 110], [18.1, 105]])


def test_repeated_and_absent_names_lose_no_column(read):
    table = read(",x0,a,a,a.1\nr,1,2,3,4\n")
    assert table.feature_names == ["x0", "a", "a.2", "a.1"]
    assert "'a.2'" in table.describe()


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["3", "1"], np.array([3, 1])),
        (["3", ""], np.array([3, np.nan])),
        (["07", "7"], np.array(["07", "7"], object)),
        (["None", "Mild"], np.array(["None", "Mild"], object)),
        (["e\u0301", "é"], np.array(["é", "é"], object)),
    ],
)
def test_labels(read, cells, labels):
    table = read(f"a,y\n0.5,{cells[0]}\n1.5,{cells[1]}\n", label="y")
    assert_array_equal(table.labels, labels, strict=True)
    assert table.aside["y"].tolist() == cells


def test_a_wrong_label_lists_the_columns(read):
    with pytest.raises(ValueError, match="no column 'kind' for --label: it has 'a', 'b'"):
        read("a,b\n1,2\n", label="kind")


def test_features_are_matched_by_name_and_not_guessed_again(read):
    text = "extra,Size ,id\n" + "".join(f"7.5,,{i}\n" for i in range(6))
    table = read(text, features=["id", "size"], label="species", ignore=["gone"])
    assert_array_equal(table.values, [[i, np.nan] for i in range(6)])
    assert (table.feature_names, list(table.aside)) == (["id", "size"], ["extra"])
    assert table.labels is None


def test_a_missing_feature_is_named(read):
    with pytest.raises(ValueError, match="no column 'c', which the model needs"):
        read("a,b,d\n1,2,3\n", features=["a", "b", "c"])


@pytest.mark.parametrize(
    ("text", "features", "row"),
    [
        ("b,a\n2,1\n", ["a", "b"], [1, 2]),
        ("Title\nname,b,a\nx,,\n", ["a", "b"], [np.nan, np.nan]),
        ("1,0\n5,6\n", ["0", "1"], [6, 5]),
        ("2019,2020\n5,6\n", ["2019", "2020"], [5, 6]),
        ("5,\n", ["x0", "x1"], [5, np.nan]),
        ("T,5,6\n", ["x1", "x2"], [5, 6]),
        ("5,6\n", ["x1", "x2"], [5, 6]),
        ("setosa,5,6\n", ["a", "b"], [5, 6]),
    ],
)
def test_one_row_to_transform(read, text, features, row):
    assert_array_equal(read(text, features=features, label="x0").values, [row])


def test_no_header_and_another_width_is_refused(read):
    with pytest.raises(ValueError, match="3 numeric columns, but the model has 2"):
        read("5,6,9\n", features=["a", "b"])
