"""LCSClassifier on YCSAE's codes, and on raw tables against xcsf. About 8 minutes."""

import warnings

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPClassifier

from experiments import xcsf_peer
from experiments.protocol import Split, load_split, show, start, timed
from neurolcs import YCSAE, LCSClassifier

XCSF_SECONDS = 20
XCSF_GRID = [(20, 0.01, 0), (100, 0.01, 0), (20, 0.05, 0), (1000, 0, 0.2), (1000, 0, 0.35)]


def xcsf(data: Split, seed: int, seconds: float, rules: int, rate: float, box: float) -> float:
    """Neural rules with softmax outputs, or with `box`, interval rules with linear outputs."""
    targets = np.eye(data.y_train.max() + 1)[data.y_train]
    shape = (32, "selu"), (targets.shape[1], "linear")
    prediction = xcsf_peer.layers(*shape, **xcsf_peer.descent(rate))
    prediction["args"]["layer_2"] = {"type": "softmax", "scale": 1}
    settings = {
        "prediction": {"type": "nlms_linear"} if box else prediction,
        **xcsf_peer.boxes(box),
    }
    system = xcsf_peer.build(
        data.train.shape[1], targets.shape[1], seed, pop_size=rules, **settings
    )
    xcsf_peer.train(system, data.train, targets, seconds)
    votes = xcsf_peer.predict(system, data.test, targets.mean(0))
    return float(np.mean(votes.argmax(1) == data.y_test))


def main() -> None:
    options, on_codes, raw = start(__doc__), [], []
    warnings.filterwarnings("ignore", "Stochastic Optimizer")
    for name in options.sets:
        data = load_split(options.data, name)
        for seed in range(options.seeds):
            reducer = YCSAE(data.n_components, random_state=seed).fit(data.train)
            codes = reducer.transform(data.train), reducer.transform(data.test)
            on_codes.append(
                {
                    "set": name,
                    "LCSClassifier": data.accuracy(*codes, LCSClassifier(random_state=seed)),
                    "5-NN": data.accuracy(*codes),
                    "MLPClassifier": data.accuracy(*codes, MLPClassifier(random_state=seed)),
                }
            )
        if data.train.shape[1] <= 64:
            best = max(
                XCSF_GRID, key=lambda each: xcsf(data.for_search(), 0, XCSF_SECONDS / 5, *each)
            )
            for seed in range(options.seeds):
                ours = timed(data.accuracy, data.train, data.test, LCSClassifier(random_state=seed))
                peer = timed(xcsf, data, seed, XCSF_SECONDS, *best)
                columns = "set", "LCSClassifier", "its seconds", "xcsf", "xcsf's seconds"
                raw.append(dict(zip(columns, (name, *ours, *peer), strict=True)))
    for title, records in (("Accuracy on codes", on_codes), ("Accuracy on raw tables", raw)):
        table = pd.DataFrame(records).groupby("set", sort=False).mean()
        table.loc["mean"] = table.mean()
        show(title, table)


if __name__ == "__main__":
    main()
