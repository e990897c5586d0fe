"""The part of the paper's autoencoders that `transform` runs."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from neurolcs.neural.conditions.network import Network
from neurolcs.neural.conditions.region import Regions
from neurolcs.neural.embedding.layout import Embedding
from neurolcs.neural.embedding.niche_code import BLOCKS, NicheCode
from neurolcs.neural.engine.niches import Niches
from neurolcs.neural.paper.sigmoid import Genome

_OUTPUTS_AT_ONCE = 2**21


@dataclass(frozen=True)
class SigmoidEncoder:
    weight_names: ClassVar[tuple[str, ...]] = ("genes",)

    genes: Tensor  #: (N, G)
    genome: Genome
    frame: Regions  #: one rule, which follows the PCA of the inputs
    embedding: Embedding

    def complete(self, x: Tensor) -> Tensor:
        return x

    def best(self, x: Tensor, k: int = 1) -> Niches:
        """Gradients flow through the chosen rules' codes, and not through the choice."""
        genes, rank = self.genes.to(x.dtype), self.genome.rank
        size = max(8, _OUTPUTS_AT_ONCE // (len(genes) * self.genome.n_inputs))
        niches = Niches.by_blocks(lambda block: rank(genes.detach(), block, k), x.detach(), size)
        if genes.requires_grad or x.requires_grad:
            codes = [self.genome.hidden(genes[rule], x[:, None]) for rule in niches.rule.unbind(1)]
            niches.code = torch.cat(codes, 2).mT
        return niches

    def decode(self, rule: Tensor, code: Tensor) -> Tensor:
        sums = self.genome.sums(self.genes[rule].to(code.dtype), code[..., None])
        return sums[:, :-1, 0].sigmoid()

    def embed(self, x: Tensor, *, gaps: bool = True) -> Tensor:
        best = self.best(x)
        outputs = self.decode(best.rule[:, 0], best.code[:, 0])
        return self.embedding.embed(Network(self.frame, x.dtype), outputs)

    def niche_code(self, x: Tensor, *, is_clear: bool) -> NicheCode:
        return NicheCode.from_niches(self.best(x, BLOCKS + 1))

    def code_units(self) -> Tensor:
        return torch.ones_like(self.genes[:, :1])
