"""Common slips in calling a neural estimator get a message that says what to do."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from neurolcs import YCSAE, LCSClassifier, LCSRegressor

BYTES = np.random.default_rng(0).integers(256, size=(40, 4, 6, 3)).astype(np.uint8)
LABELS = np.arange(40) % 2


def fitted(images, **changes):
    return YCSAE(2, max_steps=80, random_state=0, **changes).fit(images)


@pytest.fixture(scope="module")
def model():
    return fitted(BYTES)


def test_one_image_is_told_to_become_a_stack(model):
    grey = BYTES[..., 0]
    flat = fitted(grey.reshape(40, -1), image_shape=(4, 6))
    for each, image in ((model, BYTES[0]), (fitted(grey), grey[0]), (flat, grey[0])):
        with pytest.raises(ValueError, match=r"one image: pass X\[None\]"):
            each.transform(image)
        assert each.transform(image[None]).shape == (1, 2)


def test_one_signal_is_a_stack_already():
    signals = BYTES[:, :1, :, 0]
    assert fitted(signals).transform(signals[0]).shape == (1, 2)


@pytest.mark.parametrize("kind", [YCSAE, LCSClassifier, LCSRegressor])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_names_are_not_taken_for_data(kind, method):
    learn = getattr(kind(), method)
    for path in ("data.csv", Path("data.csv")):
        with pytest.raises(ValueError, match=r"not the name 'data\.csv': read the file first"):
            learn(path, LABELS)
    with pytest.raises(ValueError, match=r"pass X\.drop\(columns='y'\) and X\['y'\]"):
        learn(pd.DataFrame({"x": BYTES[:, 0, 0, 0], "y": LABELS}), "y")


def test_a_path_is_not_transformed(model):
    with pytest.raises(ValueError, match="read the file first"):
        model.transform("images.npy")


@pytest.mark.parametrize("device", ["gpu", "GPU:0", "cuda0"])
def test_a_gpu_is_called_cuda(device):
    with pytest.raises(ValueError, match=f"^device='{device}' can't be used: pass 'cuda' for a"):
        fitted(BYTES, device=device)


def test_pixels_in_other_units_get_one_warning(model):
    classifier = LCSClassifier(max_steps=80, random_state=0).fit(BYTES, LABELS)
    for call, images, words in [
        (model.transform, BYTES / 255, "from 0 to 1, and the fit's from 0 to 255"),
        (model.score_samples, BYTES[:1] * 257.0, "the fit's from 0 to 255"),
        (classifier.predict, BYTES / 255, "from 0 to 1, and the fit's from 0 to 255"),
    ]:
        with pytest.warns(UserWarning, match=words) as caught:
            call(images)
        assert len(caught) == 1


def test_dim_blank_missing_and_wild_pixels_get_none(model):
    wild = BYTES.astype(float)
    wild[0, 0, 0] = -9999
    levelled = fitted(BYTES + 1000.0)
    with warnings.catch_warnings(action="error"):
        for images in (BYTES // 10, 0 * BYTES, np.nan * BYTES, wild):
            model.transform(images)
        levelled.transform(BYTES[:1] / 255 + 1000)
