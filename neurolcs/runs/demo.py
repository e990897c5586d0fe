"""YCSAE beside PCA on scikit-learn's handwritten digits (E. Alpaydin and C. Kaynak, UCI)."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from neurolcs.data.names import generated
from neurolcs.data.table import Table
from neurolcs.estimators.base import Callback
from neurolcs.estimators.neural.ycsae import YCSAE
from neurolcs.files import replacing
from neurolcs.reports.comparison import draw_comparison
from neurolcs.runs.folder import PICTURE_FILE
from neurolcs.runs.reduction import run_reduction

DATA_FILE = "digits.npz"


def run_demo(
    model: YCSAE,
    folder: Path,
    *,
    resume: bool,
    overwrite: bool,
    on_progress: Callback | None = None,
) -> tuple[YCSAE, pd.DataFrame]:
    """Train on 80% of the digits, and return the model and both methods' figures on the rest."""
    X, y = load_digits(return_X_y=True)
    train, test, y_train, y_test = train_test_split(
        X / 16, y, test_size=0.2, random_state=0, stratify=y
    )
    table = Table(train, generated(64), pd.DataFrame({"y": y_train}), y_train)
    source = {"path": DATA_FILE, "label": "y"}
    model.set_params(image_shape=(8, 8))
    model = run_reduction(
        table, model, folder, source, resume=resume, overwrite=overwrite, on_progress=on_progress
    )[0]
    with replacing(folder / DATA_FILE) as partial:
        np.savez_compressed(partial, X=train.reshape(-1, 8, 8), y=y_train)

    wider = PCA(min(model.n_components + 1, 64)).fit(train)  # one more, for the rule's index
    outputs = {
        "YCSAE": model.decode(*model.encode(test)),
        "PCA": wider.inverse_transform(wider.transform(test)),
    }
    reducers = {"YCSAE": model, "PCA": PCA(min(model.n_components, 64)).fit(train)}
    points = {name: reducer.transform(test) for name, reducer in reducers.items()}
    figures = pd.DataFrame(index=["error", "accuracy"])
    for name, reducer in reducers.items():
        classifier = KNeighborsClassifier(5).fit(reducer.transform(train), y_train)
        figures[name] = np.mean((outputs[name] - test) ** 2), classifier.score(points[name], y_test)
    draw_comparison(model, test, y_test, points, outputs, figures, folder / PICTURE_FILE)
    return model, figures
