"""A fitted predictor: up to three kinds of rule, whose scores add up by their shares."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from neurolcs.neural.conditions.ellipsoid import Ellipsoid
from neurolcs.neural.embedding.detectors import Detectors
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import TINY
from neurolcs.neural.engine.observer import Observer
from neurolcs.neural.engine.population import Rules
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.inputs.columns import Scaling
from neurolcs.neural.inputs.projection import SparseScaling, export_scaling, restore_scaling
from neurolcs.neural.inputs.sparse import Values
from neurolcs.neural.supervised import mixing
from neurolcs.neural.supervised.bins import Bins
from neurolcs.neural.supervised.evolution import Evolution
from neurolcs.neural.supervised.examples import Examples, Labelled
from neurolcs.neural.supervised.front_end import Block, FrontEnd, FrontEndPlan
from neurolcs.neural.supervised.linear import Linear, Sum
from neurolcs.neural.supervised.losses import Classes, Loss, loss_for
from neurolcs.neural.supervised.members import Member, Trained
from neurolcs.neural.supervised.regions import RegionRules, Ridge
from neurolcs.neural.supervised.rulebook import Rulebook
from neurolcs.storage import from_saved, saved_as, to_saved, under, with_prefix

_MARGIN = 0.25  # of a column's range, beyond which a value is strange
_FEWEST_ROWS = 4  # for the linear rule and the regions


class HeldOut(NamedTuple):
    rows: Labelled  #: those that were learnt from
    scores: Tensor  #: (O, n) in the user's units, each from rules that never saw its row


@dataclass
class Committee:
    """The tensors are float64 on the CPU, and in the user's units."""

    weight_names: ClassVar[tuple[str, ...]] = ("shares", "constant")

    loss: Loss
    front_end: FrontEnd
    settings: Settings
    device: torch.device
    members: list[Member]
    shares: Tensor = saved_as("shares")  #: (M, O)
    #: (M,) how much of the scores' variance each member accounts for. They sum to 1, or are all 0.
    says: Tensor = saved_as("says")
    constant: Tensor = saved_as("constant")  #: (O,)
    prior: Tensor = saved_as("prior")  #: (O,) the best scores for all rows alike
    unit: Tensor = saved_as("unit")  #: (O,) a measurement's standard deviation, or 1
    importance: Tensor = saved_as("importance")  #: (I,) it sums to 1, unless no column matters
    #: 0-d: the rows that it learnt from, and the standardised held-out loss and squared error
    n_rows: Tensor = saved_as("n_rows")
    mean_weight: Tensor = saved_as("mean_weight")
    held_out_loss: Tensor = saved_as("held_out_loss")
    error: Tensor = saved_as("error")

    @property
    def scaling(self) -> Scaling:
        return self.front_end.scaling

    def block(self, values: Values, dtype: torch.dtype) -> Block:
        values = values.to(self.unit.dtype) if isinstance(values, Tensor) else values
        return Block(values, self.front_end, self.device, dtype)

    def scores(self, values: Values, dtype: torch.dtype) -> Tensor:
        """(O, B) for the numeric forms `values`, (B, I). Rules are evaluated in `dtype`."""
        block, scores = self.block(values, dtype), self.constant[:, None]
        for member, share in zip(self.members, self.shares, strict=True):
            scores = scores.addcmul(member.scores(block).to(scores), share[:, None])
        return scores

    def count_novel_columns(self, values: Values) -> Tensor:
        """(B,): the columns in which a row is well outside their range, or has no usual level."""
        if isinstance(self.scaling, SparseScaling):  # most of whose columns are rare anyway
            return self.unit.new_zeros(values.shape[0], dtype=torch.int64)
        assert isinstance(values, Tensor)
        (low, high), levels, numbers = self.scaling.span, self.scaling.levels, self.scaling.numbers
        is_far = (values - values.clamp(low, high)).abs() > _MARGIN * (high - low)
        is_given = ~values[:, levels.categories].isnan()
        n_usual = (values[:, levels.column] == levels.place).sum(1)
        return is_far[:, numbers].sum(1) + is_given.sum(1) - n_usual

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        kind, tensors = export_scaling(self.scaling)
        if self.front_end.detectors is not None:
            tensors |= with_prefix("detectors", self.front_end.detectors.export())
        state = {
            "scale_kind": kind,
            "n_outputs": self.loss.n_outputs,
            "has_classes": isinstance(self.loss, Classes),
            "scale_mode": self.scaling.mode,
            "keeps_gaps": self.scaling.keeps_gaps,
            "settings": to_saved(self.settings),
            "members": [member.kind for member in self.members],
        }
        return state, to_saved(self) | tensors | self.rule_tensors()

    def rule_tensors(self) -> dict[str, Tensor]:
        return {n: t for member in self.members for n, t in to_saved(member, member.kind).items()}

    @classmethod
    def restore(
        cls, state: dict[str, Any], tensors: dict[str, Tensor], device: torch.device
    ) -> Self:
        loss = loss_for(state["n_outputs"], has_classes=state["has_classes"])
        settings = from_saved(Settings, state["settings"])
        names = state["scale_mode"], state["keeps_gaps"]
        scaling = restore_scaling(state["scale_kind"], tensors, *names)
        patches = under("detectors", tensors)
        front_end = FrontEnd(scaling, Detectors.restore(patches, device) if patches else None)

        def member(kind: str) -> Member:
            own = {name: tensor.to(device) for name, tensor in under(kind, tensors).items()}
            if kind == RegionRules.kind:
                rules = Rules.restore_conditions(Ellipsoid, own, "rules")
                rules.body = from_saved(Ridge, own, "rules")
                return from_saved(RegionRules, own, rules=rules, loss=loss, settings=settings)
            if kind == Rulebook.kind:
                return from_saved(Rulebook, own, bins=from_saved(Bins, tensors, f"{kind}.bins"))
            return from_saved(Sum if kind == Sum.kind else Linear, own)

        members = [member(kind) for kind in state["members"]]
        return from_saved(
            cls,
            tensors,
            loss=loss,
            front_end=front_end,
            settings=settings,
            device=device,
            members=members,
        )


class Training:
    """The making of a committee. Rules of tests evolve by rounds, and the rest take one step."""

    def __init__(
        self, rows: Labelled, loss: Loss, plan: FrontEndPlan, settings: Settings, draws: Draws
    ) -> None:
        self.settings, self.draws, self._rows = settings, draws, rows
        self.observer = Observer()
        self.examples = Examples.of(rows, loss, plan, settings, draws)
        is_sparse = isinstance(self.examples.scaling, SparseScaling)
        self._linear_kinds = (Linear, Sum) if is_sparse else (Linear,)
        self.n_regions, n_tests = RegionRules.count_rules(self.examples, settings), None
        if settings.n_rules is not None:  # a limit for all kinds together
            self.n_regions = min(self.n_regions, settings.n_rules // 4)
            n_tests = settings.n_rules - self.n_regions - len(self._linear_kinds)
        if plan.detectors is not None:  # a pixel says little beside the matches
            n_tests = 0
        self.evolution = Evolution(self.examples, n_tests, settings, draws)

    def so_far(self) -> Committee:
        """With only the rules of tests."""
        return self._assemble([self._rulebook()])[0]

    def run(self) -> tuple[Committee, HeldOut]:
        """All the rounds, and the rest."""
        for _ in self.evolution.rounds():
            self.observer.aligning(self._label_loss)
        return self.finish()

    def finish(self) -> tuple[Committee, HeldOut]:
        examples, trained = self.examples, [self._rulebook()]
        if len(examples) >= _FEWEST_ROWS and (examples.outputs != examples.outputs[:, :1]).any():
            trained += [kind.train(examples, self.draws) for kind in self._linear_kinds]
            if self.n_regions > 1:
                relevance = self._assemble(trained)[0].importance.to(self.draws.device).float()
                regions = RegionRules.train(
                    examples, relevance, self.n_regions, self.settings, self.draws
                )
                trained.append(regions)
        return self._assemble(trained)

    def _label_loss(self) -> dict[str, Tensor]:
        return {"labels": torch.tensor(self.evolution.demes.held_out_loss)}

    def _rulebook(self) -> Trained:
        return Rulebook.train(self.evolution.best, self.evolution.bins, self.evolution.codes.whole)

    def _assemble(self, trained: list[Trained]) -> tuple[Committee, HeldOut]:
        examples, scores = self.examples, torch.stack([each.held_out for each in trained])
        kept, mix = mixing.choose(examples, scores)
        members = [trained[place].member for place in kept]
        held_out = mix.scores(examples, scores[kept])

        spread = held_out - held_out.mean(1, keepdim=True)
        says = (mix.shares[..., None] * scores[kept] * spread).mean((1, 2)).clamp_min(0)
        importance = says @ torch.stack([_shares_of(member.importance) for member in members])
        centre, unit = examples.centre, examples.unit
        counts = len(self._rows), self._rows.weight.mean()
        figures = *counts, examples.mean_loss(held_out), examples.error(held_out)
        committee = Committee(
            examples.loss,
            examples.front_end,
            self.settings,
            self.draws.device,
            members,
            mix.shares.cpu() * unit,
            _shares_of(says.cpu().double()),
            centre + unit * (examples.prior + mix.constant).cpu(),
            centre + unit * examples.prior.cpu(),
            unit,
            _shares_of(importance.cpu().double()),
            *torch.tensor(figures, dtype=torch.float64).clone(),
        )
        return committee, HeldOut(examples.rows, centre[:, None] + unit[:, None] * held_out.cpu())


def _shares_of(values: Tensor) -> Tensor:
    return values / values.sum().clamp_min(TINY**2)
