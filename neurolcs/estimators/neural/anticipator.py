"""NeuralAnticipator: rules that carry a network from (state, action) to the next state."""

from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from neurolcs.estimators.base import Callback
from neurolcs.estimators.checks import check_number
from neurolcs.estimators.neural.inputs import as_array
from neurolcs.estimators.neural.predictive import PredictiveModel
from neurolcs.neural.inputs.rows import Table
from neurolcs.neural.inputs.scaling import ColumnStatistics, Scaling
from neurolcs.neural.predictors import PerceptronPredictor, Predictor

MOST_STEPS = 100_000_000


class NeuralAnticipator(PredictiveModel):
    """A world model for continuous observations.

    Each rule predicts the change in the observation. An action is a number or a vector; a
    discrete one is its index. `PredictiveModel` lists the parameters.
    """

    _names: list[str] | None = None  #: of the observations' columns, if they had any
    _change: Scaling  #: of next observation - observation

    def fit(self, env: Any, n_steps: int = 50_000, *, callback: Callback | None = None) -> Self:  # type: ignore[override]
        """Learn from `n_steps` random actions in a Gymnasium environment with Box observations.

        `env` may also be logged transitions: (observations, actions, next_observations).
        """
        pairs, names = (
            self._experience(env, n_steps),
            _column_names(env[0]) if _is_logged(env) else None,
        )
        with self._unchanged_on_error():
            self._names = names
            rows = self._open_fit(*pairs)
        return self._train(rows, pairs[1], callback)

    def resume(self, env: Any, n_steps: int = 50_000, *, callback: Callback | None = None) -> Self:  # type: ignore[override]
        """Finish a fit that was saved by its callback, given the same arguments."""
        return super().resume(*self._experience(env, n_steps), callback=callback)

    def partial_fit(self, observations: Any, actions: Any, next_observations: Any) -> Self:  # type: ignore[override]
        """Learn from logged transitions, in eight passes: (n, D), (n,) or (n, A), and (n, D)."""
        if not self.__sklearn_is_fitted__():
            self._names = _column_names(observations)
        _require_order("observations", observations, self._names)
        return super().partial_fit(*self._experience((observations, actions, next_observations), 0))

    def predict(self, observations: Any, actions: Any) -> NDArray[Any]:
        """(n, D): the next observations."""
        check_is_fitted(self)
        _require_order("observations", observations, self._names)
        observations = _matrix("observations", observations, len(self._change.unit))
        inputs = _inputs(observations, actions, self.n_features_in_ - observations.shape[1])
        change = self._change.undo(self._map(self._table(inputs), self._system.predict))
        return (observations + change).astype(inputs.dtype)

    def rollout(self, start: Any, actions: Any) -> NDArray[Any]:
        """The observations after each of T actions, each predicted from the one before.

        `start` is (D,) and `actions` (T,) or (T, A), giving (T, D). For n rollouts at once,
        all three have one more axis in front.
        """
        _require_order("start", start, self._names)
        state, actions = np.asarray(as_array(start)), np.asarray(as_array(actions))
        if state.ndim == 1:
            return self.rollout(state[None], actions[None])[0]
        if actions.ndim < 2 or len(actions) != len(state) or actions.shape[1] == 0:
            raise ValueError("actions must hold one sequence of actions for each start")
        states = [state := self.predict(state, action) for action in actions.swapaxes(0, 1)]
        return np.stack(states, 1)

    def score(self, env: Any, n_steps: int = 5_000) -> float:
        """Minus the mean squared one-step error, on new episodes or on logged transitions."""
        observations, actions, following = self._transitions(env, n_steps, offset=1)
        predicted = self.predict(observations, actions)
        following = _matrix("next_observations", following, predicted.shape[1])
        return -float(np.mean((predicted - following) ** 2))

    def _experience(self, env: Any, n_steps: int) -> tuple[NDArray[Any], NDArray[Any]]:
        self.check_parameters(0)
        return _pairs(*self._transitions(env, n_steps, offset=0))

    def _transitions(self, env: Any, n_steps: int, offset: int) -> tuple[Any, Any, Any]:
        if _is_logged(env):
            _require_order("next_observations", env[2], _column_names(env[0]), renamed=True)
            return env[0], env[1], env[2]
        from neurolcs.envs.continuous import explore

        check_number("n_steps", n_steps, 1, MOST_STEPS, integer=True)
        return explore(env, n_steps, self._draw_seed() + offset)

    def _system_class(self, algorithm: str) -> type[Predictor]:
        return PerceptronPredictor

    def _targets(self, y: Any, table: Table) -> NDArray[Any]:
        return np.asarray(y)

    def _adapt_to(self, table: Table, targets: NDArray[Any]) -> None:
        super()._adapt_to(table, targets)
        statistics = ColumnStatistics(Table(targets).blocks(), targets.shape[1])
        self._change = statistics.scaling("columns")

    def _scaled(self, targets: NDArray[Any]) -> NDArray[np.float32]:
        if targets.shape[1] != len(self._change.unit):
            raise ValueError(f"observations must have {len(self._change.unit)} columns")
        return self._change.apply(targets.copy()).astype(np.float32)

    def _scale_mode(self) -> str:
        return "columns" if self.scale == "auto" else self.scale

    def _export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        state, tensors = super()._export()
        change = np.stack([self._change.offset, self._change.unit])
        return state | {"names": self._names}, tensors | {"scale.change": torch.tensor(change)}

    def _restore(self, state: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        super()._restore(state, tensors)
        self._names = state["names"]
        self._change = Scaling("columns", *tensors["scale.change"].numpy())


def _is_logged(env: Any) -> bool:
    return isinstance(env, tuple | list) and len(env) == 3


def _column_names(values: Any) -> list[str] | None:
    return list(map(str, values.columns)) if hasattr(values, "columns") else None


def _require_order(
    name: str, values: Any, expected: list[str] | None, renamed: bool = False
) -> None:
    """Refuse other columns than `expected`, or if they may be `renamed`, only another order."""
    found = _column_names(values)
    if found and expected and found != expected and not (renamed and set(found) != set(expected)):
        raise ValueError(f"{name} must have the columns {expected}, in that order; got {found}")


def _matrix(name: str, values: Any, width: int | None = None) -> NDArray[Any]:
    array = np.asarray(as_array(values))
    array = array.reshape(len(array), -1) if array.ndim and array.size else array
    matrix = check_array(array, dtype=[np.float64, np.float32], input_name=name)
    if width is not None and matrix.shape[1] != width:
        raise ValueError(f"{name} must have shape (n, {width}); got {np.shape(values)}")
    return matrix


def _inputs(observations: NDArray[Any], actions: Any, width: int | None = None) -> NDArray[Any]:
    actions = _matrix("actions", actions, width)
    if len(actions) != len(observations):
        raise ValueError(
            f"there are {len(observations):,} observations, but {len(actions):,} actions"
        )
    return np.hstack([observations, actions.astype(observations.dtype)])


def _pairs(observations: Any, actions: Any, following: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    observations = _matrix("observations", observations)
    following = _matrix("next_observations", following, observations.shape[1])
    if len(following) != len(observations):
        raise ValueError("observations and next_observations must have as many rows")
    return _inputs(observations, actions), following.astype(float) - observations
