"""What only a GPU would run, checked against what the CPU does; and the choice of a device."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch

import neurolcs
from experiments import gpu_check
from experiments.reduction.reconstruction import every_rule_matches
from experiments.synthetic import curved_classes
from neurolcs import YCSAE, LCSClassifier
from neurolcs.neural.devices.tracing import solve_positive
from neurolcs.neural.engine.niches import Pairs
from neurolcs.neural.layer import Layer

as_on_a_gpu = patch.object(torch.Tensor, "is_cpu", False)


@pytest.mark.parametrize("n_rules", [1, 3, 400])
def test_sums_in_short_runs_are_the_same_sums(n_rules):
    generator = torch.Generator().manual_seed(0)
    rule = torch.randint(n_rules, (500, 4), generator=generator)
    rule[:, -1] = 0
    left, right = (torch.randn(500, 4, n, generator=generator) for n in (3, 5))
    weights = torch.rand(500, 4, generator=generator)
    products = (weights[..., None, None] * left[..., None] * right[:, :, None]).flatten(0, 1)
    expected = torch.zeros(n_rules + 2, 3, 5).index_add_(0, rule.flatten(), products)
    with as_on_a_gpu:
        pairs = Pairs(rule, n_rules + 2)
        torch.testing.assert_close(pairs.outer(left, right, weights), expected, atol=1e-3, rtol=0)
    assert pairs._runs[0].diff().max() <= 45


def test_elimination_solves_as_the_library_does():
    rows = torch.randn(7, 2, 9, 5, generator=torch.Generator().manual_seed(0)).double()
    matrices, vectors = rows.mT @ rows, rows[:, :, 0]
    with as_on_a_gpu:
        found = solve_positive(matrices, vectors)
    torch.testing.assert_close(found, torch.linalg.solve(matrices, vectors))


def test_shortlists_give_one_answer_however_rows_come_and_lose_next_to_nothing(tmp_path):
    X = curved_classes(5000, 20)[0].astype(float)
    model = YCSAE(2, n_rules=400, max_steps=12_000, random_state=0, device="cpu").fit(X[:4000])
    assert model._system.shortlists.rules.shape[1] <= 400 // 3
    test, points = X[4000:], model.transform(X[4000:])
    np.testing.assert_allclose(model.transform(test[:50]), points[:50], atol=1e-9)
    np.testing.assert_array_equal(model.encode(test[:50])[0], model.encode(test)[0][:50])
    model.save(tmp_path / "model")
    later = neurolcs.load(tmp_path / "model").partial_fit(X[:200])
    np.testing.assert_allclose(later.transform(test), points, atol=1e-9)
    with every_rule_matches(model):
        best = model.score(test)
    assert 1.1 * best < model.score(test) < best
    score, model._system.shortlists = model.score(test), None
    assert score == pytest.approx(model.score(test), rel=0.01)


@pytest.mark.parametrize(
    ("model", "n_rows", "wanted"),
    [
        (YCSAE(max_steps=10), 100, "cpu"),
        (YCSAE.paper(max_steps=10), 10_000, "cpu"),
        (LCSClassifier(max_steps=10), 1000, "cpu"),
        (YCSAE(max_steps=10), 10_000, "auto"),
    ],
)
def test_auto_keeps_small_work_on_the_cpu(model, n_rows, wanted):
    X, y = curved_classes(n_rows, 64)
    with patch("neurolcs.resources.resolve_device", return_value=torch.device("cpu")) as resolve:
        model.fit(X, y)
    assert resolve.call_args.args == (wanted,)


@pytest.mark.parametrize("model", [YCSAE(device="mps"), LCSClassifier(device="mps:0")])
def test_mps_is_refused_with_the_reason(model):
    with pytest.raises(ValueError, match="float64, which MPS lacks"):
        model.fit(np.eye(4), [0, 1, 0, 1])


def test_the_gpu_check_fails_when_a_devices_answers_are_off(capsys):
    def bent(self, x):
        return original(self, x) * 1.01

    original = Layer.forward
    with patch.multiple(gpu_check, TRAINING_ROWS=400, TEST_ROWS=100):
        assert gpu_check.agreement("cpu", ["mixed table"])
        with patch.object(Layer, "forward", bent):
            assert not gpu_check.agreement("cpu", ["mixed table"])
    assert "FAILED mixed table: the same answers from its module" in capsys.readouterr().out


def test_a_rule_that_no_list_holds_still_answers_for_its_rows():
    X = curved_classes(4000, 20)[0]
    model = YCSAE(2, n_rules=400, max_steps=12_000, random_state=0, device="cpu").fit(X)
    system, rare = model._system, np.full((300, 20), 3, np.float32)
    system.rules.condition.centre[-1] = model.scaling_.apply(torch.tensor(rare[:1]).double())[0]
    lists = system.shortlists
    system.shortlists = replace(lists, rules=lists.rules.clamp_max(398))
    for rows in (rare, rare[:1]):
        assert (model.encode(rows)[0] == 399).all()
