"""What the estimators may ask of an algorithm. Rows going in and out are scaled."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import torch
from torch import Tensor

from neurolcs.neural.embedding.layout import LayoutName
from neurolcs.neural.embedding.niche_code import NicheCode
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import Niches
from neurolcs.neural.engine.observer import Observer
from neurolcs.neural.engine.population import Population
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.inputs.rows import Rows


class System(Protocol):
    """A population through its life: a fit or a stream, its counts, and its saved state."""

    automatic: ClassVar[Mapping[str, Any]]  #: what "auto" stands for, where the data has no say
    lacks: ClassVar[tuple[str, ...]]  #: the parameters that mean nothing to it
    takes_gaps: ClassVar[bool]  #: whether its rows may hold NaN
    covers_first_rows: ClassVar[bool]  #: whether its first rules depend on its first rows
    suits_gpu: ClassVar[bool]  #: whether its steps are large enough ever to gain from one
    n_general: ClassVar[int]  #: how many of its first rules match everything

    @property
    def rules(self) -> Population: ...
    @property
    def settings(self) -> Settings: ...
    @property
    def draws(self) -> Draws: ...
    @property
    def steps(self) -> int: ...
    @property
    def n_outputs(self) -> int: ...
    @property
    def is_fitting(self) -> bool: ...
    @property
    def is_validating(self) -> bool: ...

    @property
    def held_out_error(self) -> float | None:
        """The error per output on rows not yet learnt from, or None if it holds none out."""

    @classmethod
    def check_memory(
        cls, n_rows: int, n_inputs: int, settings: Settings, device: torch.device
    ) -> None:
        """Refuse a population whose training would not fit."""

    @classmethod
    def begin(cls, rows: Rows, settings: Settings, draws: Draws, *, stream: bool) -> Self:
        """A new population. `fit` goes on from here, or for a `stream`, `learn` does."""

    @classmethod
    def restore(
        cls, state: dict[str, Any], tensors: dict[str, Tensor], settings: Settings, draws: Draws
    ) -> Self:
        """Undo `export`. The tensors are on the CPU."""

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]: ...

    def expect_more(self) -> None:
        """Know that the stream began with too few rows to settle anything on."""

    def configure(self, settings: Settings) -> None:
        """Take on the settings of a stream's next call."""

    def fit(self, rows: Rows, observer: Observer) -> Iterator[float]:
        """Train to the end, yielding the share done at moments when the state is whole."""

    def learn(self, rows: Rows) -> Iterator[None]:
        """Learn from more rows of a stream, yielding at moments worth logging."""

    def held_out_rows(self, n_rows: int) -> Tensor:
        """The places of the rows that its fit held out, in a table of `n_rows`."""

    def match(self, x: Tensor) -> Tensor:
        """(B, N) bool."""

    def living(self) -> Tensor:
        """The numbers of the rules that `describe` tells of. Midway, some places may be empty."""

    def describe(self) -> dict[str, Tensor]:
        """The columns of `describe_rules()`."""

    def read_totals(self) -> dict[str, float]:
        """What training has counted since the last call."""


class NicheModels(NamedTuple):
    """Each rule's own Gaussian estimate of its rows. The general rule's is that of all rows."""

    centre: Tensor  #: (N, I)
    variance: Tensor  #: (N, I)
    first_node: Tensor  #: (N,) the standard deviation of the first hidden node


class Encoder(Protocol):
    """What `transform` runs of an autoencoder. It is a dataclass, so it can become a module."""

    def complete(self, x: Tensor) -> Tensor:
        """`x` with its gaps filled."""

    def embed(self, x: Tensor, *, gaps: bool = True) -> Tensor:
        """`gaps` says that `x` may have some."""

    def niche_code(self, x: Tensor, *, is_clear: bool) -> NicheCode:
        """`is_clear` says that a layout has shown the niches to be real structure."""

    def code_units(self) -> Tensor:
        """(N, H) or (N, 1): the length that counts as 1 for each node in the niche code."""


class Reducer(System, Protocol):
    """An autoencoder, in the default mode or the paper's."""

    @property
    def layout(self) -> LayoutName:
        """What its encoder's `embed` gives."""

    @property
    def encoder(self) -> Encoder: ...

    def complete(self, x: Tensor) -> Tensor:
        """`x` with its gaps filled."""

    def best(self, x: Tensor) -> Niches:
        """The matching rule that reconstructs each row best."""

    def decode(self, rule: Tensor, code: Tensor) -> Tensor: ...

    def invert(self, z: Tensor) -> Tensor: ...

    def realigned(self, rows: Rows) -> Self:
        """The same rules with an embedding that is laid out on `rows`. This one doesn't change."""

    def with_more_inputs(self, count: int) -> tuple[Self, Tensor]:
        """The same rules for `count` inputs, the new ones last; and (B, count): rows like those
        that they have learnt. It is for a stream of sparse rows. This one doesn't change."""

    def anomaly_distance(self, x: Tensor) -> Tensor:
        """(B,): how far each row lies from those learnt, as a squared distance."""

    def niche_models(self, lift: Callable[[Tensor], Tensor]) -> NicheModels | None:
        """None if its rules keep no such estimate. `lift` is that of the rows' `Scaling`."""
