"""Check a device against the CPU and print the timings, in under five minutes on a GPU.

It makes its own data, of Fashion-MNIST's shape unless told otherwise, and exits with 1 if a
check of correctness fails.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import neurolcs
from experiments.reduction.peers import train_deep
from experiments.synthetic import curved_classes
from neurolcs import YCSAE, LCSClassifier, noisy_bits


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


def agreement(device: str, X: np.ndarray, y: np.ndarray, test: np.ndarray) -> dict[str, bool]:
    """Small fits of each kind on both sides, and the device's models opened on the CPU."""
    checks, bits = {}, noisy_bits(4000, 11, random_state=0)
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    cases = {
        "default": (YCSAE(8, n_rules=64), X, test, 0.05),
        "missing values": (YCSAE(8, n_rules=64), gappy, test, 0.05),
        "paper": (YCSAE.paper(max_steps=4000), bits, bits[:500], 0.2),
        "classifier": (LCSClassifier(), X, X[:500], 0.05),
    }
    for name, (model, train, rows, tolerance) in cases.items():
        labels, scores = y[: len(train)] if name == "classifier" else None, []
        for place in ("cpu", device):
            model.set_params(device=place, random_state=0).fit(train, labels)
            scores.append(model.score(rows, y[: len(rows)]))
        checks[f"{name}: as good as on the CPU"] = abs(scores[1] / scores[0] - 1) < tolerance
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder) / "model")
            copy = neurolcs.load(Path(folder) / "model", "cpu")
        method = "predict_proba" if name == "classifier" else "transform"
        outputs = [getattr(each, method)(rows.astype(float)) for each in (model, copy)]
        checks[f"{name}: the same outputs when opened on the CPU"] = np.allclose(
            *outputs, atol=1e-5
        )
    return checks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rows", type=int, default=70_000)
    parser.add_argument("--columns", type=int, default=784)
    parser.add_argument("--data", type=Path, help="an .npy file to use instead, with no labels")
    parser.add_argument("--deep-seconds", type=float, default=20)
    options = parser.parse_args()
    device, on_cuda = options.device, options.device.startswith("cuda")
    if on_cuda and not torch.cuda.is_available():
        sys.exit("error: torch finds no CUDA device; --device cpu tries the script itself")
    torch.set_num_threads(2)
    print(torch.cuda.get_device_name(device) if on_cuda else device, "torch", torch.__version__)

    X, y = curved_classes(options.rows + 1000, options.columns)
    checks = agreement(device, X[1000:5000, :128], y[1000:5000], X[:1000, :128])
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
    for name, passed in checks.items():
        print("ok    " if passed else "FAILED", name, flush=True)

    if on_cuda:  # what is off by default comes last, in case it fails
        _, seconds, rate, curve = fit(X, test, device=device, cuda_graph=True)
        print(f"CUDA graph: {seconds:.2f} s, {rate:,.0f} rows a second, error {curve[-1][1]:.5f}")
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
