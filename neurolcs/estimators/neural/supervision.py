"""What a supervised YCSAE keeps beside its autoencoders: a layout from labels, and their names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from neurolcs.data.columns import Column
from neurolcs.estimators.checks import check_number
from neurolcs.estimators.neural.labels import label_names
from neurolcs.estimators.neural.parameters import COMMITTEE
from neurolcs.estimators.neural.rule_tables import RuleTables
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.observer import Observer
from neurolcs.neural.inputs.rows import Rows
from neurolcs.neural.inputs.sparse import Values
from neurolcs.neural.protocols import Reducer
from neurolcs.neural.supervised.committee import Training
from neurolcs.neural.supervised.examples import Labelled
from neurolcs.neural.supervised.front_end import FrontEndPlan
from neurolcs.neural.supervised.label_layout import LabelLayout, LayoutRecipe
from neurolcs.neural.supervised.losses import Loss


@dataclass(frozen=True)
class Supervision:
    layout: LabelLayout | None = None
    #: for each target, the text of the labels that stand as hashes
    names: list[dict[float, str]] = field(default_factory=list)

    def after(self, rows: Rows, y: Any, recipe: LayoutRecipe, *, stream: bool) -> "Supervision":
        """With the labels of `rows` learnt. `y` is what the user gave in this call."""
        assert rows.labels is not None
        labelled, names = Labelled(rows.matrix, rows.labels, np.ones(len(rows))), label_names(y)
        if not stream:
            return Supervision(LabelLayout.fit(labelled, recipe), names)
        layout = (self.layout or LabelLayout.blank(len(names))).after(labelled, recipe)
        return Supervision(layout, [a | b for a, b in zip(self.names or names, names, strict=True)])

    def tables(self, target: int, features: Sequence[Column]) -> RuleTables:
        check_number("target", target, 0, len(self.names) - 1, integer=True)
        if self.layout is None or not (stream := self.layout.codes[target].stream).committees:
            raise ValueError(f"target {target} had no labels, so it has no rules")
        if stream.target.classes is None:
            return RuleTables(stream, features)
        plain = [int(key) if key.is_integer() else key for key in stream.target.classes.tolist()]
        labels = [self.names[target].get(key, key) for key in plain]
        return RuleTables(stream, features, np.array(labels, object))

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        states, tensors = self.layout.export() if self.layout else (None, {})
        names = [list(map(list, own.items())) for own in self.names]
        return {"guides": states, "names": names}, tensors

    @classmethod
    def restore(
        cls, state: dict[str, Any], tensors: dict[str, Tensor], device: torch.device
    ) -> Self:
        layout = state["guides"] and LabelLayout.restore(state["guides"], tensors, device)
        return cls(layout, [dict(pairs) for pairs in state["names"]])


def layout_recipe(
    system: Reducer, plan: FrontEndPlan, inputs: Callable[[Values], Tensor], observer: Observer
) -> LayoutRecipe:
    """Rules for labels have their own defaults, and the autoencoder's seed, device and limits."""
    given, draws = system.settings, system.draws
    settings = replace(COMMITTEE, evolve=given.evolve, max_steps=given.max_steps)

    def start(rows: Labelled, loss: Loss) -> Training:
        training = Training(rows, loss, plan, settings, Draws(draws.seed, draws.device))
        training.observer = observer
        return training

    return LayoutRecipe(min(given.n_components, system.n_outputs), start, inputs, draws.seed)
