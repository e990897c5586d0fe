"""A batch that is spread over several ranks: each one's portion, and how it is dealt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from neurolcs.neural.devices.distributed import ALONE, Team
from neurolcs.neural.engine.draws import Draws

# The most that a row may count for, so that a large shard's rank needn't bring more rows than the
# others. Higher evens out the work of more unequal shards, and makes a batch noisier.
_HEAVIEST_ROW = 1.5


@dataclass(frozen=True)
class Portion:
    """One rank's view of a batch. Its rows are weighted to make up its share of the batch."""

    team: Team
    n_rows: int  #: that the whole batch counts for
    sizes: Sequence[int]  #: the rows that each rank brings, at least one
    shares: Sequence[float]  #: of the batch, that those stand for
    draws: Draws  #: this rank's own. A context's are the same on all ranks.

    @classmethod
    def whole(cls, n_rows: int, draws: Draws) -> "Portion":
        return cls(ALONE, n_rows, [n_rows], [1.0], draws)

    def sum(self, *sums: Tensor) -> list[Tensor]:
        """The whole batch's `sums`, from those over this rank's rows."""
        rank = self.team.rank
        return self.team.sum(*sums, weight=self.shares[rank] * self.n_rows / self.sizes[rank])


class Part(NamedTuple):
    places: Tensor  #: of the rows that this rank brings to a step
    portion: Portion


def own_draws(draws: Draws, team: Team, now: int) -> Draws:
    """Draws that differ from rank to rank, for the batches that follow row `now`."""
    if team.is_alone:
        return draws
    own = Draws(draws.seed, draws.device)
    own.restart(6, now, team.rank)
    return own


def split_batches(index: Tensor, size: int, team: Team, draws: Draws) -> list[Part]:
    """Batches of `size` from the rows `index`, which all ranks hold. Each takes an even part."""
    parts = []
    for batch in index.split(size) if len(index) else ():
        counts = [len(range(rank, len(batch), team.size)) for rank in range(team.size)]
        parts.append(_unweighted(batch[team.rank :: team.size], batch, counts, team, draws))
    return parts


def one_pass(
    order: Tensor, totals: Sequence[int], size: int, team: Team, draws: Draws
) -> list[Part]:
    """Batches of about `size` that meet each row once. This rank's are `order`, and rank r has
    `totals[r]`."""
    parts, n_steps = [], min(-(-sum(totals) // size), max(totals))
    for step in range(n_steps):
        ends = [(step * total // n_steps, (step + 1) * total // n_steps) for total in totals]
        counts = [end - start for start, end in ends]
        parts.append(_unweighted(order[slice(*ends[team.rank])], order, counts, team, draws))
    return parts


def even_sizes(shares: Sequence[float], size: int) -> list[int]:
    """The rows that each rank brings to a batch of `size`: as alike as `_HEAVIEST_ROW` allows."""
    even, largest = 1 / len(shares), max(shares)
    spare = largest * (1 - 1 / _HEAVIEST_ROW)
    pull = 1.0 if largest - even <= spare else spare / (largest - even)
    return [max(1, round(size * (share + pull * (even - share)))) for share in shares]


def _unweighted(own: Tensor, others: Tensor, counts: list[int], team: Team, draws: Draws) -> Part:
    """A rank with no row of its own brings one of `others`, which counts for nothing."""
    sizes, shares = [max(count, 1) for count in counts], [count / sum(counts) for count in counts]
    return Part(own if len(own) else others[:1], Portion(team, sum(counts), sizes, shares, draws))
