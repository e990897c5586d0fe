"""Images and signals: rules that learn patches."""

import pickle

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from torch.utils.data import DataLoader, TensorDataset

import neurolcs
from neurolcs import YCSAE

DIGITS, LABELS = load_digits().images, load_digits().target
QUICK = {"max_steps": 300, "n_rules": 4, "random_state": 0}


def stripes(n_rows, height, width):
    """Noisy stripes at any offset. The class is their slope, or on a signal, their period."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n_rows)
    line, column = np.mgrid[:height, :width]
    sign = (2 * y - 1)[:, None, None]
    angle = column + sign * line if height > 1 else column * (1 + 0.4 * sign)
    pictures = np.sin(angle + rng.uniform(0, 7, (n_rows, 1, 1)))
    return (pictures + rng.normal(0, 0.5, pictures.shape)).astype(np.float32), y


def error(learner, codes, y, n_training):
    learner.fit(codes[:n_training], y[:n_training])
    return 1 - learner.score(codes[n_training:], y[n_training:])


@pytest.fixture(scope="module")
def model():
    return YCSAE(16, random_state=0).fit(DIGITS[:1000])


def test_codes_of_digits_make_far_fewer_mistakes_than_pcas(model):
    flat = DIGITS.reshape(-1, 64)
    codes = model.transform(DIGITS), PCA(16).fit(flat[:1000]).transform(flat)
    assert model.layout_ == "patches"
    for learner in (LogisticRegression(max_iter=1000), KNeighborsClassifier()):
        own, pca = (error(learner, each, LABELS, 1000) for each in codes)
        assert own < 0.7 * pca


def test_images_come_back_whole_and_in_their_shape(model):
    test = DIGITS[1000:]
    niches = pickle.loads(pickle.dumps(model)).set_params(output="niches")
    for found, most in [
        (model.decode(*model.encode(test)), 0.2),
        (model.inverse_transform(model.transform(test)), 0.5),
        (niches.inverse_transform(niches.transform(test)), 0.5),
    ]:
        assert found.shape == test.shape
        assert np.mean((found - test) ** 2) < most * test.var(0).mean()
    assert len(set(niches.get_feature_names_out())) == niches.transform(test[:1]).shape[1]


def test_a_code_does_not_depend_on_the_batch_or_on_flattening(model):
    whole = model.transform(DIGITS[:50])
    np.testing.assert_allclose(model.transform(DIGITS[7:8].reshape(1, 64)), whole[7:8], atol=1e-2)


def test_a_gap_moves_a_code_little_and_is_filled(model):
    gappy = DIGITS[:50].copy()
    gappy[:, 3, 4] = np.nan
    whole = model.transform(DIGITS[:50])
    assert np.mean((model.transform(gappy) - whole) ** 2) < 0.15 * whole.var(0).mean()
    filled = model.impute(gappy)
    assert np.isfinite(filled).all() and (filled[:, 0] == DIGITS[:50, 0]).all()


@pytest.mark.parametrize("sides", [(12, 20), (1, 90), (72, 72)])
def test_patterns_are_told_apart_wherever_they_lie(sides):
    X, y = stripes(120, *sides)
    codes = YCSAE(4, max_steps=3000, n_rules=4, random_state=0).fit(X[:80]).transform(X)
    assert error(LogisticRegression(), codes, y, 80) <= 0.05


def test_large_images_are_reconstructed_through_axes():
    X = stripes(60, 72, 72)[0]
    model = YCSAE(4, **QUICK).fit(X[:50])
    assert model.rules_["centre"].shape[1] <= 256
    noise = 0.5**2
    assert np.mean((model.decode(*model.encode(X[50:])) - X[50:]) ** 2) < 1.3 * noise
    assert model.score_samples(X[50:]).min() > model.score_samples(X[50:].swapaxes(1, 2) * 2).max()


def test_colour_counts_with_channels_first_or_last():
    grey, y = stripes(90, 10, 9)[0], np.arange(90) % 3
    last = grey[..., None] + np.eye(3, dtype=np.float32)[y][:, None, None]
    first = torch.from_numpy(last).permute(0, 3, 1, 2)
    loader = DataLoader(TensorDataset(first), batch_size=32)
    models = YCSAE(8, **QUICK).fit(last), YCSAE(8, **QUICK).fit(loader)
    assert [m.image_shape_[:3] for m in models] == [(10, 9, 3)] * 2
    for model, X in zip(models, (last, first), strict=True):
        assert error(LogisticRegression(), model.transform(X), y, 60) == 0
        assert model.decode(*model.encode(X)).shape == X.shape
        assert model.patches_.shape[1:] == (4, 4, 3)


def test_labels_are_learnt_from_the_matches():
    X, y = stripes(160, 10, 10)
    model = YCSAE(2, supervised=True, **QUICK).fit(X[:100], y[:100])
    assert model.layout_ == "labels"
    assert error(LogisticRegression(), model.transform(X), y, 100) <= 0.02


@pytest.mark.parametrize("X", [np.zeros((40, 8, 8)), DIGITS[:1], DIGITS[:3] * 1e100])
def test_degenerate_images_give_finite_codes(X):
    assert np.isfinite(YCSAE(3, **QUICK).fit(X).transform(DIGITS[:5])).all()


def test_a_young_stream_survives_saving(tmp_path):
    model = YCSAE(4, **QUICK).partial_fit(DIGITS[:40]).partial_fit(DIGITS[40:45])
    model.save(tmp_path / "model")
    twins = [each.partial_fit(DIGITS[45:90]) for each in (model, neurolcs.load(tmp_path / "model"))]
    assert model.layout_ == "patches" and model.n_steps_ == 90
    np.testing.assert_array_equal(*(each.transform(DIGITS[:9]) for each in twins))


def test_a_wrong_shape_is_named(model):
    with pytest.raises(ValueError, match=r"shape \(4, 16\), but the fit's had \(8, 8\)"):
        model.transform(DIGITS[:2].reshape(2, 4, 16))
    with pytest.raises(ValueError, match=r"shape \(8, 8\), but image_shape is \(4, 16\)"):
        YCSAE(image_shape=(4, 16)).fit(DIGITS[:9])
    colour = YCSAE(image_shape=(8, 8, 3), **QUICK).fit(np.tile(DIGITS[:9].reshape(9, 64), 3))
    with pytest.raises(ValueError, match=r"shape \(3, 8, 8\), but the fit's had \(8, 8, 3\)"):
        colour.transform(np.zeros((2, 3, 8, 8)))


def test_the_heights_of_a_spectrums_peaks_are_kept():
    rng, places = np.random.default_rng(0), np.linspace(0, 1, 200)
    shapes = np.exp(-(((places - np.linspace(0.15, 0.85, 5)[:, None]) / 0.03) ** 2))
    heights = rng.uniform(size=(400, 7))
    X = heights @ np.vstack([shapes, places, 1 + 0 * places]) + rng.normal(0, 0.01, (400, 200))
    model = YCSAE(16, image_shape=(1, 200), **QUICK).fit(X[:300])
    codes, y = model.transform(X), heights[:, 2]
    assert LinearRegression().fit(codes[:300], y[:300]).score(codes[300:], y[300:]) > 0.99
    assert np.mean((model.inverse_transform(codes) - X) ** 2) < 0.01 * X.var(0).mean()


def test_gaps_in_large_images_are_filled_from_their_other_pixels():
    rng, (line, column) = np.random.default_rng(0), np.mgrid[:70, :70]
    X = np.sin((line + 2 * column) / 9 + rng.uniform(0, 7, (310, 1, 1))).astype(np.float32)
    gappy = np.where(rng.random((10, 70, 70)) < 0.5, np.nan, X[300:])
    assert np.std(YCSAE(4, **QUICK).fit(X[:300]).impute(gappy) - X[300:]) < 0.02
