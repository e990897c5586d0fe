"""The processes of one fit, and all that they can say to each other through torch.distributed.

Every rank must make the same calls in the same order. A team of one needs no process group.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @classmethod
    def world(cls) -> "Team":
        """The ranks of the default process group."""
        if not (distributed.is_available() and distributed.is_initialized()):
            raise ValueError(
                "distributed=True needs torch.distributed.init_process_group() first; "
                "in one process, use set_params(distributed=False)"
            )
        return cls(distributed.get_rank(), distributed.get_world_size())

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    @property
    def is_alone(self) -> bool:
        return self.size == 1

    def each(self, work: Callable[[], T]) -> list[T]:
        """What `work()` gives on each rank. If it raises on any, all of them raise."""
        if self.is_alone:
            return [work()]
        try:
            result = work()
        except Exception as error:
            kind = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
            self._exchange((None, f"{kind}{error}"))
            raise
        outcomes = self._exchange((result, None))
        for rank, (_, complaint) in enumerate(outcomes):
            if complaint is not None:
                raise ValueError(f"rank {rank} failed: {complaint}")
        return [result for result, _ in outcomes]

    def guarded(self, work: Callable[[], T]) -> T:
        """This rank's `work()`, which stays here. If it raises on any rank, all of them raise."""
        kept: list[T] = []
        self.each(lambda: kept.append(work()))
        return kept[0]

    def first(self, work: Callable[[], T]) -> T:
        """What `work()` gives on the first rank, which alone does it. If it raises, all do."""
        results: list[Any] = self.each(work if self.is_first else lambda: None)
        return results[0]

    def adopt_first(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite `tensors` with the first rank's."""
        if self.is_alone:
            return
        tensors = list(tensors)
        rows = [_flat(tensor).view(torch.uint8) for tensor in tensors]
        distributed.broadcast(message := torch.cat(rows), 0)
        for tensor, cells in zip(tensors, message.split(list(map(len, rows))), strict=True):
            tensor.copy_(_flat(cells).view(tensor.dtype).view(tensor.shape))

    def sum(self, *tensors: Tensor, weight: float = 1.0) -> list[Tensor]:
        """Each of `tensors` summed over the ranks, this one's times `weight`. The first is float.

        They travel in one message, since each costs a round trip.
        """
        if self.is_alone:
            return list(tensors)
        message = tensors[0].new_empty(sum(sizes := [tensor.numel() for tensor in tensors]))
        sums = [p.view(t.shape) for p, t in zip(message.split(sizes), tensors, strict=True)]
        for place, tensor in zip(sums, tensors, strict=True):
            torch.mul(tensor, weight, out=place)
        distributed.all_reduce(message)
        return sums

    def mean(self, values: Tensor) -> tuple[Tensor, int]:
        """The mean of all the ranks' `values`, (B,), and how many those are."""
        if self.is_alone:
            return values.mean(), len(values)
        total, count = self.sum(values.sum(), values.new_tensor(len(values)))
        return total / count, int(count)

    def joined(self, tensors: Sequence[Tensor], counts: Sequence[int]) -> list[Tensor]:
        """Each of `tensors`, followed along its first axis by the later ranks'. Those of rank r
        have `counts[r]` entries. They travel as bytes in one message, so any type is exact."""
        if self.is_alone:
            return list(tensors)
        widths = [tensor.shape[1:].numel() * tensor.element_size() for tensor in tensors]
        own = tensors[0].new_zeros(max(counts), sum(widths), dtype=torch.uint8)
        for place, tensor in zip(own[: counts[self.rank]].split(widths, 1), tensors, strict=True):
            place.copy_(_flat(tensor).view(torch.uint8).view(place.shape))
        parts = [torch.empty_like(own) for _ in counts]
        distributed.all_gather(parts, own)
        whole = torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])
        return [
            _flat(cells).view(tensor.dtype).view(len(whole), *tensor.shape[1:])
            for cells, tensor in zip(whole.split(widths, 1), tensors, strict=True)
        ]

    def divide(self, n_rows: int) -> tuple[slice, list[int]]:
        """This rank's even part of `n_rows`, and the length of each rank's."""
        ends = [n_rows * rank // self.size for rank in range(self.size + 1)]
        return slice(*ends[self.rank : self.rank + 2]), [b - a for a, b in pairwise(ends)]

    def by_rows(self, function: Callable[[Tensor], Iterable[Tensor]], x: Tensor) -> list[Tensor]:
        """The tensors of `function(x)`, for rows that all ranks hold. Each computes its part."""
        if self.is_alone or len(x) < self.size:
            return list(function(x))
        own, counts = self.divide(len(x))
        return self.joined(list(function(x[own])), counts)

    def few_rows(self, x: Tensor, most: int) -> Tensor:
        """Up to `most` of the ranks' rows `x`, taken from each in turn."""
        x = x[:most]
        if self.is_alone or not any(counts := self.each(lambda: len(x))):
            return x
        turn, x = self.joined([torch.arange(len(x), device=x.device), x], counts)
        return x[turn.argsort(stable=True)[:most]]

    def _exchange(self, value: Any) -> list[Any]:
        values: list[Any] = [None] * self.size
        distributed.all_gather_object(values, value)
        return values


ALONE = Team()


def _flat(tensor: Tensor) -> Tensor:
    """A copy with one axis, whose storage can be viewed as any other type."""
    flat = tensor.new_empty(tensor.numel())
    flat.view(tensor.shape).copy_(tensor)
    return flat
