"""score_samples against the isolation forest and the 5th neighbour's distance. One minute."""

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from experiments.protocol import show, start
from neurolcs import YCSAE


def main() -> None:
    options, records = start(__doc__, sets=("cardio", "optdigits", "mnist")), []
    for name in options.sets:
        with np.load(options.data / f"anomaly_{name}.npz") as file:
            X, normal = file["X"], file["y"].ravel() == 0
        for seed in range(options.seeds):
            chosen = np.random.default_rng(seed).permutation(np.flatnonzero(normal))
            training = np.isin(np.arange(len(X)), chosen[: len(chosen) // 2])
            scaler = StandardScaler().fit(X[training])
            train, test = scaler.transform(X[training]), scaler.transform(X[~training])
            scores = {
                "YCSAE()": YCSAE(random_state=seed).fit(train).score_samples(test),
                "YCSAE(8)": YCSAE(8, random_state=seed).fit(train).score_samples(test),
                "Isolation forest": IsolationForest(random_state=seed)
                .fit(train)
                .score_samples(test),
                "5th neighbour": -NearestNeighbors().fit(train).kneighbors(test)[0][:, -1],
            }
            areas = {method: roc_auc_score(normal[~training], s) for method, s in scores.items()}
            records.append({"set": name, **areas})
    table = pd.DataFrame(records).groupby("set", sort=False).mean()
    table.loc["mean"] = table.mean()
    show("ROC AUC, trained on half the normal rows", table)


if __name__ == "__main__":
    main()
