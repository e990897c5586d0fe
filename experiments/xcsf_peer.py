"""Calling xcsf (R. Preen; GPL) with neural rules, for a set CPU time."""

import numpy as np

from experiments.protocol import clock


def layers(*specifications: tuple[int, str], **shared) -> dict:
    """A network of fully connected layers, each given as (nodes, activation)."""
    return {
        "type": "neural",
        "args": {
            f"layer_{number}": {"type": "connected", "n_init": nodes, "activation": activation}
            | {"evolve_weights": True, **shared}
            for number, (nodes, activation) in enumerate(specifications)
        },
    }


def descent(rate: float) -> dict:
    """Layer options for gradient descent with momentum, at an evolved rate up to `rate`."""
    rates = {"eta": rate, "eta_min": rate / 10, "evolve_eta": True}
    return {"sgd_weights": True, "momentum": 0.9, "decay": 0, **rates}


def boxes(half_width: float) -> dict:
    """Settings for interval conditions, which start by covering. None if `half_width` is 0."""
    condition = {"type": "hyperrectangle_csr", "args": {"spread_min": half_width}}
    return {"condition": condition, "pop_init": False} if half_width else {}


def build(n_inputs: int, n_outputs: int, seed: int, **settings):
    import xcsf

    common = {
        "omp_num_threads": 1,
        "random_state": seed + 1,
        "loss_func": "mse",
        "max_trials": 200,
        "perf_trials": 10**6,
        "e0": 1e-6,
        "alpha": 1.0,
        "nu": 10,
        "action": {"type": "integer"},
        "condition": layers((4, "selu"), (1, "linear")),
    }
    return xcsf.XCS(x_dim=n_inputs, y_dim=n_outputs, n_actions=1, **(common | settings))


def train(system, X: np.ndarray, Y: np.ndarray, seconds: float):
    """Train on random rows until `seconds` have passed."""
    X, Y = np.ascontiguousarray(X, float), np.ascontiguousarray(Y, float)
    end, warm = clock() + seconds, False
    while clock() < end:
        system.fit(X, Y, shuffle=True, warm_start=warm, verbose=False)
        warm = True
    return system


def predict(system, X: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """Rows that no rule matches get `fallback`, and are not covered."""
    return system.predict(np.ascontiguousarray(X, float), np.asarray(fallback, float))
