"""One target's columns in a supervised embedding: its committee's prediction, as a point.

Rules fit the rows that they learnt from better than new ones, and a classifier trained on such
codes would trust them too far. So a training row is recognised by its hash, and keeps the columns
that it got while it was held out.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from neurolcs.neural.embedding.alignment import Adam
from neurolcs.neural.engine.niches import TINY
from neurolcs.neural.inputs.rows import row_hashes
from neurolcs.neural.inputs.sparse import Values
from neurolcs.neural.supervised.committee import HeldOut
from neurolcs.neural.supervised.losses import Classes
from neurolcs.neural.supervised.stream import Stream
from neurolcs.storage import under, with_prefix

_SHARPNESS = 2.0  # a power of the probabilities: higher keeps a row from between its likely classes
_LOGIT = 0.5  # the length of a logit, beside a measurement's standard deviation
_EVIDENCE = 4.0  # nats that the rules must save on held-out rows, to be more than chance
_STEPS, _STEP_SIZE = 100, 0.1  # of placing the classes
_PLACED_ON = 2**18  # rows times classes


@dataclass
class TargetCode:
    """The tensors are on the CPU."""

    stream: Stream
    #: (O, k) float64: each class's point, or the length of a single score. k may be 0.
    points: Tensor = field(default_factory=lambda: torch.zeros(1, 0, dtype=torch.float64))
    centre: Tensor = field(default_factory=lambda: torch.zeros(1, dtype=torch.float64))
    #: for the fit and for the stream, sorted hashes of rows, and their (n, k) float32 columns
    recalled: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def columns_needed(self, held_out: HeldOut) -> int:
        """0 if the rules have found nothing."""
        loss, committee = self.stream.target.loss, self.stream.committees[-1][0]
        wanted = loss.wanted(loss.outputs(torch.from_numpy(held_out.rows.y)))
        guesses = held_out.scores, committee.prior[:, None].expand_as(held_out.scores)
        own, blind = (loss.slopes(scores, wanted).loss.sum() for scores in guesses)
        is_measured = not isinstance(loss, Classes)
        saved = len(held_out.rows) * (1 - own / (blind + TINY)) / 2 if is_measured else blind - own
        return max(1, loss.n_outputs - 1) if saved > _EVIDENCE and blind > 0 else 0

    def place(self, held_out: HeldOut, width: int) -> None:
        """Choose how predictions become `width` columns."""
        loss, committee = self.stream.target.loss, self.stream.committees[-1][0]
        self.centre, self.recalled = committee.prior, {}
        if loss.n_scores > 1 and width:
            self.points = _place_classes(held_out, width)
        else:
            length = _LOGIT if isinstance(loss, Classes) else 1 / float(committee.unit)
            self.points = torch.full((loss.n_scores, width), length, dtype=torch.float64)

    def remember(self, held_out: HeldOut) -> None:
        """Rows that look alike get their mean."""
        hashes = torch.cat([_hashes(block) for block in held_out.rows.matrix.tensors()])
        hashes, group, counts = hashes.unique(return_inverse=True, return_counts=True)
        columns = self._as_columns(held_out.scores)
        means = columns.new_zeros(len(hashes), columns.shape[1]).index_add_(0, group, columns)
        name = "recent" if self.stream.recent else "fitted"
        self.recalled = self.recalled | {name: (hashes, (means / counts[:, None]).float())}

    def columns(self, values: Values, dtype: torch.dtype) -> Tensor:
        """(B, k) float64, for the numeric forms `values`, (B, I)."""
        columns = self.points.new_zeros(values.shape[0], self.points.shape[1])
        if columns.shape[1] == 0:
            return columns
        if not self.recalled:
            return self._as_columns(self.stream.scores(values, dtype))
        hashes = _hashes(values).to(columns.device)
        is_new = torch.ones_like(hashes, dtype=torch.bool)
        for known, own in self.recalled.values():
            places = torch.searchsorted(known, hashes).clamp_max(len(known) - 1)
            found = is_new & (known[places] == hashes)
            columns[found], is_new = own[places[found]].double(), is_new & ~found
        if is_new.any():
            columns[is_new] = self._as_columns(self.stream.scores(values[is_new], dtype))
        return columns

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        state, tensors = self.stream.export()
        for name, (hashes, columns) in self.recalled.items():
            tensors |= with_prefix(f"recalled.{name}", {"hashes": hashes, "columns": columns})
        return state, tensors | {"points": self.points, "centre": self.centre}

    @classmethod
    def restore(
        cls, state: dict[str, Any], tensors: dict[str, Tensor], device: torch.device
    ) -> Self:
        parts = {name: under(f"recalled.{name}", tensors) for name in ("fitted", "recent")}
        recalled = {name: (own["hashes"], own["columns"]) for name, own in parts.items() if own}
        return cls(
            Stream.restore(state, tensors, device), tensors["points"], tensors["centre"], recalled
        )

    def _as_columns(self, scores: Tensor) -> Tensor:
        if len(scores) > 1 and self.points.shape[1]:
            return (_SHARPNESS * scores).softmax(0).T @ self.points
        return (scores.T - self.centre) @ self.points


def _hashes(values: Values) -> Tensor:
    """In single precision, so that a row is known in either."""
    hashes = row_hashes(values.float() if isinstance(values, Tensor) else values)
    return torch.from_numpy(hashes.view(np.int64))


def _place_classes(held_out: HeldOut, width: int) -> Tensor:
    """(C, width): points such that a row's mix of them lies nearest to its own class's.

    Classes that the rules confuse come to lie side by side, with no other between them. On a
    sphere, a plane can part any one from the rest.
    """
    n_classes = len(held_out.scores)
    if width == n_classes - 1:
        corners = torch.eye(n_classes, dtype=torch.float64) - 1 / n_classes
        return normalize(torch.linalg.qr(corners[:, :-1]).Q, dim=1)
    rows = slice(max(1024, _PLACED_ON // n_classes))
    scores = held_out.scores[:, rows].T.float()
    truth = torch.from_numpy(held_out.rows.y[rows]) == torch.arange(n_classes)
    truth, shares = truth.float(), (_SHARPNESS * scores).log_softmax(1).clamp_min(-30).exp()

    likeness = truth.T @ (scores - scores.mean(0)) / (truth.sum(0)[:, None] + 1)
    sketch = np.random.default_rng(0).normal(size=(n_classes, min(n_classes, width + 32)))
    axes = torch.linalg.svd(likeness @ (likeness.T @ torch.from_numpy(sketch).float()), False).U
    points = axes[:, :width] * (n_classes / width) ** 0.5
    optimiser = Adam(points)
    for step in range(_STEPS):
        if width > 1:
            normalize(points, dim=1, out=points)
        # The spacing of C points on the sphere sets how sharply nearness should count.
        tightness = (1 + 4 * step / _STEPS) * n_classes ** (1 / max(width - 1, 1))
        z = shares @ points
        logits = tightness * (z @ points.T - points.square().sum(1) / 2)
        excess = logits.log_softmax(1).clamp_min(-30).exp() - truth
        gradient = excess.T @ z - excess.sum(0)[:, None] * points + shares.T @ (excess @ points)
        if width > 1:
            gradient -= (gradient * points).sum(1, keepdim=True) * points
        optimiser.step(gradient, _STEP_SIZE * (1 - step / _STEPS))
    return (normalize(points, dim=1) if width > 1 else points / points.std()).double()
