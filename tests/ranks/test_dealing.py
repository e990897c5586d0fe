"""Dealing files and batches to ranks, and merging shards' columns. None of it needs a group."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from neurolcs.data.shards import deal, read_shards
from neurolcs.neural.devices.distributed import ALONE, Team
from neurolcs.neural.engine.portions import even_sizes, one_pass


@pytest.mark.parametrize(
    ("sizes", "n_readers", "lengths"),
    [
        ([100], 3, [[33], [33], [34]]),
        ([52, 48], 2, [[52], [48]]),
        ([10, 0, 80, 10], 2, [[10, 40], [40, 10]]),
    ],
)
def test_files_are_cut_only_where_whole_ones_would_be_uneven(sizes, n_readers, lengths):
    dealt = deal({Path(str(j)): size for j, size in enumerate(sizes)}, n_readers)
    assert [[p.rows.stop - p.rows.start for p in pieces] for pieces in dealt] == lengths


def test_a_pass_meets_each_row_once_however_short_a_shard_is():
    totals = [95, 2, 30]
    for rank, total in enumerate(totals):
        parts = one_pass(torch.arange(total), totals, 16, Team(rank, 3), None)
        counted = [index for index, portion in parts if portion.shares[rank]]
        assert torch.cat(counted).tolist() == list(range(total))
        assert all(len(index) == portion.sizes[rank] for index, portion in parts)
        assert sum(portion.n_rows for _, portion in parts) == sum(totals)


def test_ranks_bring_equal_batches_until_a_row_would_weigh_too_much():
    assert even_sizes([0.75, 0.25], 1000) == [500, 500]
    assert even_sizes([0.9, 0.1], 1000) == [600, 400]


def test_shards_that_are_judged_differently_make_one_table(tmp_path):
    size = np.linspace(0.5, 9.5, 40)
    first = {"size": size, "answer": "yes", "late": np.nan, "day": pd.Timestamp("2020-01-01")}
    second = {"size": size, "answer": "maybe", "late": size, "day": pd.Timestamp("2020-03-05")}
    pd.DataFrame(first | {"y": "1"}).to_parquet(tmp_path / "part-9.parquet")
    pd.DataFrame(second | {"y": "b"}).to_parquet(tmp_path / "part-10.parquet")
    (tmp_path / "_metadata.parquet").write_text("")
    table = read_shards(tmp_path, ALONE, label="y")
    answer, late, day = table.features[1:]
    assert [answer.levels[int(place)] for place in table.values[[0, -1], 1]] == ["yes", "maybe"]
    assert (late.kind, day.resolution, table.n_missing) == ("number", "D", 40)
    assert table.labels[[0, -1]].tolist() == ["1", "b"] and table.reasons == {"y": "the label"}


def test_a_shard_that_does_not_belong_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"no \.parquet or \.npy files"):
        read_shards(tmp_path, ALONE)
    np.save(tmp_path / "a.npy", np.ones((5, 3)))
    np.save(tmp_path / "b.npy", np.ones((5, 4)))
    with pytest.raises(ValueError, match=r"b\.npy has rows of shape \(4,\), but a\.npy has \(3,\)"):
        read_shards(tmp_path, ALONE)
    (tmp_path / "b.npy").write_text("no array")
    with pytest.raises(ValueError, match=r"b\.npy: it can't be read"):
        read_shards(tmp_path, ALONE)
