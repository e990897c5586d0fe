"""A supervised embedding: the columns that each target needs, and then the data's own axes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.neural.conditions.subspaces import pca
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import TINY
from neurolcs.neural.inputs.matrix import Matrix
from neurolcs.neural.supervised.committee import HeldOut, Training
from neurolcs.neural.supervised.examples import Labelled
from neurolcs.neural.supervised.guide import Guide
from neurolcs.neural.supervised.losses import Loss
from neurolcs.neural.supervised.stream import Stream
from neurolcs.neural.supervised.targets import Target, are_names, judge_target
from neurolcs.storage import from_saved, saved_as, to_saved, under, with_prefix

_REST = 0.05  # the other columns' joint deviation: longer, and they lead a row's neighbours astray
_SAMPLE_ROWS, _SAMPLE_CELLS = 4096, 2**22
_LANDMARKS = 128  # that the way back bends through


@dataclass(frozen=True)
class Means:
    """What a layout is made with."""

    n_components: int
    start: Callable[[Labelled, Loss], Training]
    inputs: Callable[[Tensor], Tensor]  #: (B, D) float64 scaled and complete, from numeric forms
    seed: int


@dataclass(frozen=True)
class Maps:
    """All are float64, on the CPU. The targets' K columns come to k ≤ H of the embedding's."""

    forward: Tensor = saved_as("forward")  #: (K + D + 1, H) from those columns, the inputs and 1
    landmarks: Tensor = saved_as("landmarks")  #: (L, k)
    reach: Tensor = saved_as("reach")  #: 0-d, the squared distance over which one fades
    back: Tensor = saved_as("back")  #: (H + L, D) from the embedding and the landmarks' shares

    def embed(self, columns: Tensor, x: Tensor) -> Tensor:
        return torch.addmm(self.forward[-1], torch.cat([columns, x], 1), self.forward[:-1])

    def invert(self, z: Tensor) -> Tensor:
        return self.features(z[:, : self.forward.shape[1]].cpu().double()) @ self.back

    def features(self, z: Tensor) -> Tensor:
        offsets = z[:, None, : self.landmarks.shape[1]] - self.landmarks
        return torch.cat(
            [z, (offsets.square().sum(2).clamp_max(1e100) / -self.reach).softmax(1)], 1
        )


@dataclass(frozen=True)
class LabelLayout:
    guides: list[Guide]
    maps: Maps | None = None  #: None while no target needs a column

    @classmethod
    def blank(cls, n_targets: int) -> Self:
        return cls([Guide(Stream(Target(1, None))) for _ in range(n_targets)])

    @classmethod
    def fit(cls, rows: Labelled, means: Means) -> Self:
        """`rows.y` has a column for each target, with NaN where it is unknown."""
        layout, found = cls.blank(rows.y.shape[1]), []
        for guide, own in zip(layout.guides, _by_target(rows), strict=True):
            if len(own):
                target = guide.stream.target = judge_target(own)
                training = means.start(target.known(own), target.loss)
                guide.stream.fitted, held_out = training.run()
                found.append((guide, held_out))
        return layout._laid_out(found, rows.matrix, means)

    def after(self, rows: Labelled, means: Means) -> Self:
        """With more rows of a stream. The columns keep their meaning, unless a target that began
        as a stream shows new classes, or first needs a column."""
        if rows.y.shape[1] != len(self.guides):
            raise ValueError(f"y has {rows.y.shape[1]} columns, but it had {len(self.guides)}")
        layout = replace(self, guides=[replace(g, stream=replace(g.stream)) for g in self.guides])
        found, has_changed = {}, False
        for place, (guide, own) in enumerate(zip(layout.guides, _by_target(rows), strict=True)):
            stream, before = guide.stream, guide.stream.target
            if len(own) and stream.committees and before.classes is None and are_names(own):
                raise ValueError("y holds text, but its earlier labels were measurements")
            if len(own) and stream.add(own) and (held_out := _renewed(stream, means)):
                found[place] = held_out
                is_wanted = guide.points.shape[1] == 0 and guide.columns_needed(held_out) > 0
                has_changed |= stream.fitted is None and (
                    is_wanted or stream.target.differs(before)
                )
        if not has_changed or any(guide.stream.fitted for guide in layout.guides):
            for place, held_out in found.items():
                layout.guides[place].remember(held_out)
            return layout
        for place, guide in enumerate(layout.guides):
            is_stale = place not in found and guide.stream.memory
            if is_stale and (held_out := _renewed(guide.stream, means)):
                found[place] = held_out
        pairs = [(layout.guides[place], found[place]) for place in sorted(found)]
        return layout._laid_out(pairs, pairs[0][1].rows.matrix, means)

    def columns(self, values: Tensor, dtype: torch.dtype) -> Tensor:
        """(B, K): all the targets' columns, for the numeric forms `values`."""
        return torch.cat([guide.columns(values, dtype) for guide in self.guides], 1)

    def export(self) -> tuple[list[Any], dict[str, Tensor]]:
        states: list[Any] = []
        tensors = to_saved(self.maps) if self.maps else {}
        for place, guide in enumerate(self.guides):
            state, own = guide.export()
            states, tensors = [*states, state], tensors | with_prefix(str(place), own)
        return states, tensors

    @classmethod
    def restore(cls, states: list[Any], tensors: dict[str, Tensor], device: torch.device) -> Self:
        guides = [Guide.restore(s, under(str(j), tensors), device) for j, s in enumerate(states)]
        return cls(guides, from_saved(Maps, tensors) if "forward" in tensors else None)

    def _laid_out(self, found: list[tuple[Guide, HeldOut]], matrix: Matrix, means: Means) -> Self:
        """Each target that needs columns gets one, and the rest are dealt out in turn."""
        needs = np.array([guide.columns_needed(held_out) for guide, held_out in found], int)
        widths = needs.clip(max=1)
        while widths.sum() < min(needs.sum(), means.n_components):
            widths[np.where(widths < needs, widths, np.inf).argmin()] += 1
        for (guide, held_out), width in zip(found, widths.tolist(), strict=True):
            guide.place(held_out, width)
            guide.remember(held_out)
        if not widths.any():
            return replace(self, maps=None)
        count = min(_SAMPLE_ROWS, max(256, _SAMPLE_CELLS // matrix.n_columns))
        values = torch.from_numpy(matrix.spread_rows(count))
        return replace(self, maps=_fit_maps(self.columns(values, torch.float32), values, means))


def _by_target(rows: Labelled) -> Iterator[Labelled]:
    for y in rows.y.T:
        own, known = Labelled(rows.matrix, y[:, None], rows.weight), np.flatnonzero(~np.isnan(y))
        yield own if len(known) == len(own) else own.take(known)


def _renewed(stream: Stream, means: Means) -> HeldOut | None:
    rows = stream.sample(means.seed)
    if stream.fitted is None:
        stream.target = judge_target(rows)
    return stream.renew(rows, means.start)


def _fit_maps(columns: Tensor, values: Tensor, means: Means) -> Maps:
    """Spare dimensions take the principal axes of what the targets' `columns` leave of the rows."""
    x, draws = means.inputs(values), Draws(means.seed, torch.device("cpu"))
    (n_rows, n_columns), n_inputs = columns.shape, x.shape[1]
    everything = pad(torch.cat([columns, x], 1), (0, 1), value=1.0)
    forward = torch.eye(everything.shape[1], n_columns, dtype=x.dtype)
    if n_columns > means.n_components:
        forward = forward @ pca(columns.float(), means.n_components, draws)[0].axes[0].T.double()
    elif (n_spare := min(means.n_components - n_columns, n_inputs)) > 0:
        known = pad(columns, (0, 1), value=1.0)
        explained = _ridge(known, x)
        planes = pca((x - known @ explained).float(), n_spare, draws)[0]
        axes = planes.axes[0].T.double() * _REST / (planes.spread.sum().double() + TINY).sqrt()
        taken = -explained @ axes
        forward = torch.cat([forward, torch.cat([taken[:-1], axes, taken[-1:]])], 1)

    z = everything @ forward
    landmarks = z[draws.permutation(n_rows)[:_LANDMARKS], :n_columns]
    reach = 4 * torch.cdist(z[:, :n_columns], landmarks).amin(1).square().mean() + 0.02
    maps = Maps(forward, landmarks, reach, z[:0])
    return replace(maps, back=_ridge(maps.features(z), x))


def _ridge(features: Tensor, x: Tensor) -> Tensor:
    gram = features.T @ features
    gram.diagonal().mul_(1 + 1e-3).add_(1e-9)
    return torch.linalg.solve(gram, features.T @ x)
