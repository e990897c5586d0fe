"""YCSAE and its peers on six sets, in one run of about 40 minutes."""

import json

import numpy as np
from sklearn.linear_model import LogisticRegression

from experiments.protocol import Split, clock, count_numbers, load_split, start, timed
from experiments.reduction import peers
from experiments.reduction.results import report
from neurolcs import YCSAE


def ycsae(data: Split, seed: int) -> dict:
    def make(**changes) -> YCSAE:
        return YCSAE(data.n_components, random_state=seed, device="cpu", **changes)

    model, curve, started = make(), [], clock()

    def measure(_progress) -> None:
        nonlocal started
        paused = clock()
        curve.append((paused - started, -model.score(data.test)))
        started += clock() - paused

    model.fit(data.train, callback=measure)
    seconds = clock() - started
    points, transform_seconds = timed(model.transform, data.test)
    specialised = model.match(data.test)[:, 1:]
    figures = {
        "error": data.error(model.decode(*model.encode(data.test))),
        "inverse_error": data.error(model.inverse_transform(points)),
        "accuracy": data.accuracy(model.transform(data.train), points),
        "curve": curve,
        "seconds": seconds,
        "rows_per_second": len(points) / transform_seconds,
        "numbers": count_numbers(model),
        "rules": model.n_rules_,
        "matching": specialised.sum(1).mean(),
        "unmatched": np.mean(~specialised.any(1)),
    }
    model.set_params(output="niches")
    codes = model.transform(data.train), model.transform(data.test)
    figures["logistic"] = data.accuracy(*codes, LogisticRegression(max_iter=1000))
    return figures


def all_features(data: Split) -> dict:
    return {
        "accuracy": data.accuracy(data.train, data.test),
        "logistic": data.accuracy(data.train, data.test, LogisticRegression(max_iter=1000)),
        "numbers": data.train.size,
    }


def main() -> None:
    options, records = start(__doc__), []

    def record(data: Split, method: str, seed: int, figures: dict, settings: object = "") -> None:
        records.append({"set": data.name, "method": method, "seed": seed, **figures})
        records[-1]["settings"] = str(settings)
        print({k: v for k, v in records[-1].items() if k != "curve"}, flush=True)
        (options.out / "reduction.json").write_text(json.dumps(records, default=float))

    for name in options.sets:
        data = load_split(options.data, name)
        record(data, "All features", 0, all_features(data))
        for seed in range(options.seeds):
            record(data, "YCSAE", seed, ycsae(data, seed))
        for method, (peer, grid, trial) in peers.searches(data).items():
            settings = peers.best_settings(data, peer, grid, trial)
            for seed in range(options.seeds):
                record(data, method, seed, peer(data, seed, **settings), settings)
    report(options.out)


if __name__ == "__main__":
    main()
