import csv
import datetime
import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from neurolcs.data import writing
from neurolcs.data.tables import read_table
from neurolcs.data.writing import write_codes

CODES = np.array([[0.1, -2.5], [1e-30, 3]], dtype=np.float32)
NAMES = ["z0", "z1"]
TEXT = "id,a,species\n007,1.5,NA\n008,2.5,café\n"
WRITTEN = "id,species,z0,z1\n007,NA,0.1,-2.5\n008,café,1e-30,3\n"


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_every_format(read, tmp_path):
    table = read(TEXT)
    for suffix in ("csv", "tsv", "csv.gz", "csv.zip", "csv.xz", "parquet", "NPY"):
        write_codes(path := tmp_path / f"codes.{suffix}", table, CODES, NAMES)
        assert_array_equal(read_table(path).values[:, -2:].astype(np.float32), CODES)
    assert (tmp_path / "codes.csv").read_bytes() == WRITTEN.encode()
    assert (tmp_path / "codes.tsv").read_bytes() == WRITTEN.replace(",", "\t").encode()
    assert gzip.decompress((tmp_path / "codes.csv.gz").read_bytes()) == WRITTEN.encode()
    with zipfile.ZipFile(tmp_path / "codes.csv.zip") as archive:
        assert archive.namelist() == ["codes.csv"]
    assert pd.read_parquet(tmp_path / "codes.parquet")["id"].tolist() == ["007", "008"]


@pytest.mark.parametrize(
    ("cell", "escaped"),
    [
        *[(cell, True) for cell in ("=1+1", "@SUM(A1)", "+a", "-2+3", "-1\n=2")],
        *[(cell, False) for cell in ("-5", "+1e3", "-1,5", "-", "a=b", "x\ry")],
    ],
)
def test_formulas_are_escaped_in_text_only(read, tmp_path, cell, escaped):
    table = read(f'a,=kind\n1.5,"{cell}"\n2.5,x\n', label="=kind")
    write_codes(tmp_path / "codes.csv", table, CODES, NAMES)
    column = [row[0] for row in rows_of(tmp_path / "codes.csv")]
    assert column == ["'=kind", "'" * escaped + cell, "x"]
    write_codes(tmp_path / "codes.parquet", table, CODES, NAMES)
    assert pd.read_parquet(tmp_path / "codes.parquet")["=kind"][0] == cell


@pytest.mark.parametrize(("suffix", "separator"), [("csv", ","), ("tsv", "\t")])
def test_any_cell_comes_back_across_chunks(tmp_path, monkeypatch, suffix, separator):
    notes = ["a,b", 'say "no"', None, "two\nlines", "a\tb", "=1,2", "x\ry", "plain"]
    days = [datetime.date(2024, 1, 31), None, *[datetime.date(2024, 2, 1)] * 6]
    aside = {'a "b", c': notes, "day": days, "seen": [True, False, None, True] * 2}
    pd.DataFrame(aside | {"x": np.arange(8) / 3}).to_parquet(tmp_path / "data.parquet")
    table = read_table(tmp_path / "data.parquet", ignore=list(aside))
    monkeypatch.setattr(writing, "_TEXT_CELLS", 12)
    write_codes(path := tmp_path / f"codes.{suffix}", table, np.arange(8.0)[:, None], ["z0"])
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file, delimiter=separator)
    notes[5] = "'=1,2"
    expected = zip(*aside.values(), range(8), strict=True)
    assert header == [*aside, "z0"]
    assert rows == [["" if cell is None else str(cell) for cell in row] for row in expected]


def test_a_clash_of_names_loses_nothing(read, tmp_path):
    write_codes(tmp_path / "codes.csv", read("z0,a\nx,1.5\ny,2.5\n"), CODES, NAMES)
    assert rows_of(tmp_path / "codes.csv")[:2] == [["z0", "z0.1", "z1"], ["x", "0.1", "-2.5"]]


def test_long_ids_beside_missing_ones_stay_exact(tmp_path):
    ids = pd.array([2**60 + 1, None], dtype="Int64")
    pd.DataFrame({"id": ids, "a": [0.5, 1.5]}).to_parquet(tmp_path / "data.parquet")
    write_codes(tmp_path / "codes.csv", read_table(tmp_path / "data.parquet"), CODES, NAMES)
    assert [row[0] for row in rows_of(tmp_path / "codes.csv")] == ["id", str(2**60 + 1), ""]


def test_a_failure_leaves_the_old_file(read, tmp_path, monkeypatch):
    def fill_the_disk(file, *contents):
        file.write(b"id,")
        raise OSError(28, "No space left on device")

    table, path = read(TEXT), tmp_path / "codes.csv"
    path.write_text("old")
    with pytest.raises(ValueError, match="shape"):
        write_codes(path, table, CODES[:1], NAMES)
    with pytest.raises(ValueError, match="--out must end in"):
        write_codes(tmp_path / "codes.xlsx", table, CODES, NAMES)
    monkeypatch.setattr(writing, "_write_text", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        write_codes(path, table, CODES, NAMES)
    assert path.read_text() == "old"
    assert sorted(file.name for file in tmp_path.iterdir()) == ["codes.csv", "data.csv"]
