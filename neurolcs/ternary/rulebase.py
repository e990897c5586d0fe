"""The rules as torch tensors, and batched prediction from them on any device."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from neurolcs.ternary.layout import ANTICIPATION, BITS, CARE, CONDITION
from neurolcs.ternary.packing import spell, unpack

_FEW_ROWS = 4096
_AT_ONCE = 2**18  # (row, rule, word) triples, which bounds the working memory


@dataclass(frozen=True)
class Rulebase:
    """n rules of the form condition : action : anticipation, over L bits packed in W words."""

    n_bits: int
    n_actions: int
    genes: Tensor  #: (n, 2, 2, W) int64: condition or anticipation, then "is not #" or "is 1"
    action: Tensor  #: (n,), as are those below
    numerosity: Tensor  #: the copies that this row stands for
    experience: Tensor  #: updates since birth
    hits: Tensor  #: remembered niches that it gets right, with `verify`
    misses: Tensor  #: those that it gets wrong; without `verify`, its mistakes since birth
    fitness: Tensor  #: MCSL's f
    error: Tensor  #: ε
    niche_size: Tensor  #: YCSL's σ
    log_rates: Tensor  #: (n, R) logarithms of its own mutation rates; R is 0 with a fixed rate

    def __len__(self) -> int:
        return len(self.action)

    def __str__(self) -> str:
        return "\n".join(self.strings())

    @property
    def condition(self) -> Tensor:
        """(n, L) int8, unpacked: 0, 1, or 2 for #."""
        return self._symbols(CONDITION)

    @property
    def anticipation(self) -> Tensor:
        """(n, L) int8, unpacked: 0, 1, or 2 for #, which passes the observed bit through."""
        return self._symbols(ANTICIPATION)

    def strings(self) -> list[str]:
        """The rules as the paper writes them, such as `0#1:10:1##`, with the action in binary."""
        width = (self.n_actions - 1).bit_length()
        before, after = spell(self.condition.cpu().numpy()), spell(self.anticipation.cpu().numpy())
        parts = zip(before, self.action.tolist(), after, strict=True)
        return [f"{condition}:{action:0{width}b}:{outcome}" for condition, action, outcome in parts]

    def specificity(self) -> Tensor:
        """(n,) the share of symbols that are not #, in condition and anticipation together."""
        care = unpack(self.genes[:, :, CARE].cpu().numpy(), self.n_bits)
        return torch.from_numpy(np.einsum("npl->n", care, dtype=np.int32) / (2 * self.n_bits))

    def to(self, device: torch.device | str, copy: bool = False) -> Self:
        tensors = {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}
        moved: dict[str, Any] = {name: t.to(device, copy=copy) for name, t in tensors.items()}
        return replace(self, **moved)

    def _symbols(self, part: int) -> Tensor:
        layers = unpack(self.genes[:, part].cpu().numpy(), self.n_bits)
        return torch.from_numpy(2 - 2 * layers[:, CARE] + layers[:, BITS]).to(self.genes.device)


def ranking(rules: Rulebase, accuracy_based: bool, verified: bool) -> list[Tensor]:
    """Keys of shape (n,). Only the rules of an action set that are highest by each in turn vote.

    All of MCSL's rules vote, so the commonest anticipation wins. YCSL's go by lowest error, then
    experience. Verified rules go first by the lowest share of misses, then by most hits.
    """
    keys = [-rules.error, rules.experience] if accuracy_based else []
    if verified:
        return [-rules.misses / (rules.hits + rules.misses).clamp(min=1), rules.hits, *keys]
    return keys


def anticipate(
    rules: Rulebase, keys: list[Tensor], observations: Tensor, actions: Tensor
) -> tuple[Tensor, Tensor]:
    """Predict from packed `observations` (m, W) and `actions` (m,), on the rules' device.

    Returns the next observations (m, W), and whether any rule matched (m,). Where none did,
    the observation is returned unchanged.
    """
    if len(actions) > _FEW_ROWS:  # logs repeat themselves, so ask each question once
        question = _distinct(actions, observations)
        rows = torch.arange(len(actions), device=actions.device)
        asked = rows.new_zeros(int(question.max()) + 1).scatter(0, question, rows)
        if len(asked) < len(rows):
            outcomes, matched = anticipate(rules, keys, observations[asked], actions[asked])
            return outcomes[question], matched[question]
    outcomes, matched = observations.clone(), torch.zeros_like(actions, dtype=torch.bool)
    for row, rule in action_sets(rules, observations, actions):
        rows, place = row.unique_consecutive(return_inverse=True)
        for key in keys:
            top = _is_highest(key.index_select(0, rule), place, len(rows)).nonzero()[:, 0]
            rule, place = rule.index_select(0, top), place.index_select(0, top)
        row = rows[place]
        votes = anticipations(rules, rule, observations[row])
        won = _commonest(votes, rules.numerosity[rule], place, len(rows))
        outcomes[row[won]] = votes[won]
        matched[rows] = True
    return outcomes, matched


def anticipations(rules: Rulebase, rule: Tensor, observations: Tensor) -> Tensor:
    """(m, W) what each of the rows `rule` (m,) anticipates after its one of `observations`."""
    strings = rules.genes[:, ANTICIPATION].index_select(0, rule)
    return (observations & ~strings[:, CARE]) | strings[:, BITS]


def action_sets(
    rules: Rulebase, observations: Tensor, actions: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield batches of (row, rule) pairs in which the rule is in the row's [A].

    The pairs of one row are next to each other, in one batch.
    """
    rows, members, work = [], [], 0
    offered, conditions = rules.action.contiguous(), rules.genes[:, CONDITION]
    for action in actions.unique().tolist():
        offering = (offered == action).nonzero()[:, 0]
        care, bits = (conditions[:, layer].index_select(0, offering) for layer in (CARE, BITS))
        taking, batch = (actions == action).nonzero()[:, 0], 1 + _AT_ONCE // (care.numel() + 1)
        for start in range(0, len(taking), batch):
            asked = taking[start : start + batch]
            equal = (observations[asked][:, None] & care) == bits
            pairs = (equal[..., 0] if equal.shape[2] == 1 else equal.all(2)).nonzero()
            rows.append(asked[pairs[:, 0]])
            members.append(offering[pairs[:, 1]])
            if (work := work + len(pairs) * care.shape[1]) > _AT_ONCE:
                yield torch.cat(rows), torch.cat(members)
                rows, members, work = [], [], 0
    if work:
        yield torch.cat(rows), torch.cat(members)


def _distinct(groups: Tensor, words: Tensor) -> Tensor:
    """Number the distinct pairs of `groups` (m,) and `words` (m, W), in their sorted order."""
    for column in range(words.shape[1]):
        within = words[:, column].unique(return_inverse=True)[1]
        groups = (groups * len(words) + within).unique(return_inverse=True)[1]
    return groups


def _is_highest(scores: Tensor, row: Tensor, n_rows: int) -> Tensor:
    highest = scores.new_zeros(n_rows).scatter_reduce(0, row, scores, "amax", include_self=False)
    return scores == highest.index_select(0, row)


def _commonest(votes: Tensor, copies: Tensor, row: Tensor, n_rows: int) -> Tensor:
    """Which votes are for their row's commonest outcome. Ties go to the greatest word."""
    group = _distinct(row, votes)
    totals = torch.zeros_like(group).index_add(0, group, copies.long())
    return _is_highest(totals[group] * len(group) + group, row, n_rows)
