"""A supervised embedding: the columns that each target needs, and then the data's own axes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from neurolcs.neural.embedding.maps import Maps
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.inputs.matrix import Matrix
from neurolcs.neural.inputs.sparse import Values
from neurolcs.neural.supervised.committee import HeldOut, Training
from neurolcs.neural.supervised.examples import Labelled
from neurolcs.neural.supervised.losses import Loss
from neurolcs.neural.supervised.stream import Stream
from neurolcs.neural.supervised.target_code import TargetCode
from neurolcs.neural.supervised.targets import Target, are_names, judge_target
from neurolcs.storage import from_saved, to_saved, under, with_prefix

_REST = 0.05  # the other columns' joint deviation: longer, and they lead a row's neighbours astray
_SAMPLE_ROWS, _SAMPLE_CELLS = 4096, 2**22  # that the maps are fitted to


@dataclass(frozen=True)
class LayoutRecipe:
    """What a `LabelLayout` needs from the YCSAE that it belongs to."""

    n_components: int
    start: Callable[[Labelled, Loss], Training]  #: begins the training of one target's rules
    inputs: Callable[[Values], Tensor]  #: (B, D) float64 scaled and complete, from numeric forms
    seed: int


@dataclass(frozen=True)
class LabelLayout:
    codes: list[TargetCode]  #: one for each target
    maps: Maps | None = None  #: None while no target needs a column

    @classmethod
    def blank(cls, n_targets: int) -> Self:
        return cls([TargetCode(Stream(Target(1, None))) for _ in range(n_targets)])

    @classmethod
    def fit(cls, rows: Labelled, recipe: LayoutRecipe) -> Self:
        """`rows.y` has a column for each target, with NaN where it is unknown."""
        layout, found = cls.blank(rows.y.shape[1]), []
        for code, own in zip(layout.codes, _by_target(rows), strict=True):
            if len(own):
                target = code.stream.target = judge_target(own)
                training = recipe.start(target.known(own), target.loss)
                code.stream.fitted, held_out = training.run()
                found.append((code, held_out))
        return layout._laid_out(found, rows.matrix, recipe)

    def after(self, rows: Labelled, recipe: LayoutRecipe) -> Self:
        """With more rows of a stream. The columns keep their meaning, unless a target that began
        as a stream shows new classes, or first needs a column."""
        if rows.y.shape[1] != len(self.codes):
            raise ValueError(f"y has {rows.y.shape[1]} columns, but it had {len(self.codes)}")
        layout = replace(self, codes=[replace(c, stream=replace(c.stream)) for c in self.codes])
        found, has_changed = {}, False
        for place, (code, own) in enumerate(zip(layout.codes, _by_target(rows), strict=True)):
            stream, before = code.stream, code.stream.target
            if len(own) and stream.committees and before.classes is None and are_names(own):
                raise ValueError("y holds text, but its earlier labels were measurements")
            if len(own) and stream.add(own) and (held_out := _renewed(stream, recipe)):
                found[place] = held_out
                is_wanted = code.points.shape[1] == 0 and code.columns_needed(held_out) > 0
                has_changed |= stream.fitted is None and (
                    is_wanted or stream.target.differs(before)
                )
        if not has_changed or any(code.stream.fitted for code in layout.codes):
            for place, held_out in found.items():
                layout.codes[place].remember(held_out)
            return layout
        for place, code in enumerate(layout.codes):
            is_stale = place not in found and code.stream.memory
            if is_stale and (held_out := _renewed(code.stream, recipe)):
                found[place] = held_out
        pairs = [(layout.codes[place], found[place]) for place in sorted(found)]
        return layout._laid_out(pairs, pairs[0][1].rows.matrix, recipe)

    def columns(self, values: Values, dtype: torch.dtype) -> Tensor:
        """(B, K): all the targets' columns, for the numeric forms `values`."""
        return torch.cat([code.columns(values, dtype) for code in self.codes], 1)

    def without_rows(self, *, recalls: bool) -> Self:
        """A copy without the streams' rows. Unless it `recalls`, it treats every row as new."""
        codes = [replace(c, stream=c.stream.without_rows()) for c in self.codes]
        return replace(self, codes=codes if recalls else [replace(c, recalled={}) for c in codes])

    def export(self) -> tuple[list[Any], dict[str, Tensor]]:
        states: list[Any] = []
        tensors = to_saved(self.maps) if self.maps else {}
        for place, code in enumerate(self.codes):
            state, own = code.export()
            states, tensors = [*states, state], tensors | with_prefix(str(place), own)
        return states, tensors

    @classmethod
    def restore(cls, states: list[Any], tensors: dict[str, Tensor], device: torch.device) -> Self:
        codes = [
            TargetCode.restore(s, under(str(j), tensors), device) for j, s in enumerate(states)
        ]
        return cls(codes, from_saved(Maps, tensors) if "forward" in tensors else None)

    def _laid_out(
        self, found: list[tuple[TargetCode, HeldOut]], matrix: Matrix, recipe: LayoutRecipe
    ) -> Self:
        """Each target that needs columns gets one, and the rest are dealt out in turn."""
        needs = np.array([code.columns_needed(held_out) for code, held_out in found], int)
        widths = needs.clip(max=1)
        while widths.sum() < min(needs.sum(), recipe.n_components):
            widths[np.where(widths < needs, widths, np.inf).argmin()] += 1
        for (code, held_out), width in zip(found, widths.tolist(), strict=True):
            code.place(held_out, width)
            code.remember(held_out)
        if not widths.any():
            return replace(self, maps=None)
        count = min(_SAMPLE_ROWS, max(256, _SAMPLE_CELLS // matrix.row_size))
        values, cpu = matrix.spread(count).values(slice(None)), torch.device("cpu")
        columns, x = self.columns(values, torch.float32), recipe.inputs(values)
        maps = Maps.fit(columns, x, x, recipe.n_components, Draws(recipe.seed, cpu), rest=_REST)
        return replace(self, maps=maps)


def _by_target(rows: Labelled) -> Iterator[Labelled]:
    for y in rows.y.T:
        own, known = Labelled(rows.matrix, y[:, None], rows.weight), np.flatnonzero(~np.isnan(y))
        yield own if len(known) == len(own) else own.take(known)


def _renewed(stream: Stream, recipe: LayoutRecipe) -> HeldOut | None:
    rows = stream.sample(recipe.seed)
    if stream.fitted is None:
        stream.target = judge_target(rows)
    return stream.renew(rows, recipe.start)
