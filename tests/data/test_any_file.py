"""Whatever a file holds, reading it gives a table or one line that says why not."""

import gzip
import traceback

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from neurolcs.data.tables import ReadOptions, read_table
from neurolcs.data.writing import write_codes

CELLS = st.sampled_from(
    [
        *("", " ", "0", "1", "2", "007", "2019", "2020", "1.5", "1,5", "1.234", "1 234", "-", "NA"),
        *("inf", "1e999", "True", "a", "b", "id", "x0", "Total", '"', "# a", "=1", "é", "\0", "²"),
        *("$5", "12%", "5,10 €", "(3.00)", "yes", "no", "2024-01-31", "01/02/2024", "1:30", "date"),
    ]
)
GRIDS = st.integers(1, 4).flatmap(
    lambda width: st.lists(
        st.lists(CELLS, min_size=width, max_size=width) | st.lists(CELLS, max_size=5), max_size=7
    )
)
ARGUMENTS = st.fixed_dictionaries(
    {},
    optional={
        "label": st.sampled_from(["a", "x0"]),
        "features": st.sampled_from([["a"], ["a", "b"], ["x0", "x1"], ["0", "1"]]),
        "options": st.fixed_dictionaries(
            {},
            optional={
                "decimal": st.sampled_from(".,"),
                "header_row": st.integers(0, 2),
                "first_row": st.integers(3, 4),
                "last_row": st.integers(3, 9),
                "blank_rows": st.sampled_from(["keep", "skip"]),
                "missing": st.just(["0", "a"]),
            },
        ).map(lambda options: ReadOptions(**options)),
    },
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    frame = pd.DataFrame({"a": [1.5, 2.5], "b": ["x", "y"]})
    frame.to_excel(folder / "whole.xlsx")
    frame.to_parquet(folder / "whole.parquet")
    (folder / "whole.gz").write_bytes(gzip.compress(frame.to_csv().encode(), mtime=0))
    np.save(folder / "whole.npy", np.eye(2))
    np.savez(folder / "whole.npz", X=np.eye(2), y=[0, 1])
    return folder


def reads_or_explains(path, content, **arguments):
    path.write_bytes(content)
    try:
        table = read_table(path, **arguments)
    except ValueError as error:
        assert str(error).startswith(f"{path}: ") and len(str(error).splitlines()) == 1
        origin = traceback.extract_tb(error.__cause__.__traceback__)[-1]
        assert "neurolcs" in origin.filename and origin.line.startswith("raise")  # not a library
        return
    assert table.values.shape == (len(table.aside), len(table.feature_names))
    assert table.values.size and not np.isinf(table.values).any()
    assert len(table.describe().splitlines()) <= 3
    write_codes(path.with_name("codes.csv"), table, np.zeros((len(table.values), 1)), ["z"])


@settings(max_examples=300)
@given(GRIDS, st.sampled_from(",;\t "), st.sampled_from(["\n", "\r\n", "\r"]), ARGUMENTS)
def test_any_cells(folder, grid, separator, line_end, arguments):
    text = line_end.join(separator.join(row) for row in grid)
    reads_or_explains(folder / "data.csv", text.encode(), **arguments)


@settings(max_examples=100)
@given(
    st.binary(max_size=60),
    st.sampled_from(["csv", "zip", "xlsx", "parquet", "npy", "npz", "arff", "svm"]),
)
def test_any_bytes(folder, content, suffix):
    reads_or_explains(folder / f"data.{suffix}", content)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "gz", "npy", "npz"])
@given(place=st.floats(0, 1), patch=st.binary(max_size=3), cut=st.booleans())
def test_damaged_files(folder, suffix, place, patch, cut):
    whole = (folder / f"whole.{suffix}").read_bytes()
    start = int(place * len(whole))
    rest = b"" if cut else whole[start + len(patch) :]
    reads_or_explains(folder / f"data.{suffix}", whole[:start] + patch + rest)


@given(arrays(float, (4, 3), elements=st.floats(allow_infinity=False)), st.sampled_from(".,"))
def test_every_float_comes_back_exactly(folder, values, decimal):
    frame = pd.DataFrame(values, columns=["a", "b", "c"])
    frame.to_csv(folder / "data.csv", sep=";", decimal=decimal)
    options = ReadOptions(decimal=decimal)
    table = read_table(folder / "data.csv", features=["a", "b", "c"], options=options)
    assert_array_equal(table.values, values)
