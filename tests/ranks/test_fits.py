"""YCSAE(distributed=True) on two gloo ranks, which run `on_each_rank.py` once for all tests."""

import json
import subprocess
from pathlib import Path

import pytest
from sklearn.datasets import load_digits

from neurolcs import YCSAE

X = load_digits().data


@pytest.fixture(scope="module")
def folder(tmp_path_factory, torchrun):
    folder = tmp_path_factory.mktemp("ranks")
    script = Path(__file__).with_name("on_each_rank.py")
    subprocess.run(**torchrun(script, folder), check=True, timeout=240)
    return folder


@pytest.fixture(scope="module")
def seen(folder):
    """For each case, what the two ranks saw."""
    first, second = (json.loads((folder / f"{rank}.json").read_text()) for rank in range(2))
    return {name: (first[name], second[name]) for name in first}


@pytest.fixture(scope="module")
def alone():
    return YCSAE(4, device="cpu", random_state=0).fit(X[:1400])


@pytest.mark.parametrize(
    "case", ["same_rows", "sorted_and_unequal", "stream", "frames", "other_kinds"]
)
def test_the_ranks_end_with_the_same_bytes(seen, case):
    assert seen[case][0] == seen[case][1]


def test_a_weighted_step_is_the_step_on_the_whole_batch(seen):
    assert max(seen["one_step"]) < 1e-3


def test_the_same_rows_on_both_ranks_are_one_table_with_one_log(seen, alone, folder):
    shared = seen["same_rows"][0]
    assert shared["error"] < -1.03 * alone.score(X[1400:])
    assert shared["held_out"] == alone.validation_rows(1400).tolist()
    assert len(list(folder.rglob("metrics.jsonl"))) == 1


def test_sorted_unequal_shards_are_scaled_and_learnt_as_one_table(seen, alone):
    shared = seen["sorted_and_unequal"][0]
    assert shared["offset"] < 1e-9
    assert shared["error"] < -1.03 * alone.score(X[1400:])


def test_no_rank_trains_on_a_copy_of_a_held_out_row(seen):
    for rank in seen["held_out_copies"]:
        assert rank["held"] > 30 and rank["leaks"] == 0 and rank["distinct"] == 900


def test_a_stopped_fit_resumes_exactly_and_only_on_its_own_shards(seen):
    first, second = seen["resumed"]
    assert "rank 0 failed" in second["stopped"]
    assert "not the data" in first["other"] and "not the data" in second["other"]
    assert len({*first["digests"], *second["digests"]}) == 1


def test_a_stream_learns_each_row_once(seen):
    shared = seen["stream"][0]
    assert shared["steps"] == 1400
    assert shared["error"] < 1.05 * shared["alone"]


def test_frames_have_every_ranks_levels_and_no_row_counter(seen):
    shared = seen["frames"][0]
    assert shared["columns"]["colour"] == ["category", "blue", "green", "red"]
    assert shared["columns"]["seq"] == ["unused"] and shared["layout"] == "labels"


def test_a_column_that_the_ranks_take_for_different_things_is_judged_whole(seen):
    for levels, complaint in seen["disputed_columns"]:
        assert levels == list("abcvwxyz")
        assert "row 1395, column 'tip' holds '12%'" in complaint


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("cell", "infinity in column 5, row 699"),
        ("cell of the same rows", "infinity in column 5, row 1399"),
        ("width", "rank 1 has an array of 63 columns, but rank 0 has an array of 64"),
        ("name", "rank 1 has column 'q1' where rank 0 has 'q0'"),
        ("labels", "y has 1,399 labels"),
        ("parameter", "rank 1 has patience=3"),
        ("log", "log_dir must be"),
        ("paper", "distributed is not part of algorithm='paper'"),
    ],
)
def test_one_ranks_mistake_is_named_on_both(seen, mistake, words):
    for rank in seen["mistakes"]:
        assert words in rank[mistake] and not rank["fitted"]
