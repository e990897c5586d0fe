"""What the two estimators that predict a target share."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from neurolcs.data.frames import Kinds
from neurolcs.estimators.base import LogDir, RandomState
from neurolcs.estimators.neural.base import NeuralModel
from neurolcs.neural.conditions.subspaces import pca
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.inputs.matrix import Matrix
from neurolcs.neural.predictors import Predictor

MOST_INPUTS = 48  #: a wider table is first projected on this many principal axes


class PredictiveModel(NeuralModel[Predictor]):
    """Gated networks from a row to a target.

    Parameters
    ----------
    n_rules : int or "auto"
    n_nodes : int or "auto"
        The most nodes in a rule's hidden layer. The GA evolves how many are used.
    fitness_exponent : float
        ν. A rule's vote and its chance to breed both go as its error to the power -ν.
    scale, column_kinds, evolve, batch_size, max_steps, validation_fraction, tolerance, patience,
    ga_threshold, mutation_rate, mutation_size, device, random_state, log_dir
        As for `YCSAE`.
    """

    def __init__(
        self,
        *,
        n_rules: int | str = "auto",
        n_nodes: int | str = "auto",
        scale: str = "auto",
        column_kinds: Kinds = None,
        evolve: bool = True,
        batch_size: int | str = "auto",
        max_steps: int | None = None,
        validation_fraction: float = 0.1,
        tolerance: float = 0.05,
        patience: int = 2,
        ga_threshold: float = 25,
        mutation_rate: float = 0.7,
        mutation_size: float = 0.1,
        fitness_exponent: float = 1.0,
        device: str | torch.device = "auto",
        random_state: RandomState = None,
        log_dir: LogDir = None,
    ) -> None:
        self.n_rules = n_rules
        self.n_nodes = n_nodes
        self.scale = scale
        self.column_kinds = column_kinds
        self.evolve = evolve
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.validation_fraction = validation_fraction
        self.tolerance = tolerance
        self.patience = patience
        self.ga_threshold = ga_threshold
        self.mutation_rate = mutation_rate
        self.mutation_size = mutation_size
        self.fitness_exponent = fitness_exponent
        self.device = device
        self.random_state = random_state
        self.log_dir = log_dir

    def _learner_parameters(self) -> dict[str, Any]:
        return self.settings() | {"n_components": MOST_INPUTS}

    def _scale_mode(self) -> str:
        return self.scale

    def _adapt_to(self, matrix: Matrix, targets: NDArray[Any]) -> None:
        if (n_inputs := self._scaling.n_inputs) > MOST_INPUTS:
            count = min(matrix.n_rows, 4096, max(256, 2**24 // n_inputs))
            sample = torch.from_numpy(
                matrix.read(np.linspace(0, matrix.n_rows - 1, count, dtype=int))
            )
            x, draws = self._scaling.apply(sample).float(), Draws(0, torch.device("cpu"))
            basis = pca(x, MOST_INPUTS, draws)[0].axes[0].double()
            self._scaling = replace(self._scaling, basis=basis)
