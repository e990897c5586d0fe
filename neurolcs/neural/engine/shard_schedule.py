"""A fit whose table is spread over ranks. Its rounds draw from the shards, and all the rest of it
works on the sample that they share."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurolcs.neural.devices import sizing
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.portions import Part, Portion, even_sizes, own_draws
from neurolcs.neural.engine.schedule import ROUND_ROWS, AnyLearner, Schedule, Stage
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.inputs.rows import Rows

_SKETCH = 2**14  # hashes, from which distinct rows are counted to about 1%: more are more exact


def schedule_for(rows: Rows, settings: Settings, draws: Draws, stream: bool = False) -> Schedule:
    return (Schedule if rows.own is None else ShardSchedule)(rows, settings, draws, stream)


class ShardSchedule(Schedule):
    """`rows` are the sample, and `rows.own` this rank's shard."""

    def __init__(self, rows: Rows, settings: Settings, draws: Draws, stream: bool = False) -> None:
        super().__init__(rows, settings, draws, stream)
        assert rows.own is not None and rows.matrix.shard is not None
        self.source, self._shard = rows.own, rows.matrix.shard
        self._held = self._shard.origins[self.held_out_places(rows)]
        training = np.flatnonzero(~self._copies_of(self._shard.own_places(self._held)))
        self._training = torch.from_numpy(training).to(rows.device)
        self._n_trained = self.team.each(lambda: len(training))
        self.n_distinct = max(self._count_distinct(), self.n_distinct)
        self.n_training = self.n_distinct - len(self._held)
        self.n_expected = max(self.n_distinct, sizing.SMALL_TABLE * stream)
        self.horizon = min(sum(self._n_trained), ROUND_ROWS)

    def held_out_mask(self, rows: Rows) -> NDArray[np.bool_]:
        """For the shards laid end to end."""
        mask = np.zeros(self._shard.n_rows, bool)
        mask[self._held] = True
        return mask

    def _deal(self, learner: AnyLearner, stage: Stage, size: int) -> list[Part]:
        """A table that a round passes over whole is dealt in proportion to its shards."""
        totals = self._shard.counts if stage.settled else self._n_trained
        shares = [total / sum(totals) for total in totals]
        count = min(learner.context.horizon // size * size, self._allowance(learner))
        draws, portions = own_draws(self.draws, self.team, int(learner.context.now)), []
        for start in range(0, count, size):
            n_rows = min(size, count - start)
            sizes = [max(1, round(n_rows * share)) for share in shares]
            sizes = even_sizes(shares, n_rows) if sum(totals) > ROUND_ROWS else sizes
            portions.append(Portion(self.team, n_rows, sizes, shares, draws))
        own = [portion.sizes[self.team.rank] for portion in portions]
        index = self._draw_own(sum(own), draws, with_held_out=stage.settled > 0)
        return list(map(Part, index.split(own), portions))

    def _draw_own(self, count: int, draws: Draws, *, with_held_out: bool) -> Tensor:
        """`count` places in the shard. One that is all held out has no share, so any will do."""
        takes_any = with_held_out or len(self._training) == 0
        n_rows = len(self.source) if takes_any else len(self._training)
        if n_rows > ROUND_ROWS:
            places = draws.integers(n_rows, count)
        else:
            places = torch.cat([draws.permutation(n_rows) for _ in range(count // n_rows + 1)])
        return places[:count] if takes_any else self._training[places[:count]]

    def _copies_of(self, places: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Which of the shard's rows repeat one that some rank has at its `places`."""
        hashes, first = self.source.hashes, self.source.first_copy
        found = np.isin(hashes, np.concatenate(self.team.each(lambda: hashes[places])))
        return found if first is None else np.isin(first, first[found])

    def _count_distinct(self) -> int:
        """Of n evenly spread hashes, the k-th least lies about k / n of the way up their range."""
        hashes, first = self.source.hashes, self.source.first_copy
        own = np.sort(hashes if first is None else hashes[np.unique(first)])
        sketches = self.team.each(lambda: (len(own), own[:_SKETCH]))
        least = np.unique(np.concatenate([sketch for _, sketch in sketches]))
        most = sum(count for count, _ in sketches)
        if len(least) == sum(len(sketch) for _, sketch in sketches):  # no two shards share a row
            return most
        if len(least) < _SKETCH:
            return len(least)
        return min(most, int(_SKETCH * 2.0**64 / float(least[_SKETCH - 1])))
