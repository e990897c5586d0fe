"""Mutation rates from a low and a high start, selected and fixed. About 8 minutes.

Fixed rates are an ablation, which patches the package's internals.
"""

from contextlib import nullcontext
from itertools import product
from unittest.mock import patch

import pandas as pd

from experiments.protocol import Split, geometric_mean, load_split, show, start
from experiments.reduction.evolution import after_drift, make
from neurolcs import YCSAE
from neurolcs.neural.engine import operators

FIRST_RATES = (0.01, 1.0)


def usual_rate(model: YCSAE) -> float:
    return float(model.describe_rules().mutation_rate[1:].median())


def follow(data: Split, seed: int, rate: float | str, *, fixed: bool) -> dict:
    with patch.object(operators, "self_adapt", lambda rate, _: rate) if fixed else nullcontext():
        fitted, stream = (make(data, seed, mutation_rate=rate) for _ in range(2))
        fitted.fit(data.train)
        drift_error = after_drift(data, stream)
    return {
        "Rate after a fit": usual_rate(fitted),
        "Its error": -fitted.score(data.test),
        "Rate after drift": usual_rate(stream),
        "Error under drift": drift_error,
    }


def main() -> None:
    options, records = start(__doc__, seeds=1), []
    for name, seed in product(options.sets, range(options.seeds)):
        data = load_split(options.data, name)
        default = follow(data, seed, "auto", fixed=False)
        runs = {"Selected, from the default": default}
        for rate, fixed in product(FIRST_RATES, (False, True)):
            title = f"Fixed at {rate:g}" if fixed else f"Selected, from {rate:g}"
            runs[title] = follow(data, seed, rate, fixed=fixed)
        table, errors = pd.DataFrame(runs).T, ["Its error", "Error under drift"]
        table[errors] /= table[errors].iloc[0]
        show(name, table, 2)
        records.append(table)
    means = pd.concat(records).groupby(level=0, sort=False).agg(geometric_mean)
    show("Means over the sets. Errors are relative to the default's.", means, 3)


if __name__ == "__main__":
    main()
