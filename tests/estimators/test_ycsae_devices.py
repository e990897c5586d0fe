"""Mixed devices, caught without a GPU."""

from contextlib import nullcontext
from itertools import pairwise

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from torch.overrides import TorchFunctionMode

import neurolcs
from neurolcs import YCSAE, LCSClassifier, NeuralAnticipator

X, Y = load_digits(return_X_y=True)


class WorkingViews(TorchFunctionMode):
    """The lazy device puts the results of `split` and its like on the CPU. Slices stay."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        if name in ("split", "chunk", "unbind"):
            tensor, *rest = args
            size = 1 if name == "unbind" else rest.pop(0)
            axis = rest[0] if rest else (kwargs or {}).get("dim", 0)
            length = tensor.shape[axis]
            size = length // size if name == "chunk" else size
            starts = (
                np.cumsum([0, *size[:-1]]) if isinstance(size, list) else range(0, length, size)
            )
            edges = [*map(int, starts), length]
            parts = [tensor.narrow(axis, start, stop - start) for start, stop in pairwise(edges)]
            parts = parts if length or name == "unbind" else [tensor]
            return tuple(part.squeeze(axis) if name == "unbind" else part for part in parts)
        return function(*args, **(kwargs or {}))


@pytest.fixture
def working_views(monkeypatch):
    monkeypatch.setattr(torch, "inference_mode", nullcontext)  # nor has it this
    with WorkingViews():
        yield


def test_the_second_device_refuses_cpu_operands(lazy_device):
    with pytest.raises(RuntimeError):
        torch.ones(2, device=lazy_device) + torch.ones(2)


@pytest.mark.parametrize(
    "parameters",
    [{"supervised": True, "target_error": 0.5}, {"algorithm": "paper"}],
    ids=["default", "paper"],
)
@pytest.mark.usefixtures("working_views")
def test_everything_stays_on_the_models_device(lazy_device, parameters, tmp_path, monkeypatch):
    monkeypatch.setattr("neurolcs.neural.embedding.layout.STEPS", 4)
    rows = X[:64] if "algorithm" in parameters else np.where(X[:64] == 7, np.nan, X[:64])
    common = {"n_rules": 6, "max_steps": 40, "random_state": 0}
    model = YCSAE(2, device=lazy_device, log_dir=tmp_path, **common, **parameters)
    model.fit(rows, Y[:64]).partial_fit(16 - rows[:40], Y[:40]).save(tmp_path / "model")
    assert {tensor.device.type for tensor in model.rules_.values()} == {lazy_device}
    on_cpu = neurolcs.load(tmp_path / "model", "cpu")
    for ask in (
        lambda m: m.inverse_transform(m.transform(rows)),
        lambda m: m.decode(*m.encode(rows)),
        lambda m: m.impute(rows),
        lambda m: m.score_samples(rows),
        lambda m: m.set_params(output="niches").transform(rows).toarray(),
    ):
        np.testing.assert_allclose(ask(model), ask(on_cpu), atol=1e-4)


@pytest.mark.usefixtures("working_views")
def test_patches_and_their_module_stay_on_the_models_device(lazy_device, tmp_path, monkeypatch):
    monkeypatch.setattr("neurolcs.neural.embedding.wide_layout.STEPS", 2)
    monkeypatch.setattr("neurolcs.neural.embedding.wide_layout._WORTH_A_CHART", -10)
    monkeypatch.setattr("neurolcs.neural.embedding.detectors.N_RULES", 4)
    images = X[:32].reshape(-1, 8, 8)
    model = YCSAE(2, n_rules=2, max_steps=1, device=lazy_device, log_dir=tmp_path, random_state=0)
    model.fit(images).save(tmp_path / "model")
    on_cpu = neurolcs.load(tmp_path / "model", "cpu")
    moved = on_cpu.to_module().to(lazy_device)(torch.tensor(images).to(lazy_device))
    for found in (model.transform(images), moved.detach().cpu()):
        np.testing.assert_allclose(found, on_cpu.transform(images), atol=1e-2)


@pytest.mark.usefixtures("working_views")
def test_rules_that_predict_stay_on_the_models_device(lazy_device, tmp_path):
    model = LCSClassifier(n_rules=16, n_nodes=3, max_steps=100, device=lazy_device, random_state=0)
    model.fit(X[:64, 20:24], Y[:64]).save(tmp_path / "model")
    assert len(model.explain(X[:2, 20:24])) and len(model.describe_rules())
    votes = [
        m.predict_proba(X[:9, 20:24]) for m in (model, neurolcs.load(tmp_path / "model", "cpu"))
    ]
    np.testing.assert_allclose(*votes, atol=1e-4)


@pytest.mark.usefixtures("working_views")
def test_perceptron_rules_stay_on_the_models_device(lazy_device, tmp_path):
    logged = X[:24, 20:23], Y[:24], X[1:25, 20:23]
    model = NeuralAnticipator(
        n_rules=3, n_nodes=4, max_steps=15, device=lazy_device, random_state=0
    )
    model.fit(logged).save(tmp_path / "model")
    assert neurolcs.load(tmp_path / "model", "cpu").score(logged) == pytest.approx(
        model.score(logged), rel=1e-4
    )
