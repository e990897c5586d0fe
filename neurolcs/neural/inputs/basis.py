"""The axes that the rules of a wide table share, so that each needs only a few weights."""

from dataclasses import dataclass

import torch
from torch import Tensor

from neurolcs.neural.conditions.subspaces import nearest_rows, principal_axes
from neurolcs.neural.engine.draws import Draws
from neurolcs.storage import saved_as

_WIDE = 200  # inputs; below this a basis saves too little
_MOST_AXES = 256  # more would take longer to find than they save
_PROBES = 256  # rows whose nearest neighbours are found
# An axis is kept if the data varies along it by this many times what neighbouring rows differ by
# in the average input. Lower keeps finer detail, in larger rules.
_FOR_CONDITIONS, _FOR_BODIES = 5.0, 1.5


@dataclass(frozen=True)
class Basis:
    """Orthonormal axes, in order of falling variance. With none, rules see the inputs themselves.

    Conditions need only the first few to tell rows apart, and bodies use all to draw them.
    """

    first: Tensor = saved_as("first")  #: (E, I)
    rest: Tensor = saved_as("rest")  #: (D - E, I)

    @classmethod
    def none(cls, x: Tensor) -> "Basis":
        return cls(x[:0].clone(), x[:0].clone())

    @classmethod
    def find(cls, x: Tensor, n_hidden: int, draws: Draws) -> "Basis":
        """For the centred rows `x`, (P, I). None if they are narrow, or vary in too many ways."""
        most, fewest = min(_MOST_AXES, x.shape[1] // 2, len(x) // 2), 2 * n_hidden + 2
        if x.shape[1] < _WIDE or most <= fewest:
            return cls.none(x)
        axes = principal_axes(x, most, draws, passes=2, spare=8)
        neighbours = x[nearest_rows(x[:_PROBES], x, 2)[:, 1]]
        variance = (x @ axes.T).square().mean(0) / (neighbours - x[:_PROBES]).square().mean()
        first, total = (int((variance > bar).sum()) for bar in (_FOR_CONDITIONS, _FOR_BODIES))
        if total == most:
            return cls.none(x)
        first = max(first, fewest)
        return cls(axes[:first].clone(), axes[first:total].clone())

    @property
    def is_none(self) -> bool:
        return len(self.first) == 0

    def see(self, x: Tensor) -> Tensor:
        """(..., E): what conditions see of the rows `x`, (..., I)."""
        return x if self.is_none else x @ self.first.T.to(x.dtype)

    def project(self, x: Tensor) -> Tensor:
        """(..., D) from (..., I)."""
        return x if self.is_none else x @ self._all().T.to(x.dtype)

    def lift(self, z: Tensor) -> Tensor:
        """(..., I) from (..., E) or (..., D)."""
        return z if self.is_none else z @ self._all()[: z.shape[-1]].to(z.dtype)

    def _all(self) -> Tensor:
        return torch.cat([self.first, self.rest])
