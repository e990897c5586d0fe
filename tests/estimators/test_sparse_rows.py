"""Tables that are wide and mostly zeros."""

import tracemalloc

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier

import neurolcs
from neurolcs import YCSAE, LCSClassifier, LCSRegressor

QUICK = {"max_steps": 600, "random_state": 0}


def texts(n_rows, n_words=1500, n_topics=4):
    """Word counts by Zipf's law. Lengths vary, and a fifth of the words come from the topic."""
    rng = np.random.default_rng(0)
    y, lengths = rng.integers(n_topics, size=n_rows), rng.integers(15, 120, n_rows)
    rows, odds = np.arange(n_rows).repeat(lengths), 1 / np.arange(1, 1501)
    lists = np.array([rng.choice(n_words, 1500, replace=False) for _ in range(n_topics + 1)])
    source = np.where(rng.random(len(rows)) < 0.2, y[rows], n_topics)
    words = lists[source, rng.choice(1500, len(rows), p=odds / odds.sum())]
    return sparse.csr_matrix((np.ones(len(rows)), (rows, words)), (n_rows, n_words)), y


X, Y = texts(900)


def accuracy(codes, learner=None):
    return (learner or KNeighborsClassifier()).fit(codes[:600], Y[:600]).score(codes[600:], Y[600:])


@pytest.fixture(scope="module")
def model():
    return YCSAE(8, **QUICK).fit(X[:600])


@pytest.mark.parametrize("rows", [X, TfidfTransformer().fit_transform(X)], ids=["counts", "tf-idf"])
def test_codes_are_at_least_as_good_as_truncated_svds(rows):
    model = YCSAE(4, **QUICK).fit(rows[:600])
    peer = TruncatedSVD(4, random_state=0).fit(rows[:600])
    assert (model.scale_mode_, model.layout_) == ("sparse", "topics")
    assert accuracy(model.transform(rows)) >= max(0.9, accuracy(peer.transform(rows)))


@pytest.mark.parametrize(
    "store",
    [
        lambda rows: rows.toarray().astype(np.uint8),
        sparse.coo_array,
        lambda rows: torch.from_numpy(rows.toarray()).to_sparse(),
        lambda rows: iter([rows[:250], rows[250:]]),
    ],
    ids=["dense", "coo", "torch", "batches"],
)
def test_the_container_makes_no_difference(model, store):
    codes = YCSAE(8, **QUICK).fit(store(X[:600])).transform(store(X[600:]))
    np.testing.assert_allclose(codes, model.transform(X[600:]), atol=1e-6)


def test_rows_come_back_as_counts_and_strange_ones_stand_out(model):
    rows = X[600:].toarray()
    outputs = model.decode(*model.encode(rows))
    assert outputs.min() >= 0 and np.mean((outputs - rows) ** 2) < rows.var(0).mean()
    shuffled = np.random.default_rng(0).permuted(rows, axis=1)
    assert np.median(model.score_samples(shuffled)) < np.median(model.score_samples(rows))


def test_the_callers_matrix_is_left_alone_and_bad_cells_are_named(model):
    rows = X[:50].copy()
    rows.data[[0, 5]] = 0, np.nan
    before = rows.copy()
    assert np.isfinite(YCSAE(2, **QUICK).fit(rows).transform(rows)).all()
    np.testing.assert_array_equal(rows.data, before.data)
    rows.data[rows.indptr[3]] = np.inf
    with pytest.raises(ValueError, match=f"column {rows.indices[rows.indptr[3]]}, row 3"):
        model.transform(rows)


def test_a_full_column_of_large_numbers_neither_drowns_the_words_nor_is_lost():
    year = np.random.default_rng(1).normal(2000, 10, (len(Y), 1))
    rows = sparse.hstack([X, year], "csr")
    assert accuracy(YCSAE(8, **QUICK).fit(rows[:600]).transform(rows)) > 0.9
    found = LCSRegressor(random_state=0).fit(rows[:600], year[:600, 0])
    assert found.score(rows[600:], year[600:, 0]) > 0.9


def test_nothing_is_made_dense():
    rows, y = texts(2000, n_words=60_000)
    tracemalloc.start()  # which sees NumPy's arrays
    model = YCSAE(4, supervised=True, **QUICK).fit(rows, y)
    model.transform(rows), model.encode(rows), model.score_samples(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000 * 60_000 / 8


def test_labels_are_learnt_from_all_the_words():
    weighted = TfidfTransformer(sublinear_tf=True).fit_transform(X)
    peer = accuracy(weighted, LogisticRegression(C=10))
    classifier = LCSClassifier(**QUICK).fit(X[:600], Y[:600])
    assert classifier.score(X[600:], Y[600:]) >= peer - 0.02
    assert classifier.feature_importances_.shape == (X.shape[1],)
    assert set(classifier.explain(X[:3]).row) == {0, 1, 2}
    codes = YCSAE(4, supervised=True, **QUICK).fit(X[:600], Y[:600]).transform(X)
    assert accuracy(codes) >= peer - 0.02


def test_random_labels_are_not_given_away():
    noise = np.random.default_rng(2).integers(2, size=600)
    codes = YCSAE(4, supervised=True, **QUICK).fit_transform(X[:600], noise)
    assert LogisticRegression().fit(codes, noise).score(codes, noise) < 0.6


@pytest.mark.parametrize("make", [lambda: YCSAE(4, supervised=True, **QUICK), LCSClassifier])
def test_a_stream_survives_saving(make, tmp_path):
    model = make().set_params(**QUICK)
    first = {"classes": range(4)} if isinstance(model, LCSClassifier) else {}
    model.partial_fit(X[:200], Y[:200], **first).save(tmp_path / "model")
    twins = model, neurolcs.load(tmp_path / "model")
    answers = [
        getattr(twin.partial_fit(X[200:600], Y[200:600]), "predict_proba", None) or twin.transform
        for twin in twins
    ]
    np.testing.assert_array_equal(answers[0](X), answers[1](X))
    assert accuracy(answers[0](X)) > 0.9


def test_an_empty_table_gives_zeros():
    with pytest.warns(UserWarning, match="n_components"):
        codes = YCSAE(2, **QUICK).fit_transform(sparse.csr_array((30, 300)))
    assert np.abs(codes).max() < 1e-3


def test_a_sum_over_the_cells_is_learnt():
    prices = X @ np.random.default_rng(3).uniform(1, 2, X.shape[1])
    own, peer = (
        each.fit(X[:600], prices[:600]).score(X[600:], prices[600:])
        for each in (LCSRegressor(**QUICK), Ridge())
    )
    assert own > peer - 0.03 > 0.7


def test_codes_keep_a_rows_length(model):
    length, codes = np.log(np.asarray(X.sum(1)).ravel()), model.transform(X)
    assert LinearRegression().fit(codes[:600], length[:600]).score(codes[600:], length[600:]) > 0.5


def test_one_gap_does_not_change_how_a_table_is_taken():
    rows = X[:300].toarray()
    rows[2, 0] = np.nan
    assert YCSAE(**QUICK).fit(rows).scale_mode_ == "sparse"


@pytest.mark.parametrize("method", ["partial_fit", "realign"])
def test_new_words_are_unusual_until_they_get_axes(method, tmp_path):
    old, new = (sparse.hstack(pair, "csr") for pair in ([X, 0 * X], [0 * X, X]))
    model = YCSAE(8, **QUICK).fit(old[:600])
    assert np.median(model.score_samples(new)) < np.median(model.score_samples(old))
    codes = model.encode(old[600:])
    outputs = model.decode(*codes)
    getattr(model, method)(new[:600]).save(tmp_path / "model")
    model = neurolcs.load(tmp_path / "model")
    assert accuracy(model.transform(new)) > 0.9
    if method == "realign":
        np.testing.assert_allclose(model.decode(*codes), outputs, atol=1e-3)
    else:
        assert accuracy(model.transform(old)) > 0.75


def test_a_steady_stream_keeps_its_codes():
    model = YCSAE(8, **QUICK).fit(X[:600])
    before = model.transform(X)
    np.testing.assert_array_equal(model.partial_fit(X[600:]).transform(X), before)


def test_the_held_out_error_is_that_of_new_rows():
    """Held-out rows help to make the axes, so regions on faint ones would seem too good."""
    y = np.sqrt(np.asarray(X.sum(1)).ravel())
    model = LCSRegressor(**QUICK).fit(X[:600], y[:600])
    assert 1 - model.score(X[600:], y[600:]) < 1.5 * model.validation_error_ + 0.01
