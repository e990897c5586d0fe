"""Where a YCSAE's `transform` comes from: its labels, a wide layout, or its autoencoders' own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurolcs.estimators.neural.codes import niche_matrix
from neurolcs.estimators.neural.supervision import Supervision, layout_recipe
from neurolcs.neural.devices.placing import placed
from neurolcs.neural.embedding import wide_layout
from neurolcs.neural.embedding.detectors import Detectors
from neurolcs.neural.embedding.layout import LayoutName
from neurolcs.neural.embedding.maps import Maps
from neurolcs.neural.embedding.transform import Transform
from neurolcs.neural.embedding.wide_layout import WideLayout
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.observer import Observer
from neurolcs.neural.inputs.columns import Scaling
from neurolcs.neural.inputs.images import ImageShape
from neurolcs.neural.inputs.matrix import Matrix, gather
from neurolcs.neural.inputs.projection import SparseScaling
from neurolcs.neural.inputs.rows import Rows
from neurolcs.neural.inputs.sparse import Values
from neurolcs.neural.protocols import Reducer
from neurolcs.neural.supervised.front_end import FrontEndPlan
from neurolcs.storage import under, with_prefix

_BACK_ROWS, _BACK_CELLS = 4096, 2**22  # that a wide layout's way back is fitted to
_SAMPLE_CELLS = 2**26  # of a table, that a wide layout is made from
_ROWS_AT_ONCE = 1024  # whose features are worked out together: more take more memory
T = TypeVar("T")


@dataclass(frozen=True)
class Parts:
    """What a YCSAE has learnt beside its autoencoders."""

    supervision: Supervision | None = None
    detectors: Detectors | None = None
    wide: WideLayout | None = None

    def export(self) -> tuple[dict[str, Any] | None, dict[str, Tensor]]:
        state, own = self.supervision.export() if self.supervision else (None, {})
        tensors = with_prefix("labels", own)
        for name, part in (("detectors", self.detectors), ("wide", self.wide)):
            tensors |= with_prefix(name, part.export()) if part else {}
        return state, tensors

    @classmethod
    def restore(
        cls, state: dict[str, Any] | None, tensors: dict[str, Tensor], device: torch.device
    ) -> Self:
        labels, detectors, wide = (under(name, tensors) for name in ("labels", "detectors", "wide"))
        return cls(
            Supervision.restore(state, labels, device) if state else None,
            Detectors.restore(detectors, device) if detectors else None,
            WideLayout.restore(wide, device) if wide else None,
        )


@dataclass(frozen=True)
class Embedder:
    system: Reducer
    scaling: Scaling
    parts: Parts

    @property
    def name(self) -> LayoutName:
        if self._label_maps:
            return "labels"
        if self.parts.wide is None:
            return self.system.layout
        if self.parts.detectors:
            return "patches"
        return "topics" if isinstance(self.scaling, SparseScaling) else "wide"

    def transform(self, *, recalls: bool = True) -> Transform:
        """Unless it `recalls` them, training rows get the codes that new ones would."""
        parts, system = self.parts, self.system
        layout = parts.supervision.layout if parts.supervision and self._label_maps else None
        return Transform(
            *(self.scaling, system.encoder, system.settings.n_components, system.draws.device),
            detectors=parts.detectors,
            wide=None if layout else parts.wide,
            labels=layout and layout.without_rows(recalls=recalls),
            is_clear=self.name in ("neighbours", "wide"),
        )

    def embed(self, matrix: Matrix) -> NDArray[Any]:
        """(n, H)."""
        blocks = self._map(Transform.points, matrix, matrix.dtype)
        return gather((block.cpu().numpy() for block in blocks), matrix.n_rows)

    def niches(self, matrix: Matrix) -> Any:
        """The niche code: a CSR matrix, or for images, a float32 array."""
        if self.parts.detectors is None:
            blocks = self._map(Transform.niches, matrix, matrix.dtype)
            return niche_matrix(blocks, self.transform().n_niche_columns)
        codes = self._map(Transform.features, matrix, torch.float32)
        return gather((block.cpu().numpy() for block in codes), matrix.n_rows)

    def invert(self, z: Tensor) -> Tensor:
        """(B, D) scaled inputs, from (B, H)."""
        maps = self._label_maps or (self.parts.wide and self.parts.wide.maps)
        return maps.invert(z) if maps else self.system.invert(z)

    def invert_matches(self, z: Tensor) -> Tensor:
        """(B, D) scaled inputs, from (B, F)."""
        assert self.parts.wide is not None
        return self.parts.wide.maps.invert(self.parts.wide.embed(z))

    def with_wide_layout(
        self,
        rows: Rows,
        shape: ImageShape | None,
        observer: Observer,
        earlier: Tensor | None = None,
    ) -> "Embedder":
        """Made from `rows`, for images of `shape`, for sparse rows, or where it adds to PCA.

        `earlier`, (B, D), are inputs that stand for the rows of a stream so far.
        """
        settings, own = self.system.settings, self.system.draws
        draws, matrix = Draws(own.seed, own.device), rows.matrix
        order = rows.without_repeats(draws.permutation(len(rows))).cpu().numpy()
        order = order[: min(wide_layout.SAMPLE_ROWS, max(256, _SAMPLE_CELLS // matrix.row_size))]
        if has_labels := rows.labels is not None:  # it is then only a way back from the niche code
            order = order[: wide_layout.AXES_ROWS // 3]
        made = self
        if shape is not None and self.parts.detectors is None:
            images = torch.from_numpy(matrix.read(order[: Detectors.sample_size(shape)]))
            detectors = Detectors.fit(self.scaling.cleaned(images), shape, settings, draws)
            made = replace(self, parts=replace(self.parts, detectors=detectors))

        def features(places: NDArray[np.int64]) -> Tensor:
            return torch.cat([*made._map(Transform.features, matrix.take(places), torch.float32)])

        starts = range(wide_layout.AXES_ROWS, len(order), _ROWS_AT_ONCE)
        known = order[: min(_BACK_ROWS, max(1024, _BACK_CELLS // rows.n_columns))]
        blocks = map(features, np.split(order, starts))
        inputs = self.system.complete(rows.take(torch.from_numpy(known).to(rows.device)))
        if earlier is not None:
            inputs = torch.cat([inputs, earlier])[draws.permutation(len(inputs) + len(earlier))]
            blocks = map(self.transform().features_of_inputs, [inputs])
        wide = WideLayout.fit(
            blocks,
            inputs,
            settings,
            draws,
            observer,
            n_tones=made.parts.detectors.n_tones if made.parts.detectors else 0,
            may_chart=not has_labels,
            needs_chart=made.parts.detectors is None and not self.scaling.is_projected,
        )
        return replace(self, parts=replace(made.parts, wide=wide))

    def with_labels(
        self, rows: Rows, y: Any, scale: str, observer: Observer, *, stream: bool
    ) -> "Embedder":
        def inputs(values: Values) -> Tensor:
            return self.transform().inputs(values, torch.float32).cpu().double()

        plan = FrontEndPlan(scale, self.parts.detectors)
        recipe = layout_recipe(self.system, plan, inputs, observer)
        before = self.parts.supervision or Supervision()
        supervision = before.after(rows, y, recipe, stream=stream)
        return replace(self, parts=replace(self.parts, supervision=supervision))

    @property
    def _label_maps(self) -> Maps | None:
        supervision = self.parts.supervision
        return supervision.layout.maps if supervision and supervision.layout else None

    def _map(
        self,
        method: Callable[[Transform, Values, torch.dtype], T],
        matrix: Matrix,
        dtype: torch.dtype,
    ) -> Iterator[T]:
        """`method` of each block of `matrix`."""
        transform, device = self.transform(), self.system.draws.device
        transform = placed(transform, matrix.scaled_on(device))
        if self.parts.detectors is not None and device.type == "cpu":
            blocks = matrix.tensors(_ROWS_AT_ONCE)
        else:
            blocks = matrix.tensors_on(device, allow_missing=self.system.takes_gaps)
        return (method(transform, block, dtype) for block in blocks)
