"""What a committee asks of each kind of rule."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from torch import Tensor

from neurolcs.neural.supervised.front_end import Block
from neurolcs.storage import saved_as


class Effects(NamedTuple):
    """The K rules that count most for each of B rows."""

    rule: Tensor  #: (B, K) int64
    added: Tensor  #: (B, K, O) what each adds to the scores; 0 in a place that is left over
    #: (B, K) the share of that which sets the row apart from others
    novelty: Tensor


@dataclass
class Member(ABC):
    """N rules of one kind. Their scores are departures from the best guess for all rows."""

    kind: ClassVar[str]

    importance: Tensor = saved_as("importance")  #: (I,) how much each column matters to them

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def scores(self, block: Block) -> Tensor:
        """(O, B)."""

    @abstractmethod
    def match(self, block: Block) -> Tensor:
        """(B, N) bool."""

    @abstractmethod
    def effects(self, block: Block, count: int) -> Effects:
        """Of at most `count` rules for each row."""

    @abstractmethod
    def describe(self) -> dict[str, Tensor]:
        """Columns for `describe_rules()`, each (N,). Usefulness may be in any unit."""


class Trained(NamedTuple):
    member: Member
    held_out: Tensor  #: (O, n) its scores for rows that it had not learnt from
