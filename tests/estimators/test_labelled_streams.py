"""`partial_fit` with labels forgets neither a stream's earlier rows nor a fit's."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.neighbors import KNeighborsClassifier

import neurolcs
from neurolcs import YCSAE, LCSClassifier, LCSRegressor

ROWS, LABELS = make_blobs(2400, 5, centers=4, cluster_std=2.5, random_state=1)
X, TEST, Y, Y_TEST = ROWS[:1400], ROWS[1400:], LABELS[:1400], LABELS[1400:]
BY_CLASS = [np.flatnonzero(label == Y) for label in range(4)]


def make():
    return LCSClassifier(n_nodes=8, random_state=0)


@pytest.fixture(scope="module")
def usual():
    return make().fit(X, Y).score(TEST, Y_TEST)


@pytest.mark.parametrize("memory", [2048, 200])
def test_a_stream_sorted_by_class(usual, memory, monkeypatch):
    monkeypatch.setattr("neurolcs.neural.supervised.stream.MOST_ROWS", memory)
    model = make()
    for rows in BY_CLASS:
        model.partial_fit(X[rows], Y[rows], classes=range(4))
    assert model.score(TEST, Y_TEST) > usual - 0.03
    assert len(model._stream.memory[0]) < 1.3 * memory
    with pytest.raises(ValueError, match="first call's classes"):
        model.partial_fit(X[:2], [0, 4])


def test_a_new_class_does_not_wait_for_the_stream_to_grow():
    model, others = make(), Y != 3
    model.partial_fit(X[others], Y[others], classes=range(4))
    model.partial_fit(X[BY_CLASS[3][:50]], [3] * 50)
    assert np.mean(model.predict(TEST[Y_TEST == 3]) == 3) > 0.7


def test_rows_of_a_few_classes_do_not_undo_a_fit(usual):
    model = make().fit(X[:300], Y[:300])
    for rows in BY_CLASS[:3]:
        assert model.partial_fit(X[rows], Y[rows]).score(TEST, Y_TEST) > usual - 0.03


def test_a_stream_after_a_fit_follows_a_change():
    model = LCSRegressor(n_nodes=8, random_state=0).fit(X[:300], X[:300, 0])
    assert model.partial_fit(X[300:900], -X[300:900, 0]).score(TEST, -TEST[:, 0]) > 0.95


def test_a_stream_goes_on_from_its_file_and_owes_nothing_to_the_users_arrays(tmp_path):
    model, buffer = make().partial_fit(X[:400], Y[:400]), X[400:420].copy()
    model.partial_fit(buffer, Y[400:420]).save(tmp_path / "model")
    buffer[:] = 0
    both = model, neurolcs.load(tmp_path / "model")
    np.testing.assert_array_equal(
        *(each.partial_fit(X[420:600], Y[420:600]).predict_proba(TEST) for each in both)
    )


def test_a_fit_keeps_none_of_its_rows(tmp_path):
    make().fit(X, Y).save(tmp_path / "model")
    assert not any(cell.tobytes() in (tmp_path / "model").read_bytes() for cell in X[:40, 0])


def test_supervised_codes_take_in_new_classes_and_then_keep_their_meaning(usual, tmp_path):
    model = YCSAE(3, supervised=True, n_rules=4, random_state=0)
    for rows in BY_CLASS:
        model.partial_fit(X[rows], Y[rows])
    frozen = KNeighborsClassifier(15).fit(model.transform(X), Y)
    model.save(tmp_path / "model")
    model = neurolcs.load(tmp_path / "model").partial_fit(TEST[:500], Y_TEST[:500])
    assert frozen.score(model.transform(TEST[500:]), Y_TEST[500:]) > usual - 0.03


@pytest.mark.parametrize("first_call", ["fit", "partial_fit"])
def test_levels_that_come_late_are_learnt(first_call, tmp_path):
    frame = pd.DataFrame({"group": ["a"] * 400 + ["b", "c"] * 500, "noise": X[:, 0]})
    y = frame.group.map({"a": 0.0, "b": 1.0, "c": 2.0}) + 0.01 * X[:, 1]
    model = getattr(LCSRegressor(n_nodes=8, random_state=0), first_call)(frame[:400], y[:400])
    model.partial_fit(frame[400:402], y[400:402]).save(tmp_path / "model")
    model = neurolcs.load(tmp_path / "model").partial_fit(frame[402:], y[402:])
    assert model.score(frame, y) > 0.98
    assert model.describe_rules().condition.str.contains("group = c").any()


def test_a_column_that_was_empty_at_first_is_learnt():
    frame = pd.DataFrame({"late": np.where(np.arange(1400) < 400, np.nan, X[:, 0]), "b": X[:, 1]})
    y = X[:, 0] > np.median(X[:, 0])
    model = make().partial_fit(frame[:400], y[:400], classes=[0, 1])
    assert model.partial_fit(frame[400:900], y[400:900]).score(frame[900:], y[900:]) > 0.98


def test_a_streams_weights_count_against_the_fits():
    model = LCSRegressor(n_nodes=8, random_state=0).fit(X[:300], X[:300, 0])
    model.partial_fit(X[:1], [0], sample_weight=[0])
    assert model.partial_fit(X, X[:, 0] + 50, sample_weight=1e-6).score(TEST, TEST[:, 0]) > 0.99
