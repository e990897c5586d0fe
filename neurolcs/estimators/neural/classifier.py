"""LCSClassifier: readable rules for the classes of a table's rows, or of an autoencoder's codes."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite
from torch import Tensor

from neurolcs.data.frames import Kinds
from neurolcs.estimators.base import LogDir, RandomState
from neurolcs.estimators.checks import check_choice, check_number
from neurolcs.estimators.neural.labels import plain_labels
from neurolcs.estimators.neural.parameters import COMMITTEE
from neurolcs.estimators.neural.rule_tables import RuleTables
from neurolcs.estimators.neural.supervised import SupervisedModel
from neurolcs.neural.inputs.matrix import Floats
from neurolcs.neural.supervised.examples import Labelled
from neurolcs.neural.supervised.targets import MOST_CLASSES, Target


class LCSClassifier(ClassifierMixin, SupervisedModel):
    """Readable rules that add up to calibrated probabilities of a row's class.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
        A weight for the rows of each class. The probabilities are then those of a table in which
        the classes are as common as their weights make them.

    `SupervisedModel` lists the other parameters.

    Attributes
    ----------
    classes_ : (C,) array
    feature_importances_ : (I,) array
    validation_error_ : float
        The mean squared error of the probabilities on held-out rows.
    """

    classes_: NDArray[Any]

    def __init__(
        self,
        *,
        class_weight: Mapping[Any, float] | str | None = None,
        n_rules: int | str = "auto",
        n_nodes: int | str = "auto",
        scale: str = "auto",
        column_kinds: Kinds = None,
        evolve: bool = True,
        batch_size: int | str = "auto",
        max_steps: int | None = None,
        validation_fraction: float = COMMITTEE.validation_fraction,
        tolerance: float = COMMITTEE.tolerance,
        patience: int = COMMITTEE.patience,
        ga_threshold: float = COMMITTEE.ga_threshold,
        mutation_rate: float = COMMITTEE.mutation_rate,
        mutation_size: float = COMMITTEE.mutation_size,
        fitness_exponent: float = COMMITTEE.fitness_exponent,
        device: str | torch.device = "auto",
        random_state: RandomState = None,
        log_dir: LogDir = None,
    ) -> None:
        self.class_weight = class_weight
        super().__init__(
            n_rules=n_rules,
            n_nodes=n_nodes,
            scale=scale,
            column_kinds=column_kinds,
            evolve=evolve,
            batch_size=batch_size,
            max_steps=max_steps,
            validation_fraction=validation_fraction,
            tolerance=tolerance,
            patience=patience,
            ga_threshold=ga_threshold,
            mutation_rate=mutation_rate,
            mutation_size=mutation_size,
            fitness_exponent=fitness_exponent,
            device=device,
            random_state=random_state,
            log_dir=log_dir,
        )

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn from more rows. `classes` lists them all, unless the first call shows them.

        docs/prediction.md says what a stream remembers.
        """
        X, y = self._unstream(X, y)
        with self._unchanged_on_error():
            if not self.__sklearn_is_fitted__():
                self._fix_target(y if classes is None else classes)
            elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
                raise ValueError("classes differs from the classes of the first call")
            self._learn(X, y, sample_weight)
        return self

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """(n, C): the probability of each of `classes_`."""
        return self._predictions(X)

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of the labels that are predicted. A loader may yield them beside its rows."""
        X, y = self._unstream(X, y)
        return float(super().score(X, _labels(y), sample_weight))

    def _fix_target(self, y: Any) -> None:
        self.classes_ = np.unique(_labels(y))
        if (count := len(self.classes_)) > MOST_CLASSES:
            raise ValueError(f"y has {count:,} classes, and the limit is {MOST_CLASSES:,}")

    def _target(self) -> Target:
        return Target(1, np.arange(len(self.classes_), dtype=float))

    def _values(self, y: Any) -> Floats:
        y, classes = _labels(y), self.classes_
        if {y.dtype.kind, classes.dtype.kind} <= set("biuf") and bool in (y.dtype, classes.dtype):
            y, classes = y + 0, classes + 0  # or pandas tells True from 1
        index = pd.Index(classes).get_indexer(pd.Index(y))
        if (index < 0).any():
            raise ValueError(f"y holds {y[index < 0][0]!r}: name it in the first call's classes")
        return index[:, None].astype(float)

    def _weigh(self, rows: Labelled) -> Labelled:
        places = rows.y[:, 0].astype(int)
        if isinstance(self.class_weight, Mapping):
            weight = rows.weight * self._weights_given(self.class_weight)[places]
        else:
            check_choice("class_weight", self.class_weight, (None, "balanced"))
            totals = np.bincount(places, rows.weight)
            excess = (totals / totals[totals > 0].mean()).clip(min=1e-300)
            weight = rows.weight / excess[places] if self.class_weight else rows.weight
        if not weight.any():
            raise ValueError("class_weight leaves no row with any weight")
        return Labelled(rows.matrix, rows.y, weight)

    def _weights_given(self, given: Mapping[Any, float]) -> Floats:
        """A model file has the labels as text, so either form names a class."""
        labels, weights = list(self.classes_), np.ones(len(self.classes_))
        places = {str(label): j for j, label in enumerate(labels)}
        places |= {label: j for j, label in enumerate(labels)}
        for label, weight in given.items():
            check_number(f"class_weight[{label!r}]", weight, 0)
            weights[places.get(label, slice(0))] = weight
        strays = [label for label in given if label not in places]
        if strays and len(given) - len(strays) < len(labels):
            raise ValueError(f"class_weight names {strays[0]!r}, which is no class of y")
        return weights

    def _tables(self) -> RuleTables:
        return RuleTables(self._stream, self._header.features, self.classes_)

    def _export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        state, tensors = super()._export()
        forms: dict[str, Any] = {"S": str, "M": str, "m": np.int64}
        plain = self.classes_.astype(forms.get(self.classes_.dtype.kind, self.classes_.dtype))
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
