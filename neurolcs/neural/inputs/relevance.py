"""Which of many inputs bear on which of many targets: linearly, and in other ways.

A network that is shown hundreds of inputs learns their noise before it finds the few that matter,
so they are found by tests. A score is in standard errors, and counts if it passes the largest
that chance would give among so many tests (the universal threshold of Donoho and Johnstone).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

EXACT = 1e-7  #: a share of a target's variance that is not worth explaining
MOST_NETWORK_AXES = 128  #: of a network's inputs, and of its outputs: its optimiser's cost is cubic
_SPARSE_TERMS = 16  # of a target, found one by one: more are left to the ridge
_RIDGES = [10.0**power for power in (-9, -7, -5, -4, -3, -2, -1.5, -1, -0.5, 0, 0.5, 1)]
_ROUNDS = 8  # each finds one more effect for every target, and costs as much as the last
_WAVES = 8  # cosines of an input's rank: more see finer ripples, and cost time
_REFITS = 3  # of the linear map, each with less of the other effects to blur it
_PAIR_WORK = 2**32  # products in a round's search of all pairs: more reach more targets
_MIXTURES = 24  # of each kind, tried beside the inputs themselves
_BENDS = 2  # targets, the worst predicted, for which a bend along any mixture is sought
_BLOCK = 2**22  # numbers in the terms that are held at once


class Relevance(NamedTuple):
    weights: Tensor  #: (I + 1, O) the linear map, with its constants last
    unexplained: Tensor  #: (O,) the variance that it leaves, on rows that it has not seen
    axes: Tensor  #: (E, I) the inputs, or mixtures of them, with other effects; strongest first
    curved: Tensor  #: (O,) bool, the targets that they act on


def find_relevance(plain: Tensor, scaled: Tensor, y: Tensor, suspects: Tensor) -> Relevance:
    """For float64 rows: `plain`, (P, I), in any units; the same as rules see them, `scaled`; and
    targets `y`, (P, O). Every input is tried in a product with each of the inputs `suspects`."""
    x, mean, unit = _standardised(plain)
    regression = _Regression(x)
    weights, unexplained = regression.fit(y)
    rest = y - y.mean(0) - x @ weights

    z, _, spread = _standardised(scaled)
    worst = unexplained.argsort(descending=True, stable=True)[:_MIXTURES]
    slopes = weights.T[worst]
    slopes = slopes[(slopes != 0).sum(1) > 2]  # a product of two inputs is tried anyway
    # A target's strongest term, such as an observation's own decay, may be no part of the mixture.
    slopes = torch.cat([slopes, slopes.scatter(1, slopes.abs().argmax(1, keepdim=True), 0.0)])
    mixtures = torch.cat([regression.leading_axes()[:_MIXTURES], slopes])
    mixtures = torch.cat([mixtures, _bending_axes(z, rest[:, worst[:_BENDS]])])
    mixed = [_standardised(z @ mixtures.T)[0]] if len(mixtures) else []
    search, curves = _Search(torch.cat([z, *mixed], 1).float(), z.shape[1]), torch.zeros_like(y)

    def refit(targets: Tensor) -> None:
        """An effect blurs the linear map, whose mistakes would then pass for further effects."""
        own = y[:, targets] - y[:, targets].mean(0)
        weights[:, targets] = regression.fit(own - curves[:, targets])[0]
        rest[:, targets] = own - x @ weights[:, targets]

    curved = search.run(rest, curves, suspects, refit)
    for _ in range(_REFITS if curved.any() else 0):
        search.refit(rest, curves)
        refit(curved)

    weights = weights / unit[:, None]
    weights = torch.cat([weights, (y.mean(0) - mean @ weights)[None]])
    every = torch.cat([torch.eye(len(spread), dtype=z.dtype), mixtures]) / spread
    return Relevance(weights, unexplained, every[search.chosen()], curved)


def _standardised(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """With the mean and the unit. A column that varies only by rounding becomes 0."""
    mean, unit = x.mean(0), x.std(0, correction=0)
    varies = unit > 1e-12 * mean.abs()
    unit = torch.where(varies, unit, 1.0)
    return (x - mean).div_(unit).mul_(varies), mean, unit


def _threshold(n_tests: int) -> float:
    return math.sqrt(2 * math.log(20 * n_tests))


def _bending_axes(z: Tensor, rest: Tensor) -> Tensor:
    """(M, I): each target's principal Hessian direction (Li, 1992), which finds a bend that has
    no slope. It counts only if the one from half of the rows holds on the other half."""

    def direction(rows: Tensor, target: Tensor) -> Tensor:
        values, axes = torch.linalg.eigh(rows.T @ (rows * target[:, None]))
        return axes[:, values.abs().argmax(), None]

    rows, half, found = z.float(), len(z) // 2, [z[:0]]
    for target in _standardised(rest)[0].float().T if half > z.shape[1] else ():
        target = target.clamp(-2, 2)  # or a few rows would set the direction
        target -= target.mean()
        bend = (rows[half:] @ direction(rows[:half], target[:half])).square()
        if _scores(bend - bend.mean(), target[half:, None]) > _threshold(z.shape[1]):
            found.append(direction(rows, target).T.double())
    return torch.cat(found)


class _Regression:
    """Least squares on standardised rows: a target's few strong terms, and a ridge on the rest."""

    def __init__(self, x: Tensor) -> None:
        self.x, self.gram = x, x.T @ x / len(x)
        variance, axes = torch.linalg.eigh(self.gram)
        spanned = variance > 1e-11 * variance[-1]
        self.variance, self.axes = variance[spanned], axes[:, spanned]

    def leading_axes(self) -> Tensor:
        """The principal axes that stand out from those of noise (Marchenko and Pastur's edge)."""
        edge = (1 + math.sqrt(self.x.shape[1] / len(self.x))) ** 2
        return self.axes[:, self.variance > 1.25 * edge].flip(1).T

    def fit(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """The weights, (I, O), and each target's error by generalised cross-validation."""
        y = y - y.mean(0)
        cross, total = self.x.T @ y / len(y), y.square().mean(0)
        sparse = self._pursue(cross, total)
        left = cross - self.gram @ sparse
        total = (total - (sparse * (cross + left)).sum(0)).clamp_min(0)

        n_rows, turned = len(y), self.axes.T @ left
        kept = self.variance / (self.variance + y.new_tensor(_RIDGES)[:, None])
        explained = (kept * (2 - kept) / self.variance) @ turned.square()
        free = (1 - (kept.sum(1, keepdim=True) + 1) / n_rows).clamp_min(0)
        errors = ((total - explained).clamp_min(0) + 1e-12 * total) / free.square()
        # With few degrees of freedom left an estimate is unsure, so each gets two standard errors.
        doubt = 1 + 2 * (2 * (1 - free) / (free * n_rows)).sqrt()
        least, best = (errors * doubt).nan_to_num(torch.inf).min(0)
        pays = least < total
        dense = self.axes @ (turned * (kept / self.variance)[best].T * pays)
        return sparse + dense, torch.where(pays, errors.gather(0, best[None])[0], total)

    def _pursue(self, cross: Tensor, total: Tensor) -> Tensor:
        """Orthogonal matching pursuit, for all the targets at once."""
        weights, least = torch.zeros_like(cross), _threshold(cross.numel()) ** 2 / len(self.x)
        active = torch.arange(len(total))
        terms = active.new_zeros(len(active), 0)
        for count in range(1, _SPARSE_TERMS + 1):
            own, goal = weights[:, active], cross[:, active]
            left = goal - self.gram @ own
            error = (total[active] - (own * (goal + left)).sum(0)).clamp_min(1e-12)
            gain, term = left.square().max(0)
            goes_on = gain > least * error
            active, terms = active[goes_on], torch.cat([terms, term[:, None]], 1)[goes_on]
            if len(active) == 0:
                break
            gram = self.gram[terms[..., None], terms[:, None]] + 1e-10 * torch.eye(count)
            weights[terms, active[:, None]] = torch.linalg.solve(
                gram, cross[terms, active[:, None]]
            )
        return weights


class _Search:
    """A greedy search among standardised candidates, (P, C), whose first `n_inputs` are inputs.

    An effect is a curve in one candidate, or a product of two. Each is taken off its target before
    the next is sought, so that an input is not chosen for being correlated with one that matters.
    """

    def __init__(self, z: Tensor, n_inputs: int) -> None:
        self.z, self.squares, self.n_inputs = z, z.square(), n_inputs
        columns = z.T.contiguous()
        ordered = columns.sort(1).values
        ranks = torch.searchsorted(ordered, columns) + torch.searchsorted(
            ordered, columns, right=True
        )
        self.angles = ranks.T.float() * (math.pi / 2 / len(z))
        self.strength = z.new_zeros(z.shape[1])  #: the sum of the scores that each was chosen by
        self.hints = z.new_zeros(z.shape[1])  #: its best score for a target with many effects
        self.effects: list[tuple[Tensor, Tensor]] = []  #: targets, (T,), and their pairs, (T, 2)

    def run(
        self, rest: Tensor, curves: Tensor, suspects: Tensor, refit: Callable[[Tensor], None]
    ) -> Tensor:
        """Which targets of `rest`, (P, O), show an effect. `curves` gets a rough fit of those,
        and `refit` is called to bring `rest` up to date for the targets whose curves changed."""
        least = _threshold(rest.shape[1] * self.z.shape[1] * (_WAVES + len(suspects)))
        curved = torch.zeros(rest.shape[1], dtype=torch.bool)
        floor, active = (1e-4 * rest.square().mean(0)).clamp_min(EXACT), torch.arange(len(curved))
        for turn in range(_ROUNDS):
            left = rest[:, active] - curves[:, active]
            is_open = left.square().mean(0) > floor[active]
            active, left = active[is_open], left[:, is_open]
            if len(active) == 0 or self.strength.count_nonzero() > MOST_NETWORK_AXES:
                break
            sizes = self._size_scores(left)
            score, pairs, hints = self._best_effects(left, sizes, suspects)
            found = score > least
            self._credit(pairs[found], score[found, None].expand(-1, 2))
            # A product of three inputs has no such effect, but each sets the size of what is left.
            size, setters = sizes[: self.n_inputs, ~found].T.topk(min(3, self.n_inputs))
            self._credit(setters, size * (size > least))
            curved[active[~found]] |= size[:, 0] > least
            curved[active := active[found]] = True
            if len(active) == 0:
                break
            self.effects.append((active, pairs[found]))
            self._fit(rest, curves, *self.effects[-1])
            refit(active)
            if turn == _ROUNDS - 1:
                self._note_diffuse(active, hints[:, found])
        return curved

    def refit(self, rest: Tensor, curves: Tensor) -> None:
        for targets, pairs in self.effects:
            self._fit(rest, curves, targets, pairs)

    def chosen(self) -> Tensor:
        """The candidates with an effect, and then the likeliest for targets that need more."""
        order = torch.where(self.strength > 0, self.strength, -1 / self.hints)
        count = int(((self.strength > 0) | (self.hints > 0)).sum())
        return order.argsort(descending=True, stable=True)[:count]

    def _credit(self, candidates: Tensor, scores: Tensor) -> None:
        self.strength.index_add_(0, candidates.flatten(), scores.flatten())

    def _note_diffuse(self, targets: Tensor, hints: Tensor) -> None:
        """A target that has taken a new input in every round depends on more than were found."""
        taken = torch.zeros_like(hints, dtype=torch.bool)
        for owners, pairs in self.effects:
            taken[pairs[torch.isin(owners, targets)], torch.arange(len(targets))[:, None]] = True
        if (diffuse := taken.sum(0) >= _ROUNDS).any():
            self.hints = hints[:, diffuse].amax(1)

    def _size_scores(self, left: Tensor) -> Tensor:
        """(C, T): how surely each candidate's size, or its rank, goes with each target's size."""
        sizes = _standardised(left.abs())[0].float()
        return torch.maximum(*(_scores(self._wave(k), sizes) for k in (1, 2)))

    def _wave(self, k: int) -> Tensor:
        wave = (k * self.angles).cos_()
        return wave.sub_(wave.mean(0))

    def _best_effects(
        self, left: Tensor, sizes: Tensor, suspects: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each target's best score, its pair of candidates, and every candidate's best score."""
        worst = left.square().mean(0).argsort(descending=True, stable=True)
        left, z = _standardised(left)[0].float(), self.z
        own = torch.arange(z.shape[1])[:, None]
        best, partner = torch.zeros_like(sizes), own.expand_as(sizes).clone()
        for k in range(1, _WAVES + 1):
            best = best.maximum(_scores(self._wave(k), left))
        for anchor in (*sizes.topk(2, 0).indices, *suspects[:, None]):
            scores = _scores(z, left * z[:, anchor], self.squares)
            best, partner = best.maximum(scores), torch.where(scores > best, anchor, partner)
        for target in worst[: max(2, _PAIR_WORK // (z.numel() * z.shape[1]))]:
            scores, others = _scores(z, left[:, target, None] * z, self.squares).max(1)
            better = scores > best[:, target].clamp_min(_threshold(len(worst) * z.shape[1] ** 2))
            best[better, target], partner[better, target] = scores[better], others[better]
        score, first = best.max(0)
        return score, torch.stack([first, partner.gather(0, first[None])[0]], 1), best

    def _fit(self, rest: Tensor, curves: Tensor, targets: Tensor, pairs: Tensor) -> None:
        """Add to each target's curve what a surface over its pair of candidates explains."""
        size = max(1, _BLOCK // (len(rest) * 4 * _WAVES))
        for part, pair in zip(targets.split(size), pairs.split(size), strict=True):
            values, angles = (table.T[pair].double() for table in (self.z, self.angles))
            waves = (angles[:, :, None] * torch.arange(1, _WAVES + 1)[:, None]).cos()
            terms = torch.cat([values[:, :, None], waves], 2)
            products = terms[:, 0, :4, None] * terms[:, 1, None, :4]
            terms = torch.cat([terms.flatten(1, 2), products.flatten(1, 2)], 1)
            terms = pad(terms, (0, 0, 0, 1), value=1.0)
            gram = terms @ terms.mT + 1e-6 * len(rest) * torch.eye(terms.shape[1])
            left = (rest[:, part] - curves[:, part]).T[..., None]
            curves[:, part] += (terms.mT @ torch.linalg.solve(gram, terms @ left))[..., 0].T


def _scores(terms: Tensor, targets: Tensor, squares: Tensor | None = None) -> Tensor:
    """(C, T): each sum of products over the root of their squares, which no few rows can sway."""
    squares = terms.square() if squares is None else squares
    return (terms.T @ targets).abs_() / (squares.T @ targets.square()).add_(1e-3).sqrt_()
