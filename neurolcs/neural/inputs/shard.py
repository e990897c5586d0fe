"""What a sample knows of the table that it was drawn from, when ranks each hold a part of that."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from neurolcs.neural.devices.distributed import Team

if TYPE_CHECKING:
    from neurolcs.neural.inputs.matrix import Matrix


@dataclass(frozen=True)
class Shard:
    """The table is the shards laid end to end, in the order of their ranks."""

    matrix: "Matrix"  #: this rank's rows
    team: Team
    counts: list[int]  #: each rank's rows
    origins: NDArray[np.intp]  #: the place in the table of each row of the sample

    @property
    def n_rows(self) -> int:
        return sum(self.counts)

    def own_places(self, places: NDArray[np.intp]) -> NDArray[np.intp]:
        return own_places(places, self.counts, self.team.rank)


def own_places(places: NDArray[np.intp], counts: list[int], rank: int) -> NDArray[np.intp]:
    """Where in the shard of `rank` those of the table's `places` are that it holds."""
    places = places - sum(counts[:rank])
    return places[(places >= 0) & (places < counts[rank])]
