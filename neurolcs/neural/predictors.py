"""The systems that map scaled inputs to scaled targets."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

from torch import Tensor

from neurolcs.neural.bodies.perceptron import Perceptron
from neurolcs.neural.conditions.ellipsoid import Ellipsoid
from neurolcs.neural.devices.blocks import in_blocks
from neurolcs.neural.engine.population import RuleKind
from neurolcs.neural.engine.system import Engine


class Predictor(Engine[Any, Any]):
    def predict(self, x: Tensor) -> Tensor:
        answer = partial(self.rules.body.answer, self.rules, self.matcher(x.dtype))
        _, share, outputs = in_blocks(lambda block: answer(block, self.settings), 1024, x)
        return (share[..., None] * outputs).sum(1)


class PerceptronPredictor(Predictor):
    kind = RuleKind(Ellipsoid, Perceptron)
    automatic: ClassVar[Mapping[str, Any]] = {"n_nodes": 64, "n_rules": 8}
