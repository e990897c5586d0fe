"""How a YCSAE learns: what its rules see of a table, and what follows a fit."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurolcs.data.limits import MAX_CHANNELS
from neurolcs.data.names import counted
from neurolcs.estimators.checks import check_number
from neurolcs.estimators.neural import exhibits
from neurolcs.estimators.neural.assessment import CodeScores, assess
from neurolcs.estimators.neural.base import NeuralModel
from neurolcs.estimators.neural.early import STEADY_ROWS, STEADY_ROWS_FOR_AXES
from neurolcs.estimators.neural.embedder import Embedder, Parts
from neurolcs.estimators.neural.labels import label_keys
from neurolcs.estimators.neural.parameters import REDUCERS
from neurolcs.estimators.neural.supervision import Supervision
from neurolcs.neural.embedding.layout import LayoutName
from neurolcs.neural.embedding.wide_layout import MOST_NARROW_COMPONENTS
from neurolcs.neural.engine.observer import Observer
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.inputs.columns import Scaling
from neurolcs.neural.inputs.images import ImageShape
from neurolcs.neural.inputs.matrix import Matrix, SparseMatrix
from neurolcs.neural.inputs.projection import MOST_PIXELS, Projected, SparseScaling
from neurolcs.neural.inputs.rows import Rows
from neurolcs.neural.protocols import Reducer

_EARLY_CELLS = 2**24  # of images, that a young stream keeps


class ReducingModel(NeuralModel[Reducer]):
    """`YCSAE` has these parameters, and the methods that users call."""

    n_components: int
    scale: str
    supervised: bool
    algorithm: str
    image_shape: Sequence[int] | None

    _code_scores: CodeScores | None = None
    _parts: Parts = Parts()
    _learns_patches = True  # False for a model of an earlier format, whose codes must stay

    @property
    def layout_(self) -> LayoutName:
        return self._embedder.name

    @property
    def image_shape_(self) -> ImageShape | None:
        """What its rows are taken for: by the shape of the fit's array, or by `image_shape`."""
        sides = self._row_shape()
        return ImageShape.parse(sides) if sides else None

    def check_parameters(self, n_features: int) -> Settings:
        if (sides := self.image_shape) is not None:
            for side in (sides := sides if isinstance(sides, tuple | list) else []):
                check_number("each side of image_shape", side, 1, integer=True)
            if not (shape := ImageShape.parse(sides)) or shape.size != n_features:
                raise ValueError(
                    f"image_shape must be (height, width), or have up to {MAX_CHANNELS} channels "
                    f"first or last, with {n_features:,} values in all; got {self.image_shape!r}"
                )
        return super().check_parameters(n_features)

    def _judge(self, X: Any) -> Matrix:
        self._learns_patches = True
        matrix, sides = super()._judge(X), self._header.shape
        if sides and self.image_shape:
            given = ImageShape.parse(self.image_shape)
            if not (own := self.image_shape_) or not given or own[:3] != given[:3]:
                raise ValueError(
                    f"X's rows have shape {sides}, but image_shape is {self.image_shape}"
                )
        if self._patch_shape() and matrix.n_levels.any():
            raise ValueError("X has categories, so its rows are no images: drop image_shape")
        return matrix

    def _chosen_algorithm(self) -> str:
        return self.algorithm

    def _system_class(self, algorithm: str) -> type[Reducer]:
        return REDUCERS[algorithm]

    def _scale_mode(self) -> str:
        if self.scale != "auto":
            return self.scale
        usual = "shared" if self.image_shape_ else "auto"
        return REDUCERS[self.algorithm].automatic.get("scale", usual)

    def _row_shape(self) -> Sequence[int] | None:
        return self._header.shape or self.image_shape

    def _patch_shape(self) -> ImageShape | None:
        """The images' shape if rules are to learn their patches, and otherwise None."""
        shape = self.image_shape_ if self.algorithm == "default" and self._learns_patches else None
        return shape if shape and shape.has_patches else None

    def _keeps_zeros(self) -> bool:
        return self.algorithm == "default" and self.scale != "range" and not self._row_shape()

    def _steady_rows(self) -> int:
        if self._patch_shape():
            return max(STEADY_ROWS, min(STEADY_ROWS_FOR_AXES, _EARLY_CELLS // self.n_features_in_))
        return STEADY_ROWS_FOR_AXES if self._header.is_sparse else STEADY_ROWS

    def _survey(self, matrix: Matrix, takes_gaps: bool, seed: int) -> Scaling:
        if isinstance(matrix, SparseMatrix):
            return SparseScaling.survey(matrix, self.scale, self.n_components, seed)
        scaling = super()._survey(matrix, takes_gaps, seed)
        if self._patch_shape() and matrix.n_columns > MOST_PIXELS:
            return Projected.of(scaling, matrix, self.n_components, seed)
        return scaling

    def _targets(self, y: Any, matrix: Matrix) -> NDArray[Any] | None:
        return label_keys(y, matrix.n_rows) if self.supervised else None

    def _as_rows(self, matrix: Matrix, targets: Any, device: torch.device) -> Rows:
        rows = super()._as_rows(matrix, None, device)
        rows.labels = None if targets is None or np.isnan(targets).all() else targets
        rows.wants_layout = rows.labels is None and not self._is_wide(rows)
        return rows

    def _rows(self, matrix: Matrix, targets: Any, *, widen: bool = False) -> Rows:
        """Sparse rows that the axes hold too little of bring new axes, and a new layout."""
        rows, scaling = super()._rows(matrix, targets, widen=widen), self._scaling
        if not (widen and isinstance(scaling, SparseScaling) and scaling.is_outgrown_by(matrix)):
            return rows
        assert isinstance(matrix, SparseMatrix)
        self._scaling = scaling.extended(matrix, self._system.draws.seed)
        self._system, earlier = self._system.with_more_inputs(self._scaling.n_inputs)
        rows = self._as_rows(matrix, targets, rows.device)
        self._parts = self._embedder.with_wide_layout(rows, None, Observer(), earlier).parts
        return rows

    def _is_wide(self, rows: Rows) -> bool:
        """Whether a wide layout stands in for the autoencoders' own."""
        if self._patch_shape() or self._header.is_sparse:
            return True
        is_long = (
            MOST_NARROW_COMPONENTS < self.n_components < rows.n_columns and rows.labels is None
        )
        return is_long and self._algorithm == "default" and not rows.matrix.n_levels.any()

    def _conclude(
        self, rows: Rows, y: Any, observer: Observer, *, stream: bool, first: bool
    ) -> None:
        """Add a wide layout or one from labels, where they are called for.

        A plain table's stream gets no wide layout, which could not follow drift as PCA does.
        """
        embedder, shape = self._embedder, self._patch_shape()
        if first and self._is_wide(rows) and (shape or self._header.is_sparse or not stream):
            embedder = embedder.with_wide_layout(rows, shape, observer)
        has_old_label_layout = self._system.layout == "labels"  # from a file of format 1 or 2
        if rows.labels is not None and not has_old_label_layout:
            embedder = embedder.with_labels(rows, y, self._scale_mode(), observer, stream=stream)
        self._parts = embedder.parts

    @property
    def _embedder(self) -> Embedder:
        return Embedder(self._system, self._scaling, self._parts)

    def _assess(self, rows: Rows, y: Any) -> CodeScores | None:
        embed = None if self.layout_ == "pca" else self._embedder.embed
        return assess(self._system, rows, y, embed)

    def _adapt_to(self, matrix: Matrix, targets: Any) -> None:
        supervision = self._parts.supervision
        names = supervision.names if supervision and self._early and targets is not None else []
        self._parts = Parts(Supervision(None, names) if names else None)
        self._code_scores, n_inputs = None, self._scaling.n_inputs
        if self.n_components > n_inputs and self._early is None and not self._patch_shape():
            unit = "feature" if n_inputs == matrix.n_columns else "one-hot or numeric feature"
            unit = "non-empty feature" if self._header.is_sparse else unit
            warnings.warn(
                f"n_components={self.n_components} is more than the {counted(n_inputs, unit)} "
                f"of X, so the columns of transform after the first {n_inputs} are zero",
                stacklevel=2,
            )

    def _log_rows(self, rows: Rows, y: Any, final: bool) -> None:
        if (tracker := self._tracker) is None:
            return
        if final:
            if exhibits.show_embedding(tracker, self._system, rows, y, self._embedder.embed):
                with suppress(ValueError):  # a `y` that is no label is no reason to lose the fit
                    self._code_scores = self._assess(rows, y)
            exhibits.show_scores(tracker, self._system, self._code_scores)
            exhibits.show_patches(tracker, self._system, self._parts.detectors)
        if shape := self.image_shape_:
            exhibits.show_pictures(tracker, self._system, rows, shape)

    def _export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        (state, tensors), (labels, own) = super()._export(), self._parts.export()
        state |= {"code_scores": self._code_scores, "labels": labels}
        return state | {"learns_patches": self._learns_patches}, tensors | own

    def _restore(self, state: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        super()._restore(state, tensors)
        self._code_scores, self._learns_patches = state["code_scores"], state["learns_patches"]
        self._parts = Parts.restore(state["labels"], tensors, self._system.draws.device)
