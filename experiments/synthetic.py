"""Made-up data of any size, for timing."""

import numpy as np


def curved_classes(n_rows: int, n_columns: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Ten classes, each a noisy curved surface of eight dimensions, with values in [0, 1]."""
    rng = np.random.default_rng(seed)
    y = rng.integers(10, size=n_rows)
    X = np.empty((n_rows, n_columns), np.float32)
    for label in range(10):
        latent = rng.standard_normal((np.sum(y == label), 8), np.float32)
        hidden = np.tanh(latent @ rng.standard_normal((8, 32), np.float32) / 3)
        sums = hidden @ rng.standard_normal((32, n_columns), np.float32) / 3
        sums += rng.standard_normal(n_columns, np.float32)
        sums += 0.2 * rng.standard_normal(sums.shape, np.float32)
        X[y == label] = 1 / (1 + np.exp(-sums))
    return X, y
