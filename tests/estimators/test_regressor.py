import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import neurolcs
from neurolcs import LCSRegressor

X, Y = make_friedman1(1500, noise=0.3, random_state=0)


@parametrize_with_checks([LCSRegressor(n_nodes=8, max_steps=200)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_several_outputs_each_get_the_rules_that_suit_them(device, tmp_path):
    y = pd.DataFrame({"curved": Y, "linear": 1e9 + 1e4 * X[:, :5].sum(1), "step": X[:, 7] > 0.3})
    model = LCSRegressor(random_state=0, device=device).fit(X[:1000], y[:1000])
    scores = r2_score(y[1000:], model.predict(X[1000:]), multioutput="raw_values")
    assert (scores > [0.9, 0.9999, 0.97]).all()
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(neurolcs.load(tmp_path / "model").predict(X), model.predict(X))
    assert len(model.describe_rules().query("kind == 'tests'").effect.iloc[0]) == 3
    with pytest.raises(ValueError, match="y has 1 columns, but the model predicts 3"):
        model.partial_fit(X, Y)


def test_noise_does_not_look_predicted():
    model = LCSRegressor(random_state=0).fit(X[:600], np.random.default_rng(0).normal(size=600))
    assert model.validation_error_ > 0.98
    assert model.predict(X[600:]).std() < 0.1


def test_a_constant_is_predicted_and_has_no_rules():
    model = LCSRegressor(random_state=0).fit(X[:50], np.full(50, 7.5))
    np.testing.assert_allclose(model.predict(X), 7.5)
    assert model.describe_rules().empty and model.explain(X[:3]).empty


@pytest.mark.parametrize(("bad", "cause"), [(np.nan, "NaN"), (1e200, "row 3"), ("many", "many")])
def test_a_bad_target_is_named(bad, cause):
    with pytest.raises(ValueError, match=cause):
        LCSRegressor().fit(X[:5], [1, 2, 3, bad, 5])


def test_a_wild_target_a_large_offset_and_far_rows_spoil_nothing():
    rows, y = X.astype(np.float32), 1e9 + Y
    model = LCSRegressor(random_state=0).fit(rows[:800], np.where(np.arange(800) == 5, 0, y[:800]))
    assert model.score(rows[800:], y[800:]) > 0.9
    further = rows[:1] + np.eye(10)[3] * [[1], [10], [1000]]  # the target rises with this column
    assert (np.diff(model.predict(further)) >= 0).all()


def test_durations_are_refused():
    with pytest.raises(ValueError, match="as numbers"):
        LCSRegressor().fit(X[:3], pd.Series(pd.to_timedelta([1, None, 2], "D")))
