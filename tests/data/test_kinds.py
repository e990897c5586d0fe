"""What each column is taken for, in a file and in a frame, and how a later file is read."""

import io
import uuid

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from neurolcs.data import levels
from neurolcs.data.frames import read_frame
from neurolcs.data.tables import read_table

N = 120
NAN = np.nan
DAY = 19753  # 2024-01-31
SHUFFLED = np.random.default_rng(0).permutation(N)
MEASURES = [f"{i * 0.37:.2f}" for i in SHUFFLED]


def csv(name, cells):
    """The cells, repeated until they fill a column beside a plain feature."""
    column = np.resize(np.array(cells, dtype=object), N)
    return pd.DataFrame({name: column, "size": SHUFFLED / 7}).to_csv(index=False)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("CUSTOMERID", SHUFFLED * 977, "unused"),
        ("customer_no", SHUFFLED * 977, "unused"),
        ("thing", SHUFFLED + 500, "unused"),
        ("thing", [f"A{i}" for i in SHUFFLED], "unused"),
        ("thing", [str(uuid.UUID(int=i)) for i in range(60)], "unused"),
        ("thing", [f"user{i}@example.com" for i in range(60)], "unused"),
        ("thing", [f"the parcel came {i} days too late" for i in range(60)], "unused"),
        ("thing", [f"{i:05}" for i in SHUFFLED + 1], "unused"),
        ("has_id", [0, 1, 1], "number"),
        ("sales_year_to_date", SHUFFLED * 977, "number"),
        ("built", SHUFFLED + 1900, "number"),
        ("amount_paid", SHUFFLED * 977, "number"),
        ("volume", [20240131, 20240201], "number"),
        ("store_id", [4, 9, 2], "category"),
        ("zip", ["02134", "90210"], "category"),
        ("ticket", [24160, 113781, "PC 17609", 19950], "category"),
        ("boat", [2, 11, "A", "B", "C D", "13 15", 4, 5], "category"),
        ("children", [0, 1, 2, "3+"], "category"),
        ("diagnosis", [250.83, 428, "V57", "V45", "E909", "E878", 401.9, 38], "category"),
        ("answer", ["I would rather not say so", "I agree with all of it"], "category"),
        ("month", ["May", "March"], "category"),
        ("day", ["Tue", "Wed"], "category"),
        ("range", ["1-2", "3-4", "10-12"], "category"),
        ("version", ["1.2.3", "1.10.12", "2.0.1"], "category"),
        ("version", ["1.2", "1.2.1", "1.3", "2.0"], "category"),
        ("season", ["2010-11", "2011-12", "2012-13"], "category"),
        ("side", ["N"], "category"),
        ("member", ["Y", "N", "?"], "flag"),
        ("member", ["yes", ""], "flag"),
        ("member", ["true", "FALSE", ""], "flag"),
    ],
)
def test_files_and_frames_agree_on_a_kind(read, name, cells, kind):
    text = csv(name, cells)
    assert read(text).columns[0].kind == kind
    assert read_frame(pd.read_csv(io.StringIO(text))).columns[0].kind == kind


@pytest.mark.parametrize(
    ("cells", "values", "detail"),
    [
        (["12%", "-0.5 %", "0", "n/a"], [12, -0.5, 0, NAN], "percentages"),
        (["12,5 %", "3 %"], [12.5, 3], "percentages"),
        (["$1,200", "-$3", "$-4", "($5)", "$ -"], [1200, -3, -4, -5, 0], "amounts in $"),
        (["€5,10", "€1.200"], [5.1, 1200], "amounts in €"),
        (["1 200,50 EUR", "7 EUR"], [1200.5, 7], "amounts in EUR"),
        (["1,200.50", "(3.00)"], [1200.5, -3], "amounts"),
        (["0 days 01:00:30", "-1 days +23:00:00"], [3630, -3600], "durations in seconds"),
        (["2024-01-31", "2024-02-01 12:00"], [DAY, DAY + 1.5], "written as %Y-%m-%d"),
        (["20240131", "", "20240201"], [DAY, NAN, DAY + 1], "written as %Y%m%d"),
        (["01.02.2024"], [DAY + 1], "written as %d.%m.%Y"),
        (["1/31/2024", "2/1/2024"], [DAY, DAY + 1], "written as %m/%d/%Y"),
        (["31/01/24", "01/02/24"], [DAY, DAY + 1], "written as %d/%m/%y"),
        (["1/31/2024 6:00 PM"], [DAY + 0.75], "written as %m/%d/%Y %I:%M %p"),
        (["Feb-2024"], [DAY + 1], "written as %b-%Y"),
        (["31-JAN-24"], [DAY], "written as %d-%b-%y"),
        (["Wednesday, January 31, 2024"], [DAY], "written as %A, %B %d, %Y"),
        (["2024-01-31T06:00:00.000Z"], [DAY + 0.25], "written as %Y-%m-%dT%H:%M:%S.%f%z, in UTC"),
        (["2024-01-31 00:00-0600"], [DAY + 0.25], "written as %Y-%m-%d %H:%M%z, in -06:00"),
        (["None", "Mild", "NA", "?"], [1, 0, NAN, NAN], "2 levels"),
        (["NA", "EU", "", "-"], [1, 0, NAN, NAN], "2 levels"),
        (["a b", "a\u00a0b", "a  b", "c"], [0, 0, 0, 1], "2 levels"),
        (["+", "-"], [0, 1], "2 levels"),
        (["07", "7", "10"], [0, 1, 2], "3 levels"),
        (["Yes", "no", "YES", "None"], [1, 0, 1, NAN], "no or Yes"),
    ],
)
def test_numeric_forms(read, cells, values, detail):
    text = csv("sale_date", cells)
    file, frame = read(text), read_frame(pd.read_csv(io.StringIO(text), na_filter=False, dtype=str))
    for table in (file, frame, read(text, features=frame.columns)):
        assert_array_equal(table.values[: len(values), 0], values)
        assert table.columns[0].detail() == detail
    assert file.aside["sale_date"].tolist()[: len(cells)] == cells


@pytest.mark.parametrize(
    ("cells", "word"),
    [
        ([*MEASURES[:-1], "oops"], "oops"),
        ([*MEASURES[:-5], "oops", "see note", "broken", "lost", "tbd"], "oops"),
        ([*MEASURES[:20], *["<LOD"] * 100], "<LOD"),
        ([*MEASURES[:60], *(f"<0.{i}" for i in range(1, 9))], "<0.1"),
        ([*range(119), "X"], "X"),
        ([1, 2, 3, 4, 5, "refused"], "refused"),
        ([*MEASURES[:-1], "12%"], "12%"),
        (["$5", "$6", "€7"], "€7"),
        ([*pd.date_range("2024-01-01", periods=20).strftime("%F"), "soon"], "soon"),
        (["2024-01-30", "2024-01-31", "2024-02-31"], "2024-02-31"),
    ],
)
def test_a_slip_is_named_and_the_options_settle_it(read, cells, word):
    text, row = csv("a", cells), cells.index(word) + 2
    with pytest.raises(ValueError, match=f"row {row}, column 'a' holds '{word}'.*--kind a=cat"):
        read(text)
    assert read(text, kind=["a=category"]).features[0].kind == "category"


def test_an_unclear_order_of_day_and_month_is_asked_for_and_remembered(read):
    unclear = csv("a", ["01/01/2024", "01/02/2024"])
    with pytest.raises(ValueError, match=r"row 3, column 'a' holds '01/02/2024'.*--date-order"):
        read(unclear)
    assert read(unclear, date_order="dmy").values[1, 0] == DAY + 1
    for fitted, day in (("31/01/2024", DAY + 1), ("01/31/2024", DAY - 29)):
        model = read(csv("a", [fitted])).columns
        assert read(unclear, features=model).values[1, 0] == day
        assert read(csv("a", ["2024-01-31"]), features=model).values[0, 0] == DAY
    with pytest.raises(ValueError, match=r"'31/01/2024', which isn't a date.*--date-order"):
        read(csv("a", ["31/01/2024"]), features=model)
    with pytest.raises(ValueError, match="--date-order"):
        read(unclear, features=read(csv("a", ["01/01/2024"])).columns)


@pytest.mark.parametrize(
    ("fitted", "later", "value"),
    [
        ("a;b\n1,5;2\n", "a;b\n1.234;2\n", 1234),
        ("a;b\n1.5;2\n", "a;b\n1.234;2\n", 1.234),
        ("a;b\n1,5;2\n", "a,b\n1.25,2\n", 1.25),
        ('a,b\n"1,234.5",2\n', 'a,b\n"1,234",2\n', 1234),
        ("a;b\n€1,50;2\n", "a;b\n€1.234;2\n", 1234),
        ("a;b\n€1,50;2\n", "a,b\n7.5,2\n", 7.5),
    ],
)
def test_a_decimal_mark_is_remembered(read, fitted, later, value):
    assert read(later, features=read(fitted).columns).values[0, 0] == value


def test_an_unclear_amount_is_not_guessed(read):
    with pytest.raises(ValueError, match=r"'€1\.234'.*--decimal"):
        read("a,b\n€1.234,2\n")
    assert read("a,b\n€1.234,2\n", decimal=",").values[0, 0] == 1234


def test_a_later_file_is_not_judged_again(read):
    model = read("c,ok,x\n" + "b,yes,0.5\n7,no,1.5\na,no,2.5\n" * 2, kind=["c=category"]).columns
    for text in ("x,ok,c\n1,TRUE,7.0\n2,0,new\n3,,\n", "7.0,TRUE,1\nnew,0,2\n,,3\n"):
        table = read(text, features=model)
        assert_array_equal(table.values, [[0, 1, 1], [-1, 0, 2], [NAN, NAN, 3]])
        assert table.features == model
    with pytest.raises(ValueError, match="row 2, column 'ok' holds 'maybe'"):
        read("c,ok,x\na,maybe,1\n", features=model)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("top", ["", "Mushrooms\n\n"])
def test_a_file_of_categories_alone(read, top, separator):
    rows = "dark red,flat cap,yes\nblue,bell,no\ndark red,bell,no\nblue,flat cap,yes\n" * 2
    named = read((top + "colour,shape,edible\n" + rows).replace(",", separator))
    bare = read((top + rows).replace(",", separator))
    assert named.feature_names == ["colour", "shape", "edible"]
    assert named.values[:2].tolist() == [[1, 1, 1], [0, 0, 0]]
    assert_array_equal(bare.values, named.values)


def test_past_the_limit_the_commonest_levels_are_kept_in_any_order_of_rows(monkeypatch):
    monkeypatch.setattr(levels, "MAX_LEVELS", 3)
    cells = list("zzzyyyyabcabc")
    for frame in (pd.DataFrame({"c": cells}), pd.DataFrame({"c": cells[::-1]})):
        table = read_frame(frame)
        assert table.features[0].levels == ("a", "y", "z")
        assert (table.values == -1).sum() == 4


def test_parquet_keeps_a_categorical(tmp_path):
    sizes = pd.Categorical(["small", "large"], ["small", "medium", "large"], ordered=True)
    frame = pd.DataFrame({"size": sizes, "code": pd.Categorical([30, 4])})
    frame.to_parquet(tmp_path / "data.parquet")
    assert read_table(tmp_path / "data.parquet").columns == read_frame(frame).columns


def test_options_overrule_the_guess(read):
    text = "id,year,who,x\n" + "".join(f"{i},{2020 + i % 2},p{i},0.5\n" for i in range(6))
    table = read(text, kind=["id=number", "year=date", "x=unused"], keep=["who"])
    assert table.values[1].tolist() == [1, 18628, 1]
    assert table.reasons == {"x": "--kind"}
    for kind, message in (("id", "COLUMN=KIND"), ("id=text", "COLUMN=KIND"), ("z=date", "'z'")):
        with pytest.raises(ValueError, match=message):
            read(text, kind=[kind])
