"""The default mode's parts, each against a plain statement of what it does."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from torch.utils._python_dispatch import TorchDispatchMode

from neurolcs import YCSAE
from neurolcs.neural.conditions.subspaces import descend, pca
from neurolcs.neural.engine import operators
from neurolcs.neural.engine.credit import deletion_loss
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import Batch, Pairs

DIGITS = load_digits().data.astype(np.float32)


def test_gradient_steps_find_the_principal_axes(device):
    draws = Draws(0, torch.device(device))
    x = draws.normal(4000, 6) * torch.tensor([1, 4, 1, 2, 1, 1], device=device) + 3
    rules, experience = pca(draws.normal(20, 6), 2, draws)[0], torch.ones(1, device=device)
    for batch in x.split(100):
        code, ones = (batch - rules.centre) @ rules.axes[0].T, torch.ones_like(batch[:, :1])
        experience = descend(
            rules, 0.8 * experience, Pairs(0 * ones.long(), 1), batch, code[:, None], ones
        )
    np.testing.assert_allclose(rules.axes[0].abs().cpu(), np.eye(6)[[1, 3]], atol=0.15)
    np.testing.assert_allclose(rules.centre.cpu(), 3, atol=0.15)


def test_roulette_follows_its_weights_and_skips_zeros():
    weights = torch.tensor([0.0, 1.0, 0.0, 3.0, 0.0])
    spins = operators.roulette(weights, torch.arange(1000) / 1000)
    assert spins.bincount(minlength=5).tolist() == [0, 250, 0, 750, 0]
    draws = Draws(0, torch.device("cpu"))
    races = torch.stack(
        [operators.distinct_roulette(weights.log(), draws.uniform(5), 2) for _ in range(1000)]
    )
    assert (races.sort(1).values == torch.tensor([1, 3])).all()
    assert (races[:, 0] == 3).float().mean() == pytest.approx(0.75, abs=0.04)


def test_deletion_loss_is_the_rise_in_weighted_cost():
    cost, weight = torch.tensor([[1.0, 2.0, 5.0]]), torch.tensor([[0.75, 0.25]])
    loss = deletion_loss(cost, torch.ones(1, 3, dtype=torch.bool), weight)
    now = 0.75 * 1 + 0.25 * 2
    assert loss.tolist() == [[0.75 * 2 + 0.25 * 5 - now, 0.75 * 1 + 0.25 * 5 - now]]


def test_covering_is_bounded_and_spares_the_general_rule():
    learner = YCSAE(4, n_rules=100, random_state=0, device="cpu").fit(DIGITS[:300])._system.learner
    before = learner.rules.condition.centre.clone()
    far = 50 + torch.arange(80 * 64.0).view(80, 64).sin()
    learner.cover_rows(far, far)
    changed = (learner.rules.condition.centre != before).any(1)
    assert (changed.sum(), changed[0]) == (3, False)
    assert learner.matcher().match(far[:3])[:, changed].all()


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        name = function.overloadpacket.__name__
        if name.startswith("index") and isinstance(args[1], list | tuple):
            name += "_by_mask" * any(i is not None and i.dtype == torch.bool for i in args[1])
        self.calls.append((name, getattr(result, "shape", None)))
        return result


@pytest.mark.parametrize(("gaps", "target"), [(False, None), (True, 0.3)])
def test_a_step_has_fixed_shapes_and_never_waits_for_the_device(gaps, target):
    model = YCSAE(4, n_rules=40, target_error=target, random_state=0, device="cpu")
    model.set_params(cuda_graph=True)  # or a CPU skips the rows that have no gaps
    learner = model.partial_fit(DIGITS[:200])._system.learner
    pool = torch.tensor((DIGITS - model.offset_) / model.unit_, dtype=torch.float32)
    addresses = [tensor.data_ptr() for tensor in learner.rules.tensors()]
    traces = []
    for batch in (pool[200:300], pool[300:400] * 5):
        batch = torch.where(batch > 2, torch.nan, batch) if gaps else batch
        with Recorder() as recorder:
            learner.step(Batch(batch, batch[:, :0]), pool, gaps=gaps, turnover=1.0)
        traces.append(recorder.calls)
    assert traces[0] == traces[1]
    waits = {"_local_scalar_dense", "nonzero", "masked_select", "_linalg_check_errors", "equal"}
    waits |= {"index_by_mask", "index_put_by_mask", "index_put__by_mask", "lift_fresh", "_unique2"}
    assert [name for name, _ in traces[0] if name in waits] == []
    assert addresses == [tensor.data_ptr() for tensor in learner.rules.tensors()]
