"""Choosing few rules that give the same answers: a greedy set cover, then merging in pairs."""

import heapq
from collections import Counter, defaultdict

import numpy as np
import torch

from neurolcs.ternary.layout import ANTICIPATION, BITS, CARE, CONDITION, Words
from neurolcs.ternary.packing import pack
from neurolcs.ternary.rulebase import Rulebase, action_sets, anticipations

_MERGE_LIMIT = 2 * 10**7  # rules² × niches for one action, past which merging is skipped

#: A rule of one action: its genes (2, 2, W), the niches it answers, and a row that it comes from.
Choice = tuple[Words, set[int], int]


def compact_rules(
    rules: Rulebase, observations: Words, actions: Words, answers: Words
) -> tuple[Words, Words]:
    """Find rules that match every niche given, and anticipate its answer wherever they match.

    The niches are `observations` (m, W) with `actions` (m,), and `answers` (m, W) is what `rules`
    predicts for them. Returns the new rules' genes (k, 2, 2, W), the broadest first, and for each
    the row in `rules` whose action and estimates it takes.
    """
    genes, everything = rules.genes.numpy(), pack(np.ones(rules.n_bits, np.int8))
    answered, wrong_somewhere = defaultdict(set), set()
    source_row = np.zeros(len(actions), np.int64)
    seen = torch.from_numpy(observations)
    for row, rule in action_sets(rules, seen, torch.from_numpy(actions)):
        agrees = (anticipations(rules, rule, seen[row]).numpy() == answers[row.numpy()]).all(1)
        niches, members = row.numpy()[agrees], rule.numpy()[agrees]
        wrong_somewhere.update(rule.numpy()[~agrees].tolist())
        source_row[niches] = members
        for niche, member in zip(niches.tolist(), members.tolist(), strict=True):
            answered[member].add(niche)
    choices = [
        (genes[row], answered[row], row) for row in sorted(answered.keys() - wrong_somewhere)
    ]
    for niche in sorted(set(range(len(actions))).difference(*(c[1] for c in choices))):
        exact = _tightest(observations[[niche]], answers[[niche]], everything)
        choices.append((exact, {niche}, int(source_row[niche])))

    by_action = defaultdict(list)
    for choice in _set_cover(choices):
        by_action[int(rules.action[choice[2]])].append(choice)
    kept = []
    for action, group in sorted(by_action.items()):
        niches = np.flatnonzero(actions == action)
        if len(group) ** 2 * len(niches) <= _MERGE_LIMIT:
            group = _set_cover(_merge(group, niches, observations, answers, everything))
        kept += group
    kept.sort(key=lambda choice: -len(choice[1]))
    new_genes = np.array([choice[0] for choice in kept], np.int64).reshape(-1, *genes.shape[1:])
    return new_genes, np.array([choice[2] for choice in kept], np.int64)


def _set_cover(choices: list[Choice]) -> list[Choice]:
    """Keep taking the rule that answers most of what is left, then drop any that became spare."""
    heap = [(-len(niches), _n_specified(genes), i) for i, (genes, niches, _) in enumerate(choices)]
    heapq.heapify(heap)
    taken, n_answering = [], Counter[int]()
    while heap:
        promised, n_specified, index = heapq.heappop(heap)
        gain = sum(niche not in n_answering for niche in choices[index][1])
        if gain == -promised:
            taken.append(choices[index])
            n_answering.update(choices[index][1])
        elif gain:
            heapq.heappush(heap, (-gain, n_specified, index))
    needed = []
    for choice in reversed(taken):
        if all(n_answering[niche] > 1 for niche in choice[1]):
            n_answering.subtract(choice[1])
        else:
            needed.append(choice)
    return needed[::-1]


def _merge(
    group: list[Choice], niches: Words, observations: Words, answers: Words, everything: Words
) -> list[Choice]:
    """Replace two rules by one, wherever one can answer for both and be wrong about no niche."""
    seen, said = observations[niches], answers[niches]

    def judge(genes: Words) -> tuple[set[int], bool]:
        matched = ((seen & genes[CONDITION, CARE]) == genes[CONDITION, BITS]).all(1)
        outcomes = (seen[matched] & ~genes[ANTICIPATION, CARE]) | genes[ANTICIPATION, BITS]
        return set(niches[matched].tolist()), bool((outcomes == said[matched]).all())

    merged: list[Choice] = []
    for choice in group:
        for index, (_, answered, row) in enumerate(merged):
            both = sorted(answered | choice[1])
            genes = _tightest(observations[both], answers[both], everything)
            now_answered, consistent = judge(genes)
            if consistent:
                merged[index] = genes, now_answered, row
                break
        else:
            merged.append(choice)
    return merged


def _tightest(observations: Words, answers: Words, everything: Words) -> Words:
    """The narrowest condition for these niches, and the only anticipation that could suit all."""
    shared = ~np.bitwise_or.reduce(observations ^ observations[0]) & everything
    changing = np.bitwise_or.reduce(observations ^ answers)
    return np.array([[shared, observations[0] & shared], [changing, answers[0] & changing]])


def _n_specified(genes: Words) -> int:
    return int.from_bytes(genes[:, CARE].tobytes()).bit_count()
