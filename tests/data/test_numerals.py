"""Parsing a column, however Arrow happens to hold it."""

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from neurolcs.data.numerals import parse

GAPS = ["", None, "NA"]
CELLS = st.one_of(
    st.lists(st.sampled_from(spellings), min_size=12, max_size=40)
    for spellings in ([*GAPS, "1.5", "-2", "30", "1e3"], ["", None, "0", "7", "08", "255", "9999"])
)


@settings(max_examples=100)
@given(CELLS, st.integers(0, 11), st.sampled_from([pa.string(), pa.large_string()]))
def test_empty_cells_keep_their_places_in_sliced_chunks(cells, start, kind):
    column = pa.array(cells, kind)
    values, words = parse(pa.chunked_array([column[start:], column[:start]]), None)
    expected = [np.nan if cell in GAPS else float(cell) for cell in cells[start:] + cells[:start]]
    assert_array_equal(values, expected)
    assert not words.any()
    assert_array_equal(parse(column[start:], None).values, expected[: len(cells) - start])


def test_every_short_integer_and_the_first_longer_ones():
    for count in (10_000, 10_002):
        values, _ = parse(pa.array([str(k) for k in range(count)]), None)
        assert_array_equal(values, np.arange(count))


def test_columns_that_are_parsed_together_are_judged_apart(read):
    rows = [f"{i % 7},{i % 7},{i % 7},{i},{i / 8}" for i in range(100)]
    table = read("\n".join(["count,code,zip,n,size", *rows, "3,03,3,100,NA"]))
    kinds = [column.kind for column in table.columns]
    assert kinds == ["number", "category", "category", "unused", "number"]
    assert_array_equal(table.values[-1], [3, 3, 3, np.nan])


def test_a_decimal_comma_is_found_in_any_of_arrows_blocks(read):
    rows = [f"{i % 5};{'x' * 200};{'2,5' if i > 9_000 else 1}" for i in range(10_000)]
    table = read("\n".join(["a;b;c", *rows]), ignore=["b"])
    assert_array_equal(table.values[[0, -1], 1], [1, 2.5])
