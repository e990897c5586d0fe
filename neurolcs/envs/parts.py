"""Observations of a Tuple or Dict space as rows of numbers, and back."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

Shape = tuple[int, ...]
_WHOLE = (int, np.integer)


@dataclass(frozen=True)
class Parts:
    """The structure of a Tuple or Dict space. A row holds its innermost parts' numbers in order."""

    keys: tuple[Any, ...] | None  #: a Dict's
    members: tuple["Parts | Shape", ...]

    @classmethod
    def of(cls, space: "spaces.Tuple[Any] | spaces.Dict") -> Self:
        keys = tuple(space.spaces) if isinstance(space, spaces.Dict) else None
        members = (
            cls.of(part) if isinstance(part, spaces.Tuple | spaces.Dict) else part.shape or ()
            for part in _inside(space)
        )
        return cls(keys, tuple(members))

    def export(self) -> dict[str, Any]:
        members = [part.export() if isinstance(part, Parts) else part for part in self.members]
        return {"keys": self.keys, "members": members}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        members = (cls.restore(m) if isinstance(m, dict) else tuple(m) for m in state["members"])
        return cls(None if state["keys"] is None else tuple(state["keys"]), tuple(members))

    @cached_property
    def shapes(self) -> list[Shape]:
        """Those of the innermost parts."""
        inner = (part.shapes if isinstance(part, Parts) else [part] for part in self.members)
        return [shape for shapes in inner for shape in shapes]

    def numbers(self, observations: Any, name: str = "observations") -> Any:
        """One observation as a row, or several as rows. Anything else is returned as it is.

        Several are a list of observations, or one whose parts are batches, as a vector environment
        gives them.
        """
        if self._is_whole(observations):
            return self._joined(observations, name)
        is_sequence = isinstance(observations, list | tuple)
        if is_sequence or getattr(observations, "dtype", None) == np.dtype(object):
            return [self.numbers(each, name) for each in observations]
        return observations

    def like(self, given: Any, rows: NDArray[Any]) -> Any:
        """Undo `numbers`: `rows` (n, F) in the form of the `given` observations."""
        edges = np.cumsum([math.prod(shape) for shape in self.shapes])[:-1]
        pieces = zip(np.split(rows, edges, axis=1), self.shapes, strict=True)
        batches = [piece.reshape(len(rows), *shape) for piece, shape in pieces]
        if self._is_whole(given):
            return self._assembled(iter(batches))
        if not len(rows) or not isinstance(next(iter(given)), tuple | Mapping):
            return rows
        columns = [batch.tolist() if batch.ndim == 1 else batch for batch in batches]
        return [self._assembled(iter(values)) for values in zip(*columns, strict=True)]

    def _is_whole(self, given: Any) -> bool:
        """Whether `given` has this structure, and is not a sequence of things that have it."""
        if self.keys is not None:
            return isinstance(given, Mapping) or hasattr(given, "columns")
        if not isinstance(given, tuple) or not given:
            return False
        first = self.members[0]
        if isinstance(first, Parts):
            return first._is_whole(given[0])
        return not isinstance(given[0], tuple)

    def _innermost(self, given: Any, name: str) -> Iterator[Any]:
        if self.keys is None and len(given) != len(self.members):
            raise ValueError(f"{name} must have {len(self.members)} parts; got {len(given)}")
        for key, part in zip(self.keys or range(len(self.members)), self.members, strict=True):
            if self.keys is not None and key not in given:
                raise ValueError(f"{name} must have the keys {self.keys}; {key!r} is missing")
            if isinstance(part, Parts):
                yield from part._innermost(given[key], name)
            else:
                yield given[key].cpu() if hasattr(given[key], "detach") else given[key]

    def _joined(self, given: Any, name: str) -> Any:
        try:
            values = list(self._innermost(given, name))
        except TypeError:
            raise ValueError(f"{name} must have the structure of the observation space") from None
        if not any(self.shapes) and all(isinstance(value, _WHOLE) for value in values):
            return values
        arrays = [np.asarray(value) for value in values]
        batch = arrays[0].shape[: max(arrays[0].ndim - len(self.shapes[0]), 0)]
        if (found := [a.shape for a in arrays]) != [(*batch, *shape) for shape in self.shapes]:
            raise ValueError(
                f"the parts of {name} must have the shapes {self.shapes}, or be batches of one "
                f"length; got {found}"
            )
        flat = [a.reshape(*batch, math.prod(a.shape[len(batch) :])) for a in arrays]
        return np.concatenate(flat, axis=-1)

    def _assembled(self, values: Iterator[Any]) -> Any:
        inner = [
            m._assembled(values) if isinstance(m, Parts) else next(values) for m in self.members
        ]
        return tuple(inner) if self.keys is None else dict(zip(self.keys, inner, strict=True))


def _inside(space: "spaces.Tuple[Any] | spaces.Dict") -> list[spaces.Space[Any]]:
    return list(space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces)


def innermost_spaces(space: spaces.Space[Any]) -> list[spaces.Space[Any]]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return [inner for part in _inside(space) for inner in innermost_spaces(part)]
    return [space]
