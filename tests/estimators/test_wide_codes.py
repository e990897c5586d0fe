"""Codes of more than a dozen columns, and the niche code beside PCA."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import neurolcs
from neurolcs import YCSAE

TRAIN, TEST, Y_TRAIN, Y_TEST = train_test_split(*load_digits(return_X_y=True), random_state=0)


@pytest.fixture(scope="module")
def model():
    return YCSAE(16, random_state=0).fit(TRAIN)


def test_a_linear_model_gains_on_pca_and_neighbours_lose_little(model):
    def errors(learner):
        for reducer in (model, PCA(16).fit(TRAIN)):
            learner.fit(reducer.transform(TRAIN), Y_TRAIN)
            yield 1 - learner.score(reducer.transform(TEST), Y_TEST)

    assert model.layout_ == "wide"
    own, pca = errors(make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)))
    assert own < 0.7 * pca
    own, pca = errors(KNeighborsClassifier())
    assert own < pca + 0.015


def test_the_way_back_is_about_as_exact_as_pcas(model):
    own, pca = (
        np.mean((each.inverse_transform(each.transform(TEST)) - TEST) ** 2)
        for each in (model, PCA(16).fit(TRAIN))
    )
    assert own < 1.1 * pca


def test_codes_stay_through_saving_and_a_stream(model, tmp_path):
    model.save(tmp_path / "model")
    later = neurolcs.load(tmp_path / "model").partial_fit(TEST)
    np.testing.assert_allclose(later.transform(TEST), model.transform(TEST), atol=1e-9)


def test_gaussian_rows_get_pca_within_a_few_passes():
    X = np.random.default_rng(0).normal(size=(3000, 60)) * np.geomspace(3, 1, 60)
    model = YCSAE(16, scale="shared", random_state=0).fit(X)
    assert model.layout_ == "pca" and model.n_steps_ < 3 * len(X)
    kept = model.transform(X).var(0).sum() / model.unit_[0] ** -2
    assert kept == pytest.approx(PCA(16).fit(X).transform(X).var(0).sum(), rel=0.01)


def test_the_niche_code_keeps_a_target_that_lies_along_faint_axes():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(300, 6))
    X = factors * np.geomspace(1, 1e-3, 6) @ rng.normal(size=(6, 40))
    y = factors[:, 5] + rng.normal(0, 0.1, 300)
    ours, pca = (
        make_pipeline(*steps, Ridge()).fit(X[:200], y[:200]).score(X[200:], y[200:])
        for steps in ([YCSAE(6, output="niches", random_state=0)], [PCA(6), StandardScaler()])
    )
    assert ours > pca - 0.01 > 0.9
