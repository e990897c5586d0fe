"""Copies of a row count as its weight: they are not its neighbours, nor held out beside it."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

from neurolcs import YCSAE, LCSClassifier, NeuralAnticipator

DIGITS, LABELS = load_digits(return_X_y=True)
ORDER = np.random.default_rng(0).permutation(len(DIGITS))
X, TEST, Y, Y_TEST = (table[rows] for table in (DIGITS, LABELS) for rows in np.split(ORDER, [300]))


def accuracy(rows):
    model = YCSAE(random_state=0).fit(rows)
    return KNeighborsClassifier().fit(model.transform(X), Y).score(model.transform(TEST), Y_TEST)


def jittered(rows, size):
    return rows * (1 + size * np.random.default_rng(1).normal(size=rows.shape))


def anticipator():
    return NeuralAnticipator(n_nodes=16, n_rules=4, max_steps=20_000, random_state=0)


@pytest.fixture(scope="module")
def once():
    return accuracy(X)


@pytest.mark.parametrize(
    ("copies", "noise"),
    [
        pytest.param(2, 0, id="twice"),
        pytest.param(30, 0, id="30 times"),
        pytest.param(200, 0, id="more rows than a sample holds"),
        pytest.param([3000] + [1] * 299, 0, id="one row fills the table"),
        pytest.param(1 + 300 // np.arange(1, 301), 0, id="by Zipf's law"),
        pytest.param(30, 1e-6, id="but for rounding"),
        pytest.param(30, 1e-2, id="but for noise"),
    ],
)
def test_copies_leave_the_codes_as_good(once, copies, noise):
    assert accuracy(jittered(np.repeat(X, copies, axis=0), noise)) > once - 0.06 > 0.7


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-2])
def test_repeated_noise_does_not_look_learnt(noise):
    rng = np.random.default_rng(0)
    rows = jittered(np.repeat(rng.normal(size=(300, 20)), 5, axis=0), noise)
    model = YCSAE(random_state=0).fit(rows)
    assert model.validation_error_ > 0.8 * -model.score(rng.normal(size=(1000, 20)))
    _, copies_held_out = np.unique(model.validation_rows(len(rows)) // 5, return_counts=True)
    assert copies_held_out.tolist() == [5] * 30


def test_repeated_noise_does_not_look_predicted():
    rng = np.random.default_rng(0)
    rows, following = (np.repeat(rng.normal(size=(200, 6)), 10, axis=0) for _ in range(2))
    coins = np.repeat(rng.integers(2, size=200), 10)
    guess = 0.25  # the squared error of voting a half for each side
    assert LCSClassifier(random_state=0).fit(rows, coins).validation_error_ > 0.8 * guess
    assert anticipator().fit((rows, coins, following)).validation_error_ > 0.4


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(np.random.default_rng(0).normal(size=(3000, 1)), id="dense"),
        pytest.param(
            np.random.default_rng(0).normal(size=(3000, 3)) / 1000 + np.arange(3000)[:, None] % 4,
            id="tight clusters",
        ),
    ],
)
def test_rows_that_are_merely_close_are_no_copies(rows):
    model = YCSAE(1, max_steps=1000, random_state=0).fit(rows)
    assert len(model.validation_rows(len(rows))) == 300


def test_a_common_row_counts_for_more():
    rows = np.random.default_rng(0).normal(size=(500, 8))
    few_rules = {"n_rules": 4, "random_state": 0}
    common = np.repeat(rows, np.where(np.arange(500) < 5, 200, 1), axis=0)
    plain, weighted = (-YCSAE(**few_rules).fit(r).score(rows[:5]) for r in (rows, common))
    assert weighted < 0.5 * plain


@pytest.mark.parametrize("flipped", [0, 0.2])
def test_a_repeated_truth_table_is_learnt_whole(flipped):
    bits = np.arange(64)[:, None] >> np.arange(6) & 1
    multiplexer = bits[np.arange(64), 2 + 2 * bits[:, 0] + bits[:, 1]]
    labels = np.tile(multiplexer, 100) ^ (np.random.default_rng(0).random(6400) < flipped)
    model = LCSClassifier(random_state=0).fit(np.tile(bits, (100, 1)), labels)
    assert model.score(bits, multiplexer) == 1


def test_conflicting_labels_become_probabilities():
    rng, chance = np.random.default_rng(0), np.array([0.05, 0.3, 0.7, 0.9])
    cases, drawn = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), rng.integers(4, size=4000)
    model = LCSClassifier(random_state=0).fit(cases[drawn], rng.random(4000) < chance[drawn])
    np.testing.assert_allclose(model.predict_proba(cases)[:, 1], chance, atol=0.05)


def test_every_step_of_a_finite_world_is_learnt():
    rng = np.random.default_rng(0)
    register, action = rng.integers(2, size=(4000, 3)), rng.integers(2, size=4000)
    logged = register, action, np.c_[action, register[:, :2]]
    assert -anticipator().fit(logged).score(logged) < 1e-3


def test_a_table_of_a_few_things_that_come_up_again_and_again():
    rng = np.random.default_rng(0)
    traits, kind, drawn = (
        rng.normal(size=(40, 10)),
        rng.integers(3, size=40),
        rng.integers(40, size=1000),
    )
    assert LCSClassifier(random_state=0).fit(traits[drawn], kind[drawn]).score(traits, kind) == 1


def test_the_smallest_truth_table():
    bits, either = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert LCSClassifier(random_state=0).fit(bits, either).predict(bits).tolist() == either
