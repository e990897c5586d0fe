"""LCSClassifier, the classifying system that an autoencoder's codes can feed."""

from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite
from torch import Tensor

from neurolcs.estimators.base import Callback
from neurolcs.estimators.neural.labels import plain_labels
from neurolcs.estimators.neural.predictive import PredictiveModel
from neurolcs.neural.devices.torch_state import plain_torch
from neurolcs.neural.embedding.alignment import MOST_CLASSES
from neurolcs.neural.inputs.matrix import Matrix
from neurolcs.neural.predictors import Predictor, RidgePredictor
from neurolcs.resources import require_memory


class LCSClassifier(ClassifierMixin, PredictiveModel):
    """A population of gated networks that vote on a row's class.

    The rules that match a row vote in proportion to their fitness and a power of their match
    output. `PredictiveModel` lists the parameters.

    Attributes
    ----------
    classes_ : (C,) array
    """

    classes_: NDArray[Any]

    @plain_torch()
    def fit(self, X: Any, y: Any = None, *, callback: Callback | None = None) -> Self:
        """Learn the labels `y`, (n,), of any one type, from `X`, (n, I)."""
        X, y = self._unstream(X, y, afresh=True)
        with self._unchanged_on_error():
            y = _labels(y)
            self.classes_ = np.unique(y)
            rows = self._open_fit(X, y)
        return self._train(rows, y, callback)

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        """Learn from each row once. `classes` lists them all, unless the first call shows them."""
        X, y = self._unstream(X, y)
        with self._unchanged_on_error():
            y = _labels(y)
            if not self.__sklearn_is_fitted__():
                self.classes_ = np.unique(y if classes is None else _labels(classes))
            elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
                raise ValueError("classes differs from the classes of the first call")
            return super().partial_fit(X, y)

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """(n, C): the vote for each of `classes_`."""
        return self._map(self._read(X), lambda x: _probabilities(self._system.predict(x)))

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of the labels that are predicted. A loader may yield them beside its rows."""
        X, y = self._unstream(X, y)
        return float(super().score(X, _labels(y), sample_weight))

    @plain_torch()
    def explain(self, X: Any) -> pd.DataFrame:
        """Which rules decided each row: their shares of its vote, and the class each chose."""
        answers = [self._system.answer(x) for x in self._batches(self._read(X))]
        parts = [(rule, share, outputs.argmax(2)) for rule, share, outputs in answers]
        rule, share, chosen = (
            torch.cat(column).cpu().numpy() for column in zip(*parts, strict=True)
        )
        row, place = np.nonzero(share)
        votes = {"rule": rule[row, place], "share": share[row, place]}
        frame = pd.DataFrame({"row": row, **votes, "label": self.classes_[chosen[row, place]]})
        return frame.sort_values(["row", "share"], ascending=[True, False], ignore_index=True)

    def _system_class(self, algorithm: str) -> type[Predictor]:
        return RidgePredictor

    def _allows_gaps(self, system: type[Predictor]) -> bool:
        return True

    def _targets(self, y: Any, matrix: Matrix) -> NDArray[np.float32]:
        y, count = _labels(y), len(self.classes_)
        if len(y) != matrix.n_rows:
            raise ValueError(f"y has {len(y):,} labels, but X has {matrix.n_rows:,} rows")
        if count > MOST_CLASSES:
            raise ValueError(f"y has {count:,} classes, and the limit is {MOST_CLASSES:,}")
        index = pd.Index(self.classes_).get_indexer(pd.Index(y))
        if (index < 0).any():
            raise ValueError(f"y holds {y[index < 0][0]!r}: name it in the first call's classes")
        require_memory(8 * len(y) * count, "y", "use partial_fit", torch.device("cpu"))
        return np.eye(count, dtype=np.float32)[index]

    def _export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        state, tensors = super()._export()
        plain = self.classes_.astype(str) if self.classes_.dtype.kind in "SMm" else self.classes_
        values = [value.item() if isinstance(value, np.generic) else value for value in plain]
        if not all(isinstance(value, str | int | float) for value in values):
            raise ValueError(
                f"a model file can't hold labels like {values[0]!r}: fit on their text"
            )
        return state | {"classes": values, "class_type": self.classes_.dtype.str}, tensors

    def _restore(self, state: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        super()._restore(state, tensors)
        self.classes_ = np.array(state["classes"], dtype=state["class_type"])


def _labels(y: Any) -> NDArray[Any]:
    if y is None:
        raise ValueError("LCSClassifier requires y to be passed, but the target y is None")
    labels = plain_labels(y)
    if pd.isna(labels).any():
        raise ValueError(f"y has NaN or no label in row {pd.isna(labels).argmax()}")
    if labels.dtype.kind == "f":
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
    elif labels.dtype == object and len(set(map(type, labels))) > 1:
        raise ValueError("y mixes labels of several types")
    return labels


def _probabilities(votes: Tensor) -> Tensor:
    """Least-squares votes can stray outside [0, 1]."""
    votes = votes.clamp_min(0) + 1e-6
    return votes / votes.sum(1, keepdim=True)
