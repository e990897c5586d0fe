"""The modes that a caller has put torch in change no result, then or later."""

import copy
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from sklearn.datasets import load_wine
from torch.overrides import TorchFunctionMode

from neurolcs import MCSL, YCSAE, YCSL, LCSClassifier, Maze, NeuralAnticipator

WINE, Y = load_wine(return_X_y=True)
X, MAZE = WINE.astype(np.float32), Maze.named("woods10")
LOGGED = X[:-1], Y[:-1], X[1:]


class ShortProducts(TorchFunctionMode):
    """TF32 without a GPU: while torch allows it, `@` keeps 10 bits of its float32 operands."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        is_product = function in (torch.Tensor.matmul, torch.nn.functional.linear)
        if is_product and torch.backends.cuda.matmul.fp32_precision == "tf32":
            args = [self.shorten(operand) for operand in args]
        return function(*args, **(kwargs or {}))

    @staticmethod
    def shorten(operand):
        if operand.dtype != torch.float32 or operand.is_mkldnn:
            return operand
        return (operand.view(torch.int32) & -(2**13)).view(torch.float32)


@contextmanager
def setting(write, value, usual):
    write(value)
    try:
        yield
    finally:
        write(usual)


@contextmanager
def reduced_precision(name):
    with setting(torch.set_float32_matmul_precision, name, "highest"), ShortProducts():
        yield
        assert torch.get_float32_matmul_precision() == name


MODES = {
    "autocast": lambda: torch.autocast("cpu"),
    "inference_mode": torch.inference_mode,
    "no_grad": torch.no_grad,
    "float64": lambda: setting(torch.set_default_dtype, torch.float64, torch.float32),
    "tf32": lambda: reduced_precision("high"),
    "bfloat16 products": lambda: reduced_precision("medium"),
}


def use_reducer(model):
    codes = model.partial_fit(X).transform(X)
    return np.c_[codes, model.inverse_transform(codes), model.score_samples(X)]


def use_world_model(model):
    return str(model.partial_fit(*MAZE.transitions()).rules_).split()


MODELS = {
    "YCSAE": (lambda: YCSAE(random_state=0, device="cpu").fit(X), use_reducer),
    "paper": (
        lambda: YCSAE.paper(n_rules=20, max_steps=99, random_state=0, device="cpu").fit(X),
        use_reducer,
    ),
    "LCSClassifier": (
        lambda: LCSClassifier(n_nodes=8, random_state=0, device="cpu").fit(X, Y),
        lambda model: model.partial_fit(X, Y).predict_proba(X),
    ),
    "NeuralAnticipator": (
        lambda: NeuralAnticipator(n_nodes=8, max_steps=500, random_state=0, device="cpu").fit(
            LOGGED
        ),
        lambda model: model.partial_fit(X[:20], Y[:20], X[1:21]).predict(X, Y),
    ),
    "MCSL": (lambda: MCSL(random_state=0).fit(MAZE, 200), use_world_model),
    "YCSL": (lambda: YCSL(random_state=0).fit(MAZE, 200), use_world_model),
}


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    fit, use = MODELS[request.param]
    return fit, use, use(fit())


@pytest.mark.parametrize("mode", MODES)
def test_a_mode_changes_no_result(case, mode):
    fit, use, expected = case
    with MODES[mode]():
        model = fit()
        within = use(copy.deepcopy(model))
    np.testing.assert_array_equal(within, expected)
    np.testing.assert_array_equal(use(model), expected)


def test_the_callers_own_products_stay_short_after_a_refusal():
    third = torch.full((1, 1), 1 / 3)
    with reduced_precision("high"):
        with pytest.raises(ValueError, match="infinity"):
            YCSAE().fit(X * np.inf)
        assert abs(float(third @ third) - 1 / 9) > 1e-5
