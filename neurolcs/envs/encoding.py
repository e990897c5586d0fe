"""Observations of a discrete Gymnasium space as rows of bits, and back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from neurolcs.envs.parts import Parts, innermost_spaces

Bits = NDArray[np.int8]


@dataclass(frozen=True)
class Encoding:
    """MultiBinary is kept, Discrete is written in binary, and the others as one-hot fields."""

    kind: str  #: "bits", "binary" or "one-hot"
    shape: tuple[int, ...]  #: of one observation
    sizes: tuple[int, ...] = ()  #: the number of values in each field
    starts: tuple[int, ...] = ()  #: each field's lowest value
    parts: Parts | None = None  #: of a Tuple or Dict, whose observations become rows of numbers

    @classmethod
    def of(cls, space: spaces.Space[Any]) -> Self:
        if isinstance(space, spaces.MultiBinary):
            return cls("bits", tuple(map(int, space.shape)))
        if isinstance(space, spaces.Discrete):
            return cls("binary", (), (int(space.n),), (int(space.start),))
        fields = [field for part in innermost_spaces(space) for field in _fields(part)]
        sizes, starts = (tuple(field[index] for field in fields) for index in (0, 1))
        if isinstance(space, spaces.Tuple | spaces.Dict):
            return cls("one-hot", (len(sizes),), sizes, starts, Parts.of(space))
        return cls("one-hot", space.shape or (), sizes, starts)

    def export(self) -> dict[str, Any]:
        state = {"kind": self.kind, "shape": self.shape, "sizes": self.sizes, "starts": self.starts}
        return state | {"parts": self.parts and self.parts.export()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        shape, sizes, starts = (tuple(state[name]) for name in ("shape", "sizes", "starts"))
        parts = state["parts"] and Parts.restore(state["parts"])
        return cls(state["kind"], shape, sizes, starts, parts)

    @cached_property
    def n_bits(self) -> int:
        if self.kind == "binary":
            return max(1, (self.sizes[0] - 1).bit_length())
        return sum(self.sizes) if self.kind == "one-hot" else int(np.prod(self.shape))

    @property
    def widths(self) -> tuple[int, ...]:
        """The number of bits in each field. A Discrete is one field, and so is a bit."""
        if self.kind == "one-hot":
            return self.sizes
        return (self.n_bits,) if self.kind == "binary" else (1,) * self.n_bits

    def numbers(self, observations: Any, name: str = "observations") -> NDArray[Any]:
        """Observations as they are given, as an array of whole numbers."""
        return whole_numbers(
            observations if self.parts is None else self.parts.numbers(observations, name), name
        )

    def is_native(self, observations: NDArray[Any]) -> bool:
        """Whether a batch has the space's own form, and not that of (n, bits)."""
        return observations.ndim > 0 and observations.shape[1:] == self.shape

    def encode(self, observations: NDArray[Any], name: str = "observations") -> Bits:
        """A batch of whole numbers, in either form, as (n, bits)."""
        if self.kind == "bits" or not self.is_native(observations):
            return self._checked_bits(observations, name)
        values = observations.reshape(-1, len(self.sizes)).astype(np.int64) - self.starts
        if (outside := (values < 0) | (values >= self.sizes)).any():
            row, field = np.argwhere(outside)[0]
            low = self.starts[field]
            raise ValueError(
                f"{name} must be from {low} to {low + self.sizes[field] - 1}; "
                f"row {row} has {values[row, field] + low}"
            )
        if self.kind == "binary":
            return (values >> np.arange(self.n_bits)[::-1] & 1).astype(np.int8)
        bits = np.zeros((len(values), self.n_bits), np.int8)
        bits[np.arange(len(values))[:, None], values + np.cumsum([0, *self.sizes[:-1]])] = 1
        return bits

    def decode(self, bits: Bits) -> NDArray[Any]:
        """(n, bits) in the space's own form. A field that spells no value gets its lowest - 1."""
        if self.kind == "bits":
            return bits.reshape(len(bits), *self.shape)
        if self.kind == "binary":
            values = bits @ (1 << np.arange(self.n_bits)[::-1])
            return np.where(values < self.sizes[0], values, -1) + self.starts[0]
        fields = np.split(bits, np.cumsum(self.sizes[:-1], dtype=np.int64), axis=1)
        values = np.stack([np.where(f.sum(1) == 1, f.argmax(1), -1) for f in fields], axis=1)
        return (values + self.starts).reshape(len(bits), *self.shape)  # type: ignore[no-any-return]

    def _checked_bits(self, observations: NDArray[Any], name: str) -> Bits:
        if not self.is_native(observations) and observations.shape[1:] != (self.n_bits,):
            forms = {str(("n", *shape)).replace("'", "") for shape in (self.shape, (self.n_bits,))}
            wanted = " or ".join(sorted(forms))
            raise ValueError(f"{name} must have shape {wanted}; got {observations.shape}")
        bits = observations.reshape(len(observations), self.n_bits)
        if bits.size and (bits.min() < 0 or bits.max() > 1):
            row, column = np.argwhere((bits < 0) | (bits > 1))[0]
            raise ValueError(
                f"{name} must be bits, 0 or 1; row {row}, column {column} has {bits[row, column]}"
            )
        return bits.astype(np.int8, copy=False)


def _fields(space: spaces.Space[Any]) -> list[tuple[int, int]]:
    """The number of values and the lowest value of each of a space's entries."""
    if isinstance(space, spaces.Discrete):
        return [(int(space.n), int(space.start))]
    if isinstance(space, spaces.MultiDiscrete):
        return list(zip(space.nvec.ravel().tolist(), space.start.ravel().tolist(), strict=True))
    if isinstance(space, spaces.MultiBinary):
        return [(2, 0)] * int(np.prod(space.shape))
    reason = "is continuous" if isinstance(space, spaces.Box) else "is not supported"
    raise ValueError(
        f"the observation space {type(space).__name__} {reason}: wrap the environment so that its "
        "observations are Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of those"
    )


def whole_numbers(values: ArrayLike, name: str) -> NDArray[Any]:
    """An array, list or tensor as an integer array, if that loses nothing."""
    try:
        array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except ValueError:
        raise ValueError(f"{name} must be rows of equal length") from None
    if array.dtype.kind in "biu":
        return array.view(np.int8) if array.dtype.kind == "b" else array
    if array.dtype.kind != "f":
        raise ValueError(f"{name} must be whole numbers; got values of type {array.dtype}")
    if (broken := (array != np.round(array)) | (np.abs(array) > 2**62)).any():
        raise ValueError(f"{name} must be whole numbers; got {array[broken].flat[0]}")
    return array.astype(np.int64)
