"""The paper's mode as a `Reducer`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from neurolcs.neural.conditions import subspaces
from neurolcs.neural.conditions.network import Network
from neurolcs.neural.conditions.region import Region, Regions
from neurolcs.neural.embedding.layout import Embedding, LayoutName
from neurolcs.neural.engine.credit import COUNTS
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import Niches, Pairs
from neurolcs.neural.engine.observer import Observer
from neurolcs.neural.engine.population import Rules
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.inputs.basis import Basis
from neurolcs.neural.inputs.rows import Rows
from neurolcs.neural.paper.encoder import SigmoidEncoder
from neurolcs.neural.paper.runs import random_rules, take_steps
from neurolcs.neural.paper.sigmoid import Genome, SigmoidRules
from neurolcs.resources import require_memory
from neurolcs.storage import from_saved, to_saved

#: the published constants, less ε₀ = I / 2 and σ₀ = N / 2, which follow from the others
PUBLISHED: Mapping[str, Any] = {
    "n_components": 5,
    "n_rules": 1000,
    "ga_threshold": 25,
    "mutation_rate": 0.05,
    "mutation_size": 0.1,
    "fitness_exponent": 50,
    "learning_rate": 0.2,
}
ROUND_STEPS = 2000  # between entries in the log, and between calls of the callback
_PASSES, _MOST_STEPS = 50, 500_000  # of a fit, by default


class PaperAutoencoder:
    """Evolved sigmoid rules, and a `frame`: a running PCA that takes no part in learning.

    The paper gives no common coordinates, so a row's embedding is its reconstruction in `frame`.
    """

    automatic: ClassVar[Mapping[str, Any]] = {**PUBLISHED, "scale": "range"}
    lacks: ClassVar[tuple[str, ...]] = ("supervised", "target_error", "distributed")
    takes_gaps: ClassVar[bool] = False
    covers_first_rows: ClassVar[bool] = False
    suits_gpu: ClassVar[bool] = False
    n_general: ClassVar[int] = 0
    is_validating = False
    layout: LayoutName = "frame"
    held_out_error = None

    def __init__(
        self, rules: SigmoidRules, frame: Regions, settings: Settings, draws: Draws
    ) -> None:
        self.rules, self.frame, self.settings, self.draws = rules, frame, settings, draws
        self.genome = Genome(frame.condition.centre.shape[1], settings.n_components)
        self.embedding = Embedding.pca(frame.condition)
        self.steps, self.n_outputs = 0, self.genome.n_inputs
        self.is_fitting = False
        self._totals = torch.zeros(len(COUNTS), dtype=torch.float64, device=draws.device)

    @classmethod
    def check_memory(
        cls, n_rows: int, n_inputs: int, settings: Settings, device: torch.device
    ) -> None:
        count = settings.n_rules or PUBLISHED["n_rules"]
        n_genes = Genome(n_inputs, settings.n_components).n_genes
        what = f"evolving {count:,} rules of {n_genes:,} weights"
        size = 4 * count * (3 * n_genes + 500) + 2**27
        require_memory(size, what, "lower n_rules or n_components", device)

    @classmethod
    def begin(cls, rows: Rows, settings: Settings, draws: Draws, *, stream: bool) -> Self:
        genome = Genome(rows.n_columns, settings.n_components)
        count = settings.n_rules or PUBLISHED["n_rules"]
        first = rows.take(torch.arange(min(len(rows), 1024), device=draws.device))
        n_axes = min(settings.n_components, genome.n_inputs)
        plane, error = subspaces.pca(first, n_axes, Draws(draws.seed, draws.device))
        frame = Rules.untried(Region.around(plane), error, Basis.none(first))
        model = cls(random_rules(genome, count, settings, draws), frame, settings, draws)
        model.is_fitting = not stream
        return model

    def fit(self, rows: Rows, observer: Observer) -> Iterator[float]:
        """Step on rows drawn at random, yielding the share done after each round."""
        total = self.settings.max_steps or min(_PASSES * len(rows), _MOST_STEPS)
        sampler = Draws(self.draws.seed, self.draws.device)
        while self.steps < total:
            sampler.restart(self.steps)
            index = sampler.integers(len(rows), min(ROUND_STEPS, total - self.steps))
            step_together([self], [rows.take(index)])
            yield self.steps / total
        self.is_fitting = False

    def learn(self, rows: Rows) -> Iterator[None]:
        """One step for each row, in order, yielding after each round."""
        for index in torch.arange(len(rows), device=self.draws.device).split(ROUND_STEPS):
            step_together([self], [rows.take(index)])
            yield

    def configure(self, settings: Settings) -> None:
        self.settings = settings

    def held_out_rows(self, n_rows: int) -> Tensor:
        return torch.empty(0, dtype=torch.int64)

    def realigned(self, rows: Rows) -> Self:
        """The frame follows the rows by itself."""
        return self

    def with_more_inputs(self, count: int) -> tuple[Self, Tensor]:
        raise NotImplementedError("the paper's rules see a table's own columns, which are fixed")

    def niche_models(self, lift: Callable[[Tensor], Tensor]) -> None:
        return None

    def expect_more(self) -> None:
        """Its first rules are random."""

    def anomaly_distance(self, x: Tensor) -> Tensor:
        return self.best(x).error[:, 0]

    def complete(self, x: Tensor) -> Tensor:
        return x

    def match(self, x: Tensor) -> Tensor:
        genes, genome = self.rules.genes.to(x.dtype), self.genome
        return genome.sums(genes, genome.hidden(genes, x), slice(-1, None))[:, 0].T > 0

    @property
    def encoder(self) -> SigmoidEncoder:
        return SigmoidEncoder(self.rules.genes, self.genome, self.frame, self.embedding)

    def best(self, x: Tensor) -> Niches:
        return self.encoder.best(x)

    def decode(self, rule: Tensor, code: Tensor) -> Tensor:
        return self.encoder.decode(rule, code)

    def invert(self, z: Tensor) -> Tensor:
        return self.embedding.invert(Network(self.frame, z.dtype), z)

    def living(self) -> Tensor:
        return torch.arange(len(self.rules))

    def describe(self) -> dict[str, Tensor]:
        widths = torch.full_like(self.rules.timestamp, self.genome.n_hidden)
        return self.rules.statistics() | {"n_hidden": widths}

    def read_totals(self) -> dict[str, float]:
        totals, self._totals = self._totals, torch.zeros_like(self._totals)
        return dict(zip(COUNTS, totals.tolist(), strict=True))

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        tensors = to_saved(self.rules, "rules") | to_saved(self.frame, "frame")
        tensors |= to_saved(self.embedding, "embedding")
        state = {"steps": self.steps, "is_fitting": self.is_fitting}
        return state, tensors | {"generator": self.draws.generator.get_state()}

    @classmethod
    def restore(
        cls, state: dict[str, Any], tensors: dict[str, Tensor], settings: Settings, draws: Draws
    ) -> Self:
        placed = {name: tensor.to(draws.device) for name, tensor in tensors.items()}
        rules = from_saved(SigmoidRules, placed, "rules")
        model = cls(rules, Rules.restore_conditions(Region, placed, "frame"), settings, draws)
        model.embedding = from_saved(Embedding, placed, "embedding")
        model.steps, model.is_fitting = state["steps"], state["is_fitting"]
        draws.restart(model.steps)  # a generator's state only suits its own kind of device
        if tensors["generator"].shape == draws.generator.get_state().shape:
            draws.generator.set_state(tensors["generator"])
        return model

    def _evolve(self, x: Tensor) -> None:
        totals = take_steps(self.rules, x, self.steps, self.genome, self.settings, self.draws)
        self.steps += len(x)
        self._totals += totals.to(x.device)

    def _move_frame(self, x: Tensor) -> None:
        frame, region = self.frame, self.frame.condition
        before = region.to(x.device)
        for block in x.split(256):
            ones = torch.ones_like(block[:, :1])
            code, pairs = (block - region.centre) @ region.axes[0].T, Pairs(0 * ones.long(), 1)
            frame.experience = subspaces.descend(
                region.planes, frame.experience, pairs, block, code[:, None], ones
            )
        self.embedding = self.embedding.follow(before, region)


def step_together(models: Sequence[PaperAutoencoder], tables: Sequence[Tensor]) -> None:
    """Step each model on the rows of its own table, (T, I), on as many threads as torch has."""
    n_threads = min(len(models), torch.get_num_threads())
    with ThreadPoolExecutor(n_threads) as pool:  # the kernels release the GIL
        list((pool.map if n_threads > 1 else map)(PaperAutoencoder._evolve, models, tables))
    for model, x in zip(models, tables, strict=True):
        model._move_frame(x)  # not in the pool, where each thread would start torch's own threads
