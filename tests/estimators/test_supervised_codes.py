"""YCSAE(supervised=True): columns that tell the targets, mislead no one, and keep the rest."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import neurolcs
from neurolcs import YCSAE

RNG = np.random.default_rng(0)
FACTOR = RNG.normal(size=2000)
ROWS = np.c_[RNG.normal(size=(2000, 8)), FACTOR[:, None] + 0.3 * RNG.normal(size=(2000, 6))]
X, TEST = ROWS[:1000], ROWS[1000:]
QUADRANT = 2 * (ROWS[:, 0] > 0) + (ROWS[:, 1] > 0)
XOR = np.where(QUADRANT % 3 == 0, "same", "opposite")


def make(n_components):
    return YCSAE(n_components, supervised=True, n_rules=4, random_state=0)


def score(model, y, learner):
    return learner.fit(model.transform(X), y[:1000]).score(model.transform(TEST), y[1000:])


def test_spare_columns_keep_the_datas_other_structure(tmp_path):
    model = make(2).fit(X, XOR[:1000])
    assert model.layout_ == "labels"
    assert score(model, XOR, LogisticRegression()) > 0.97
    assert score(model, FACTOR, LinearRegression()) > 0.95
    restored = model.inverse_transform(model.transform(TEST))
    assert np.mean((restored - TEST)[:, 8:] ** 2) < 0.15
    best = model.describe_label_rules().iloc[0]
    assert "x0" in best.condition and "x1" in best.condition and best.prediction in set(XOR)
    model.save(tmp_path / "model")
    loaded = neurolcs.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.transform(ROWS), model.transform(ROWS))
    pd.testing.assert_frame_equal(loaded.describe_label_rules(), model.describe_label_rules())


def test_training_rows_look_like_new_ones():
    noisy = np.where(np.random.default_rng(1).random(2000) < 0.5, np.roll(QUADRANT, 1), QUADRANT)
    model, near = make(3).fit(X, noisy[:1000]), KNeighborsClassifier(15)
    for rows in (X, X.astype(np.float32)):
        promised = cross_val_score(near, model.transform(rows), noisy[:1000]).mean()
        assert promised == pytest.approx(score(model, noisy, near), abs=0.04)


def test_labels_that_are_noise_leave_pca():
    assert make(2).fit(X, np.random.default_rng(1).integers(2, size=1000)).layout_ == "pca"


@pytest.mark.parametrize("n_components", [1, 2])
def test_many_classes_share_few_columns(n_components):
    octant = 2 * QUADRANT + (ROWS[:, 2] > 0)
    assert score(make(n_components).fit(X, octant[:1000]), octant, KNeighborsClassifier()) > 0.93


def test_several_targets_of_different_kinds_with_gaps():
    y = pd.DataFrame(
        {"kind": XOR, "size": np.abs(ROWS[:, 2]), "visits": np.round(8 * ROWS[:, 3] + 30)}
    )
    y["visits"] = (y.visits - y.visits[:1000].min()).clip(lower=0).astype(int)  # as if classes
    model = make(3).fit(X, y[:1000].mask(np.random.default_rng(1).random((1000, 3)) < 0.2))
    assert score(model, XOR, LogisticRegression()) > 0.96
    assert min(score(model, y[name], LinearRegression()) for name in ("size", "visits")) > 0.95
    assert "held_out_error" in model.describe_label_rules(2)
    assert (
        score(make(1).fit(X, np.c_[ROWS[:1000, 3], -ROWS[:1000, 3]]), y.visits, LinearRegression())
        > 0.95
    )


def test_minus_one_is_no_class_unless_it_mirrors_one():
    hidden = np.where(np.arange(2000) % 3, -1, QUADRANT)
    model = make(3).fit(X, hidden[:1000])
    assert set(model.describe_label_rules().prediction.dropna()) == {0, 1, 2, 3}
    assert score(model, QUADRANT, KNeighborsClassifier()) > 0.95
    signs = np.sign(ROWS[:, 0])
    assert score(make(1).fit(X, signs[:1000]), signs, LogisticRegression()) > 0.97


@pytest.mark.parametrize("as_dates", [False, True])
def test_moments_in_time_are_measurements(as_dates):
    moments = 1.7e12 + 1e10 * ROWS[:, 2]
    model = make(1).fit(X, (pd.to_datetime(moments, unit="ms") if as_dates else moments)[:1000])
    assert score(model, moments, LinearRegression()) > 0.99
    with pytest.raises(ValueError, match="earlier labels were measurements"):
        model.partial_fit(X[:2], ["early", "late"])
