"""The columns of logged transitions, as the numbers whose change a world model predicts.

A category becomes an indicator for each level, so that its change is a change of numbers too.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from neurolcs.data import frames, names
from neurolcs.data.columns import Column
from neurolcs.estimators.neural.header import Header
from neurolcs.estimators.neural.streams import as_array
from neurolcs.neural.inputs.survey import MOST_LEVELS, misread_rows


@dataclass(frozen=True)
class Transitions:
    observations: Header
    actions: Header

    @classmethod
    def judge(cls, observations: Any, actions: Any, following: Any, kinds: frames.Kinds) -> Self:
        """Every column is part of the state unless `kinds` sets it aside: a counter is no id."""
        tables, headers = [_with_arrivals(observations, following), _as_table(actions)], []
        unknown = dict(kinds) if isinstance(kinds, Mapping) else {}
        for table in tables:
            own: frames.Kinds = kinds if isinstance(kinds, str) else None
            if frames.is_frame(table) and own is None:
                own = dict.fromkeys(map(str, table.select_dtypes("number")), "number")
                own |= {str(name): unknown.pop(name) for name in table.columns if name in unknown}
            headers.append(header := Header.judge(table, own)[0])
            for column in header.features:
                if len(column.levels) > MOST_LEVELS:
                    raise ValueError(
                        f"column {names.shown(column.name)} has {len(column.levels):,} levels, "
                        f'and the limit is {MOST_LEVELS}: make it "unused" in column_kinds'
                    )
        if unknown:
            raise ValueError(f"column_kinds names {next(iter(unknown))!r}, which no DataFrame has")
        return cls(*headers)

    @classmethod
    def from_saved(cls, state: dict[str, Any]) -> Self:
        return cls(Header.from_saved(state["observations"]), Header.from_saved(state["actions"]))

    def saved(self) -> dict[str, Any]:
        return {"observations": self.observations.saved(), "actions": self.actions.saved()}

    def read(self, name: str, values: Any, header: Header | None = None) -> NDArray[Any]:
        """The numeric forms of observations, or of the columns of `header`."""
        header, table = header or self.observations, _as_table(values)
        if frames.is_frame(table) and header.inputs is not None:
            found = [str(label) for label in table.columns]
            renamed = name == "next_observations" and set(found) != set(header.titles)
            if found != header.titles and not renamed:
                raise ValueError(
                    f"{name} must have the columns {header.titles}, in that order; got {found}"
                )
        if np.ndim(table) != 2 or table.shape[1] != len(header.titles):
            raise ValueError(
                f"{name} must have shape (n, {len(header.titles)}); got {np.shape(values)}"
            )
        if header.is_typed or len(header.features) < table.shape[1] or frames.is_frame(table):
            frame = pd.DataFrame(table).infer_objects().set_axis(header.titles, axis=1)
            table = frames.read_frame(frame, columns=header.columns).values
        if table.dtype == object:
            table = np.where(pd.isna(table), np.nan, table)
        table = np.asarray(table, np.float32 if table.dtype == np.float32 else np.float64)
        if not np.isfinite(table).all():
            raise ValueError(f"{name} contains NaN or infinity, and a transition can't have gaps")
        return table

    def inputs(self, observations: Any, actions: Any) -> NDArray[Any]:
        state = _expand(self.read("observations", observations), self.observations)
        taken = _expand(self.read("actions", actions, self.actions), self.actions)
        if len(taken) != len(state):
            raise ValueError(f"there are {len(state):,} observations, but {len(taken):,} actions")
        return np.hstack([state, taken.astype(state.dtype)])

    def pairs(
        self, observations: Any, actions: Any, following: Any, span: NDArray[Any] | None = None
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """The inputs, and the changes to predict. `span` is the range of any earlier inputs.

        A step to or from a misread observation is left out, since its change means nothing.
        """
        inputs = self.inputs(observations, actions)
        after = _expand(self.read("next_observations", following), self.observations)
        if len(after) != len(inputs):
            raise ValueError("observations and next_observations must have as many rows")
        state = slice(after.shape[1])
        both = np.vstack([inputs[:, state], after], dtype=float)
        misread = misread_rows(both, None if span is None else span[:, state])
        sound = ~misread.reshape(2, -1).any(0)
        return inputs[sound], (both[len(after) :] - both[: len(after)])[sound]

    def collapse(self, state: NDArray[Any]) -> NDArray[Any]:
        """Observations' numeric forms, in which a category has its strongest level."""
        features = self.observations.features
        blocks = np.split(state, np.cumsum([_width(column) for column in features])[:-1], 1)
        pairs = zip(features, blocks, strict=True)
        return np.column_stack([b.argmax(1) if c.kind == "category" else b for c, b in pairs])

    def restore(self, values: NDArray[Any]) -> Any:
        return self.observations.restore(values)

    def error(self, predicted: NDArray[Any], following: Any) -> float:
        error = (predicted - self.read("next_observations", following)) ** 2
        is_category = [column.kind == "category" for column in self.observations.features]
        return float(np.where(is_category, error.clip(max=1), error).mean())

    def is_level(self) -> torch.Tensor:
        """Which of the inputs are indicators."""
        features = [*self.observations.features, *self.actions.features]
        return torch.tensor([c.kind == "category" for c in features for _ in range(_width(c))])


def _width(column: Column) -> int:
    return len(column.levels) if column.kind == "category" else 1


def _expand(values: NDArray[Any], header: Header) -> NDArray[Any]:
    if not header.is_typed:
        return values
    pairs = zip(header.features, values.T[..., None], strict=True)
    return np.hstack(
        [v == np.arange(_width(c)) if c.kind == "category" else v for c, v in pairs], dtype=float
    )


def _with_arrivals(observations: Any, following: Any) -> Any:
    """The observations and then the next ones, since a level may only ever be arrived at."""
    before, after = _as_table(observations), _as_table(following)
    if before.shape != after.shape or frames.is_frame(before) != frames.is_frame(after):
        return before
    if not frames.is_frame(before):
        return np.concatenate([before, after]) if before.dtype == object else before
    is_renamed = set(after.columns) != set(before.columns)
    return pd.concat([before, after.set_axis(before.columns, axis=1) if is_renamed else after])


def _as_table(values: Any) -> Any:
    """A DataFrame, or an array with a row for each transition."""
    if frames.is_frame(values):
        return frames.as_pandas(values)
    if isinstance(values, pd.Series) and not pd.api.types.is_numeric_dtype(values):
        return values.to_frame("x0")
    array = np.asarray(as_array(values))
    array = np.array(values, dtype=object) if array.dtype.kind in "US" else array
    return array.reshape(len(array), -1) if array.ndim and array.size else array
