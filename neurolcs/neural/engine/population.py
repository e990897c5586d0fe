"""A population is a dataclass of tensors that share their first axis, the rule axis."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import torch
from torch import Tensor

from neurolcs.neural.inputs.basis import Basis
from neurolcs.storage import from_saved, saved_as, to_saved

if TYPE_CHECKING:
    from neurolcs.neural.bodies.base import Body
    from neurolcs.neural.conditions.base import Condition

C = TypeVar("C", bound="Condition")
B = TypeVar("B", bound="Body")
P = TypeVar("P", bound="RuleTensors")  # a body that only answers, and that no learner trains


@dataclass
class RuleTensors:
    """Each field is (N, ...), or more `RuleTensors`, or something that all the rules share: a 0-d
    tensor, or a frozen dataclass."""

    def take(self, index: Tensor) -> Self:
        """Copies of the rules at `index`, (G,)."""
        return self._map(lambda tensor: tensor.index_select(0, index) if tensor.ndim else tensor)

    def followed_by(self, others: Self) -> Self:
        return self._map(lambda *both: torch.cat(both) if both[0].ndim else both[0], others)

    def to(self, device: torch.device) -> Self:
        """A copy on `device`."""
        return self._map(lambda tensor: tensor.to(device, copy=True))

    def replace(self, slots: Tensor, newcomers: Self, chosen: Tensor | None = None) -> None:
        """Write `newcomers` over the distinct `slots`, (G,), but only where `chosen`, (G,)."""
        for tensor, new in zip(self.tensors(), newcomers.tensors(), strict=True):
            if chosen is not None:
                mask = chosen.view(-1, *[1] * (tensor.ndim - 1))
                new = torch.where(mask, new, tensor.index_select(0, slots))
            tensor.index_copy_(0, slots, new)

    def tensors(self) -> Iterator[Tensor]:
        """Those that have the rule axis."""
        for value in vars(self).values():
            if isinstance(value, RuleTensors):
                yield from value.tensors()
            elif isinstance(value, Tensor) and value.ndim:
                yield value

    def made_of(self, tensors: Iterable[Tensor]) -> Self:
        """Rules of this kind whose `tensors()` are these."""
        rest = iter(tensors)
        return self._map(lambda tensor: next(rest) if tensor.ndim else tensor)

    def by_name(self) -> dict[str, Tensor]:
        """Copies of the tensors that have the rule axis, under their saved names."""
        own = set(map(id, self.tensors()))
        return {name: each.clone() for name, each in to_saved(self).items() if id(each) in own}

    def _map(self, function: Callable[..., Tensor], *others: Self) -> Self:
        mapped: dict[str, Any] = {}
        for name, value in vars(self).items():
            peers = [getattr(other, name) for other in others]
            if isinstance(value, RuleTensors):
                mapped[name] = value._map(function, *peers)
            else:
                mapped[name] = function(value, *peers) if isinstance(value, Tensor) else value
        return type(self)(**mapped)


@dataclass
class Population(RuleTensors):
    """What rules record in the default mode and in the paper's. All are (N,)."""

    error: Tensor = saved_as("error")  #: ε, the running error on the rows of its niche
    niche_size: Tensor = saved_as("niche_size")  #: σ, the running size of its match sets
    specificity: Tensor = saved_as("specificity")  #: the running share of rows that it misses
    mutation_rate: Tensor = saved_as("mutation_rate")  #: μ
    timestamp: Tensor = saved_as("timestamp")  #: int64, when the GA last ran in a niche with it

    def __len__(self) -> int:
        return len(self.error)

    def statistics(self) -> dict[str, Tensor]:
        return {
            "error": self.error,
            "niche_size": self.niche_size,
            "specificity": self.specificity,
            "mutation_rate": self.mutation_rate,
        }


@dataclass
class Rules(Population, Generic[C, P]):
    """The default mode's rules: each is a condition, a body, and the learner's estimates."""

    experience: Tensor = saved_as("experience")  #: (N,) the weight of the rows behind them
    #: (N,) the running error per row that deleting the rule would add
    usefulness: Tensor = saved_as("usefulness")
    basis: Basis = saved_as("basis")  #: that their weights are factored over
    condition: C = saved_as("")
    body: P = saved_as("")

    @classmethod
    def untried(cls, condition: C, error: Tensor, basis: Basis) -> "Rules[C, Any]":
        """Rules with a first guess at their `error`, and no bodies yet."""
        no_body: Any = RuleTensors()
        return cls(
            error=error,
            niche_size=torch.ones_like(error),
            specificity=torch.zeros_like(error),
            mutation_rate=torch.zeros_like(error),
            timestamp=torch.zeros_like(error, dtype=torch.int64),
            experience=torch.ones_like(error),
            usefulness=torch.zeros_like(error),
            basis=basis,
            condition=condition,
            body=no_body,
        )

    def without_bodies(self) -> "Rules[C, Any]":
        no_body: Any = RuleTensors()
        return replace(self, body=no_body)

    @classmethod
    def restore_conditions(
        cls, condition: type[C], tensors: Mapping[str, Tensor], prefix: str
    ) -> "Rules[C, Any]":
        """Rules that were saved with no bodies."""
        conditions = from_saved(condition, tensors, prefix)
        return from_saved(cls, tensors, prefix, condition=conditions, body=RuleTensors())


@dataclass(frozen=True)
class RuleKind(Generic[C, B]):
    """All that a learner is told about its rules."""

    condition: type[C]
    body: type[B]

    def restore(self, tensors: Mapping[str, Tensor], prefix: str) -> Rules[C, B]:
        condition, body = (from_saved(p, tensors, prefix) for p in (self.condition, self.body))
        return from_saved(Rules, tensors, prefix, condition=condition, body=body)


AnyRules = Rules[Any, Any]
