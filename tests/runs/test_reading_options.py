"""Later commands reuse the options that `fit` read its file with, where they apply."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neurolcs
from neurolcs.runs.applying import open_autoencoder, options_for

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({"w": RANDOM.integers(1100, 9900, 60), "v": RANDOM.integers(50, size=60)})
SMALL = TABLE.assign(w=TABLE.w / 1000)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fit(cli):
    def run(*arguments):
        code, _, error = cli("fit", *arguments, "--rules", 4, "--steps", 100, "--out", "run")
        assert code == 0, error

    return run


@pytest.fixture
def reads_as(cli):
    """Assert that `transform` gives a file the codes of these rows."""

    def check(rows, *arguments):
        code, _, error = cli("transform", "run", *arguments, "--out", "z.npy", "--overwrite")
        assert code == 0, error
        np.testing.assert_allclose(
            np.load("z.npy"), neurolcs.load("run").transform(rows), atol=1e-6
        )

    return check


def write_with_points(name, rows, separator):
    """The column w as 1.234, which is either a decimal or a group of thousands."""
    SMALL.iloc[rows].to_csv(name, sep=separator, index=False, float_format="%.3f")


@pytest.mark.parametrize("separator", [";", "\t"])
def test_the_decimal_mark_serves_files_like_the_fits(fit, reads_as, cli, separator):
    write_with_points("de.csv", slice(None), separator)
    write_with_points("more.csv", slice(9), separator)
    fit("de.csv", "--decimal", ",")
    reads_as(TABLE, "de.csv")
    reads_as(TABLE[:9], "more.csv")
    reads_as(SMALL[:9], "more.csv", "--decimal", ".")
    assert "Read with --decimal ','" in cli("score", "run", "more.csv")[1]
    assert "no longer" not in cli("report", "run", "--data", "more.csv")[2]
    assert "more.csv, 9 rows" in Path("run/report.html").read_text()


@pytest.mark.parametrize("options", [(), ("--separator", ";")])
def test_a_file_saved_otherwise_is_read_as_it_is(fit, reads_as, options):
    SMALL.to_csv("de.csv", sep=";", decimal=",", index=False)
    fit("de.csv", "--decimal", ",", *options)
    write_with_points("either.csv", slice(None), ",")
    SMALL.round(1).to_csv("plain.csv", index=False)
    SMALL.to_parquet("rows.parquet")
    reads_as(SMALL, "either.csv")
    reads_as(SMALL.round(1), "plain.csv")
    reads_as(SMALL, "rows.parquet")


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8", "utf-16"])
def test_the_encoding_garbles_no_file(fit, cli, encoding):
    named = TABLE.assign(town="Тверь")
    named.to_csv("ru.csv", index=False, encoding="cp1251")
    named[:9].to_csv("more.csv", index=False, encoding=encoding)
    fit("ru.csv", "--encoding", "cp1251", "--label", "town")
    assert cli("transform", "run", "more.csv")[0] == 0
    assert set(pd.read_csv("codes.csv").town) == {"Тверь"}


def test_the_sheet_is_used_where_it_exists(fit, reads_as):
    for name, rows in (("book.xlsx", TABLE), ("more.xlsx", TABLE[:9])):
        with pd.ExcelWriter(name) as book:
            SMALL.to_excel(book, sheet_name="other", index=False)
            rows.to_excel(book, sheet_name="data", index=False)
    TABLE[:5].to_excel("single.xlsx", index=False)
    fit("book.xlsx", "--sheet", "data", "--last-row", 41)
    reads_as(TABLE[:9], "more.xlsx")
    reads_as(TABLE[:5], "single.xlsx")
    reads_as(SMALL, "book.xlsx", "--sheet", "other")


def test_rows_are_cut_only_from_the_file_of_the_fit(fit, reads_as):
    TABLE.to_csv("t.csv", index=False)
    fit("t.csv", "--first-row", 5, "--last-row", 41)
    shutil.copy("t.csv", "copy.csv")
    reads_as(TABLE[3:40], "copy.csv")
    TABLE[::-1].to_csv("t.csv", index=False)
    reads_as(TABLE[::-1], "t.csv")


def test_a_header_and_units_are_skipped_only_where_they_are(fit, reads_as):
    def write(name, top, rows):
        Path(name).write_text(top + rows.to_csv(index=False, header=False))

    write("t.csv", "a,b\nw,v\nkg,cm\n", TABLE)
    write("like.csv", "a,b\nw,v\nkg,cm\n", TABLE[:9])
    write("plain.csv", "w,v\n", TABLE[:9])
    fit("t.csv", "--header-row", 2, "--first-row", 4)
    reads_as(TABLE[:9], "like.csv")
    reads_as(TABLE[:9], "plain.csv")


def test_missing_holds_for_every_format(fit):
    TABLE.to_csv("t.csv", index=False)
    fit("t.csv", "--missing", "-999", "--separator", ",")
    model, source = open_autoencoder(Path("run"))
    assert options_for(model, source, Path("rows.npy"), [], {}) == {"missing": ["-999"]}


def test_a_bad_cell_is_named_although_the_file_needs_the_fits_options(fit, cli):
    write_with_points("de.csv", slice(None), ";")
    fit("de.csv", "--decimal", ",")
    Path("bad.csv").write_text(Path("de.csv").read_text() + "oops;3\n1.200;4\n")
    code, _, error = cli("transform", "run", "bad.csv")
    assert (code, error.count("\n"), "'oops'" in error) == (1, 1, True)


def test_a_damaged_record_gets_one_line(fit, cli):
    TABLE.to_csv("t.csv", index=False)
    fit("t.csv")
    records = [[], None, {"path": 3}, {"ignore": "w"}, {"label": []}, {"options": None}]
    options = [{"colour": 1}, {"last_row": "9"}, {"missing": [1]}, {"decimal": "x"}]
    texts = [json.dumps(record) for record in records + [{"options": each} for each in options]]
    for content in [b"{", b"", b"\xff\x00\x01", b"[" * 10**5, *map(str.encode, texts)]:
        Path("run/source.json").write_bytes(content)
        code, _, error = cli("transform", "run", "t.csv")
        assert (code, error.count("\n"), "source.json is damaged" in error) == (1, 1, True)
    code, _, error = cli("report", "run")
    assert (code, error.count("source.json is damaged")) == (0, 1)
