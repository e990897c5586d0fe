"""Files that are too large to hold give what they would give if read whole."""

import datetime
import gzip
import shutil
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

from neurolcs.data import limits, spool, writing
from neurolcs.data.formats import parquet as parquet_reader
from neurolcs.data.tables import ReadOptions, read_table
from neurolcs.estimators.neural.header import Header

N = 50
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((N, 6), np.float32)
X[7, 2] = -999


@pytest.fixture
def as_large(monkeypatch):
    """Call this, and every file counts as large, and is read in many small pieces."""

    def switch():
        monkeypatch.setattr(limits, "LARGE_BYTES", 0)
        monkeypatch.setattr(spool, "BLOCK_CELLS", 14)
        monkeypatch.setattr(parquet_reader, "_COLUMNS_AT_ONCE", 2)

    return switch


def assert_same(table, expected):
    assert_array_equal(table.values, expected.values, strict=True)
    assert_array_equal(table.labels, expected.labels)
    pd.testing.assert_frame_equal(table.aside, expected.aside)
    assert (table.feature_names, table.describe()) == (expected.feature_names, expected.describe())


def awkward_parquet(path):
    """Some columns show what they are only in their last row."""
    columns = [
        ("a", X[:, 2]),
        ("n", np.arange(N)),
        ("nearly", np.append(np.arange(N - 1), 3)),
        ("late", pa.array([None] * (N - 1) + [1.5])),
        ("a", X[:, 1].astype(float)),
        ("codes", [*map(str, range(5, N + 4)), "007"]),
        ("spelled", ["1,5"] * (N - 1) + ["n/a"]),
        ("price", [Decimal(i) / 4 for i in range(N)]),
        ("when", [datetime.date(2024, 1, 31)] * N),
        ("tags", [[i] for i in range(N)]),
        ("s", [{"x": i} for i in range(N)]),
        ("s.x", X[:, 3]),
        ("kind", pa.array([" p", "q"] * (N // 2)).dictionary_encode()),
    ]
    names, arrays = zip(*columns, strict=True)
    parquet.write_table(pa.table(list(arrays), names), path, row_group_size=16)


@pytest.mark.parametrize(
    ("arguments", "features"),
    [
        ({"label": "kind"}, ["a", "nearly", "late", "a.1", "spelled", "price", "when", "s.x"]),
        ({"ignore": ["a", "a.1", "late", "s.x"]}, ["nearly", "spelled", "price", "when", "kind"]),
        ({"features": ["s.x", "a.1", "n"]}, ["s.x", "a.1", "n"]),
        ({"features": ["a"], "options": ReadOptions(missing=["-999"])}, ["a"]),
    ],
)
def test_parquet_by_batches(tmp_path, as_large, arguments, features):
    awkward_parquet(path := tmp_path / "data.parquet")
    whole = read_table(path, **arguments)
    as_large()
    table = read_table(path, **arguments)
    assert isinstance(table.values, np.memmap) and not isinstance(whole.values, np.memmap)
    assert table.feature_names == features
    assert_same(table, whole)


def test_float32_parquet_is_the_array_it_came_from(tmp_path, as_large):
    pd.DataFrame(X).add_prefix("c").to_parquet(path := tmp_path / "data.parquet", row_group_size=9)
    assert_array_equal(read_table(path).values, X, strict=True)
    as_large()
    assert_array_equal(read_table(path).values, X, strict=True)


@pytest.mark.parametrize(("cell", "message"), [("oops", "holds 'oops'"), ("inf", "is infinite")])
def test_a_bad_cell_in_a_late_batch_is_named(tmp_path, as_large, cell, message):
    cells = [cell if i == 40 else f"{i}.5" for i in range(N)]
    parquet.write_table(pa.table({"a": X[:, 0], "b": cells}), tmp_path / "data.parquet", 16)
    as_large()
    with pytest.raises(ValueError, match=f"row 41, column 'b' {message}"):
        read_table(tmp_path / "data.parquet")


def test_damage_in_a_late_batch_is_reported(tmp_path, as_large):
    parquet.write_table(pa.table({"a": X[:, 0]}), path := tmp_path / "data.parquet", 16)
    start = parquet.read_metadata(path).row_group(2).column(0).data_page_offset
    content = bytearray(path.read_bytes())
    content[start : start + 8] = b"\xff" * 8
    path.write_bytes(content)
    as_large()
    with pytest.raises(ValueError, match="can't be read as Parquet"):
        read_table(path, features=["a"])


@pytest.mark.parametrize("label", ["x0", "x5"])
def test_a_label_at_either_end_leaves_the_array_in_its_file(tmp_path, label):
    np.save(path := tmp_path / "data.npy", X)
    table = read_table(path, label=label)
    assert table.values.filename == path
    assert_array_equal(table.values, np.delete(X, int(label[1]), axis=1))
    as_learnt = Header.judge(table, None)[1].data
    assert np.shares_memory(as_learnt, table.values)


@pytest.mark.parametrize(
    ("array", "arguments", "expected"),
    [
        (X, {"label": "x2", "ignore": ["x4"]}, X[:, [0, 1, 3, 5]]),
        (X, {"options": ReadOptions(missing=["-999"])}, np.where(X == -999, np.nan, X)),
        (X.astype(">f4"), {}, X.astype(float)),
        (np.asfortranarray(X.reshape(N, 2, 3)), {}, X),
    ],
)
def test_an_array_that_must_be_copied_goes_to_a_file(
    tmp_path, as_large, array, arguments, expected
):
    np.save(path := tmp_path / "data.npy", array)
    whole = read_table(path, **arguments)
    as_large()
    table = read_table(path, **arguments)
    assert isinstance(table.values, np.memmap) and table.values.filename != path
    assert_array_equal(table.values, expected, strict=True)
    assert_same(table, whole)


def test_too_little_disk_is_refused(tmp_path, as_large, monkeypatch):
    np.save(tmp_path / "data.npy", X)
    as_large()
    usage = shutil.disk_usage(tmp_path)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    with pytest.raises(ValueError, match="TMPDIR"):
        read_table(tmp_path / "data.npy", label="x2")


@pytest.mark.parametrize("name", ["codes.csv", "codes.tsv.gz", "codes.csv.zip", "codes.parquet"])
def test_codes_are_written_in_chunks(tmp_path, monkeypatch, name):
    notes = ["plain"] * (N - 1) + ["one\rtwo"]  # only the last chunk shows the need for quotes
    parquet.write_table(pa.table({"note": notes, "a": X[:, 0]}), tmp_path / "data.parquet")
    monkeypatch.setattr(writing, "_TEXT_CELLS", 21)
    monkeypatch.setattr(writing, "_PARQUET_CELLS", 21)
    writing.write_codes(path := tmp_path / name, read_table(tmp_path / "data.parquet"), X, "uvwxyz")
    if name == "codes.parquet":
        written = pd.read_parquet(path)
        assert parquet.read_metadata(path).num_row_groups == 17
    else:
        written = pd.read_csv(path, sep="\t" if "tsv" in name else ",")
    assert written.pop("note").tolist() == notes
    assert_array_equal(written.to_numpy(np.float32), X)


def test_writing_text_holds_one_chunk_at_a_time(tmp_path, monkeypatch):
    n_rows = 40_000
    notes = pa.table({"note": ["n" * 200] * n_rows, "a": np.full(n_rows, 0.5)})
    parquet.write_table(notes, tmp_path / "data.parquet")
    table = read_table(tmp_path / "data.parquet", ignore=["note"])
    monkeypatch.setattr(writing, "_TEXT_CELLS", 2000)
    tracemalloc.start()
    writing.write_codes(tmp_path / "codes.csv.gz", table, table.values, ["z"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.4 * len(gzip.decompress((tmp_path / "codes.csv.gz").read_bytes()))


CAPPED = """
import os, resource, sys
os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
import psutil
from neurolcs.data.tables import read_table
cap = psutil.Process().memory_info().data + 120 * 10**6
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
for name in sys.argv[1:]:
    print(read_table(name, label="x100").values.sum(dtype=float))
    print(read_table(name, features=["x199"]).aside.shape)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps the heap")
def test_files_larger_than_a_cap_on_the_heap(tmp_path):
    array = np.broadcast_to(np.arange(200, dtype=np.float32) + 0.5, (200_000, 200))  # 160 MB
    np.save(tmp_path / "data.npy", array)
    columns = {f"x{j}": array[:, j] for j in range(200)}
    parquet.write_table(pa.table(columns), tmp_path / "data.parquet")
    command = [sys.executable, "-c", CAPPED, tmp_path / "data.npy", tmp_path / "data.parquet"]
    ended = subprocess.run(command, capture_output=True, text=True)
    (tmp_path / "data.npy").unlink()
    expected = [str(200_000 * (20_000 - 100.5)), "(200000, 199)"]
    assert ended.stdout.splitlines() == 2 * expected, ended.stderr


def test_fitting_an_array_never_wakes_arrows_allocator():
    """Its first use reserves a gigabyte, which a cap on the heap counts."""
    script = (
        "import numpy, pyarrow, neurolcs\n"
        "neurolcs.YCSAE(n_rules=4, max_steps=50).fit_transform(numpy.eye(20))\n"
        "print(pyarrow.default_memory_pool().max_memory())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "0\n"
