"""The part of the default mode's autoencoders that `transform` runs."""

from dataclasses import dataclass

import torch
from torch import Tensor

from neurolcs.caching import FieldsOnly, derived
from neurolcs.neural.conditions.network import Network
from neurolcs.neural.conditions.region import Regions
from neurolcs.neural.conditions.shortlists import Shortlisted, Shortlists
from neurolcs.neural.embedding.layout import Embedding
from neurolcs.neural.embedding.niche_code import NicheCode
from neurolcs.neural.engine.niches import GENERAL, TINY
from neurolcs.neural.engine.settings import Settings

# The specialised rules' share of a row in the niche code, unless they are clearly structure.
# A regularised model then starts from PCA, and needs more evidence to use them.
_UNPROVEN_SHARE = 1 / 64
_FAINTEST = 1e-9  # of the variance: an axis with less holds only rounding


@dataclass(frozen=True)
class RegionEncoder(FieldsOnly):
    """It is stale once the rules learn."""

    rules: Regions  #: without their bodies
    aligned: Regions | None  #: those that `embedding` belongs to, if they are others
    shortlists: Shortlists | None  #: of the same rules as `embedding`
    embedding: Embedding
    settings: Settings
    leans_on_pca: bool

    def complete(self, x: Tensor) -> Tensor:
        return self.network(x.dtype, None).complete_where_needed(x)

    def embed(self, x: Tensor, *, gaps: bool = True) -> Tensor:
        network = self.network(x.dtype, self.aligned)
        return self.embedding.embed(network, network.complete_where_needed(x) if gaps else x)

    def niche_code(self, x: Tensor, *, is_clear: bool) -> NicheCode:
        code = NicheCode.of(self.network(x.dtype, None), x)
        if self.leans_on_pca and not is_clear:
            code.share = torch.cat([_UNPROVEN_SHARE * code.share[:, :-1], code.share[:, -1:]], 1)
        return code

    def code_units(self) -> Tensor:
        """A niche's radius. The general rule's axes are whitened, so that a regularised model reads
        the faint ones too, as it would from standardised PCA."""
        region = self.rules.condition
        units = region.radius(self.rules)[:, None].repeat(1, region.spread.shape[1])
        if self.leans_on_pca:
            spread = region.spread[GENERAL]
            units[GENERAL] = (spread + _FAINTEST * spread.sum() + TINY).sqrt()
        return units

    def network(self, dtype: torch.dtype, aligned: Regions | None) -> Network:
        """That of the live rules, or of their `aligned` copy."""
        key, rules = (dtype, aligned is None), aligned or self.rules
        if key not in self._networks:
            network = Network(rules, dtype, priced=self.settings.target_error is not None)
            if self.shortlists is not None and aligned is self.aligned:
                network = Shortlisted(network, self.shortlists)
            self._networks[key] = network
        return self._networks[key]

    @derived
    def _networks(self) -> dict[object, Network]:
        return {}
