"""The default mode as one object: a learner, its embedding, and what can be asked of them."""

from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.neural import missing, ranks
from neurolcs.neural.alignment import Goals, class_indices
from neurolcs.neural.core import Core
from neurolcs.neural.draws import Draws
from neurolcs.neural.embedding import Embedding
from neurolcs.neural.gates import imagine
from neurolcs.neural.learner import Learner
from neurolcs.neural.network import Network
from neurolcs.neural.niche_code import NicheCode
from neurolcs.neural.niches import Niches
from neurolcs.neural.population import prefixed, section
from neurolcs.neural.rows import Rows
from neurolcs.neural.rules import Rules
from neurolcs.neural.schedule import Schedule, Stage
from neurolcs.neural.settings import Settings

_ODDNESS = 0.3  # of distance along a rule's axes, beside distance from them
_WATCHED_ROWS = 256  # drift is judged on about this many recent rows
_DRIFTED, _ADAPTED = 1.4, 1.25  # the aligned rules' error over its first value, and over the live


class Autoencoder(Core):
    """While a stream goes on, the embedding keeps a copy of the rules that it was aligned on.

    So its coordinates do not move at all until the data does. Only then is it carried over to
    the live rules.
    """

    def __init__(self, learner: Learner, stage: Stage | None) -> None:
        super().__init__(learner, stage)
        self.embedding = Embedding.pca(learner.rules)  # until the rules are aligned
        self.aligned: Rules | None = None  #: that copy, once the live rules have moved on
        self.recent = [0.0, 0.0]  #: the running error of the aligned rules and of the live

    def best(self, x: Tensor) -> Niches:
        return missing.best_rules(self.network(x.dtype), x)

    def decode(self, rule: Tensor, code: Tensor) -> Tensor:
        network = self.network(code.dtype)
        return network.decode(rule[:, None], code[:, None, : network.n_hidden])

    def embed(self, x: Tensor) -> Tensor:
        network = self.network(x.dtype, self.aligned)
        return self.embedding.embed(network, missing.complete_where_needed(network, x))

    def invert(self, z: Tensor) -> Tensor:
        return self.embedding.invert(self.network(z.dtype, self.aligned), z)

    def niche_code(self, x: Tensor) -> NicheCode:
        return NicheCode.of(self.network(x.dtype), self.complete(x))

    def code_units(self) -> Tensor:
        """(N,): the length that counts as 1 in each rule's block of the niche code."""
        return self.rules.radius()

    def typicality(self, x: Tensor) -> Tensor:
        """Minus the log of the least cost: a rule's plane runs on past its rows, so distance
        along it counts too."""
        return -self.network(x.dtype).rank(self.complete(x), 1, _ODDNESS).cost[:, 0].log()

    def realign(self, rows: Rows) -> None:
        sample = self._shuffle(rows)[1]
        self._align(self.complete(rows.take(sample)), rows.targets_at(sample))

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        state, tensors = super().export()
        tensors |= prefixed(aligned=self.aligned) if self.aligned else {}
        return state | {"recent": self.recent}, tensors | prefixed(embedding=self.embedding)

    @classmethod
    def restore(
        cls, state: dict[str, Any], tensors: dict[str, Tensor], settings: Settings, draws: Draws
    ) -> Self:
        core = super().restore(state, tensors, settings, draws)
        core.embedding = Embedding(**section(tensors, "embedding", draws.device))
        aligned = section(tensors, "aligned", draws.device)
        core.aligned, core.recent = Rules(**aligned) if aligned else None, state["recent"]
        return core

    def _finish(self, schedule: Schedule) -> Tensor:
        x = super()._finish(schedule)
        self._align(x, schedule.rows.targets_at(schedule.sample))
        return x

    def _align(self, x: Tensor, labels: Tensor | None) -> None:
        self.embedding = Embedding.fit(self.network(x.dtype), x, class_indices(labels), self.draws)
        self.aligned = None
        if self.settings.distributed:  # on CUDA, aligning sums in no fixed order
            ranks.adopt_first(*vars(self.embedding).values())

    def _continue(self, rows: Rows, order: Tensor, sample: Tensor) -> None:
        x = self._pool(rows, sample)
        if self.embedding.is_linear:
            before = self.rules.take(0 * order[:1])
            self._pass(rows, order, x)
            self.embedding = self.embedding.follow(before, self.rules)
            return
        if self.aligned is None:
            self.aligned = self.rules.to(x.device)
            self._networks.clear()
        usual = float(self.learner.held_out_error)
        for place, rules in enumerate((self.aligned, None)):
            error = self.network(x.dtype, rules).rank(x[:_WATCHED_ROWS], 1).error
            seen = float(error.clamp_max(20 * usual).mean())  # an outlier is no drift
            self.recent[place] += (seen - self.recent[place]) * len(error) / _WATCHED_ROWS
        self._pass(rows, order, x)
        if self.recent[0] > max(_DRIFTED * usual, _ADAPTED * self.recent[1]):
            labels = rows.targets_at(sample)
            self._carry_over(self.network(x.dtype, self.aligned), x, labels, usual)

    def _carry_over(self, old: Network, x: Tensor, labels: Tensor | None, usual: float) -> None:
        """Align the live rules so that rows the `old` ones knew keep their places."""
        live = self.network(x.dtype)
        imagined = [
            imagine(network, min(4 * live.n_rules, 2048), self.draws) for network in (old, live)
        ]
        x = torch.cat([x, *imagined])
        known = (_DRIFTED * usual / old.rank(x, 1).error).clamp(0.2, 1.0) ** 4
        labels = None if labels is None else pad(labels, (0, len(x) - len(labels)), value=torch.nan)
        goals = Goals(labels=class_indices(labels), places=self.embedding.embed(old, x), hold=known)
        self.embedding = self.embedding.follow(old.rules, self.rules)
        self.embedding.refine(live, x, goals, self.draws)
        self.aligned, self.recent[0] = None, self.recent[1]
