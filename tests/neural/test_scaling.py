import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_wine

from neurolcs import YCSAE
from neurolcs.neural.inputs.matrix import Matrix, Statistics

rng = np.random.default_rng(0)


def statistics(X):
    return Statistics(Matrix(X).blocks(), X.shape[1])


@pytest.mark.parametrize(
    ("X", "mode"),
    [
        (load_digits().data, "shared"),
        (load_wine().data, "columns"),
        (load_breast_cancer().data, "columns"),
        (rng.random((200, 10)) * ([100] * 7 + [1] * 3), "columns"),
        (rng.random((200, 30)) < np.linspace(0.05, 0.5, 30), "columns"),
        (load_digits().data > 7, "shared"),
    ],
)
def test_auto_standardises_unless_columns_share_a_unit(X, mode):
    assert YCSAE(max_steps=1).fit(X).scale_mode_ == mode


def test_moments_over_many_blocks_skip_gaps_and_keep_precision():
    X = 1e9 + rng.normal(size=(20_000, 3)) * [1, 10, 0]
    X[rng.random(X.shape) < 0.2] = np.nan
    found = statistics(X)
    np.testing.assert_allclose(found.mean, np.nanmean(X, 0), rtol=1e-13)
    np.testing.assert_allclose(found.variance, np.nanvar(X, 0), rtol=1e-5)
