"""Check a device against the CPU and print the timings, in about ten minutes on a GPU.

It makes its own data, of Fashion-MNIST's shape unless told otherwise, and exits with 1 if a
check of correctness fails.
"""

import argparse
import math
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier

import neurolcs
from experiments.reduction.peers import train_deep
from experiments.synthetic import curved_classes
from neurolcs import YCSAE, LCSClassifier, LCSRegressor, NeuralAnticipator

TRAINING_ROWS, TEST_ROWS = 3000, 1000


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def fit(X: np.ndarray, test: np.ndarray, **parameters) -> tuple[YCSAE, float, float, list]:
    """The model, its seconds, its training rows a second, and its (seconds, error) curve."""
    model, curve, started = YCSAE(8, random_state=0, **parameters), [], now()

    def measure(_progress) -> None:
        nonlocal started
        paused = now()
        curve.append((paused - started, -model.score(test)))
        started += now() - paused

    model.fit(X, callback=measure)
    return model, now() - started, model.n_steps_ / (curve[-1][0] - curve[0][0]), curve


class Case(NamedTuple):
    make: Callable[..., Any]  #: a model, from `device` and `random_state`
    rows: Any
    y: Any = None
    streams: bool = False

    def trained(self, device: str) -> Any:
        model, size = self.make(device=device, random_state=0), TRAINING_ROWS
        for start in range(0, size, step := size // 4 if self.streams else size):
            rows = slice(start, start + step)
            learn = model.partial_fit if self.streams else model.fit
            learn(self.rows[rows], None if self.y is None else self.y[rows])
        return model

    def loss(self, model: Any, labels: np.ndarray) -> float:
        """A predictor's, or how often neighbours in the embedding have another label."""
        if not isinstance(model, YCSAE):
            return 1 - model.score(self.rows[TRAINING_ROWS:], self.y[TRAINING_ROWS:])
        codes = model.transform(self.rows)
        neighbours = KNeighborsClassifier().fit(codes[:TRAINING_ROWS], labels[:TRAINING_ROWS])
        return 1 - neighbours.score(codes[TRAINING_ROWS:], labels[TRAINING_ROWS:])

    def answers(self, model: Any) -> np.ndarray:
        method = next(m for m in ("transform", "predict_proba", "predict") if hasattr(model, m))
        return getattr(model, method)(self.rows[TRAINING_ROWS:]).reshape(TEST_ROWS, -1)


def cases(X: np.ndarray, y: np.ndarray, on_cuda: bool) -> dict[str, Case]:
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    frame = pd.DataFrame(gappy[:, :12]).assign(kind=pd.Categorical(X[:, 12:16].argmax(1)))
    reducer, words = partial(YCSAE, 8), sparse.csr_array(np.tile(X, 3) > np.quantile(X, 0.92))
    found = {
        "default": Case(reducer, X),
        "missing values": Case(partial(reducer, n_rules=64), gappy),
        "mixed table": Case(partial(YCSAE, 4), frame),
        "stream": Case(reducer, X, streams=True),
        "wide code": Case(partial(YCSAE, 24), X),
        "patches": Case(reducer, X.reshape(-1, 8, 16)),
        "sparse": Case(reducer, words),
        "supervised": Case(partial(reducer, supervised=True), X, y),
        "classifier": Case(LCSClassifier, frame, y),
        "classifier's stream": Case(partial(classifier_of, np.unique(y)), X, y, streams=True),
        "regressor": Case(LCSRegressor, X[:, 1:], X[:, 0]),
    }
    if find_spec("numba"):
        found["paper"] = Case(partial(YCSAE.paper, max_steps=4000), X[:, :16])
    if on_cuda:  # last, as a failed recording can spoil the device for the rest
        found["graph, with gaps"] = Case(partial(reducer, n_rules=64, cuda_graph=True), gappy)
    return found


def classifier_of(classes: np.ndarray, **parameters: Any) -> LCSClassifier:
    model = LCSClassifier(**parameters)
    model.partial_fit = partial(model.partial_fit, classes=classes)
    return model


def on_cpu(model: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "model")
        return neurolcs.load(Path(folder) / "model", "cpu")


def agree(first: Any, second: Any) -> bool:
    """Rounding may settle a few rows' ties between rules the other way."""
    near = np.abs(first - second) <= 1e-3 * np.std(second) + 1e-5
    return bool(near.all(1).mean() >= 0.99)


def check(case: Case, device: str, labels: np.ndarray) -> dict[str, bool]:
    """A fit on each side, the device's model opened on the CPU, and its module."""
    reference, model = case.trained("cpu"), case.trained(device)
    checks = {
        "as good as on the CPU": case.loss(model, labels) < case.loss(reference, labels) + 0.04
    }
    if isinstance(model, YCSAE):
        errors = [-each.score(case.rows[TRAINING_ROWS:]) for each in (model, reference)]
        checks["as exact as on the CPU"] = errors[0] < 1.15 * errors[1]
    expected, layer = case.answers(on_cpu(model)), model.to_module()
    checks["the same answers on the CPU"] = agree(case.answers(model), expected)
    rows = model.to_tensor(case.rows[TRAINING_ROWS:]).to(device).requires_grad_()
    (outputs := layer(rows)).square().sum().backward()
    checks["the same answers from its module"] = agree(outputs.detach().cpu().numpy(), expected)
    return checks | {"finite gradients": bool(rows.grad.isfinite().all())}


def check_anticipator(X: np.ndarray, y: np.ndarray, device: str) -> dict[str, bool]:
    steps = X[:, :4], y, X[:, :4] + np.sin(3 * X[:, 1:5]) * (1 + y[:, None] % 2)
    train, test = ([part[rows] for part in steps] for rows in np.split(np.arange(len(y)), [3000]))
    reference, model = (
        NeuralAnticipator(device=place, random_state=0).fit(train).partial_fit(*train)
        for place in ("cpu", device)
    )
    answers = [each.predict(*test[:2]) for each in (model, on_cpu(model))]
    return {
        "as good as on the CPU": model.score(test) > 1.5 * reference.score(test),
        "the same answers on the CPU": agree(*answers),
    }


def agreement(device: str, names: list[str] | None) -> bool:
    """Print each check of the cases with these `names`, or of all, and tell whether all passed."""
    X, y = curved_classes(TRAINING_ROWS + TEST_ROWS, 128)
    found = cases(X.astype(float), y, device.startswith("cuda"))
    trials = {"anticipator": partial(check_anticipator, X, y, device)}
    trials |= {name: partial(check, case, device, y) for name, case in found.items()}
    all_passed = True
    for name in names or trials:
        try:
            checks = trials[name]()
        except Exception:  # which is a failure to report beside the rest
            checks = {traceback.format_exc(): False}
        for title, passed in checks.items():
            print("ok    " if passed else "FAILED", f"{name}: {title}", flush=True)
            all_passed &= passed
    return all_passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rows", type=int, default=70_000)
    parser.add_argument("--columns", type=int, default=784)
    parser.add_argument("--data", type=Path, help="an .npy file to use instead, with no labels")
    parser.add_argument("--deep-seconds", type=float, default=20)
    parser.add_argument("--only", nargs="+", help="check just these cases, and time nothing")
    options = parser.parse_args()
    device, on_cuda = options.device, options.device.startswith("cuda")
    if on_cuda and not torch.cuda.is_available():
        sys.exit("error: torch finds no CUDA device; --device cpu tries the script itself")
    torch.set_num_threads(2)
    print(torch.cuda.get_device_name(device) if on_cuda else device, "torch", torch.__version__)

    passed = agreement(device, options.only)
    if options.only:
        sys.exit(not passed)

    X = curved_classes(options.rows + 1000, options.columns)[0]
    if options.data:
        X = np.load(options.data).astype(np.float32)
        X = X.reshape(len(X), -1) / X.max()
    X, test = X[1000:], X[:1000]
    fit(X[:20_000], test, device=device, max_steps=10_000)  # warms the libraries
    model, seconds, rate, curve = fit(X, test, device=device)
    print(f"Fit of {X.shape}: {seconds:.2f} s, {model.n_rules_} rules, error {curve[-1][1]:.5f}")
    cpu_rate = fit(X, test, device="cpu", n_rules=model.n_rules_, max_steps=16_384)[2]
    print(f"Training rows a second: {rate:,.0f}, {rate / cpu_rate:.1f} times two CPU cores'")
    started = now()
    model.transform(X)
    print(f"Transform rows a second: {len(X) / (now() - started):,.0f}")

    rows = [torch.tensor(part, device=device) for part in (X, test)]
    deep = train_deep(*rows, 9, 0, 3e-3, True, options.deep_seconds, now)[1]
    best = min(error for _, error in deep)
    own = next(at for at, error in deep if error <= 1.02 * best)
    ours = next((at for at, error in curve if error <= best), np.inf)
    print(f"To the deep autoencoder's error of {best:.5f}: {ours:.2f} s, and its own {own:.2f} s")
    if (side := math.isqrt(X.shape[1])) ** 2 == X.shape[1]:
        started = now()
        YCSAE(32, image_shape=(side, side), device=device, random_state=0).fit(X)
        print(f"Fit with patches: {now() - started:.2f} s", flush=True)

    if on_cuda:  # what is off by default comes last, in case it fails
        _, seconds, rate, curve = fit(X, test, device=device, cuda_graph=True)
        print(f"CUDA graph: {seconds:.2f} s, {rate:,.0f} rows a second, error {curve[-1][1]:.5f}")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
