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


@parametrize_with_checks([LCSClassifier(n_nodes=16)])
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


def test_the_match_output_and_fitness_choose_who_answers():
    model = make().fit(X, Y)
    votes, matches = model.explain(TEST), model.match(TEST)
    np.testing.assert_allclose(votes.groupby("row").share.sum(), 1)
    has_match = matches[:, 1:].any(1)
    assert (matches[votes.row, votes.rule] | ~has_match[votes.row]).all()
    assert has_match.mean() > 0.95
    assert matches[:, 1:].mean() < 0.5
    assert np.mean(votes.groupby("row").label.first() == model.predict(TEST)) > 0.97

    busiest = votes.groupby("rule").share.sum().idxmax()
    model._system.rules.error[busiest] *= 1000
    unfit = model.explain(TEST)
    assert unfit.share[unfit.rule == busiest].sum() < 0.7 * votes.share[votes.rule == busiest].sum()


def test_partial_fit_learns_classes_that_come_later():
    """The first call is long enough that the model does not start again on the later ones."""
    first, labels = make_moons((400, 0), noise=0.15, random_state=1)
    model = make().partial_fit(first, labels, classes=[0, 1])
    for rows in np.array_split(np.arange(len(X)), 10):
        model.partial_fit(X[rows], Y[rows])
    assert model.score(TEST, Y_TEST) > 0.93
    with pytest.raises(ValueError, match="first call's classes"):
        model.partial_fit(X[:2], [0, 2])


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
