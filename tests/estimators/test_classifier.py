import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import neurolcs
from neurolcs import YCSAE, LCSClassifier

X, TEST, Y, Y_TEST = train_test_split(*make_moons(800, noise=0.15, random_state=0), random_state=0)


def make(**parameters):
    return LCSClassifier(n_nodes=16, random_state=0, **parameters)


@parametrize_with_checks([LCSClassifier(n_nodes=8, max_steps=200)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_classifies_codes_and_wide_rows(device):
    train, test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    classifier = LCSClassifier(random_state=0, device=device)
    assert classifier.fit(train, y).score(test, y_test) > 0.97
    pipeline = make_pipeline(YCSAE(4, random_state=0, device=device), classifier)
    assert pipeline.fit(train, y).score(test, y_test) > 0.95


@pytest.mark.parametrize(
    "names",
    [
        np.array(["a", "bb"]),
        np.array(["a", "bb"], object),
        np.array([b"a", b"b"]),
        np.array([False, True]),
        np.array([-3.0, 7.0]),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
        np.array([1, 2], "timedelta64[D]"),
    ],
)
def test_any_label_type_survives_saving(names, tmp_path):
    model = make().fit(X, names[Y])
    model.save(tmp_path / "model")
    predicted = neurolcs.load(tmp_path / "model").predict(TEST)
    np.testing.assert_array_equal(predicted, model.predict(TEST), strict=True)
    assert (
        np.mean(predicted == names[Y_TEST])
        > 0.96
        > LogisticRegression().fit(X, Y).score(TEST, Y_TEST)
    )


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_are_calibrated(n_classes):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(12_000, 6))
    logits = np.c_[rows[:, 0] * rows[:, 1], 2 * (rows[:, 2] > 0), rows[:, 3], 0 * rows[:, 0]]
    labels = (logits[:, :n_classes] + rng.gumbel(size=(12_000, n_classes))).argmax(1)
    chances = make().fit(rows[:2000], labels[:2000]).predict_proba(rows[2000:]).ravel()
    happened = (labels[2000:, None] == np.arange(n_classes)).ravel()
    gaps = pd.Series(happened - chances).groupby(pd.qcut(chances, 6)).mean()
    assert np.ptp(chances) > 0.7
    assert gaps.abs().max() < 0.04


def test_weights_move_the_probabilities_as_copies_would():
    rng = np.random.default_rng(0)
    rows, is_rare = rng.normal(size=(1000, 3)), rng.random(1000) < 0.2
    models = [
        make(class_weight="balanced").fit(rows, is_rare),
        make(class_weight={True: 4}).fit(rows, is_rare),
        make().fit(rows, is_rare, sample_weight=1 + 3 * is_rare),
    ]
    assert make().fit(rows, is_rare).predict_proba(rows)[:, 1].mean() == pytest.approx(
        0.2, abs=0.04
    )
    for model in models:
        assert model.predict_proba(rows)[:, 1].mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "cause"),
    [
        ("even", None, "class_weight must be"),
        ({2: 1.0}, None, "names 2, which is no class"),
        ({0: -1}, None, r"class_weight\[0\]"),
        ({0: 0, 1: 0}, None, "no row with any weight"),
        (None, -np.ones(len(X)), "Negative values"),
        (None, np.full(len(X), np.nan), "sample_weight contains NaN"),
    ],
)
def test_bad_weights_are_named(class_weight, sample_weight, cause):
    with pytest.raises(ValueError, match=cause):
        make(class_weight=class_weight).fit(X, Y, sample_weight)


def test_a_rare_class_survives_the_sample_of_a_long_table(monkeypatch):
    monkeypatch.setattr("neurolcs.neural.supervised.examples.MOST_ROWS", 4096)
    rng = np.random.default_rng(0)
    rows, is_rare = rng.normal(size=(200_000, 6)), rng.random(200_000) < 0.001
    rows[is_rare, :3] += 3
    predicted = make().fit(rows[:100_000], is_rare[:100_000]).predict(rows[100_000:])
    assert predicted[is_rare[100_000:]].mean() > 0.7
    assert is_rare[100_000:][predicted].mean() > 0.7


@pytest.mark.parametrize(("n_classes", "n_each"), [(8, 1), (200, 3)])
def test_classes_with_very_few_rows(n_classes, n_each):
    rng = np.random.default_rng(0)
    centres, labels = rng.normal(size=(n_classes, 20)), np.arange(n_classes).repeat(n_each)
    train, test = centres[labels] + 0.2 * rng.normal(size=(2, len(labels), 20))
    assert make().fit(train, labels).score(test, labels) > 0.95


def test_a_missing_label_is_refused_and_the_model_kept():
    model = make().fit(X, Y)
    with pytest.raises(ValueError, match="no label in row 1"):
        model.fit(X[:3], pd.Series(["a", None, "b"]))
    assert model.classes_.tolist() == [0, 1]


@pytest.mark.parametrize(
    "labels",
    [
        pd.cut(Y, 2),
        pd.Series(Y + 2**60, dtype="Int64"),
        pd.Series(Y, dtype="boolean"),
        Y.astype(object),
    ],
)
def test_pandas_labels_come_back_as_they_were(labels):
    pairs = zip(make().fit(X, labels).predict(X).tolist(), list(labels), strict=True)
    assert (
        np.mean([found == given and not isinstance(found, float) for found, given in pairs]) > 0.96
    )
