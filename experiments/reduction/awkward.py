"""The defaults against standardised PCA on small, mixed, binary and wide tables. One minute."""

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments.protocol import Split, show, start
from neurolcs import YCSAE


def tables() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(0)
    X, y = datasets.load_digits(return_X_y=True)
    cancer = datasets.load_breast_cancer(return_X_y=True)
    kind, repeats = rng.integers(3, size=3000), rng.integers(100, size=2000)
    chance = 0.25 + 0.2 * rng.choice([-1, 1], (3, 180)) * (np.arange(180) < 20)
    return {
        "iris": datasets.load_iris(return_X_y=True),
        "wine": datasets.load_wine(return_X_y=True),
        "breast cancer": cancer,
        "digits": (X, y),
        "150 digits": (X[:150], y[:150]),
        "binary digits": ((X > 7) * 1.0, y),
        "noisy flags": ((rng.random((3000, 180)) < chance[kind]) * 1.0, kind),
        "duplicate rows": (cancer[0][repeats], cancer[1][repeats]),
        "200 × 1,000": datasets.make_classification(
            200, 1000, n_informative=10, n_redundant=100, random_state=0
        ),
    }


def compare(X: np.ndarray, y: np.ndarray, width: int, seed: int) -> tuple[float, float]:
    """Our error over PCA's, in the units that YCSAE chose, and our lead in accuracy, in points."""
    data = Split("", width, *train_test_split(X, y, test_size=0.25, random_state=seed, stratify=y))
    ours = YCSAE(width, random_state=seed).fit(data.train)
    pca = make_pipeline(StandardScaler(), PCA(width, svd_solver="full")).fit(data.train)
    outputs = ours.decode(*ours.encode(data.test)), pca.inverse_transform(pca.transform(data.test))
    errors = [np.mean(((rows - data.test) / ours.unit_) ** 2) for rows in outputs]
    scores = [data.accuracy(m.transform(data.train), m.transform(data.test)) for m in (ours, pca)]
    return errors[0] / errors[1], 100 * (scores[0] - scores[1])


def main() -> None:
    seeds, worst = range(start(__doc__).seeds), {}
    for name, (X, y) in tables().items():
        widths = [
            w for w in (1, 2, 4, 8, 16, 32, 64) if w < np.linalg.matrix_rank(X[: len(X) * 3 // 4])
        ]
        means = np.array([np.mean([compare(X, y, w, s) for s in seeds], 0) for w in widths])
        worst[name] = {
            "H up to": str(widths[-1]),
            "error ratio": means[:, 0].max(),
            "accuracy lead": means[:, 1].min(),
        }
    show("The worst over H, against standardised PCA", pd.DataFrame(worst).T)


if __name__ == "__main__":
    main()
