"""The map between a table's numeric forms, (B, I), and the inputs that rules see, (B, D).

The inputs are the numbers, flags and dates, each as (x - offset) / unit, and then a block for each
category with an input for each of its common levels. Such a block has a total variance under 1
however many levels it has, so it never outweighs a number. `survey` works the map out.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from neurolcs.caching import FieldsOnly
from neurolcs.neural.devices.blocks import cached_rows, in_blocks
from neurolcs.neural.devices.tracing import asinh
from neurolcs.neural.inputs.sparse import Values
from neurolcs.storage import saved_as

GAP_LEVEL = -2.0  #: in `Levels.place`, for the input that says a category's cell is missing
REACH = 1e9  #: inputs are held within this, so that float32 squares stay finite
_NOVEL_DISTANCE = 9.0  # the squared distance of a value that has no unit: three deviations


@dataclass(frozen=True)
class Tails(FieldsOnly):
    """What is done about each column's extreme values. Rows of (2, I) are the low and high ends."""

    sentinels: Tensor = saved_as("sentinels")  #: (2, I) values that stand for a gap, or NaN
    fences: Tensor = saved_as("fences")  #: (2, I) wild values are pulled in to these
    median: Tensor = saved_as("median")  #: (I,)
    #: (I,) 0, or for a heavy tail, the distance from the median at which it turns logarithmic
    knee: Tensor = saved_as("knee")

    @classmethod
    def untouched(cls, n_columns: int) -> "Tails":
        ends = torch.tensor([[-1.0], [1.0]], dtype=torch.float64).repeat(1, n_columns)
        return cls(ends * torch.nan, ends * torch.inf, 0 * ends[1], 0 * ends[1])

    @cached_property
    def is_idle(self) -> bool:
        return not (self.fences.isfinite().any() or self.knee.any())

    def apply(self, x: Tensor, sentinels_are_gaps: bool) -> Tensor:
        if self.is_idle:
            return x
        if sentinels_are_gaps:
            x = x.masked_fill((x == self.sentinels[0]) | (x == self.sentinels[1]), torch.nan)
        return self.compress(x.clamp(*self.fences))

    def compress(self, x: Tensor) -> Tensor:
        """asinh keeps the unit near the median, and is a logarithm far from it on either side."""
        heavy, median, knee = self._heavy
        return x.index_copy(1, heavy, median + knee * asinh((x[:, heavy] - median) / knee))

    def expand(self, x: Tensor) -> Tensor:
        """Undo `compress`."""
        if self.is_idle:
            return x
        heavy, median, knee = self._heavy
        steps = ((x[:, heavy] - median) / knee).clamp(-300, 300)
        return x.index_copy(1, heavy, median + knee * steps.sinh())

    @cached_property
    def _heavy(self) -> tuple[Tensor, Tensor, Tensor]:
        heavy = self.knee.nonzero()[:, 0]
        return heavy, self.median[heavy], self.knee[heavy]


@dataclass(frozen=True)
class Levels(FieldsOnly):
    """The L inputs that stand for levels, by column. A rare or unseen level sets none of them."""

    column: Tensor = saved_as("column")  #: (L,) int64
    place: Tensor = saved_as("place")  #: (L,) among the column's levels, or `GAP_LEVEL`
    share: Tensor = saved_as("share")  #: (L,) what is subtracted to centre the input

    def apply(self, x: Tensor, gaps_are_levels: bool) -> Tensor:
        """(B, L) from (B, I). A gap is NaN, unless the column had an input for gaps in the fit."""
        cells = x[:, self.column]
        inputs = (cells.nan_to_num(GAP_LEVEL) == self.place).to(x.dtype) - self.share
        unknown = cells.isnan() & ~(self._has_gap_level & gaps_are_levels)
        return inputs.masked_fill_(unknown, torch.nan)

    def undo(self, inputs: Tensor, x: Tensor) -> None:
        """Write the place of each category's strongest level into its column of `x`."""
        strength = (inputs + self.share).masked_fill_(self.place == GAP_LEVEL, -torch.inf)
        for column in self.categories.tolist():
            own = self.column == column
            x[:, column] = self.place[own][strength[:, own].argmax(1)]

    @cached_property
    def categories(self) -> Tensor:
        """The columns that have levels."""
        return self.column.unique()

    @cached_property
    def _has_gap_level(self) -> Tensor:
        return torch.isin(self.column, self.column[self.place == GAP_LEVEL])


@dataclass(frozen=True)
class Scaling(FieldsOnly):
    """All tensors are on the CPU, in float64 unless they are flags or places."""

    offset: Tensor = saved_as("offset")  #: (I,), and 0 for a category
    unit: Tensor = saved_as("unit")  #: (I,), and 1 for a category
    #: (I,) bool. A column that has never varied has no unit of its own, so rules see it as 0.
    varies: Tensor = saved_as("varies")
    bounds: Tensor = saved_as("bounds")  #: (2, I) the evident limits of each column, or ±inf
    span: Tensor = saved_as("span")  #: (2, I) its least and greatest value that is not wild
    tails: Tails = saved_as("tails")
    levels: Levels = saved_as("levels")
    mode: str = "columns"  #: or "shared", "range" or "sparse"
    keeps_gaps: bool = True  #: False puts a column's mean in its gaps
    basis: Tensor | None = None  #: (E, D) axes to project the inputs on

    @classmethod
    def identity(cls, n_columns: int) -> "Scaling":
        """For numbers that are scaled already."""
        tails, ones = Tails.untouched(n_columns), torch.ones(n_columns, dtype=torch.float64)
        levels = Levels(ones[:0].long(), ones[:0], ones[:0])
        return cls(0 * ones, ones, ones.bool(), tails.fences, tails.fences, tails, levels)

    @cached_property
    def numbers(self) -> Tensor:
        """The places of the columns that are no categories."""
        every = torch.arange(len(self.unit))
        return every[~torch.isin(every, self.levels.column)]

    @cached_property
    def owners(self) -> Tensor:
        """(D,): the column behind each input."""
        return torch.cat([self.numbers, self.levels.column])

    @property
    def n_inputs(self) -> int:
        return len(self.owners if self.basis is None else self.basis)

    @property
    def is_projected(self) -> bool:
        """Whether the rules see coordinates along some axes, and not the inputs themselves."""
        return False

    @property
    def usually_outside(self) -> float:
        """The mean of `outside` over the fit's rows."""
        return 0.0

    def apply(self, x: Values, *, gaps_are_levels: bool = True) -> Tensor:
        """(B, D) from (B, I)."""
        assert isinstance(x, Tensor)
        levels = self.levels.apply(x, gaps_are_levels) if len(self.levels.column) else None
        x = self.tails.apply(x, sentinels_are_gaps=self.keeps_gaps)
        x = (x - self.offset).div_(self.unit).clamp_(-REACH, REACH)
        if len(self._constants):
            x.index_fill_(1, self._constants, 0.0)
        x = x if len(self.numbers) == len(self.unit) else x[:, self.numbers]
        x = x if levels is None else torch.cat([x, levels], 1)
        if not self.keeps_gaps:
            x = x.nan_to_num_(0.0)
        return x if self.basis is None else x @ self.basis.T

    def inputs(self, x: Values, device: torch.device, dtype: torch.dtype) -> Tensor:
        """As `apply`, for rows of any type, with few of them in float64 at a time."""
        if not isinstance(x, Tensor):
            return self.apply(x).to(device, dtype)

        def scaled(block: Tensor) -> list[Tensor]:
            return [self.apply(block.to(self.unit.dtype)).to(device, dtype)]

        return in_blocks(scaled, cached_rows(4 * x.shape[1], x.device), x)[0]

    def undo(self, inputs: Tensor) -> Tensor:
        """(B, I) from (B, D), within each column's bounds."""
        inputs = self.lift(inputs)
        x = numbers = inputs[:, : len(self.numbers)].double()
        if len(self.numbers) < len(self.unit):
            x = numbers.new_zeros(len(x), len(self.unit)).index_copy_(1, self.numbers, numbers)
        x = torch.addcmul(self.offset, x, self.unit * self.varies)
        x = self.tails.expand(x).clamp_(*self.bounds)
        self.levels.undo(inputs[:, len(self.numbers) :], x)
        return x

    def unprojected(self, x: Tensor) -> Tensor:
        """As `apply`, with one column for each of the `owners`."""
        return self.apply(x)

    def per_input(self, error: float) -> float:
        """A mean squared `error` in what the rules see, as one in those columns."""
        return error

    def lift(self, inputs: Tensor) -> Tensor:
        """What the rules give, with one column for each of the `owners`."""
        return inputs

    def outside(self, x: Values) -> Tensor:
        """(B,): the squared distance of the rows `x` from all that the rules can give."""
        return self.unit.new_zeros(len(x))

    def cleaned(self, x: Tensor) -> Tensor:
        """The numbers `x` with wild values pulled in, and with each column's mean in its gaps."""
        x = self.tails.apply(x.to(self.unit.dtype), sentinels_are_gaps=True)
        return torch.where(x.isnan(), self.offset, x)

    def unseen(self, x: Values) -> Tensor:
        """(B,): the squared distance that `apply` hides, which still makes a row unusual.

        It is that of wild values, of constant columns that have moved, and of unseen levels.
        """
        assert isinstance(x, Tensor)
        distance = self.outside(x) + (x[:, self.levels.categories] == -1).sum(1) * _NOVEL_DISTANCE
        if not self.tails.is_idle:
            beyond = (x - x.clamp(*self.tails.fences)).div_(self.unit).clamp_(-REACH, REACH)
            distance = distance + beyond.square_().nansum(1)
        cells, (low, high) = x[:, self._constants], self.span[:, self._constants]
        moved = (cells - cells.clamp(low, high)).abs() > rounding(self.offset[self._constants])
        return distance + moved.sum(1) * _NOVEL_DISTANCE

    @cached_property
    def _constants(self) -> Tensor:
        return (~self.varies).nonzero()[:, 0]


def rounding(values: Tensor) -> Tensor:
    """How far a few operations in single precision can move `values`."""
    return 8 * torch.finfo(torch.float32).eps * values.abs()
