"""What a training step would ask of a GPU, counted on the CPU with a GPU's sizes and code paths.

An operation is a call that would launch a kernel. A wait is one that reads a result back. On CUDA
one thread adds up each bag of `embedding_bag`, so the longest bag is the longest serial sum.
"""

from collections.abc import Callable
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from experiments.protocol import show, start
from experiments.synthetic import curved_classes
from neurolcs import YCSAE, LCSClassifier, LCSRegressor, NeuralAnticipator
from neurolcs.neural.embedding import layout
from neurolcs.neural.engine.learner import Learner
from neurolcs.neural.supervised.evolution import Evolution

BATCH = 4096
WAITS = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "_unique2", "_linalg_eigh"}
WAITS |= {"unique_consecutive", "_linalg_check_errors", "_linalg_solve_ex", "bincount"}
FREE = {"empty", "empty_like", "new_empty", "empty_strided", "scalar_tensor", "_unsafe_view"}


class Counter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts = {"Operations": 0, "Waits": 0, "Longest serial sum": 0}

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__
        self.counts["Operations"] += not (function.is_view or name in FREE)
        places = args[1] if name.startswith("index") and isinstance(args[1], list | tuple) else ()
        by_mask = any(each is not None and each.dtype == torch.bool for each in places)
        self.counts["Waits"] += name in WAITS or by_mask
        if name.startswith("_embedding_bag"):
            longest = int(np.diff(args[2].numpy(), append=args[1].numel()).max())
            self.counts["Longest serial sum"] = max(self.counts["Longest serial sum"], longest)
        return function(*args, **(kwargs or {}))


class Counted(Exception):
    """Ends a fit with the counts of one call."""


def count(run: Callable[[], object], owner: object, name: str, skipped: int = 1) -> dict[str, int]:
    """Of one call of `owner.name` within `run()`, after the first `skipped`."""
    original, calls = getattr(owner, name), []

    def watched(*arguments, **options):
        if len(calls) < skipped:
            calls.append(None)
            return original(*arguments, **options)
        with (
            patch.object(torch.Tensor, "is_cpu", False),
            patch("neurolcs.neural.devices.blocks._CPU_BLOCK", 2**27),
            Counter() as counter,
        ):
            original(*arguments, **options)
        raise Counted(counter.counts)

    try:
        with patch.object(owner, name, watched):
            run()
    except Counted as result:
        return result.args[0]
    raise RuntimeError(f"{name} was not called")


def main() -> None:
    start(__doc__)
    (X, y), common = curved_classes(3 * BATCH, 784), {"device": "cpu", "random_state": 0}
    narrow, gappy = X[:, :50], np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    wide = YCSAE(8, n_rules=256, batch_size=BATCH, **common)
    world = NeuralAnticipator(batch_size=BATCH, **common)
    model = YCSAE(8, n_rules=256, max_steps=BATCH, **common).partial_fit(X[:BATCH])
    layer, rows = model.to_module(gaps=False), torch.from_numpy(X)
    aligning = YCSAE(4, n_rules=256, max_steps=BATCH, **common)
    with patch.object(layout, "STEPS", 1):
        alignment = count(lambda: aligning.fit(narrow), layout, "align", 0)
    cases = {
        "A YCSAE step, 4,096 × 784": (lambda: wide.partial_fit(X), Learner, "step"),
        "A YCSAE step with gaps, 4,096 × 100": (lambda: wide.fit(gappy[:, :100]), Learner, "step"),
        "A block of `transform`": (lambda: [layer(rows), layer(rows)], layer, "forward"),
        "An LCSClassifier generation": (
            lambda: LCSClassifier(**common).fit(narrow, y),
            *(Evolution, "_breed"),
        ),
        "An LCSRegressor generation": (
            lambda: LCSRegressor(**common).fit(narrow, X[:, 60]),
            *(Evolution, "_breed"),
        ),
        "A NeuralAnticipator step": (
            lambda: world.fit((X[:, :6], y, X[:, 6:12])),
            *(Learner, "step"),
        ),
    }
    figures = {name: count(*case) for name, case in cases.items()}
    figures["A layout's first step, with its set-up"] = alignment
    show("Counted on the CPU", pd.DataFrame(figures).T)


if __name__ == "__main__":
    main()
