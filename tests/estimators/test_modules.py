"""Fitted models as torch modules."""

import copy
import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.datasets import load_digits

from neurolcs import YCSAE, LCSClassifier, LCSRegressor

X, Y = (part[:700] for part in load_digits(return_X_y=True))
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(X[:, [20, 21, 26, 28, 36, 42, 43]] + RNG.normal(size=(700, 7))).assign(
    tail=np.exp(3 * RNG.normal(size=700)),
    shop=np.array(["a", "b", "c"])[Y % 3],
    name=[f"row {n}" for n in range(700)],
)
FRAME = FRAME.rename(columns=str).mask(RNG.random(FRAME.shape) < [0.1, *[0] * 7, 0.1, 0])
WORDS = sparse.csr_array((RNG.random((700, 400)) < 0.08) & (np.arange(400) % 10 <= Y[:, None]))
CASES = {
    "neighbours": (YCSAE(3), X, None),
    "frame": (YCSAE(3), FRAME, None),
    "niches": (YCSAE(3, output="niches"), FRAME, None),
    "wide": (YCSAE(16), X, None),
    "images": (YCSAE(8), X.reshape(-1, 8, 8), None),
    "sparse": (YCSAE(4), WORDS, None),
    "labels": (YCSAE(4, supervised=True), FRAME, Y),
    "paper": (YCSAE.paper(n_rules=30), X, None),
    "classifier": (LCSClassifier(), FRAME, Y),
    "sparse classifier": (LCSClassifier(), WORDS, Y % 2),
    "regressor": (LCSRegressor(), X, 1.0 * Y),
}


@pytest.fixture(scope="module")
def fitted():
    """Gives a case's model, new rows as a tensor, and the estimator's answers for them."""
    made = {}

    def get(name):
        if name not in made:
            model, rows, y = CASES[name]
            model.set_params(random_state=0, max_steps=1500, device="cpu")
            model.fit(rows[:600], None if y is None else y[:600])
            method = next(m for m in ("transform", "predict_proba", "predict") if hasattr(model, m))
            answers = getattr(model, method)(rows[600:])
            answers = answers.toarray() if sparse.issparse(answers) else answers.reshape(100, -1)
            made[name] = model, model.to_tensor(rows[600:]), answers
        return made[name]

    return get


@pytest.mark.parametrize("name", CASES)
def test_it_gives_the_estimators_answers_and_gradients_everywhere(name, fitted):
    model, rows, answers = fitted(name)
    layer, rows = pickle.loads(pickle.dumps(model.to_module())), rows.clone().requires_grad_()
    outputs = layer(rows)
    np.testing.assert_allclose(outputs.detach(), answers, atol=1e-4)
    outputs.square().sum().backward()
    gradients = [weights.grad for weights in layer.parameters()]
    assert all(gradient.isfinite().all() for gradient in (rows.grad, *gradients))
    assert rows.grad.any() and sum(bool(each.any()) for each in gradients) > len(gradients) / 2
    assert not rows.grad[rows.isnan()].any()
    assert layer(rows[:0]).shape == (0, answers.shape[1])


def test_the_gradient_is_the_slope(fitted):
    model, rows, _ = fitted("wide")
    assert torch.autograd.gradcheck(model.to_module(), rows[:1].clone().requires_grad_(), atol=1e-4)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["frame", "images", "classifier"])
def test_onnx_runtime_gives_the_same_answers_for_any_number_of_rows(name, fitted):
    model, rows, answers = fitted(name)
    layer, rows = copy.deepcopy(model.to_module()).eval(), rows.float()
    program = torch.export.export(
        layer, (rows[:7],), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]
    )
    np.testing.assert_allclose(program.module()(rows).detach(), answers, atol=1e-3)
    graph = torch.onnx.export(program, verbose=False).model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(graph)
    for count in (1, 100):
        (found,) = session.run(None, {"rows": rows[:count].numpy()})
        np.testing.assert_allclose(found, answers[:count], atol=1e-3)


def test_fine_tuning_helps_a_head_and_leaves_the_estimator_alone(fitted):
    model, rows, answers = fitted("neighbours")
    losses = []
    for is_tuned in (False, True):
        torch.manual_seed(0)
        network = torch.nn.Sequential(model.to_module(), torch.nn.Linear(3, 10))
        network[0].requires_grad_(is_tuned)
        optimiser = torch.optim.Adam(network.parameters(), 0.02)
        for _ in range(40):
            optimiser.zero_grad()
            loss = torch.nn.functional.cross_entropy(network(rows.float()), torch.tensor(Y[600:]))
            loss.backward()
            optimiser.step()
        losses.append(loss.item())
    assert losses[1] < 0.8 * losses[0]
    np.testing.assert_array_equal(model.transform(X[600:]), answers)


def test_it_works_in_single_precision_and_under_the_callers_modes(fitted):
    model, rows, answers = fitted("frame")
    layer = model.to_module().float()
    assert torch.float64 not in {tensor.dtype for tensor in layer.state_dict().values()}
    with torch.inference_mode(), torch.autocast("cpu"):
        np.testing.assert_allclose(layer(rows.float()), answers, atol=1e-3)


def test_it_holds_no_training_rows(fitted):
    model = copy.deepcopy(fitted("labels")[0]).partial_fit(FRAME[:300], Y[:300])
    sizes = {len(tensor) for tensor in model.to_module().state_dict().values() if tensor.ndim}
    assert not sizes & {300, 600}


def test_rows_of_another_width_are_refused(fitted):
    with pytest.raises(ValueError, match=r"each row must hold 9 values; got shape \(2, 10\)"):
        fitted("frame")[0].to_module()(torch.zeros(2, 10))


def test_a_module_takes_the_shapes_that_its_estimator_does():
    volumes = RNG.normal(size=(30, 2, 3, 4, 2))
    model = YCSAE(n_rules=4, max_steps=60, random_state=0, device="cpu").fit(volumes)
    layer = model.to_module()
    for answer in (model.transform, lambda rows: layer(torch.from_numpy(rows))):
        assert answer(volumes[:, None]).shape == answer(volumes.reshape(30, -1)).shape == (30, 2)
        with pytest.raises(ValueError, match=r"\(2, 4, 3, 2\), but the fit's had \(2, 3, 4, 2\)"):
            answer(volumes.swapaxes(2, 3))


def test_other_mistakes_are_named(fitted):
    layer = fitted("images")[0].to_module()
    with pytest.raises(ValueError, match=r"shape \(4, 16\), but the fit's had"):
        layer(torch.zeros(2, 4, 16))
    with pytest.raises(ValueError, match="must be a tensor"):
        layer(X[:2])
    with pytest.raises(ValueError, match="half precision"):
        layer.half()(torch.zeros(2, 8, 8))


def test_a_double_module_takes_single_rows_with_gaps(fitted):
    model, rows, answers = fitted("frame")
    np.testing.assert_allclose(
        model.to_module().double()(rows.float()).detach(), answers, atol=1e-3
    )


@pytest.mark.parametrize("name", ["sparse", "sparse classifier"])
def test_an_empty_row_has_a_modest_gradient(name, fitted):
    row = torch.zeros(1, WORDS.shape[1], requires_grad=True)
    fitted(name)[0].to_module()(row).square().sum().backward()
    assert row.grad.abs().max() < 1e6


def test_tracing_under_autocast_keeps_full_precision(fitted):
    model, rows, answers = fitted("neighbours")
    with torch.autocast("cpu"):
        program = torch.export.export(model.to_module(gaps=False), (rows.float(),))
        np.testing.assert_allclose(program.module()(rows.float()).detach(), answers, atol=1e-3)


def test_a_reversed_view_of_one_row_is_read(fitted):
    model, _, answers = fitted("neighbours")
    np.testing.assert_allclose(model.transform(X[::-1][:1]), answers[-1:], atol=1e-9)
