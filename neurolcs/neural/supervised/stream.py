"""A committee that `partial_fit` keeps up to date.

Rules that add up can't learn from a few rows without forgetting the rest. So a stream remembers an
even sample of its rows, and a new committee is made from that whenever it has changed enough. If a
fit came first, its committee stays, and the two share the say.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from neurolcs.neural.inputs.matrix import Matrix, SparseMatrix
from neurolcs.neural.inputs.sparse import Values, restored_rows, saved_rows, stacked
from neurolcs.neural.supervised.committee import Committee, HeldOut, Training
from neurolcs.neural.supervised.examples import Labelled
from neurolcs.neural.supervised.losses import Classes, Loss
from neurolcs.neural.supervised.targets import Target
from neurolcs.storage import under, with_prefix

#: A stream remembers at most this many rows, or cells, but at least `_FEWEST_ROWS`.
MOST_ROWS, MOST_CELLS, _FEWEST_ROWS = 2**16, 2**23, 2048
_LONGEST_MEMORY = 4  # times those rows, past which old ones fade: longer follows drift more slowly
_GROWTH = 0.2  # of the rows between committees: less is fresher, and slower
_LOSS_RISE, _LEAST_LOSS_RISE = 0.2, 30.0  # a rise in the total loss that can't wait, and in nats
_MOST_ROW_LOSS = 10.0  # nats, the most that one row adds to that
_SCARCE = 0.25  # of a class's share in a fit, below which a stream can't speak for it
_FEWEST_AFTER_FIT = 0.02  # of a fit's rows: a committee from fewer would have next to no say


@dataclass
class Stream:
    target: Target
    fitted: Committee | None = None
    recent: Committee | None = None
    trust: float = 1.0  #: the say of `recent`
    prior: Tensor | None = None  #: (O,) that of the fit's rows and the stream's together
    lacking: Tensor | None = None  #: (classes,) bool: those that are scarce in the stream
    memory: list[Labelled] = field(default_factory=list)  #: the sample, then each later call's rows
    n_learnt: int = 0  #: the rows that the sample stands for
    n_waiting: int = 0  #: the rows since
    surprise: float = 0.0  #: their loss, less what was expected

    @property
    def committees(self) -> list[tuple[Committee, float]]:
        """Each with its say."""
        if self.fitted is None or self.recent is None:
            return [(only, 1.0) for only in (self.fitted, self.recent) if only is not None]
        return [(self.fitted, 1 - self.trust), (self.recent, self.trust)]

    def scores(self, values: Values, dtype: torch.dtype) -> Tensor:
        """(O, B), in float64 on the CPU."""
        old, *new = (committee.scores(values, dtype) for committee, _ in self.committees)
        if not new:
            return old
        first, second = (committee.count_novel_columns(values) for committee, _ in self.committees)
        return self._blend(old, new[0], first - second)

    def predictions(self, values: Values, dtype: torch.dtype) -> Tensor:
        """(B, outputs). Measurements stay in float64, which a large offset needs."""
        found = self.target.loss.predictions(self.scores(values, dtype)).T
        return found if self.target.classes is None else found.to(dtype)

    def without_rows(self) -> Self:
        """A copy that can answer, but has none of the remembered rows."""
        return replace(self, memory=[])

    def add(self, rows: Labelled) -> bool:
        """Take more rows. Returns whether `renew` must now be called."""
        n_fitted = 0 if self.fitted is None else float(self.fitted.n_rows)
        enough = max(_GROWTH * self._n_weighed(rows), _FEWEST_AFTER_FIT * n_fitted)
        self.n_waiting += len(rows)
        is_due = self.n_waiting >= min(enough, _capacity(rows)) or not self.committees
        if not is_due:
            usual, count = float(self.committees[-1][0].held_out_loss), self.n_learnt + n_fitted
            self.surprise += self._loss_of(rows) - usual * len(rows)
            is_due = self.surprise > max(_LOSS_RISE * usual * count, _LEAST_LOSS_RISE)
        self.memory = [*self.memory, rows if is_due else _joined([rows])]
        return is_due

    def add_columns(self, is_new: list[bool], like: Matrix) -> None:
        """The rows so far get gaps in them. The committee goes, so the next `add` calls for one."""
        rows = _joined(self.memory)
        values = np.full((len(rows), len(is_new)), np.nan)
        values[:, ~np.array(is_new)] = rows.matrix.read(slice(None))
        rows = Labelled(Matrix(values, None, like.n_levels.tolist()), rows.y, rows.weight)
        self.memory, self.recent = _split(rows, len(self.memory[0])), None

    def sample(self, seed: int) -> Labelled:
        """Fold the waiting rows into the sample, and return it."""
        rng, parts = np.random.default_rng([seed, self.n_learnt]), self.memory
        sizes, room = np.array([len(part) for part in parts]), _capacity(parts[0])
        if sizes.sum() > room:
            odds = np.ones(sizes.sum())
            if self.n_learnt:
                odds[: sizes[0]] = self._n_weighed(parts[0]) / sizes[0]
            chosen = np.split(rng.random(len(odds)) < room * odds / odds.sum(), sizes.cumsum()[:-1])
            parts = [
                part.take(np.flatnonzero(own)) for part, own in zip(parts, chosen, strict=True)
            ]
        self.memory, self.n_learnt = [_joined(parts)], self.n_learnt + self.n_waiting
        self.n_waiting, self.surprise = 0, 0.0
        return self.memory[0]

    def renew(self, rows: Labelled, start: Callable[[Labelled, Loss], Training]) -> HeldOut | None:
        """Make `recent` from the sample `rows`, unless none of them has one of the classes."""
        if not (rows := self.target.known(rows)).weight.any():
            return None
        self.recent, held_out = start(rows, self.target.loss).run()
        if self.fitted is None:
            return held_out
        return held_out._replace(scores=self._share_say(self.fitted, self.recent, *held_out))

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        state: dict[str, Any] = {name: getattr(self, name) for name in _COUNTS}
        classes, both = self.target.classes, {"prior": self.prior, "lacking": self.lacking}
        tensors = {name: tensor for name, tensor in both.items() if tensor is not None}
        state |= {"n_columns": self.target.n_columns}
        tensors |= {} if classes is None else {"classes": torch.tensor(classes)}
        for name, committee in (("fitted", self.fitted), ("recent", self.recent)):
            state[name], own = committee.export() if committee else (None, {})
            tensors |= with_prefix(name, own)
        if self.memory:
            rows = _joined(self.memory)
            state["n_sampled"] = len(self.memory[0]) if self.n_learnt else 0
            arrays = dict(saved_rows(rows.matrix.data, "rows"), n_levels=rows.matrix.n_levels)
            arrays |= {"y": rows.y, "weight": rows.weight}
            tensors |= with_prefix("memory", {n: torch.tensor(a) for n, a in arrays.items()})
        return state, tensors

    @classmethod
    def restore(
        cls, state: dict[str, Any], tensors: dict[str, Tensor], device: torch.device
    ) -> Self:
        classes = tensors["classes"].numpy() if "classes" in tensors else None
        stream = cls(Target(state["n_columns"], classes))
        stream.prior, stream.lacking = tensors.get("prior"), tensors.get("lacking")
        for name in _COUNTS:
            setattr(stream, name, state[name])
        stream.fitted, stream.recent = (
            state[name] and Committee.restore(state[name], under(name, tensors), device)
            for name in ("fitted", "recent")
        )
        if own := under("memory", tensors):
            kind = Matrix if "rows" in own else SparseMatrix
            matrix = kind(restored_rows(own, "rows"), None, own["n_levels"].numpy())
            rows = Labelled(matrix, own["y"].numpy(), own["weight"].numpy())
            stream.memory = _split(rows, state["n_sampled"])
        return stream

    def _n_weighed(self, rows: Labelled) -> int:
        return min(self.n_learnt, _LONGEST_MEMORY * _capacity(rows))

    def _losses(self, scores: Tensor, rows: Labelled) -> Tensor:
        """(n,), for known `rows`, with measurements standardised."""
        loss, unit = self.target.loss, self.committees[-1][0].unit[:, None]
        wanted = loss.wanted(loss.outputs(torch.from_numpy(rows.y)))
        return loss.slopes(scores / unit, wanted / unit).loss

    def _loss_of(self, rows: Labelled) -> float:
        known = self.target.known(rows)
        total = 0.0 if self.fitted else _MOST_ROW_LOSS * (len(rows) - len(known))
        if len(known):
            losses = self._losses(_scores_of(self, known), known)
            total += float(losses.clamp_max(_MOST_ROW_LOSS).sum())
        return total

    def _share_say(
        self, fitted: Committee, recent: Committee, rows: Labelled, new: Tensor
    ) -> Tensor:
        """Set `trust` by the stream's rows, but to at most twice their share of all the weight.

        Each committee's scores count as evidence beyond its own classes' shares.
        """
        loss, old = self.target.loss, _scores_of(fitted, rows)
        mass = self.n_learnt * float(recent.mean_weight)
        share = mass / (mass + float(fitted.n_rows * fitted.mean_weight))
        priors = torch.stack([fitted.prior, recent.prior], 1)
        usual = loss.predictions(priors)
        self.prior = loss.scores(usual @ priors.new_tensor([[1 - share], [share]]))[:, 0]
        self.lacking = usual[:, 1] < _SCARCE * usual[:, 0]
        blocks = rows.matrix.tensors()
        leaning = torch.cat(
            [fitted.count_novel_columns(b) - recent.count_novel_columns(b) for b in blocks]
        )

        def loss_at(trust: float) -> float:
            self.trust = trust
            losses = self._losses(self._blend(old, new, leaning), rows)
            return float(losses @ torch.from_numpy(rows.weight))

        self.trust = min(np.linspace(0, min(1.0, 2 * share), 11).tolist(), key=loss_at)
        return self._blend(old, new, leaning)

    def _blend(self, old: Tensor, new: Tensor, leaning: Tensor) -> Tensor:
        """Mix the fit's `old` scores and the stream's `new` ones by `trust`.

        `leaning` is positive for a row that has more novel columns for the fit than for the stream,
        and negative for the reverse. Such a row is left to the committee that knows it better.
        Classes that are scarce in the stream keep the probabilities that the fit gives them.
        """
        trust = (leaning.sign().to(old.dtype) + self.trust).clamp(0, 1)
        scores, loss = old.lerp(new, trust), self.target.loss
        if not isinstance(loss, Classes) or self.prior is None or self.lacking is None:
            return scores
        first, second = (committee.prior[:, None] for committee, _ in self.committees)
        scores += self.prior[:, None] - first.lerp(second, trust)
        before, lacking = loss.predictions(old), self.lacking[:, None]
        others = loss.logits(scores).masked_fill(lacking, -torch.inf).softmax(0)
        return loss.scores(torch.where(lacking, before, others * (before * ~lacking).sum(0)))


_COUNTS = ("trust", "n_learnt", "n_waiting", "surprise")


def _capacity(rows: Labelled) -> int:
    return min(MOST_ROWS, max(_FEWEST_ROWS, MOST_CELLS // rows.matrix.row_size))


def _scores_of(model: Stream | Committee, rows: Labelled) -> Tensor:
    return torch.cat([model.scores(block, torch.float32) for block in rows.matrix.tensors()], 1)


def _split(rows: Labelled, n_sampled: int) -> list[Labelled]:
    """The sample, and the rows that have come since."""
    return [rows.take(part) for part in np.split(np.arange(len(rows)), [n_sampled]) if len(part)]


def _joined(parts: list[Labelled]) -> Labelled:
    """A copy, which owes nothing to the user's arrays."""
    values = stacked([part.matrix.compact() for part in parts])
    y, weight = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("y", "weight")
    )
    return Labelled(type(like := parts[-1].matrix)(values, None, like.n_levels), y, weight)
