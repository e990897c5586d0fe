"""The parameters that say when a neural fit ends."""

import numpy as np
import pytest
from sklearn.datasets import make_friedman1

from neurolcs import YCSAE, LCSClassifier, LCSRegressor, NeuralAnticipator

X, Y = make_friedman1(600, noise=1, random_state=0)
STATE, ACTION = 2 * X[:, :2] - 1, 2 * X[:, 2] - 1
FOLLOWING = STATE + np.sin(4 * STATE[:, ::-1]) * ACTION[:, None]


@pytest.mark.parametrize(
    ("kind", "changes", "data"),
    [
        (YCSAE, {"n_components": 4, "n_rules": 20}, (X,)),
        (LCSClassifier, {}, (X, Y > 14)),
        (LCSRegressor, {}, (X, Y)),
        (NeuralAnticipator, {}, ((STATE, ACTION, FOLLOWING),)),
    ],
)
def test_a_higher_tolerance_ends_a_fit_sooner(kind, changes, data):
    usual = kind(random_state=0, **changes).fit(*data)
    hasty = kind(random_state=0, tolerance=0.9, **changes).fit(*data)
    assert hasty.n_steps_ < usual.n_steps_
