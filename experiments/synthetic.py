"""Made-up data of any size: for timing, and with columns that tell only together."""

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


def multiplexer(n_rows: int, rng, n_address: int) -> tuple[np.ndarray, np.ndarray]:
    """Random bits. The first `n_address` say which of the others is the class."""
    X = rng.integers(2, size=(n_rows, n_address + 2**n_address), dtype=np.int8)
    address = X[:, :n_address] @ 2 ** np.arange(n_address)
    return X.astype(np.float32), X[np.arange(n_rows), n_address + address].astype(int)


def parity(n_rows: int, rng, noise: float, real: bool) -> tuple[np.ndarray, np.ndarray]:
    """40 bits or normal values. The class is the parity of three, flipped in `noise` of rows."""
    X = rng.standard_normal((n_rows, 40), np.float32)
    flipped = rng.permutation(n_rows) < round(noise * n_rows)
    y = ((X[:, [7, 19, 31]] > 0).sum(1) + flipped) % 2
    return X if real else (X > 0).astype(np.float32), y
