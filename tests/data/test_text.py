"""Delimited text as people have it gives the clean file's result, or says what is unclear."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from neurolcs.data import limits

HEADER = "id,length,width,species\n"
ROWS = "007,5.1,1234.5,setosa\n008,4.9,-0.25,café\n011,,2,setosa\n012,6.3,17,iris\n"
CLEAN = HEADER + ROWS
VALUES = [[5.1, 1234.5], [4.9, -0.25], [np.nan, 2], [6.3, 17]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def zipped(*contents):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"{number}.csv", content)
    return buffer.getvalue()


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": "# " + CLEAN.replace(",,", ",nan,").replace(",", "   "),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "minus sign": CLEAN.replace("-", "−"),
    "exponent": CLEAN.replace("5.1", "+51E-1"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Irises, as measured\n\n" + CLEAN,
    "padded title": "Irises,,,\n,,,\n" + CLEAN,
    "comments": "# Exported: 2018-11-17\n# a, b, c, d, e\nsep=,\n" + CLEAN,
    "groups above": "Who,Sizes,,\n" + CLEAN,
    "blank lines": "\n" + CLEAN.replace("011", "\n  \n011") + "\n\n",
    "bare separators": CLEAN.replace("011", ",,,\n011") + ",,,\n,,,\n",
    "padding": each_line(lambda line: f" {line.replace(',', ' , ')} "),
    "quotes": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "trailing separator": each_line(lambda line: line + ","),
    "trailing separator on data": HEADER + ROWS.replace("\n", ",\n"),
    "trailing separator on header": HEADER.replace("\n", ",\n") + ROWS,
}


@pytest.mark.parametrize("form", SAME)
def test_gives_the_clean_result(read, form):
    table = read(SAME[form], label="species")
    assert_array_equal(table.values, VALUES)
    assert table.feature_names == ["length", "width"]
    assert table.aside.to_dict("list") == {
        "id": ["007", "008", "011", "012"],
        "species": ["setosa", "café", "setosa", "iris"],
    }


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("XZ", lzma.compress),
        ("zip", zipped),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed_whole_and_cut_short(read, suffix, pack):
    packed = pack(CLEAN.encode())
    assert_array_equal(read(packed, f"data.csv.{suffix}", label="species").values, VALUES)
    with pytest.raises(ValueError, match="can't be read"):
        read(packed[:-12], f"data.csv.{suffix}")


@pytest.mark.parametrize("word", ["°C", "€", "答奔擂廊"])
def test_a_little_utf8_is_not_taken_for_another_encoding(read, word):
    assert read(f"a,{word}\n1.5,-2\n1.5,-2\n").feature_names == ["a", word]


def test_another_encoding_is_announced_and_can_be_named(read):
    data = CLEAN.replace("café", "ирис").encode("cp1251")
    assert "--encoding" in read(data).describe()
    assert read(data, label="species", encoding="cp1251").labels[1] == "ирис"


@pytest.mark.parametrize("spelling", ["", "NA", "n/a", "NaN", "null", "None", "?", "-", "#N/A"])
def test_missing_values_drop_no_row(read, spelling):
    table = read(f"name,a,b\nx,1,{spelling}\ny,{spelling},{spelling}\nz,3,4\n")
    assert_array_equal(table.values, [[1, np.nan], [np.nan, np.nan], [3, 4]])
    assert "3 missing cells, 1 row with every feature missing" in table.describe()


@pytest.mark.parametrize(("text", "width"), [("a,b\n1,2\n,\n3,4\n", 2), ("a\n1\n\n3\n", 1)])
def test_a_blank_row_among_numbers_alone_is_missing_values(read, text, width):
    assert_array_equal(read(text).values[1], [np.nan] * width)
    assert len(read(text, blank_rows="skip").values) == 2


def test_blank_rows_can_be_kept_beside_labels_and_at_the_end(read):
    assert_array_equal(
        read("a,b\nx,1\n,\ny,2\n,\n", label="a", blank_rows="keep").values.T,
        [[1, np.nan, 2, np.nan]],
    )


def test_text_cells_keep_separators_quotes_and_line_breaks(read):
    table = read('a,note\n1.5,"x, ""y""\n\nz"\n2.5,5" nail\n')
    assert table.aside["note"].tolist() == ['x, "y"\n\nz', '5" nail']


def test_a_list_inside_a_cell_does_not_pass_for_the_separator(read):
    table = read("a,tags\n1,10;20;30\n2,30;40;50\n")
    assert (table.values[:, 0].tolist(), list(table.aside)) == ([1, 2], ["tags"])


UNCLEAR = [
    ('a,b\n"1,234",2\n"5,678",3\n', "row 2, column 'a'.*--decimal", {"decimal": "."}, [1234, 5678]),
    ("a;b\n1.234;2\n5.678;3\n", "row 2, column 'a'.*--decimal", {"decimal": ","}, [1234, 5678]),
    ("a,b\n1,2\nlow,3\n4,5\n", "row 3, column 'a'.*'low'", {"missing": ["low"]}, [1, np.nan, 4]),
    ("a,b\n1,2\n\n-inf,3\n", "row 4, column 'a' is inf", {"missing": ["-inf"]}, [1, np.nan]),
    ("a,b\ncm,kg\n1,2\n3,4\n", "row 2.*--first-row 3", {"first_row": 3}, [1, 3]),
    ("a,b,c\n-,-,\n1,2,x\n3,4,y\n", "row 2.*--first-row 3", {"first_row": 3}, [1, 3]),
    ("name,a\nx,1\ny,2\nTotal,3\n", "row 4.*--last-row 3", {"last_row": 3}, [1, 2]),
    ("name,a\nx,1\ny,2\nTotal,3\n", "keep it with --last-row 4", {"last_row": 4}, [1, 2, 3]),
    ("a,b\n1,2\n3,4\nSource: us\n", "row 4.*1 cell.*--last-row 3", {"last_row": 3}, [1, 3]),
    ("name,2019,2020\nx,1,2\ny,3,4\n", "--header-row 1", {"header_row": 1}, [1, 3]),
    ("name,400,410,420\nx,.1,.2,.3\n", "--header-row 1", {"header_row": 1}, [0.1]),
    ("0,1\n1,0\n1,1\n", "--header-row 0", {"header_row": 0}, [0, 1, 1]),
    ("a\n1,5\n2,5\n", "row 2.*--separator", {"separator": "tab"}, [1.5, 2.5]),
]


@pytest.mark.parametrize(("text", "message", "options", "first_column"), UNCLEAR)
def test_the_option_that_a_refusal_names_settles_it(read, text, message, options, first_column):
    with pytest.raises(ValueError, match=f"data.csv: .*{message}"):
        read(text)
    assert_array_equal(read(text, **options).values[:, 0], first_column)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of data"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "row 3 .* has 2 cells, but the header has 3"),
        ("a,b\n1,2\n4,5,6\n6,7\n8,9\n", "row 3 .* has 3 cells, but the header has 2"),
        ("a,b\n1,2\n3,1e999\n", "row 3, column 'b' is infinite"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "row 3 opens a quote"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "row 2 opens a quote"),
        ("a;b\n1.5;2,5\n3.5;4,5\n", "'1.5', but .*'2,5'.*--decimal"),
        ("5.1,oops\n4.9,2\n4.7,3\n", "row 1, column 'x1'"),
        ("a,b\n1,<2\n2.5,<2\n3,<2\n4,7\n5,8\n", "row 2, column 'b'.*--ignore b"),
        ("id,name\nx,y\nz,w\n", "no feature .'id': named as an id"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (bytes(range(256)) * 4, "--encoding"),
    ],
)
def test_refusals_name_the_place(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_one_ambiguous_number_far_down_is_not_guessed(read):
    rows = ["1,2"] * 50_001
    rows[30_001] = '"1,234",2'
    with pytest.raises(ValueError, match=r"row 30003, column 'a'.*--decimal"):
        read("a,b\n" + "\n".join(rows))


def test_a_number_can_stand_for_missing(read):
    assert_array_equal(read("a\n1.5\n-999.0\n", missing=["-999"]).values, [[1.5], [np.nan]])


def test_files_past_the_limits_are_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_COLUMNS", 3)
    with pytest.raises(ValueError, match="4 columns, over the limit"):
        read(CLEAN)
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 1000)
    with pytest.raises(ValueError, match="unpacks to over"):
        read(gzip.compress(b"1,2\n" * 1000), "data.csv.gz")


@pytest.mark.parametrize(
    "options",
    [
        {"separator": "::"},
        {"decimal": ";"},
        {"encoding": "nonesuch"},
        {"header_row": -1},
        {"header_row": 99},
        {"first_row": 0},
        {"blank_rows": "drop"},
    ],
)
def test_a_bad_option_is_named(read, options):
    with pytest.raises(ValueError, match="--" + next(iter(options)).replace("_", "-")):
        read(CLEAN, **options)
