"""ARFF, libsvm and SciPy's sparse .npz."""

import gzip
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from neurolcs.data.tables import read_table
from neurolcs.data.writing import write_codes

NAN = np.nan
ARFF = r"""% A comment, with commas
@RELATION 'the weather'

@ATTRIBUTE	'wind speed'	REAL
@attribute count integer [0,9]
@attribute 'the sky' { 'very sunny', 'café', rainy }
@attribute windy {TRUE, FALSE}
@attribute seen date "dd/MM/yyyy HH:mm"
@attribute iso date
@attribute note string
@attribute kind{0,1,2}

@DATA
1.5, 2.5, 'very sunny', TRUE, "01/02/2024 12:00", 2024-01-31T00:00:00, 'it\'s, well', 2
% another comment
?,3,rainy,FALSE,?,?,'it\'s, well',0
"""
SPARSE_ARFF = """@relation words
@attribute topic {sport,news}
@attribute ball numeric
@attribute vote {0,1}
@attribute goal numeric
@data
{1 2.5, 3 ?}
{0 news, 2 1}
{}
"""
ONE_BASED = "1 1:0.5 3:2\n-1 2:1.5\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.arff", ARFF),
        ("data.txt", ARFF.replace("\n", "\r").encode("utf-8-sig")),
        ("data.arff.gz", gzip.compress(ARFF.encode(), mtime=0)),
    ],
    ids=["plain", "other line ends", "compressed"],
)
def test_arff(read, name, content):
    table = read(content, name, label="kind")
    assert table.feature_names == ["wind speed", "count", "the sky", "windy", "seen", "iso", "note"]
    expected = [[1.5, 2.5, 0, 1, 19754.5, 19753, 0], [NAN, 3, 2, 0, NAN, NAN, 0]]
    assert_array_equal(table.values, expected)
    assert table.features[2].levels == ("very sunny", "café", "rainy")
    assert (table.labels.tolist(), table.aside["note"][0]) == ([2, 0], "it's, well")
    assert read(content, name).features[-1].kind == "category"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3,rainy", "3,foggy", "foggy not found .* line 16"),
        ("?,3,", "3,", "line 16"),
        ("?,3,", "low,3,", "line 16"),
        ("01/02/2024", "31/02/2024", "dates in 'seen'"),
        ("@DATA", "", "no @data line"),
    ],
)
def test_a_faulty_arff_file(read, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(ARFF.replace(old, new), "data.arff")


def test_sparse_arff_stays_sparse(read):
    table = read(SPARSE_ARFF, "data.arff", label="topic")
    assert_array_equal(table.values.toarray(), [[2.5, 0, NAN], [0, 1, 0], [0, 0, 0]])
    assert (table.labels.tolist(), table.n_missing) == (["sport", "news", "sport"], 1)
    later = read(SPARSE_ARFF, "data.arff", features=["vote", "ball"])
    assert_array_equal(later.values.toarray(), [[0, 2.5], [1, 0], [0, 0]])
    with pytest.raises(ValueError, match="no column 'net'"):
        read(SPARSE_ARFF, "data.arff", features=["vote", "ball", "net"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.svm", ONE_BASED),
        ("data.libsvm.gz", gzip.compress(ONE_BASED.encode(), mtime=0)),
        ("data.txt", "# made by hand\n+1 qid:4 0:.5 2:2e0 # first\r\n\n-1 qid:4 1:1.5"),
        ("a9a", ONE_BASED.replace("\n", "\r")),
    ],
    ids=["plain", "compressed", "from 0", "no suffix"],
)
def test_libsvm(read, name, content):
    table = read(content, name)
    assert_array_equal(table.values.toarray(), [[0.5, 0, 2], [0, 1.5, 0]])
    assert (table.feature_names, table.labels.tolist()) == (["x0", "x1", "x2"], [1, -1])


def test_times_of_day_are_not_libsvm(read):
    assert read("1.5 12:30\n2.5 13:00\n", "data.txt").values[0].tolist() == [1.5, 45000]


@pytest.mark.parametrize(
    ("fitted", "later", "row"),
    [
        (ONE_BASED, "0 2:7\n", [0, 7, 0]),
        (ONE_BASED, "0 0:4 1:7 9:1\n", [7, 0, 0]),
        ("1 0:1 2:1\n", "0 2:7\n", [0, 0, 7]),
        ("1 0:1 2:1\n", "0 1:7 3:1\n", [0, 7, 0]),
        (ONE_BASED, "0\n", [0, 0, 0]),
    ],
)
def test_a_later_libsvm_file_counts_as_the_first_did(read, fitted, later, row):
    table = read(later, "later.svm", features=read(fitted, "data.svm").columns)
    assert_array_equal(table.values.toarray(), [row])
    assert ("left out" in table.describe()) == (later.count(":") > 1)


def test_a_model_that_never_saw_libsvm_does_not_guess_the_first_index(read):
    features = [replace(c, first_index=None) for c in read(ONE_BASED, "data.svm").features]
    assert read(ONE_BASED, "data.svm", features=features).values[0, 0] == 0.5
    with pytest.raises(ValueError, match="--first-index"):
        read("0 2:7\n", "later.svm", features=features)
    assert read("0 2:7\n", "later.svm", features=features, first_index=0).values[0, 2] == 7


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 1:x\n", "can't be read as libsvm"),
        ("", "no rows"),
        ("1 1:1\n1 2:inf\n", "row 2, column 'x1' is infinite"),
        ("1 2000000000:1\n", "over the limit"),
    ],
)
def test_a_faulty_libsvm_file(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content, "data.svm")


@pytest.mark.parametrize("layout", [scipy.sparse.csr_matrix, scipy.sparse.coo_array])
def test_a_wide_sparse_npz(tmp_path, layout):
    cells = (np.float32([0.5, 2, 7]), ([0, 1, 50_000], [99_999, 3, 0]))
    scipy.sparse.save_npz(path := tmp_path / "data.npz", layout(cells, (50_001, 100_000)))
    table = read_table(path, label="x0")
    assert (table.values.format, table.values.dtype) == ("csr", np.float32)
    assert table.describe().startswith("50,001 rows, 99,999 features")
    some = read_table(path, label="x0", features=table.columns).rows([50_000, 1])
    assert (some.labels.tolist(), some.values[1, 2]) == ([7, 0], 2)
    write_codes(tmp_path / "codes.csv", some, np.eye(2), ["z0", "z1"])
    assert pd.read_csv(tmp_path / "codes.csv")["x0"].tolist() == [7, 0]


def test_a_sparse_npz_with_an_index_out_of_range(tmp_path):
    parts = {"data": [1.0], "indices": [9], "indptr": [0, 1], "shape": [1, 2], "format": b"csr"}
    np.savez(tmp_path / "data.npz", **parts)
    with pytest.raises(ValueError, match="can't be read as a sparse matrix"):
        read_table(tmp_path / "data.npz")
