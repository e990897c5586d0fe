"""NeuralAnticipator: rules that carry a network from (state, action) to the next state."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from neurolcs.data.frames import Kinds
from neurolcs.estimators.base import Callback, LogDir, RandomState
from neurolcs.estimators.checks import check_number
from neurolcs.estimators.neural.base import NeuralModel
from neurolcs.estimators.neural.streams import as_array
from neurolcs.estimators.neural.transitions import Transitions
from neurolcs.estimators.neural.wide import MOST_DIRECT_INPUTS, LinearSplit, Window, rows_to_search
from neurolcs.neural.devices.torch_state import plain_torch
from neurolcs.neural.inputs.matrix import Matrix, Statistics
from neurolcs.neural.inputs.rows import Rows, first_copies, row_hashes
from neurolcs.neural.predictors import PerceptronPredictor, Predictor
from neurolcs.storage import from_saved, to_saved

MOST_STEPS = 100_000_000
_WORST_CHANGE = 1e9  # scaled changes are held within this, so that float32 squares stay finite
_CONDITION_AXES = 48  # the most of a rule's ellipsoid: more cost time in every match
_NEW_STEPS = 0.1  # a world is finite if its next step is new with at most this chance,
_SHARED_VALUES = 0.75  # and each column has at most this many values for each distinct step


class NeuralAnticipator(NeuralModel[Predictor]):
    """A world model for continuous observations.

    Each rule predicts the change in the observation. An action is a number, a vector or a name.
    Logged transitions may be DataFrames with categories and dates, but can't have gaps.
    With more than 48 inputs, a linear map takes them all to the change, and the rules predict
    what it leaves from the inputs that bear on that.

    Parameters
    ----------
    n_rules : int or "auto"
    n_nodes : int or "auto"
        The most nodes in a rule's hidden layer. The GA evolves how many are used.
    fitness_exponent : float
        ν. A rule's vote and its chance to breed both go as its error to the power -ν.
    tolerance, patience : float, int
        Its gradient steps shorten faster after a round that lowers held-out error by less than
        the share `tolerance`, with 0.05 allowed for chance. Once they are at their shortest,
        `fit` stops as `YCSAE`'s does.
    scale, column_kinds, evolve, batch_size, max_steps, validation_fraction,
    ga_threshold, mutation_rate, mutation_size, device, random_state, log_dir
        As for `YCSAE`.
    """

    _transitions: Transitions
    _change: NDArray[np.float64]  #: (2, O) the mean and the unit of the observation's change
    _split: LinearSplit | None = None  #: None if the rules predict the whole change
    _window: Window | None = None  #: there is one if there is a `_split`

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

    @property
    def validation_error_(self) -> float:
        error = super().validation_error_
        return error if self._split is None else self._split.whole_error(error)

    @plain_torch()
    def fit(self, env: Any, n_steps: int = 50_000, *, callback: Callback | None = None) -> Self:  # type: ignore[override]
        """Learn from `n_steps` random actions in a Gymnasium environment with Box observations.

        `env` may also be logged transitions: (observations, actions, next_observations).
        """
        logged = self._logged(env, n_steps, offset=0)
        with self._unchanged_on_error():
            self._transitions = Transitions.judge(*logged, self.column_kinds)
            inputs, changes = self._transitions.pairs(*logged)
            rows = self._open_fit(inputs, changes)
        return self._train(rows, changes, callback)

    def resume(self, env: Any, n_steps: int = 50_000, *, callback: Callback | None = None) -> Self:  # type: ignore[override]
        """Finish a fit that was saved by its callback, given the same arguments."""
        check_is_fitted(self)
        pairs = self._transitions.pairs(*self._logged(env, n_steps, offset=0))
        return super().resume(*pairs, callback=callback)

    def partial_fit(self, observations: Any, actions: Any, next_observations: Any) -> Self:  # type: ignore[override]
        """Learn from logged transitions, in eight passes: (n, D), (n,) or (n, A), and (n, D)."""
        logged = observations, actions, next_observations
        with self._unchanged_on_error():
            if self.__sklearn_is_fitted__():
                span = self._scaling.span.numpy()
            else:
                self._transitions, span = Transitions.judge(*logged, self.column_kinds), None
            return super().partial_fit(*self._transitions.pairs(*logged, span))

    def predict(self, observations: Any, actions: Any) -> Any:
        """(n, D): the next observations, as a DataFrame if they have categories or dates."""
        check_is_fitted(self)
        return self._transitions.restore(self._predict(observations, actions))

    def rollout(self, start: Any, actions: Any) -> NDArray[Any]:
        """The observations after each of T actions, each predicted from the one before.

        `start` is (D,) and `actions` (T,) or (T, A), giving (T, D). For n rollouts at once,
        all three have one more axis in front.
        """
        check_is_fitted(self)
        actions = np.asarray(as_array(actions))
        if np.ndim(start := as_array(start)) == 1:
            is_row = isinstance(start, pd.Series) and self._transitions.observations.is_named
            return self.rollout(start.to_frame().T if is_row else [list(start)], actions[None])[0]
        if actions.ndim < 2 or len(actions) != len(start) or actions.shape[1] == 0:
            raise ValueError("actions must hold one sequence of actions for each start")
        self._transitions.read("start", start)
        states = [start := self.predict(start, action) for action in actions.swapaxes(0, 1)]
        return np.stack(states, 1)

    def score(self, env: Any, n_steps: int = 5_000) -> float:
        """Minus the mean squared one-step error, on new episodes or on logged transitions.

        A wrong category counts as an error of 1, and a date's error is in days.
        """
        check_is_fitted(self)
        observations, actions, following = self._logged(env, n_steps, offset=1)
        return -self._transitions.error(self._predict(observations, actions), following)

    def describe_columns(self) -> pd.DataFrame:
        """One row for each column of the observations, and then of the actions."""
        check_is_fitted(self)
        parts = self._transitions.observations.describe(), self._transitions.actions.describe()
        return pd.concat(parts, keys=["observations", "actions"])

    def _predict(self, observations: Any, actions: Any) -> NDArray[Any]:
        """The next observations' numeric forms."""
        inputs = self._transitions.inputs(observations, actions)
        change = self._scaled_changes(self._read(inputs))
        state = inputs[:, : change.shape[1]] + (change * self._change[1] + self._change[0])
        return self._transitions.collapse(state).astype(inputs.dtype)

    def _scaled_changes(self, matrix: Matrix) -> NDArray[Any]:
        answers = self._map(matrix, self._system.predict)
        return answers if self._split is None else self._split.changes(matrix.data, answers)

    def _scaled(self, changes: NDArray[Any]) -> NDArray[Any]:
        scaled = (changes - self._change[0]) / self._change[1]
        return np.asarray(scaled.clip(-_WORST_CHANGE, _WORST_CHANGE))

    def _logged(self, env: Any, n_steps: int, offset: int) -> tuple[Any, Any, Any]:
        self.check_parameters(0)
        if isinstance(env, tuple | list) and len(env) == 3:
            return env[0], env[1], env[2]
        from neurolcs.envs.continuous import explore

        check_number("n_steps", n_steps, 1, MOST_STEPS, integer=True)
        return explore(env, n_steps, self._draw_seed() + offset)

    def _system_class(self, algorithm: str) -> type[Predictor]:
        return PerceptronPredictor

    def _learner_parameters(self) -> dict[str, Any]:
        return self.settings() | {"n_components": _CONDITION_AXES}

    def _kinds(self) -> None:
        """`Transitions` has already turned the user's columns into numbers."""

    def _targets(self, y: Any, matrix: Matrix) -> NDArray[Any]:
        return np.asarray(y)

    def _adapt_to(self, matrix: Matrix, targets: NDArray[Any]) -> None:
        unit = torch.where(self._transitions.is_level(), 1.0, self._scaling.unit)
        self._scaling = replace(self._scaling, unit=unit)  # or rare levels would drown the rest
        seen = Statistics(Matrix(targets).blocks(), targets.shape[1])
        self._change = np.stack([seen.mean, np.sqrt(np.where(seen.varies, seen.variance, 1))])
        self._split = self._window = None
        if matrix.n_columns > MOST_DIRECT_INPUTS:
            self._window = Window.empty(matrix.n_columns, targets.shape[1])
            sample = rows_to_search(matrix.n_rows, matrix.n_columns)
            blank = LinearSplit.blank(matrix.n_columns, targets.shape[1])
            self._refine(blank, matrix.read(sample), self._scaled(targets[sample]))

    def _refine(self, split: LinearSplit, inputs: NDArray[Any], misses: NDArray[Any]) -> None:
        is_level = self._transitions.is_level()
        self._split, self._scaling = split.refined(self._scaling, inputs, misses, is_level)

    def _begin(self, matrix: Matrix, targets: NDArray[Any], *, stream: bool) -> Rows:
        rows = super()._begin(matrix, targets, stream=stream)
        if stream and self._window is not None:
            self._window = self._window.extended(matrix.data, targets).searched()
        return rows

    def _rows(self, matrix: Matrix, targets: NDArray[Any], *, widen: bool = False) -> Rows:
        """A wide stream's latest rows are searched now and then for what the model misses."""
        rows, split = super()._rows(matrix, targets, widen=widen), self._split
        if not widen or split is None or self._window is None:
            return rows
        self._window = window = self._window.extended(matrix.data, targets)
        if not window.is_due():
            return rows
        self._window, inputs = window.searched(), window.inputs.numpy()
        sample, changes = rows_to_search(*inputs.shape), window.changes.numpy()
        misses = self._scaled(changes[sample]) - self._scaled_changes(Matrix(inputs[sample]))
        self._refine(split, inputs[sample], misses)
        assert self._split is not None
        if self._scaling.n_inputs == rows.n_columns and self._split.outputs is split.outputs:
            return self._as_rows(matrix, targets, rows.device)
        return self._regrow(self._as_rows(Matrix(inputs), changes, rows.device))

    def _regrow(self, rows: Rows) -> Rows:
        """Start new rules for `rows`, which have more inputs or outputs, from the old network."""
        old = self._system
        self._system = new = type(old).begin(rows, old.settings, old.draws, stream=True)
        new.rules.body.inherit(old.rules.body)
        new.learner.context.now += old.steps
        return rows

    def _as_rows(self, matrix: Matrix, targets: NDArray[Any], device: torch.device) -> Rows:
        scaled = self._scaled(targets)
        if self._split is not None:
            scaled = self._split.for_rules(matrix.data, scaled)
            scaled = scaled.clip(-_WORST_CHANGE, _WORST_CHANGE)
        rows = super()._as_rows(matrix, scaled.astype(np.float32), device)
        if self._split is not None:  # steps that the rules can't tell apart are still no copies
            blocks = (torch.from_numpy(block) for block in matrix.blocks())
            whole = replace(self._scaling, basis=None)
            hashes = [row_hashes(whole.apply(block).float()) for block in blocks]
            rows.first_copy = first_copies(np.concatenate(hashes))
        if rows.first_copy is not None and _is_finite_world(matrix, rows.first_copy):
            rows.first_copy = None  # new steps will repeat logged ones, so held-out steps may too
        return rows

    def _scale_mode(self) -> str:
        return "columns" if self.scale == "auto" else self.scale

    def _export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        state, tensors = super()._export()
        change = torch.tensor(self._change, device="cpu")
        if self._split is not None:
            tensors |= to_saved(self._split, "linear") | to_saved(self._window, "window")
        return state | self._transitions.saved(), tensors | {"scale.change": change}

    def _restore(self, state: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        super()._restore(state, tensors)
        self._transitions = Transitions.from_saved(state)
        self._change = tensors["scale.change"].numpy()
        if "linear.weights" in tensors:
            self._split = from_saved(LinearSplit, tensors, "linear")
            self._window = from_saved(Window, tensors, "window")


def _is_finite_world(matrix: Matrix, first_copy: NDArray[np.intp]) -> bool:
    """Whether the steps keep to a grid of values, and nearly all were taken more than once.

    The share that were taken only once is the chance that the next is new (Good, 1953).
    """
    places, counts = np.unique(first_copy, return_counts=True)
    if np.count_nonzero(counts == 1) > _NEW_STEPS * len(first_copy):
        return False
    n_values = 1 + np.count_nonzero(np.diff(np.sort(matrix.read(places), 0), axis=0), axis=0)
    return bool(n_values.max() <= _SHARED_VALUES * len(places))
