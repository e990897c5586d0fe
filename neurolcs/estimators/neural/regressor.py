"""LCSRegressor, which predicts measurements with the rules that LCSClassifier uses."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from torch import Tensor

from neurolcs.estimators.neural.labels import measurements
from neurolcs.estimators.neural.rule_tables import RuleTables
from neurolcs.estimators.neural.supervised import SupervisedModel
from neurolcs.neural.inputs.matrix import Floats
from neurolcs.neural.supervised.targets import Target


class LCSRegressor(RegressorMixin, SupervisedModel):
    """Readable rules that add up to one or several measurements.

    `y` is (n,) or (n, T), and `predict` answers in the same shape. `SupervisedModel` lists the
    parameters.

    Attributes
    ----------
    feature_importances_ : (I,) array
    validation_error_ : float
        The mean squared error on held-out rows, as a share of the target's variance.
    """

    _shape: tuple[int, ...]  #: of one row's target

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows. docs/prediction.md says what a stream remembers."""
        X, y = self._unstream(X, y)
        with self._unchanged_on_error():
            if not self.__sklearn_is_fitted__():
                self._fix_target(y)
            self._learn(X, y, sample_weight)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        predictions = self._predictions(X)
        return predictions.reshape(len(predictions), *self._shape)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R². A loader may yield the targets beside its rows."""
        X, y = self._unstream(X, y)
        return float(super().score(X, measurements(y), sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _fix_target(self, y: Any) -> None:
        self._shape = measurements(y).shape[1:]

    def _target(self) -> Target:
        return Target(int(np.prod(self._shape)), None)

    def _values(self, y: Any) -> Floats:
        values = measurements(y)
        if (count := values[0].size) != (expected := self._target().n_columns):
            raise ValueError(f"y has {count:,} columns, but the model predicts {expected:,}")
        return values.reshape(len(values), count)

    def _tables(self) -> RuleTables:
        return RuleTables(self._stream, self._header.features)

    def _export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        state, tensors = super()._export()
        return state | {"target_shape": list(self._shape)}, tensors

    def _restore(self, state: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        super()._restore(state, tensors)
        self._shape = tuple(state["target_shape"])
