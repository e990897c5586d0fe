"""A predictor's rules as tables that people can read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurolcs.data.columns import Column
from neurolcs.estimators.neural.conditions import conditions_of
from neurolcs.neural.devices.torch_state import plain_torch
from neurolcs.neural.engine.niches import TINY
from neurolcs.neural.inputs.matrix import Matrix, gather
from neurolcs.neural.inputs.sparse import Values
from neurolcs.neural.supervised.committee import Committee
from neurolcs.neural.supervised.losses import Classes
from neurolcs.neural.supervised.members import Member
from neurolcs.neural.supervised.rulebook import Rulebook
from neurolcs.neural.supervised.stream import Stream

EXPLAINING = 8  #: the most rules that are given for a row
_ROWS_AT_ONCE = 512  # that are matched against all the rules: more take more memory
_STATISTICS = (
    *("usefulness", "n_tests", "numerosity", "error", "niche_size", "specificity"),
    *("mutation_rate", "n_hidden", "experience"),
)


class _Part(NamedTuple):
    committee: Committee
    member: Member
    share: Tensor  #: (O,)
    say: float  #: its part of all that the model tells
    first: int  #: the number of its first rule


@dataclass
class RuleTables:
    stream: Stream
    features: Sequence[Column]
    classes: NDArray[Any] | None = None  #: the labels that the places of classes stand for

    @plain_torch()
    def describe(self) -> pd.DataFrame:
        """The most useful rule is at the top."""
        table = pd.concat(map(self._describe, self._parts()))
        judged = "held_out_error" if self.classes is None else "held_out_accuracy"
        leading = "kind", "condition", "prediction", "effect", "coverage", judged
        table = table.reindex(columns=[*leading, *_STATISTICS]).rename_axis("rule")
        return table.sort_values("usefulness", ascending=False, kind="stable")

    def importances(self, titles: Sequence[str]) -> NDArray[np.float64]:
        """For the columns with these `titles`. One that was set aside has 0."""
        shares = sum(say * each.importance.numpy() for each, say in self.stream.committees)
        by_name = pd.Series(shares, [column.name for column in self.features], float)
        return by_name.reindex(titles, fill_value=0.0).to_numpy(copy=True)

    @plain_torch()
    def match(self, matrix: Matrix) -> NDArray[np.bool_]:
        def matches(values: Values) -> NDArray[np.bool_]:
            sets = [p.member.match(p.committee.block(values, matrix.dtype)) for p in self._parts()]
            return torch.cat(sets, 1).cpu().numpy()

        return gather(map(matches, matrix.tensors(_ROWS_AT_ONCE)), matrix.n_rows)

    @plain_torch()
    def explain(self, matrix: Matrix) -> pd.DataFrame:
        """A rule's share of a row goes by the size of its effect, and by its specificity."""
        blocks = [self._deciders(values, matrix.dtype) for values in matrix.tensors(_ROWS_AT_ONCE)]
        rule, share, added = (torch.cat(column) for column in zip(*blocks, strict=True))
        row, place = share.nonzero().unbind(1)
        table = pd.DataFrame({"row": row, "rule": rule[row, place], "share": share[row, place]})
        effects = self._effects(added[row, place])
        table = table.assign(**{"label" if n == "prediction" else n: c for n, c in effects.items()})
        texts = [text for part in self._parts() for text in self._conditions(part)]
        return table.assign(condition=np.array(texts, object)[table.rule])

    def _parts(self) -> Iterator[_Part]:
        first = 0
        for committee, say in self.stream.committees:
            for place, member in enumerate(committee.members):
                own = say * committee.shares[place], say * float(committee.says[place])
                yield _Part(committee, member, *own, first)
                first += len(member)

    def _conditions(self, part: _Part) -> list[str]:
        return conditions_of(part.member, self.features, part.committee.scaling)

    def _describe(self, part: _Part) -> pd.DataFrame:
        member, unit = part.member, part.committee.unit
        columns: dict[str, Any] = {n: c.cpu().numpy() for n, c in member.describe().items()}
        columns["usefulness"] = (
            columns["usefulness"] * part.say / max(columns["usefulness"].sum(), TINY)
        )
        columns |= {"kind": member.kind, "condition": self._conditions(part)}
        if isinstance(member, Rulebook):
            columns |= self._effects(member.weights.cpu() * part.share)
            prediction = member.prediction.cpu()
            if self.classes is None:
                columns["prediction"] = _cells(part.committee.prior + unit * prediction)
                columns["held_out_error"] = columns["error"] ** 0.5 * float(
                    unit.square().mean().sqrt()
                )
            else:
                columns["prediction"] = pd.array(self.classes, dtype=object)[prediction.numpy()]
                columns["held_out_accuracy"] = 1 - columns["error"]
        return pd.DataFrame(columns, part.first + np.arange(len(member)), copy=True)

    def _effects(self, added: Tensor) -> dict[str, Any]:
        """Columns for rules that add `added`, (R, O), to the scores.

        Among classes, the effect is the lead that the favoured one gains on the others' mean logit.
        """
        if not isinstance(loss := self.stream.target.loss, Classes) or self.classes is None:
            return {"effect": _cells(added)}
        logits, count = loss.logits(added.T), loss.n_outputs
        lead = (logits.amax(0) - logits.mean(0)) * count / max(count - 1, 1)
        return {"prediction": self.classes[logits.argmax(0).numpy()], "effect": lead.numpy()}

    def _deciders(self, values: Values, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
        """Rules, (B, K), their shares, and what they add, (B, K, O)."""
        found = []
        for committee, member, share, _, first in self._parts():
            effects = member.effects(committee.block(values, dtype), EXPLAINING)
            rule, added, novelty = (each.cpu() for each in effects)
            size = (added := added * share) / committee.unit
            if isinstance(committee.loss, Classes):
                size = committee.loss.logits(size.mT).mT
                size = size - size.mean(2, keepdim=True)
            found.append((first + rule, size.norm(dim=2) * novelty, added))
        rule, size, added = (torch.cat(column, 1) for column in zip(*found, strict=True))
        size, places = size.topk(min(EXPLAINING, size.shape[1]))
        rows = torch.arange(len(places))[:, None]
        return rule[rows, places], size / size.sum(1, True).clamp_min(TINY**2), added[rows, places]


def _cells(values: Tensor) -> Any:
    """A column from (R, O): numbers if there is one output, and otherwise tuples."""
    return values[:, 0].numpy() if values.shape[1] == 1 else list(map(tuple, values.tolist()))
