"""The autoencoder paper's data."""

import numpy as np
from numpy.typing import NDArray


def noisy_bits(
    n_rows: int, n_bits: int, noise: float = 0.1, random_state: int | None = None
) -> NDArray[np.float32]:
    """(n_rows, n_bits): rows of all 0s or all 1s, each bit flipped with probability `noise`."""
    if not 0 <= noise <= 1:
        raise ValueError(f"noise must be between 0 and 1; got {noise!r}")
    uniform = np.random.default_rng(random_state).random((n_rows, n_bits + 1), dtype=np.float32)
    return np.asarray((uniform[:, :1] < 0.5) ^ (uniform[:, 1:] < noise), dtype=np.float32)
