"""The paper's mode as one object, with the interface of `Autoencoder`."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from neurolcs.neural import covering
from neurolcs.neural.draws import Draws
from neurolcs.neural.embedding import Embedding
from neurolcs.neural.gradient import descend
from neurolcs.neural.learner import TOTALS
from neurolcs.neural.network import Network
from neurolcs.neural.niche_code import BLOCKS, NicheCode
from neurolcs.neural.niches import Niches, Pairs
from neurolcs.neural.paper import PaperRuns, random_rules
from neurolcs.neural.population import prefixed, section
from neurolcs.neural.rows import Rows
from neurolcs.neural.rules import Rules
from neurolcs.neural.settings import Settings
from neurolcs.neural.sigmoid import Layout, SigmoidRules
from neurolcs.resources import require_memory

ROUND_STEPS = 2000
_PASSES, _MOST_STEPS = 50, 500_000  # of a fit, by default


class PaperAutoencoder:
    """Evolved sigmoid rules, and a `frame`: a running PCA that takes no part in learning.

    The paper gives no common coordinates, so a row's embedding is its reconstruction in `frame`.
    """

    n_general = 0
    is_validating = False

    def __init__(self, rules: SigmoidRules, frame: Rules, settings: Settings, draws: Draws) -> None:
        self.rules, self.frame, self.settings, self.draws = rules, frame, settings, draws
        self.layout = Layout(frame.centre.shape[1], settings.n_components)
        self.embedding = Embedding.pca(frame)
        self.steps, self.n_outputs = 0, self.layout.n_inputs
        self.is_fitting = False
        self._totals = torch.zeros(len(TOTALS), dtype=torch.float64, device=draws.device)

    @staticmethod
    def check_memory(n_rows: int, n_inputs: int, settings: Settings, device: torch.device) -> None:
        count, n_genes = settings.n_rules or 1000, Layout(n_inputs, settings.n_components).n_genes
        what = f"evolving {count:,} rules of {n_genes:,} weights"
        size = 4 * count * (3 * n_genes + 500) + 2**27
        require_memory(size, what, "lower n_rules or n_components", device)

    @classmethod
    def begin(
        cls, rows: Rows, settings: Settings, draws: Draws, *, stream: bool
    ) -> "PaperAutoencoder":
        layout, count = (
            Layout(rows.table.n_columns, settings.n_components),
            settings.n_rules or 1000,
        )
        first = rows.take(torch.arange(min(len(rows), 1024), device=draws.device))
        n_axes = min(settings.n_components, layout.n_inputs)
        frame = covering.cover_all(first, n_axes, Draws(draws.seed, draws.device))
        model = cls(random_rules(layout, count, settings, draws), frame, settings, draws)
        model.is_fitting = not stream
        return model

    def fit(self, rows: Rows) -> Iterator[float]:
        """Step on rows drawn at random, yielding the share done after each round."""
        total = self.settings.max_steps or min(_PASSES * len(rows), _MOST_STEPS)
        sampler = Draws(self.draws.seed, self.draws.device)
        while self.steps < total:
            sampler.restart(self.steps)
            index = sampler.integers(len(rows), min(ROUND_STEPS, total - self.steps))
            step_together([self], rows.take(index)[None])
            yield self.steps / total
        self.is_fitting = False

    def learn(self, rows: Rows) -> Iterator[None]:
        """One step for each row, in order, yielding after each round."""
        for index in torch.arange(len(rows), device=self.draws.device).split(ROUND_STEPS):
            step_together([self], rows.take(index)[None])
            yield

    def configure(self, settings: Settings) -> None:
        self.settings = settings

    def typicality(self, x: Tensor) -> Tensor:
        return -self.best(x).error[:, 0].log()

    def complete(self, x: Tensor) -> Tensor:
        return x

    def match(self, x: Tensor) -> Tensor:
        genes, layout = self.rules.genes.to(x.dtype), self.layout
        return layout.sums(genes, layout.hidden(genes, x), slice(-1, None))[:, 0].T > 0

    def best(self, x: Tensor, k: int = 1) -> Niches:
        genes = self.rules.genes.to(x.dtype)
        return Niches.by_blocks(lambda b: self.layout.rank(genes, b, k), x, self._block_rows())

    def decode(self, rule: Tensor, code: Tensor) -> Tensor:
        genes = self.rules.genes[rule].to(code.dtype)
        return self.layout.sums(genes, code[..., None])[:, :-1, 0].sigmoid()

    def embed(self, x: Tensor) -> Tensor:
        best = self.best(x)
        outputs = self.decode(best.rule[:, 0], best.code[:, 0])
        return self.embedding.embed(Network(self.frame, x.dtype), outputs)

    def invert(self, z: Tensor) -> Tensor:
        return self.embedding.invert(Network(self.frame, z.dtype), z)

    def niche_code(self, x: Tensor) -> NicheCode:
        return NicheCode.from_niches(self.best(x, BLOCKS + 1))

    def code_units(self) -> Tensor:
        return torch.ones_like(self.rules.error)

    def describe(self) -> dict[str, Tensor]:
        widths = torch.full_like(self.rules.timestamp, self.layout.n_hidden)
        return self.rules.statistics() | {"n_hidden": widths}

    def read_totals(self) -> dict[str, float]:
        totals, self._totals = self._totals, torch.zeros_like(self._totals)
        return dict(zip(TOTALS, totals.tolist(), strict=True))

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        tensors = prefixed(rules=self.rules, frame=self.frame, embedding=self.embedding)
        state = {"steps": self.steps, "is_fitting": self.is_fitting}
        return state, tensors | {"generator": self.draws.generator.get_state()}

    @classmethod
    def restore(
        cls, state: dict[str, Any], tensors: dict[str, Tensor], settings: Settings, draws: Draws
    ) -> "PaperAutoencoder":
        rules = SigmoidRules(**section(tensors, "rules", draws.device))
        model = cls(rules, Rules(**section(tensors, "frame", draws.device)), settings, draws)
        model.embedding = Embedding(**section(tensors, "embedding", draws.device))
        model.steps, model.is_fitting = state["steps"], state["is_fitting"]
        draws.restart(model.steps)  # a generator's state only suits its own kind of device
        if tensors["generator"].shape == draws.generator.get_state().shape:
            draws.generator.set_state(tensors["generator"])
        return model

    def _block_rows(self) -> int:
        return max(8, 2**21 // (len(self.rules) * self.layout.n_inputs))

    def _move_frame(self, x: Tensor) -> None:
        frame, before = self.frame, self.frame.to(x.device)
        for block in x.split(256):
            ones = torch.ones_like(block[:, :1])
            code = (block - frame.centre) @ frame.axes[0].T
            descend(frame, Pairs(0 * ones.long(), 1), block, code[:, None], ones)
        self.embedding = self.embedding.follow(before, frame)


def step_together(models: list[PaperAutoencoder], x: Tensor) -> None:
    """Step models with equal settings and step counts, each on its own rows of `x`, (R, T, I)."""
    first = models[0]
    rules = first.rules if len(models) == 1 else SigmoidRules.join([m.rules for m in models])
    runs = PaperRuns(rules, first.layout, first.settings, [m.draws for m in models], first.steps)
    runs.learn(x)
    places = torch.arange(len(rules), device=x.device).view(len(models), -1)
    for model, own, rows, totals in zip(models, places, x, runs.totals, strict=True):
        model.rules = rules if len(models) == 1 else rules.take(own)
        model.steps = runs.now
        model._totals += totals
        model._move_frame(rows)
