"""YCSAE's overheads, how its cost grows, and the paper's mode. Needs two idle cores; 3 minutes."""

import tempfile
import time
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

from experiments import xcsf_peer
from experiments.protocol import show, start, timed
from experiments.synthetic import curved_classes
from neurolcs import YCSAE, LCSClassifier, evolve_together, noisy_bits
from neurolcs.estimators.neural.journal import Journal


def growth() -> None:
    def seconds(model, rows: int = 20_000, columns: int = 50, levels: int = 0, classes: int = 10):
        X, rng = curved_classes(rows, columns)[0], np.random.default_rng(0)
        y = pd.qcut(X[:, :5].sum(1), classes, labels=False)
        frame = pd.DataFrame(X).assign(kind=pd.Categorical(rng.integers(max(levels, 1), size=rows)))
        return timed(model.fit, frame if levels else X, y)[1]

    common, grown = {"random_state": 0, "device": "cpu"}, {}
    for model in (YCSAE(8, n_rules=100, **common), LCSClassifier(**common)):
        base = seconds(model)
        grown[type(model).__name__] = {
            "rows": seconds(model, rows=200_000) / base,
            "columns": seconds(model, columns=500) / base,
            "levels": seconds(model, levels=200) / seconds(model, levels=20),
        }
    grown["YCSAE"]["rules"] = seconds(YCSAE(8, n_rules=1000, **common)) / seconds(
        YCSAE(8, n_rules=100, **common)
    )
    grown["LCSClassifier"]["classes"] = seconds(model, classes=100) / base
    show("Time of a fit at ten times the ...", pd.DataFrame(grown).T, 2)


def paper_speed() -> None:
    """xcsf's nearest set-up: 1,000 rules of five logistic hidden nodes, evolution only."""
    figures = {}
    for bits in (11, 20):
        tables = [noisy_bits(20_000, bits, random_state=seed) for seed in range(10)]
        one = timed(YCSAE.paper(random_state=0).partial_fit, tables[0])[1]
        models = [YCSAE.paper(random_state=seed) for seed in range(10)]
        ten = timed(evolve_together, models, [table[:6000] for table in tables])[1]
        networks = {
            part: xcsf_peer.layers((5, "logistic"), (outputs, last), sgd_weights=False)
            for part, outputs, last in (
                ("condition", 1, "linear"),
                ("prediction", bits, "logistic"),
            )
        }
        system = xcsf_peer.build(bits, bits, 0, pop_size=1000, ea={"theta_ea": 25}, **networks)
        seconds = timed(xcsf_peer.train, system, tables[0], tables[0], 5)[1]
        rates = {
            "one run": 20_000 / one,
            "ten together": 60_000 / ten,
            "xcsf": system.time() / seconds,
        }
        figures[f"{bits} bits"] = rates | {
            f"{n} over xcsf": rates[n] / rates["xcsf"] for n in list(rates)[:2]
        }
    show("The paper's mode, steps a second", pd.DataFrame(figures).T)


def logging_share(X: np.ndarray) -> tuple[float, YCSAE]:
    """Timed inside the log's own calls, since two whole fits differ by more than that."""
    spent = []

    def timing(method):
        return lambda *given, **named: spent.append(timed(partial(method, *given, **named))[1])

    with tempfile.TemporaryDirectory() as folder:
        YCSAE(log_dir=folder).fit(X[:100])  # imports TensorBoard
        calls = {name: timing(getattr(Journal, name)) for name in ("record", "aligning", "close")}
        with patch.multiple(Journal, **calls):
            model, seconds = timed(YCSAE(4, random_state=0, log_dir=folder).fit, X)
    return sum(spent) / seconds, model


def overheads(wide: np.ndarray) -> None:
    X = curved_classes(10_000, 16)[0]
    share, model = logging_share(X)
    print(f"\nLogging takes {share:.1%} of a fit of {X.shape}")
    milliseconds = timed(lambda: [model.encode(row[None]) for row in X[:1000]])[1]
    print(f"Encoding one row with {model.n_rules_} rules takes {milliseconds:.2f} ms")
    walls = []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        started = time.perf_counter()
        YCSAE(8, max_steps=130_000, patience=99, random_state=0).fit(wide)
        walls.append(time.perf_counter() - started)
    print(f"A fit of {wide.shape}: {walls[0]:.1f} s on one core, {walls[1]:.1f} s on two")


def main() -> None:
    only = {"action": "store_true", "help": "time only the paper's mode"}
    if not start(__doc__, paper=only).paper:
        overheads(curved_classes(40_000, 784)[0])
        torch.set_num_threads(1)
        growth()
    paper_speed()


if __name__ == "__main__":
    main()
