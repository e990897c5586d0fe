"""Parsing a column, however Arrow happens to hold it."""

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from neurolcs.data.numerals import parse

CELLS = st.lists(st.sampled_from(["", None, "1.5", "-2", "30"]), min_size=12, max_size=40)


@settings(max_examples=100)
@given(CELLS, st.integers(0, 11), st.sampled_from([pa.string(), pa.large_string()]))
def test_empty_cells_keep_their_places_in_sliced_chunks(cells, start, kind):
    column = pa.array(cells, kind)
    values, words = parse(pa.chunked_array([column[start:], column[:start]]), None)
    expected = [float(cell) if cell else np.nan for cell in cells[start:] + cells[:start]]
    assert_array_equal(values, expected)
    assert not words.any()
