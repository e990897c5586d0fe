"""Reconstruction error on the broad benchmark's 41 sets, beside peers and ablations. 30 minutes.

All methods get the same rows, in YCSAE's scaled units, with any gaps filled by the column's
commonest value. The ablations patch the package's internals.
"""

import json
import warnings
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

from experiments.protocol import SETS, Split, count_numbers, geometric_mean, show, start, timed
from experiments.reduction import peers
from experiments.reduction.broad import GROUPS, Task, load_task
from neurolcs import YCSAE
from neurolcs.data.frames import read_frame
from neurolcs.neural.bodies import decoder
from neurolcs.neural.conditions import network
from neurolcs.neural.inputs.outputs import Outputs

FEW_RULES = 32


@contextmanager
def linear_rules():
    """Tied weights and linear nodes. As with the peers, outputs are still clipped."""
    with (
        patch.object(decoder.Decoder, "learn"),
        patch.object(Outputs, "apply", lambda _self, sums: sums),
    ):
        yield


def linear_hidden_nodes():
    return patch.object(decoder, "_SLOPE_STEP", 0.0)


@contextmanager
def every_rule_matches(model: YCSAE):
    """Without its shortlists too, which would keep most rules from a row."""
    with (
        patch.object(decoder, "MATCH_SET", model.n_rules_),
        patch.object(network, "MATCH_SET", model.n_rules_),
        patch.object(model._system, "shortlists", None),
    ):
        yield


def fill_gaps(task: Task) -> None:
    if isinstance(task.train, pd.DataFrame):
        commonest = task.train.mode().iloc[0]
        task.train, task.test = task.train.fillna(commonest), task.test.fillna(commonest)


def scaled(model: YCSAE, rows) -> np.ndarray:
    values = read_frame(rows, columns=model.columns_).values if hasattr(rows, "columns") else rows
    inputs = model.scaling_.apply(torch.tensor(values, dtype=torch.float64))
    return inputs.nan_to_num(0.0).float().numpy()


def k_means(data: Split, numbers: int) -> float:
    """Its least test error with as many numbers, or a half or a quarter of them."""
    count = numbers // ((data.n_components + 1) * data.train.shape[1])
    counts = {max(1, min(count, len(data.train) // 2) >> halvings) for halvings in range(3)}
    return min(peers.local_pca(data, 0, len(data.train) / count)["error"] for count in counts)


def deep(data: Split, task: Task, unit: float) -> float:
    """Pixels go in as they are, in [0, 1], so that it may choose sigmoid outputs."""
    pixels = data.name in SETS
    if pixels:
        data = Split(data.name, data.n_components, task.train, task.test, data.y_train, data.y_test)
    grid = peers.grid(rate=[1e-3, 3e-3], squash=[False, True][: 1 + pixels])
    settings = peers.best_settings(data, peers.deep, grid, {"share": 0.25})
    error = peers.deep(data, 0, **settings, accuracy=False)["error"]
    return error / unit**2 if pixels else error


def compare(name: str, task: Task) -> dict:
    def fit(**changes) -> YCSAE:
        return YCSAE(task.n_components, random_state=0, device="cpu", **changes).fit(task.train)

    def error(model: YCSAE) -> float:
        return data.error(data.clip(model.decode_values(*model.encode(task.test), scaled=True)))

    def ablated(ablation, **changes) -> float:
        with ablation():
            return error(fit(**changes))

    model, seconds = timed(fit)
    train, test = scaled(model, task.train), scaled(model, task.test)
    data = Split(name, task.n_components, train, test, np.zeros(len(train)), np.zeros(len(test)))
    ours, few = error(model), fit(n_rules=FEW_RULES)
    matches = model.match(task.test)[:, 1:].sum(1)
    with every_rule_matches(model):
        of_every_rule = error(model)
    return {
        "Rules": model.n_rules_,
        "Size": count_numbers(model) / train.size,
        "Fit, s": seconds,
        "PCA": ours / peers.pca(data, 0, accuracy=False)["error"],
        "k-means + PCA": ours / k_means(data, count_numbers(model)),
        "The same, 32 rules": error(few) / k_means(data, count_numbers(few)),
        "Deep AE": ours / deep(data, task, model.unit_[0]),
        "Linear rules": ours / ablated(linear_rules),
        "Linear rules, 32": error(few) / ablated(linear_rules, n_rules=FEW_RULES),
        "Linear hidden nodes": ours / ablated(linear_hidden_nodes),
        "No GA": ours / ablated(nullcontext, evolve=False, n_rules=model.n_rules_),
        "Every rule": ours / of_every_rule,
        "Match set": float(matches.mean()),
        "Unmatched": float(np.mean(matches == 0)),
        "Error": ours,
    }


def main() -> None:
    options, rows = start(__doc__, sets=[n for names in GROUPS.values() for n in names]), {}
    warnings.simplefilter("ignore")
    for name in options.sets:
        fill_gaps(task := load_task(options.data, name, 0))
        rows[name] = compare(name, task)
        print(name, {key: round(value, 3) for key, value in rows[name].items()}, flush=True)
        (options.out / "reconstruction.json").write_text(json.dumps(rows))
    table = pd.DataFrame(rows).T
    ratios = table.drop(columns=["Match set", "Unmatched", "Error"])
    for title, names in {**GROUPS, "All sets": list(rows)}.items():
        if len(part := ratios[ratios.index.isin(names)]):
            show(title, pd.concat([part, part.agg([geometric_mean, "median", "max"])]), 3)
    show("Matching", table[["Match set", "Unmatched"]].agg(["mean", "max"]))


if __name__ == "__main__":
    main()
