"""Where a YCSAE's `transform` comes from: its labels, a wide layout, or its autoencoders' own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize, pad

from neurolcs.estimators.neural.guidance import Guidance, means_for
from neurolcs.neural.devices import distributed
from neurolcs.neural.embedding import wide_layout
from neurolcs.neural.embedding.detectors import Detectors
from neurolcs.neural.embedding.layout import LayoutName
from neurolcs.neural.embedding.maps import Maps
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
from neurolcs.neural.supervised.sight import View
from neurolcs.storage import under, with_prefix

_BACK_ROWS, _BACK_CELLS = 4096, 2**22  # that a wide layout's way back is fitted to
_SAMPLE_CELLS = 2**26  # of a table, that a wide layout is made from
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Parts:
    """What a YCSAE has learnt beside its autoencoders."""

    guidance: Guidance | None = None
    detectors: Detectors | None = None
    wide: WideLayout | None = None

    def export(self) -> tuple[dict[str, Any] | None, dict[str, Tensor]]:
        state, own = self.guidance.export() if self.guidance else (None, {})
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
            Guidance.restore(state, labels, device) if state else None,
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

    def embed(self, matrix: Matrix) -> NDArray[Any]:
        """(n, H). A table of I columns needs no more than I, and the others are zero."""

        def points(values: Values) -> NDArray[Any]:
            z = self._points(values, matrix.dtype).cpu().to(matrix.dtype)
            return pad(z, (0, self.system.settings.n_components - z.shape[1])).numpy()

        return gather(map(points, self._blocks(matrix)), matrix.n_rows)

    def invert(self, z: Tensor) -> Tensor:
        """(B, D) scaled inputs, from (B, H)."""
        maps = self._label_maps or (self.parts.wide and self.parts.wide.maps)
        return maps.invert(z) if maps else self.system.invert(z)

    def matches(self, matrix: Matrix) -> NDArray[np.float32]:
        """(n, F): the niche code of images."""
        blocks = (self._features(block, torch.float32) for block in self._blocks(matrix))
        return gather((block.cpu().numpy() for block in blocks), matrix.n_rows)

    def invert_matches(self, z: Tensor) -> Tensor:
        """(B, D) scaled inputs, from (B, F)."""
        assert self.parts.wide is not None
        return self.parts.wide.maps.invert(self.parts.wide.embed(z))

    def with_wide_layout(
        self, rows: Rows, shape: ImageShape | None, observer: Observer
    ) -> "Embedder":
        """Made from `rows`, for images of `shape`, for sparse rows, or where it adds to PCA."""
        settings, own = self.system.settings, self.system.draws
        draws, matrix = Draws(own.seed, own.device), rows.matrix
        order = rows.without_repeats(draws.permutation(len(rows))).cpu().numpy()
        order = order[: min(wide_layout.SAMPLE_ROWS, max(256, _SAMPLE_CELLS // matrix.row_size))]
        if has_labels := rows.labels is not None:  # it is then only a way back from the niche code
            order = order[: wide_layout.AXES_ROWS // 3]
        made = self
        if shape is not None and self.parts.detectors is None:
            images = torch.from_numpy(matrix.read(order[: Detectors.sample_size(shape)]))
            detectors = Detectors.fit(self.scaling.tamed(images), shape, settings, draws)
            made = replace(self, parts=replace(self.parts, detectors=detectors))

        def features(places: NDArray[np.int64]) -> Tensor:
            blocks = made._blocks(matrix.take(places))
            return torch.cat([made._features(block, torch.float32) for block in blocks])

        starts = range(wide_layout.AXES_ROWS, len(order), _ROWS_AT_ONCE)
        known = order[: min(_BACK_ROWS, max(1024, _BACK_CELLS // rows.n_columns))]
        wide = WideLayout.fit(
            map(features, np.split(order, starts)),
            self.system.complete(rows.take(torch.from_numpy(known).to(rows.device))),
            settings,
            draws,
            observer,
            of_images=made.parts.detectors is not None,
            may_chart=not has_labels,
            needs_chart=made.parts.detectors is None and not self.scaling.is_projected,
        )
        parts = replace(made.parts, wide=wide)
        if settings.distributed:  # on CUDA, aligning sums in no fixed order
            distributed.adopt_first(*replace(parts, guidance=None).export()[1].values())
        return replace(self, parts=parts)

    def with_labels(
        self, rows: Rows, y: Any, scale: str, observer: Observer, *, stream: bool
    ) -> "Embedder":
        view = View(scale, self.parts.detectors)
        means = means_for(self.system, view, lambda v: self._inputs(v).cpu().double(), observer)
        guidance = (self.parts.guidance or Guidance()).after(rows, y, means, stream=stream)
        return replace(self, parts=replace(self.parts, guidance=guidance))

    @property
    def _label_maps(self) -> Maps | None:
        guidance = self.parts.guidance
        return guidance.layout.maps if guidance and guidance.layout else None

    def _blocks(self, matrix: Matrix) -> Iterator[Values]:
        if self.parts.detectors is not None:
            return matrix.tensors(_ROWS_AT_ONCE)
        return matrix.tensors(allow_missing=self.system.takes_gaps)

    def _points(self, values: Values, dtype: torch.dtype) -> Tensor:
        guidance, maps = self.parts.guidance, self._label_maps
        if guidance and guidance.layout and maps:
            columns = guidance.layout.columns(values, dtype)
            return maps.embed(columns, self._inputs(values, dtype).cpu().double())
        if self.parts.wide is not None:
            return self.parts.wide.embed(self._features(values, dtype))
        return self.system.embed(self.scaling.apply(values).to(self.system.draws.device, dtype))

    def _features(self, values: Values, dtype: torch.dtype) -> Tensor:
        """What a wide layout is a map from. A text's length says little of its topic."""
        if self.parts.detectors is not None:
            assert isinstance(values, Tensor)
            return self.parts.detectors.code(self.scaling.tamed(values))
        x = self._inputs(values, dtype)
        return normalize(x) if isinstance(self.scaling, SparseScaling) else x

    def _inputs(self, values: Values, dtype: torch.dtype = torch.float32) -> Tensor:
        """(B, D) on the device, with no gaps, from the numeric forms `values`."""
        x = self.scaling.apply(values.clone()).to(self.system.draws.device, dtype)
        return self.system.complete(x)
