"""The default mode as one object: a learner, its embedding, and what can be asked of them."""

from typing import Any, Self

from torch import Tensor

from neurolcs.neural import missing
from neurolcs.neural.alignment import Goals
from neurolcs.neural.core import Core
from neurolcs.neural.draws import Draws
from neurolcs.neural.embedding import Embedding
from neurolcs.neural.learner import Learner
from neurolcs.neural.niche_code import NicheCode
from neurolcs.neural.niches import Niches
from neurolcs.neural.population import prefixed, section
from neurolcs.neural.rows import Rows
from neurolcs.neural.schedule import Schedule, Stage
from neurolcs.neural.settings import Settings

HOLD = 1.0


class Autoencoder(Core):
    def __init__(self, learner: Learner, stage: Stage | None) -> None:
        super().__init__(learner, stage)
        self.embedding = Embedding.pca(learner.rules)  # until the rules are aligned

    def best(self, x: Tensor) -> Niches:
        return missing.best_rules(self.network(x.dtype), x)

    def decode(self, rule: Tensor, code: Tensor) -> Tensor:
        network = self.network(code.dtype)
        return network.decode(rule[:, None], code[:, None, : network.n_hidden])

    def embed(self, x: Tensor) -> Tensor:
        return self.embedding.embed(self.network(x.dtype), self.complete(x))

    def invert(self, z: Tensor) -> Tensor:
        return self.embedding.invert(self.network(z.dtype), z)

    def niche_code(self, x: Tensor) -> NicheCode:
        return NicheCode.of(self.network(x.dtype), self.complete(x))

    def code_units(self) -> Tensor:
        """(N,): the length that counts as 1 in each rule's block of the niche code."""
        return self.rules.radius()

    def typicality(self, x: Tensor) -> Tensor:
        return -self.best(x).error[:, 0].log()

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        state, tensors = super().export()
        return state, tensors | prefixed(embedding=self.embedding)

    @classmethod
    def restore(
        cls, state: dict[str, Any], tensors: dict[str, Tensor], settings: Settings, draws: Draws
    ) -> Self:
        core = super().restore(state, tensors, settings, draws)
        core.embedding = Embedding(**section(tensors, "embedding", draws.device))
        return core

    def _finish(self, schedule: Schedule) -> Tensor:
        x, targets = super()._finish(schedule), schedule.rows.targets
        labels = None if targets is None else targets[schedule.sample]
        self.embedding = Embedding.fit(self.network(x.dtype), x, labels, self.draws)
        return x

    def _continue(self, rows: Rows, order: Tensor, sample: Tensor) -> None:
        """Learn on, keeping the embedding's axes where they are."""
        x, before = self.complete(rows.take(sample)), self.rules.to(self.draws.device)
        goals = None if self.embedding.is_linear else self._steadiness(x)
        self._pass(rows, order, x)
        self.embedding = self.embedding.follow(before, self.rules, self.learner.origin)
        if goals is not None:
            goals.labels = None if rows.targets is None else rows.targets[sample]
            self.embedding.refine(self.network(x.dtype), x, goals, self.draws)

    def _steadiness(self, x: Tensor) -> Goals:
        """Hold rows where they are now: firmly if the rules know them, loosely if they are new."""
        best = self.best(x)
        usual = self.rules.error[best.rule] + self.rules.error.median()
        hold = (usual / best.error).clamp(0.1, 1.0) ** 2
        return Goals(places=self.embed(x), hold=HOLD * hold)
