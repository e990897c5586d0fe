"""How a table is written down or handed over leaves the quality of its codes alone."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from neurolcs import YCSAE, LCSClassifier

TABLES = {
    name: train_test_split(*load(return_X_y=True), test_size=0.5, random_state=0)
    for name, load in [("wine", load_wine), ("cancer", load_breast_cancer), ("digits", load_digits)]
}
LEEWAY = 0.04  # of accuracy: about what another seed changes on these tables


def accuracy(model, train, test, y, y_test):
    return (
        KNeighborsClassifier().fit(model.transform(train), y).score(model.transform(test), y_test)
    )


def reordered(rows, rng):
    return rows[:, rng.permutation(rows.shape[1])]


def in_one_other_unit(rows, rng):
    return (rows + rng.normal(0, 100)) * 10 ** rng.uniform(-6, 6)


def each_in_another_unit(rows, rng):
    return (rows + rng.normal(0, 100, rows.shape[1])) * 10 ** rng.uniform(-6, 6, rows.shape[1])


def with_constants(rows, rng):
    return np.insert(rows, rng.integers(rows.shape[1], size=3), [0, -7.3, 1e9], axis=1)


@pytest.fixture(scope="module")
def usual():
    return {
        name: accuracy(YCSAE(random_state=0).fit(data[0]), *data) for name, data in TABLES.items()
    }


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("name", "change"),
    [
        *((n, change) for n in TABLES for change in (reordered, in_one_other_unit, with_constants)),
        # Pixels are left out: that they share a unit is knowledge, which this change destroys.
        ("wine", each_in_another_unit),
        ("cancer", each_in_another_unit),
    ],
)
def test_changing_the_columns(usual, name, change, seed):
    train, test = (change(rows, np.random.default_rng(seed)) for rows in TABLES[name][:2])
    model = YCSAE(random_state=0).fit(train)
    assert accuracy(model, train, test, *TABLES[name][2:]) > usual[name] - LEEWAY > 0.85


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", TABLES)
def test_repeating_and_shuffling_the_rows(usual, name, seed):
    rng, train = np.random.default_rng(seed), TABLES[name][0]
    repeated = rng.permutation(np.repeat(train, rng.integers(10, 30, len(train)), axis=0))
    assert accuracy(YCSAE(random_state=0).fit(repeated), *TABLES[name]) > usual[name] - LEEWAY


@pytest.mark.parametrize("size", [1, 10, 50])
def test_streaming_the_rows_in_small_batches(usual, size):
    model, train = YCSAE(random_state=0), TABLES["digits"][0]
    for start in range(0, len(train), size):
        model.partial_fit(train[start : start + size])
    assert accuracy(model, *TABLES["digits"]) > usual["digits"] - LEEWAY


def test_streaming_small_batches_to_a_classifier():
    train, test, y, y_test = TABLES["digits"]
    model = LCSClassifier(max_steps=1000, random_state=0)
    for rows in np.array_split(np.arange(len(train)), 60):
        model.partial_fit(train[rows], y[rows], classes=range(10))
    early = LCSClassifier(max_steps=1000, random_state=0).fit(train[:100], y[:100])
    assert model.score(test, y_test) > max(0.93, early.score(test, y_test))


def test_a_stream_that_began_with_enough_rows_keeps_its_coordinates():
    train, test, *_ = TABLES["digits"]
    model = YCSAE(random_state=0).partial_fit(train[:400])
    before = model.transform(test)
    for batch in np.array_split(train[400:], 50):
        model.partial_fit(batch)
    assert np.abs(model.transform(test) - before).mean() < 0.01 * before.std()
