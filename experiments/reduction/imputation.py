"""impute against KNNImputer, with 20% of all cells missing at random. About 3 minutes."""

import numpy as np
import pandas as pd
from sklearn.impute import KNNImputer

from experiments.protocol import geometric_mean, load_split, show, start, timed
from neurolcs import YCSAE


def main() -> None:
    options, rng, figures = start(__doc__), np.random.default_rng(0), {}
    for name in options.sets:
        data = load_split(options.data, name)
        truth = data.test[:1000]
        train, test = (np.where(rng.random(X.shape) < 0.2, np.nan, X) for X in (data.train, truth))
        model, fit_seconds = timed(YCSAE(data.n_components, random_state=0).fit, train)
        ours, seconds = timed(model.impute, test)
        peers, peer_seconds = timed(KNNImputer().fit(train).transform, test)
        whole_table = len(train) / len(test)
        figures[name] = {
            "error over KNNImputer's": np.mean((ours - truth) ** 2) / np.mean((peers - truth) ** 2),
            "speed over KNNImputer's": peer_seconds / seconds,
            "the same, fit included": peer_seconds / (seconds + fit_seconds / whole_table),
        }
    table = pd.DataFrame(figures).T
    table.loc["mean"] = table.apply(geometric_mean)
    show("Imputing 1,000 test rows", table, 2)


if __name__ == "__main__":
    main()
