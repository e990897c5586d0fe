"""The default mode's `Reducer`: autoencoding rules, and the embedding that they share."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from operator import is_not
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from neurolcs.neural.bodies.decoder import AUTOENCODERS, Decoder, Decoding
from neurolcs.neural.conditions.network import LOCALITY_IN_GUESSES, Network
from neurolcs.neural.conditions.region import Region, Regions
from neurolcs.neural.conditions.shortlists import Shortlists
from neurolcs.neural.devices import sizing
from neurolcs.neural.embedding.encoder import RegionEncoder
from neurolcs.neural.embedding.layout import Embedding, LayoutName
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.learner import Learner
from neurolcs.neural.engine.niches import Niches
from neurolcs.neural.engine.observer import Observer
from neurolcs.neural.engine.population import Rules
from neurolcs.neural.engine.schedule import Schedule, Stage
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.engine.system import Engine
from neurolcs.neural.inputs.basis import Basis
from neurolcs.neural.inputs.outputs import Outputs
from neurolcs.neural.inputs.rows import Rows, first_copies, row_hashes
from neurolcs.neural.protocols import NicheModels
from neurolcs.storage import from_saved, to_saved

_WATCHED_ROWS = 256  # drift is judged on about this many recent rows
_DRIFTED, _ADAPTED = 1.4, 1.25  # the aligned rules' error over its first value, and over the live
_RECALLED = 2048  # rows that are drawn from the rules, to stand for those of a stream so far
_GROWTH = 1.5  # of a young stream's rows between layouts: less is fresher, and slower


class Autoencoder(Engine[Region, Decoder]):
    """While a stream goes on, the embedding keeps a copy of the rules that it was aligned on.

    So its coordinates do not move at all until the data does. Only then is it carried over to
    the live rules. A stream that began with few rows keeps them, and is laid out afresh as they
    grow, until they make a full sample.
    """

    kind = AUTOENCODERS
    automatic: ClassVar[Mapping[str, Any]] = {"mutation_rate": 0.7, "fitness_exponent": 1.0}
    takes_gaps: ClassVar[bool] = True

    def __init__(self, learner: Learner[Region, Decoder], stage: Stage | None) -> None:
        super().__init__(learner, stage)
        self.embedding = Embedding.pca(learner.rules.condition)  # until the rules are aligned
        #: that copy, once the live rules have moved on
        self.aligned: Regions | None = None
        self.shortlists: Shortlists | None = None  #: of that copy, or else of the live rules
        self.recent = [0.0, 0.0]  #: the running error of the aligned rules and of the live
        #: A young stream's rows, and how many the layout was made from.
        self.kept: list[Tensor] | None = None
        self.n_laid_out = 0
        #: Whether the niche code whitens the general rule's block, and may shrink the others.
        #: It is False for a model saved before format 4, whose codes must not change.
        self.leans_on_pca = True

    @classmethod
    def begin(cls, rows: Rows, settings: Settings, draws: Draws, *, stream: bool) -> Self:
        system = super().begin(rows, settings, draws, stream=stream)
        is_exact = settings.n_components >= rows.n_columns  # with linear outputs
        if not (is_exact or rows.scaling.is_projected):
            system.rules.body.outputs = Outputs.of(rows.scaling, rows.device)
        return system

    def configure(self, settings: Settings) -> None:
        """A stream may leave the basis, so it is multiplied out. No answer changes by that."""
        super().configure(settings)
        if not self.rules.basis.is_none:
            self._open()

    def fit(self, rows: Rows, observer: Observer) -> Iterator[float]:
        if self.rules.condition.has_gates:
            self._open()
        return super().fit(rows, observer)

    @property
    def layout(self) -> LayoutName:
        return self.embedding.name

    @property
    def encoder(self) -> RegionEncoder:
        """It is kept with the matchers, and for as long as its parts are."""
        kept, parts = self._matchers.get("encoder"), (self.aligned, self.shortlists, self.embedding)
        if kept is None or any(map(is_not, parts, (kept.aligned, kept.shortlists, kept.embedding))):
            rules, rest = self.rules.without_bodies(), (self.settings, self.leans_on_pca)
            kept = self._matchers["encoder"] = RegionEncoder(rules, *parts, *rest)
        return kept

    def matcher(self, dtype: torch.dtype, aligned: Regions | None = None) -> Network:
        return self.encoder.network(dtype, aligned)

    def complete(self, x: Tensor) -> Tensor:
        return self.matcher(x.dtype).complete_where_needed(x)

    def best(self, x: Tensor) -> Niches:
        return self._decoding(x.dtype).best(x)

    def decode(self, rule: Tensor, code: Tensor) -> Tensor:
        code = code[:, None, : self.matcher(code.dtype).n_hidden]
        return self._decoding(code.dtype).outputs(rule[:, None], code)[:, 0]

    def invert(self, z: Tensor) -> Tensor:
        return self.embedding.invert(self.matcher(z.dtype, self.aligned), z)

    def anomaly_distance(self, x: Tensor) -> Tensor:
        """The least cost among the specialised rules, since the general one spans empty space too.

        A gap is filled to fit, so it adds its share of an ordinary row's cost. A row with no values
        is as far off as a random one.
        """
        region, gaps, alone = self.rules.condition, x.isnan(), len(self.rules) == 1
        cost = (
            self.matcher(x.dtype).rank(self.complete(x), 1, LOCALITY_IN_GUESSES, general=alone).cost
        )
        along = LOCALITY_IN_GUESSES * region.spread.sum(1).median()
        cost = cost[:, 0] + gaps.to(x.dtype).mean(1) * (self.learner.context.held_out_error + along)
        is_empty = (gaps | (x == 0)).all(1) & gaps.any(1)  # a constant column is 0, even in a gap
        return cost + is_empty * 2 * region.variance(self.rules)

    def niche_models(self, lift: Callable[[Tensor], Tensor]) -> NicheModels:
        region = self.matcher(torch.float32).planes
        variance = self.rules.error[:, None] / (centre := lift(region.centre)).shape[1]
        for spread, axis in zip(region.spread.T, region.axes.unbind(1), strict=True):
            variance = variance + spread[:, None] * lift(axis).square()
        return NicheModels(centre, variance, region.spread[:, 0].sqrt())

    def realigned(self, rows: Rows) -> Self:
        twin, rows = copy.copy(self), rows.distinct()
        sample = twin._shuffle(rows)[1]
        twin._align(twin.complete(rows.take(sample)), rows, Observer())
        twin.kept = None
        return twin

    def with_more_inputs(self, count: int) -> tuple[Self, Tensor]:
        twin, error = copy.deepcopy(self), self.rules.error
        twin._open()
        twin.rules.basis = Basis(torch.eye(self.n_outputs, count).to(error))
        twin._open()
        twin.rules.body.outputs, twin.kept = Outputs.linear(twin.rules.condition.centre), None
        twin.draws.restart(6, self.steps)
        return twin, twin.matcher(error.dtype).draw_rows(min(self.steps, _RECALLED), twin.draws)

    def expect_more(self) -> None:
        self.kept = []

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        state, tensors = super().export()
        tensors |= to_saved(self.aligned, "aligned") if self.aligned else {}
        tensors |= to_saved(self.shortlists, "shortlists") if self.shortlists else {}
        tensors |= {"kept": torch.cat(self.kept)} if self.kept else {}
        state |= {"recent": self.recent, "layout": self.layout, "n_laid_out": self.n_laid_out}
        state |= {"leans_on_pca": self.leans_on_pca}
        return state, tensors | to_saved(self.embedding, "embedding")

    @classmethod
    def restore(
        cls, state: dict[str, Any], tensors: dict[str, Tensor], settings: Settings, draws: Draws
    ) -> Self:
        tensors = {name: tensor.to(draws.device) for name, tensor in tensors.items()}
        system = super().restore(state, tensors, settings, draws)
        system.embedding = from_saved(Embedding, tensors, "embedding", name=state["layout"])
        if "aligned.error" in tensors:
            system.aligned = Rules.restore_conditions(Region, tensors, "aligned")
        if "shortlists.rules" in tensors:
            system.shortlists = from_saved(Shortlists, tensors, "shortlists")
        system.recent = list(state["recent"])
        system.kept = [tensors["kept"]] if "kept" in tensors else None
        system.n_laid_out, system.leans_on_pca = state["n_laid_out"], state["leans_on_pca"]
        return system

    def _decoding(self, dtype: torch.dtype) -> Decoding:
        """It is kept with the matchers, until the rules learn."""
        key, network = ("decoding", dtype), self.matcher(dtype)
        if key not in self._matchers or self._matchers[key].network is not network:
            self._matchers[key] = Decoding(self.rules.body, network)
        return self._matchers[key]

    def _open(self) -> None:
        """Multiply the basis out of the live rules, and take away any gates."""
        rules, basis = self.rules, self.rules.basis
        if self.shortlists is not None and self.aligned is None:
            self.shortlists = self.shortlists.lifted(basis)
        condition, body = rules.condition.lifted(basis), rules.body.lifted(basis)
        self.learner.rules = replace(
            rules, basis=Basis.none(basis.axes), condition=condition, body=body
        )
        self._matchers.clear()

    def _finish(self, schedule: Schedule, observer: Observer) -> Tensor:
        x = super()._finish(schedule, observer)
        self._align(x, schedule.rows, observer)
        self._keep(x)
        return x

    def _align(self, x: Tensor, rows: Rows, observer: Observer) -> None:
        self.aligned = self.shortlists = None
        self._matchers = {}
        self.shortlists = Shortlists.find(self.matcher(x.dtype), x)
        if rows.wants_layout:
            network, owners = self.matcher(x.dtype), rows.scaling.owners.to(x.device)
            self.embedding = Embedding.fit(network, x, owners, self.draws, observer, rows.team)
        else:
            self.embedding = Embedding.pca(self.rules.condition)
        self.n_laid_out = len(x)

    def _pass(self, rows: Rows, order: Tensor, pool: Tensor) -> None:
        if self.rules.condition.has_gates:
            self._open()
        self.shortlists = self.shortlists if self.aligned else None  # the live rules move on
        super()._pass(rows, order, pool)

    def _keep(self, x: Tensor) -> None:
        if self.kept is not None:
            self.kept.append(x)

    def _continue(self, rows: Rows, order: Tensor, sample: Tensor) -> None:
        self._follow_bounds(rows)
        self._keep(x := self._pool(rows, sample))
        count = sum(map(len, self.kept or ()))
        full = sizing.sample_size(rows.n_columns, self.settings.n_components)
        if self.kept and count >= min(_GROWTH * self.n_laid_out, full):
            self._pass(rows, order, x)
            self._lay_out_again(torch.cat(self.kept), rows)
            self.kept, self.n_laid_out = self.kept if count < full else None, count
        else:
            self._follow(rows, order, x)

    def _follow_bounds(self, rows: Rows) -> None:
        """Drop the bounds of the outputs that the stream's rows have crossed."""
        outputs = self.rules.body.outputs
        if not rows.scaling.is_projected:
            low, high = Outputs.of(rows.scaling, rows.device).bounds
            bounds = torch.stack([low.minimum(outputs.bounds[0]), high.maximum(outputs.bounds[1])])
            self.rules.body.outputs = replace(outputs, bounds=bounds)

    def _lay_out_again(self, kept: Tensor, rows: Rows) -> None:
        """Align on a young stream's `kept` rows, and allow as many rules as their fit would."""
        first, order = first_copies(row_hashes(kept)), self.draws.permutation(len(kept))
        if first is not None:
            order = order[torch.from_numpy(first).to(order.device)[order] == order]
        x = kept[order]
        if self.settings.n_rules is None:
            expected = int(_GROWTH * len(x)), x.shape[1], self.settings, x.device
            self.capacity = max(self.capacity, self.rules.body.count_rules(*expected))
        self.learner.settle(x, None)
        self._matchers.clear()
        self._align(x, rows, Observer())
        self.recent = [0.0, 0.0]

    def _follow(self, rows: Rows, order: Tensor, x: Tensor) -> None:
        """Learn from a stream's call, moving the embedding only if the data has drifted."""
        if self.embedding.is_linear:
            before = self.rules.condition.take(0 * order[:1])
            self._pass(rows, order, x)
            self.embedding = self.embedding.follow(before, self.rules.condition)
            return
        if self.aligned is None:
            self.aligned = self.rules.without_bodies().to(x.device)
            self._matchers.clear()
        usual = float(self.learner.context.held_out_error)
        for place, rules in enumerate((self.aligned, None)):
            error = self.matcher(x.dtype, rules).rank(x[:_WATCHED_ROWS], 1).error
            seen = float(error.clamp_max(20 * usual).mean())  # an outlier is no drift
            self.recent[place] += (seen - self.recent[place]) * len(error) / _WATCHED_ROWS
        self._pass(rows, order, x)
        if self.recent[0] > max(_DRIFTED * usual, _ADAPTED * self.recent[1]):
            self._carry_over(self.matcher(x.dtype, self.aligned), x, usual)

    def _carry_over(self, old: Network, x: Tensor, usual: float) -> None:
        """Align the live rules so that rows the `old` ones knew keep their places."""
        live = self.matcher(x.dtype)
        count = min(4 * live.n_rules, 2048)
        x = torch.cat([x, old.draw_rows(count, self.draws), live.draw_rows(count, self.draws)])
        known = (_DRIFTED * usual / old.rank(x, 1).error).clamp(0.2, 1.0) ** 4
        places = self.embedding.embed(old, x)
        self.embedding = self.embedding.follow(old.region, live.region)
        self.embedding.refine(live, x, places, known, self.draws)
        self.aligned, self.shortlists, self.recent[0] = None, None, self.recent[1]
