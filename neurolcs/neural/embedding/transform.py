"""What `transform` does to a block of rows, for the estimator and for its module alike."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from neurolcs.neural.embedding.detectors import Detectors
from neurolcs.neural.embedding.niche_code import NicheCode
from neurolcs.neural.embedding.wide_layout import WideLayout
from neurolcs.neural.inputs.columns import Scaling
from neurolcs.neural.inputs.sparse import SHORTEST, Values
from neurolcs.neural.protocols import Encoder
from neurolcs.neural.supervised.label_layout import LabelLayout

_LENGTH = 0.2  # of the log of a sparse row's length, beside its direction: about one axis's worth
_GAIN = 4.0  # of the niche code: it suits the default regularisation of scikit-learn's models


@dataclass(frozen=True)
class Transform:
    """Its methods take numeric forms, (B, I), which they leave as they are, and evaluate rules in
    `dtype`. The first of `labels`, `wide` and `encoder` that it has gives the embedding."""

    scaling: Scaling
    encoder: Encoder
    n_components: int
    device: torch.device
    detectors: Detectors | None = None
    wide: WideLayout | None = None
    labels: LabelLayout | None = None
    is_clear: bool = False  #: whether a layout has shown the niches to be real structure
    gaps: bool = True  #: False skips the filling of gaps

    def points(self, values: Values, dtype: torch.dtype) -> Tensor:
        """(B, H). A table of I columns needs no more than I, and the others are zero."""
        if self.labels is not None and self.labels.maps is not None:
            columns = self.labels.columns(values, dtype)
            z = self.labels.maps.embed(columns, self.inputs(values, dtype))
        elif self.wide is not None:
            z = self.wide.embed(self.features(values, dtype))
        else:
            z = self.encoder.embed(self.scaling.inputs(values, self.device, dtype), gaps=self.gaps)
        return pad(z.to(dtype), (0, self.n_components - z.shape[1]))

    def niches(self, values: Values, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """(B, K) twice: the columns that each row fills in a table's niche code, and their values.

        They are (code, 1) times the root of its share, for each rule that shares the row.
        """
        found = self.encoder.niche_code(self.inputs(values, dtype), is_clear=self.is_clear)
        code = found.code / self.encoder.code_units()[found.rule]
        code = pad(code, (0, self.n_components - code.shape[2]))
        root = torch.where(found.share > 0, found.share.clamp_min(1e-30).sqrt(), 0.0)
        blocks = NicheCode(found.rule, code, _GAIN * root)
        return blocks.columns(), blocks.values()

    def dense_niches(self, values: Values, dtype: torch.dtype) -> Tensor:
        """The niche code with all its columns."""
        if self.detectors is not None:
            return self.features(values, dtype)
        columns, cells = self.niches(values, dtype)
        zeros = cells.new_zeros(cells.shape[0], self.n_niche_columns)
        return zeros.scatter_add(1, columns, cells)

    @property
    def n_niche_columns(self) -> int:
        """Of a table's niche code."""
        return len(self.encoder.code_units()) * (self.n_components + 1)

    def features(self, values: Values, dtype: torch.dtype) -> Tensor:
        """What a wide layout is a map from."""
        if self.detectors is not None:
            assert isinstance(values, Tensor)
            return self.detectors.code(self.scaling.cleaned(values))
        return self.features_of_inputs(self.inputs(values, dtype))

    def features_of_inputs(self, x: Tensor) -> Tensor:
        """A text's length says little of its topic, so it is taken out into one feature."""
        if self.scaling.mode != "sparse":
            return x
        length = (x.square().sum(1, keepdim=True) + 1).log() / 2
        return torch.cat([_LENGTH * length, normalize(x, eps=SHORTEST)], 1)

    def inputs(self, values: Values, dtype: torch.dtype) -> Tensor:
        """(B, D) on the device: what the autoencoders see, with no gaps."""
        x = self.scaling.inputs(values, self.device, dtype)
        return self.encoder.complete(x) if self.gaps else x
