"""Scaling makes nothing of rounding or sentinels, and answers keep to what the data allows."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from neurolcs import YCSAE, LCSClassifier, NeuralAnticipator

DIGITS = train_test_split(*load_digits(return_X_y=True), train_size=700, random_state=0)
WINES = train_test_split(*load_wine(return_X_y=True), test_size=0.4, random_state=0)
WINE, VINEYARD = load_wine(return_X_y=True)
SHARES = np.random.default_rng(0).dirichlet(np.ones(5), len(WINE))


def make(n_components=2):
    return YCSAE(n_components, random_state=0)


def accuracy(model, data):
    train, test, y, y_test = data
    return (
        KNeighborsClassifier().fit(model.transform(train), y).score(model.transform(test), y_test)
    )


def spoilt(rows, share, value):
    return np.where(np.random.default_rng(0).random(rows.shape) < share, value, rows)


def beside(rows, value):
    return np.c_[rows, np.broadcast_to(value, len(rows))]


def steps(count, seed):
    rng = np.random.default_rng(seed)
    state, action = rng.normal(size=(count, 3)), rng.normal(size=count)
    return state, action, 0.9 * state + 0.3 * np.sin(action)[:, None]


def anticipator():
    return NeuralAnticipator(n_nodes=16, n_rules=4, max_steps=10_000, random_state=0)


def auc(model, usual, unusual):
    scores = model.score_samples(np.vstack([usual, unusual]))
    return roc_auc_score(np.arange(len(scores)) < len(usual), scores)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        pytest.param(SHARES.sum(1), SHARES.astype("f").sum(1), id="a total of shares"),
        pytest.param(SHARES.astype("f").sum(1), 1.0, id="that total in float32"),
        pytest.param(np.where(VINEYARD == 0, 0.1 + 0.2, 0.3), np.float32(0.3), id="0.1 + 0.2"),
        pytest.param(WINE[:, 0] * 0.1 * 10 - WINE[:, 0], 0.0, id="a difference of equals"),
        pytest.param(1e6, 1e6 + 100, id="a constant that moves"),
        pytest.param(0.0, 5.0, id="a zero that moves"),
    ],
)
def test_a_column_that_never_varied_sways_no_answer(first, later):
    before, after = beside(WINE, first), beside(WINE, later)
    reducer, classifier = make().fit(before), LCSClassifier(random_state=0).fit(before, VINEYARD)
    for answer in (reducer.transform, classifier.predict_proba):
        np.testing.assert_allclose(answer(after), answer(before), atol=1e-6)


def test_a_constant_that_moves_is_unusual():
    model = make().fit(beside(WINE, 1e6))
    assert auc(model, beside(WINE, 1e6), beside(WINE, 1e6 + 100)) > 0.95


def test_a_world_model_carries_a_moved_constant_along():
    state, action, following = steps(600, seed=0)
    model = anticipator().fit((beside(state, 1e6), action, beside(following, 1e6)))
    predicted = model.predict(beside(state, 1e6 + 100), action)
    assert np.mean((predicted - beside(following, 1e6 + 100)) ** 2) < 1e-3


@pytest.mark.parametrize(
    ("data", "dirty"),
    [
        pytest.param(DIGITS, np.vstack([DIGITS[0], np.full(64, 9999)]), id="one row"),
        pytest.param(
            DIGITS,
            np.vstack([DIGITS[0], np.outer([9999, -9999, 1e5], np.ones(64))]),
            id="three rows",
        ),
        pytest.param(DIGITS, spoilt(DIGITS[0], 0.01, 255), id="saturated pixels"),
        pytest.param(WINES, spoilt(WINES[0], 0.02, -999), id="-999"),
        pytest.param(WINES, spoilt(WINES[0], 0.2, -9999), id="-9999 in a fifth of the cells"),
        pytest.param(WINES, spoilt(WINES[0], 0.01, 1e30), id="1e30"),
    ],
)
def test_a_few_sentinels_leave_the_codes_as_good(data, dirty):
    assert accuracy(make().fit(dirty), data) > accuracy(make().fit(data[0]), data) - 0.04


def test_a_few_sentinels_leave_a_classifier_as_good():
    train, test, y, y_test = WINES
    assert (
        LCSClassifier(random_state=0).fit(spoilt(train, 0.03, 9999), y).score(test, y_test) > 0.93
    )


def test_a_sentinel_of_zero_does_not_erase_another_columns_zeros():
    rng = np.random.default_rng(0)
    height, is_adult = spoilt(rng.normal(170, 5, 1000), 0.01, 0), rng.random(1000) < 0.95
    rows = np.c_[height, is_adult, rng.normal(size=(1000, 2))]
    model = make().fit(rows)
    assert model.decode(*model.encode(rows))[~is_adult, 1].mean() < 0.2


@pytest.mark.parametrize("part", [0, 2], ids=["observations", "next observations"])
@pytest.mark.parametrize(
    ("cells", "value"),
    [(np.s_[5, 0], 1e6), (np.s_[:12, 1], -9999), (np.s_[:12], 12345)],
    ids=["a cell", "a code", "whole rows"],
)
def test_misread_observations_do_not_spoil_a_world_model(part, cells, value):
    logged = steps(600, seed=0)
    logged[part][cells] = value
    assert -anticipator().fit(logged).score(steps(500, seed=1)) < 1e-3


def test_a_rare_large_jump_is_still_learnt():
    rng = np.random.default_rng(0)
    state, pressed = rng.normal(size=(1000, 2)), rng.random(1000) < 0.05
    following = state + np.outer(pressed, [500, 0])
    predicted = anticipator().fit((state, pressed, following)).predict(state, pressed)
    assert predicted[pressed, 0].mean() == pytest.approx(500, rel=0.05)


def test_pixels_are_filled_and_rebuilt_within_their_range():
    gappy = spoilt(DIGITS[0], 0.2, np.nan)
    model = make(4).fit(gappy)
    for rows in (model.impute(gappy), model.decode(*model.encode(gappy))):
        assert (rows.min(), rows.max()) == (0, 16)


def test_each_column_keeps_to_its_own_evident_bounds():
    rng = np.random.default_rng(0)
    z = rng.normal(size=600)
    rating, share = np.clip(np.round(3 + 2 * z), 1, 5), 1 / (1 + np.exp(-3 * z))
    gappy = spoilt(np.c_[np.exp(z), -np.exp(z), share, rating, z > 0, z], 0.2, np.nan)
    low, high = [0, -np.inf, 0, 1, 0, -np.inf], [np.inf, 0, 1, 5, 1, np.inf]
    model = make().fit(gappy)
    far = model.inverse_transform(3 * model.transform(gappy))
    for rows in (model.impute(gappy), model.decode(*model.encode(gappy)), far):
        np.testing.assert_array_equal(rows, rows.clip(low, high))


def test_rows_amid_four_clusters_are_unusual():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(4, 10)) * 5
    rows = (centres - centres.mean(0))[rng.integers(4, size=2000)] + rng.normal(size=(2000, 10))
    assert auc(make().fit(rows[:1500]), rows[1500:], rng.normal(size=(50, 10))) > 0.98


@pytest.mark.parametrize(("n_columns", "n_components"), [(2, 2), (5, 5), (30, 8)])
def test_rows_between_two_clusters_are_unusual(n_columns, n_components):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(900, n_columns)) + 8 * rng.choice([-1, 1], (900, 1))
    model = make(n_components).fit(rows[:600])
    assert auc(model, rows[600:], rng.normal(size=(50, n_columns))) > 0.98


@pytest.mark.parametrize("n_components", [1, 2])
def test_rows_inside_a_ring_are_unusual(n_components):
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 2 * np.pi, 2000)
    ring = np.c_[np.cos(angle), np.sin(angle)] + 0.03 * rng.normal(size=(2000, 2))
    model = make(n_components).fit(ring[:1500])
    assert auc(model, ring[1500:], rng.uniform(-0.3, 0.3, (50, 2))) > 0.98


@pytest.mark.parametrize(
    "rows", [WINE, load_iris().data, DIGITS[0]], ids=["wine", "iris", "digits"]
)
def test_a_row_with_no_values_is_not_typical(rows):
    assert auc(make().fit(rows), rows, np.full(rows.shape[1], np.nan)) > 0.9
