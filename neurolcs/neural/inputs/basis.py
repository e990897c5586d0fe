"""The axes that the rules of a wide table share, so that each needs only a few weights."""

from dataclasses import dataclass

from torch import Tensor

from neurolcs.caching import FieldsOnly, derived
from neurolcs.neural.conditions.subspaces import nearest_rows, principal_axes
from neurolcs.neural.devices.products import Product
from neurolcs.neural.engine.draws import Draws
from neurolcs.storage import saved_as

_WIDE = 200  # inputs; below this a basis saves too little
_MOST_AXES = 192  # more would take longer to find than they save
_MOST_NODES = 12  # a longer code can hold the detail that a basis would drop
_PROBES = 256  # rows whose nearest neighbours are found
# An axis is kept if the data varies along it by this many times what neighbouring rows differ by
# in the average input. Lower keeps finer detail, in larger rules.
_DETAIL = 2.0


@dataclass(frozen=True)
class Basis(FieldsOnly):
    """Orthonormal axes. With none, rules see the inputs themselves, and E is I."""

    axes: Tensor = saved_as("")  #: (E, I), or (0, I) for none

    @classmethod
    def none(cls, x: Tensor) -> "Basis":
        """For rows like `x`, (B, I)."""
        return cls(x[:0].clone())

    @classmethod
    def find(cls, x: Tensor, n_hidden: int, draws: Draws) -> "Basis":
        """For the centred rows `x`, (P, I). None if they are narrow, or vary in too many ways."""
        most, fewest = min(_MOST_AXES, x.shape[1] // 2, len(x) // 2), 2 * n_hidden + 2
        if x.shape[1] < _WIDE or most <= fewest or n_hidden > _MOST_NODES:
            return cls.none(x)
        axes = principal_axes(x, most, draws, passes=2, spare=8)
        neighbours = x[nearest_rows(x[:_PROBES], x, 2)[:, 1]]
        least = _DETAIL * (neighbours - x[:_PROBES]).square().mean()
        count = int(((x @ axes.T).square().mean(0) > least).sum())
        return cls(axes[: max(count, fewest)].clone()) if count < most else cls.none(x)

    @property
    def is_none(self) -> bool:
        return len(self.axes) == 0

    @property
    def n_inputs(self) -> int:
        return self.axes.shape[1]

    def project(self, x: Tensor) -> Tensor:
        """(..., E) from (..., I)."""
        return x if self.is_none else self._products[0].apply(x)

    def lift(self, z: Tensor) -> Tensor:
        """(..., I) from (..., E)."""
        return z if self.is_none else self._products[1].apply(z)

    @derived
    def _products(self) -> tuple[Product, Product]:
        return Product(self.axes), Product(self.axes.T)
