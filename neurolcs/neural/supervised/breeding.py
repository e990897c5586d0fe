"""The niche GA for rules of tests: trigger, select, cross, mutate, and choose from a brood.

Two parents give a *stem*. Its brood is the stem with each of many further tests, and with each
one's opposite, which one matrix product judges. The fittest of the brood is the offspring.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from neurolcs.neural.devices.products import products_with
from neurolcs.neural.engine import operators
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import TINY
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.supervised import arcs
from neurolcs.neural.supervised.arcs import ANY, EMPTY, MOST_TESTS
from neurolcs.neural.supervised.bins import GAP, Bins
from neurolcs.neural.supervised.demes import RIDGE, Demes, Offspring, at

_BROOD_TESTS = 128  # tests in a brood: more find better ones, and cost time
_MOST_ADDED = 3  # tests that an offspring may gain from its broods
_MOST_DROPPED = 2  # tests that it may then lose, if they gain less than their penalty
_TEST_PENALTY = 2.5  # times what a test gains by chance: the pressure toward generality
_CROSSOVER = 0.6  # the share of stems that take tests from both parents
_COVER_SHARE = 0.15  # the share that start afresh, from up to `_COVER_TESTS` tests
_COVER_TESTS = 3
_ONE_LEVEL = 0.4  # the share of a category's tests that ask for a single level
_FADING = 0.97  # of a column's credit in a generation: lower follows the latest gains sooner
_STEMS_AT_ONCE = 128  # whose broods are judged together: more take more memory


class Window(NamedTuple):
    """The B rows that a generation's offspring are chosen on."""

    codes: Tensor  #: (V, B)
    residual: Tensor  #: (demes, O, B)
    curvature: Tensor


@dataclass
class Breeder:
    """All tensors are on the learner's device."""

    settings: Settings
    draws: Draws
    views: Tensor  #: (demes, I) those that each deme may test
    n_numbers: int  #: the views before those of categories
    top: Tensor  #: (V,) each view's highest code
    has_gaps: Tensor  #: (V,) bool
    halves: Tensor  #: (V,) a test that about half the rows pass
    credit: Tensor  #: (demes, V) what tests on each view have lately gained
    last_run: int = 0  #: the rows that had been learnt from when the GA last ran

    @classmethod
    def of(
        cls, bins: Bins, codes: Tensor, n_demes: int, settings: Settings, draws: Draws
    ) -> "Breeder":
        views, top = bins.views(n_demes).to(codes.device), bins.n_codes.to(codes.device)
        middle = codes[:, :1001].float().sort().values[:, min(codes.shape[1], 1001) // 2].long()
        first = middle.minimum(top - 1) + 1
        halves = arcs.pack(torch.arange(len(top), device=top.device), first, 0 * top + ANY)
        credit = torch.zeros(n_demes, len(top), dtype=torch.float32, device=top.device)
        return cls(
            settings, draws, views, bins.n_numbers, top, codes.amin(1) == GAP, halves, credit
        )

    def breed(self, demes: Demes, window: Window, count: int, now: int) -> Offspring:
        """An offspring in each of `count` niches. Until the GA is due, all are random."""
        rows, codes = self._choose_niches(window, count)
        stems, rate = self._cover(codes, fewest=0), self._first_rates(rows)
        if self.settings.evolve and now - self.last_run > self.settings.ga_threshold:
            is_bred = self.draws.uniform(*rows.shape) >= _COVER_SHARE
            crossed, inherited = self._cross(demes, codes)
            stems = torch.where(is_bred[..., None], crossed, stems)
            rate, self.last_run = torch.where(is_bred, inherited, rate), now
        tests = self._draw_tests(window)
        directions = _directions(window, rows)
        conditions, _ = self._choose_from_broods(stems, tests, directions, window, _MOST_ADDED)
        return Offspring(*_generalised(conditions, directions, window), rate)

    def explore(self, window: Window, count: int, n_stems: int) -> Offspring:
        """The best `count` from many random stems, for columns that only matter together."""
        rows, codes = self._choose_niches(window, n_stems)
        stems, tests = self._cover(codes, fewest=2), self.halves[self._draw_views()]
        conditions, gain = self._choose_from_broods(
            stems, tests, _directions(window, rows), window, 1
        )
        gain, order = gain.sort(descending=True, stable=True)
        is_repeat = pad(gain[:, 1:] == gain[:, :-1], (1, 0))
        gain, best = gain.masked_fill(is_repeat, 0).topk(count)
        return Offspring(at(conditions, at(order, best)), gain, self._first_rates(best))

    def _first_rates(self, places: Tensor) -> Tensor:
        return torch.full_like(places, self.settings.mutation_rate, dtype=torch.float32)

    def _choose_niches(self, window: Window, count: int) -> tuple[Tensor, Tensor]:
        """Rows, (demes, G), by how wrong they are; and their codes, (demes, G, V)."""
        need = window.residual.abs().sum(1)
        rows = operators.roulette(need, self.draws.uniform(len(need), count))
        return rows, window.codes[:, rows].permute(1, 2, 0)

    def _cover(self, codes: Tensor, fewest: int) -> Tensor:
        """Stems of a few broad tests on random columns, which the rows with these `codes` pass."""
        n_demes, count, _ = codes.shape
        views = at(
            self.views, self.draws.integers(self.views.shape[1], n_demes, count * _COVER_TESTS)
        )
        tests = arcs.made_to_match(self.halves[views].view(n_demes, count, -1), codes)
        size = fewest + self.draws.integers(_COVER_TESTS + 1 - fewest, n_demes, count, 1)
        tests = tests.masked_fill(torch.arange(_COVER_TESTS, device=size.device) >= size, EMPTY)
        return arcs.tidy(pad(tests, (0, MOST_TESTS - _COVER_TESTS), value=EMPTY))

    def _cross(self, demes: Demes, codes: Tensor) -> tuple[Tensor, Tensor]:
        """Stems for the rows with these `codes`, and their mutation rates.

        One parent is from the row's niche. The other is from anywhere, with its tests turned to
        suit the row: so what was found in one niche is tried in the others.
        """
        (n_demes, count, n_views), draws = codes.shape, self.draws
        own_view = torch.arange(n_demes, device=codes.device)[:, None, None] * (n_views << 16)
        tests = torch.where(demes.conditions == EMPTY, EMPTY, demes.conditions + own_view)
        in_niche = arcs.match(tests, codes.mT.flatten(0, 1)).mT
        fitness = (demes.fitness / demes.fitness.amax(1, keepdim=True)).sqrt()
        fitness = fitness.pow(self.settings.fitness_exponent) * (demes.fitness > 0)
        near = operators.roulette(in_niche * fitness[:, None], draws.uniform(n_demes, count, 1))
        far = operators.roulette(fitness, draws.uniform(n_demes, count))[..., None]
        swap, cross = (draws.uniform(n_demes, count, 1) < share for share in (0.5, _CROSSOVER))
        parents = torch.where(swap, torch.cat([far, near], 2), torch.cat([near, far], 2))

        rate = at(demes.mutation_rate, parents[..., 0])
        rate = operators.self_adapt(rate, draws.normal(n_demes, count))
        tests = at(demes.conditions, parents.flatten(1)).view(n_demes, count, -1)
        uniform = draws.uniform(4, *tests.shape)
        is_first = torch.arange(2 * MOST_TESTS, device=tests.device) < MOST_TESTS
        is_kept = torch.where(cross, uniform[0] < 0.5, is_first) & (uniform[1] >= rate[..., None])
        tests = self._jogged(tests.masked_fill(~is_kept, EMPTY), rate[..., None], uniform[2:])
        return arcs.tidy(arcs.made_to_match(tests, codes))[..., :MOST_TESTS], rate

    def _jogged(self, tests: Tensor, rate: Tensor, uniform: Tensor) -> Tensor:
        """Move thresholds by up to the share `mutation_size` of their columns' codes."""
        view, first, width = (part.long() for part in arcs.unpack(tests))
        top, last = self.top[view], (first + width) & ANY
        shift = operators.mutate(0 * uniform[0], rate, self.settings.mutation_size, uniform)
        shift = (shift * top).round().long()
        rises, falls = (first > 1) & (last >= top), (first <= 1) & (last < top) & (last > GAP)
        first = torch.where(rises, (first + shift).clamp_min(2).minimum(top), first)
        last = torch.where(falls, (last + shift).minimum(top - 1).clamp_min(1), last)
        return torch.where(tests == EMPTY, EMPTY, arcs.pack(view, first, last))

    def _draw_views(self) -> Tensor:
        """(demes, T): half by the columns' credit, and half evenly."""
        credit = at(self.credit, self.views)
        odds = credit / (credit.sum(1, keepdim=True) + TINY) + 1 / credit.shape[1]
        return at(self.views, operators.roulette(odds, self.draws.uniform(len(odds), _BROOD_TESTS)))

    def _draw_tests(self, window: Window) -> Tensor:
        """(demes, T). Half cut at a random row's value, and half anywhere among the codes."""
        view = self._draw_views()
        uniform, top = self.draws.uniform(4, *view.shape), self.top[view]
        of_row = window.codes[view, self.draws.integers(window.codes.shape[1], *view.shape)].long()
        code = torch.where(uniform[0] < 0.5, of_row, 1 + (uniform[1] * top).long())
        takes_gaps = (uniform[2] < 0.5) & self.has_gaps[view]
        above = arcs.pack(view, code.clamp_min(2), torch.where(takes_gaps, GAP, ANY))
        is_one = (code == GAP) | ((view >= self.n_numbers) & (uniform[3] < _ONE_LEVEL))
        return torch.where(is_one, arcs.pack(view, code, code), above)

    def _choose_from_broods(
        self, stems: Tensor, tests: Tensor, directions: Tensor, window: Window, n_added: int
    ) -> tuple[Tensor, Tensor]:
        """Conditions, (demes, G, K), and their gains: `stems` with up to `n_added` `tests`."""
        passed = products_with(arcs.passes(tests, window.codes), 2 * n_added * stems.shape[1])
        choices = torch.cat([0 * tests[:, :1] + EMPTY, tests, arcs.opposite(tests)], 1)
        self.credit *= _FADING
        parts = []
        for conditions, own in zip(
            *(t.split(_STEMS_AT_ONCE, 1) for t in (stems, directions)), strict=True
        ):
            slopes, total = _along(own, window)
            inside = slopes * arcs.match(conditions, window.codes).float()[:, None]
            for turn in range(n_added):
                gains = _gains(inside, passed, total)
                gains[..., 1:] *= conditions[..., -1:] == EMPTY
                gain, best = gains.max(2)
                added = at(choices, best)
                conditions = torch.cat([conditions, added[..., None]], 2).sort().values[..., :-1]
                views = arcs.unpack(added).view[:, None] == self.views[..., None]
                self.credit.scatter_add_(
                    1, self.views, (views * (gain - gains[..., 0])[:, None]).sum(2)
                )
                if turn + 1 < n_added:
                    kept = arcs.passes(added, window.codes).float()
                    inside *= kept[:, None]
            parts.append((arcs.tidy(conditions), gain))
        conditions, gain = (torch.cat(part, 1) for part in zip(*parts, strict=True))
        return conditions, gain


def _directions(window: Window, rows: Tensor) -> Tensor:
    """(demes, G, O): the mix of scores in which each of `rows`, (demes, G), is wrong."""
    return normalize(at(window.residual.mT, rows), dim=2)


def _generalised(conditions: Tensor, directions: Tensor, window: Window) -> tuple[Tensor, Tensor]:
    """`conditions` less the tests that gain under their penalty on these rows; and their gains."""
    slopes, total = _along(directions, window)
    penalty = _TEST_PENALTY * slopes[:, 0].square().sum(2, keepdim=True) / total
    longest = max(1, int(arcs.count(conditions).max()))
    tests = conditions[..., :longest]
    failed = 1 - arcs.passes(tests, window.codes)
    slopes = slopes.transpose(1, 2)
    for _ in range(_MOST_DROPPED):
        n_failed = failed.sum(2, keepdim=True, dtype=torch.uint8)
        matched = torch.cat([n_failed, n_failed - failed], 2).eq_(0).float()
        if slopes.shape[1] == 1:
            sums = (matched.flatten(1, 2) @ slopes[:, 0].mT).view(*matched.shape[:3], 2)
        else:
            sums = matched @ slopes.mT
        gains = _gain(sums[..., 0], sums[..., 1], total)
        may_go = (tests != EMPTY) & (arcs.count(tests) > 1)[..., None]
        saved = pad(torch.where(may_go, penalty, -torch.inf), (1, 0))
        best = (gains + saved).argmax(2, keepdim=True)
        goes = torch.arange(1, longest + 1, device=best.device) == best
        tests = tests.masked_fill(goes, EMPTY)
        failed *= (~goes).byte()[..., None]
    conditions = pad(tests.sort().values, (0, MOST_TESTS - longest), value=EMPTY)
    return conditions, gains.gather(2, best)[..., 0]


def _along(directions: Tensor, window: Window) -> tuple[Tensor, Tensor]:
    """The slopes along each of `directions`, (demes, G, O).

    Returns (demes, 2, G or 1, B): residuals, less what the general rule would take of them, and
    curvatures; and (demes, G or 1, 1), the total curvature.
    """
    residual, curvature = window.residual, window.curvature
    if residual.shape[1] > 1:
        residual, curvature = directions @ residual, directions.square() @ curvature
    total = curvature.sum(2, keepdim=True) + TINY
    centred = residual.addcmul(curvature, residual.sum(2, keepdim=True) / total, value=-1)
    return torch.stack([centred, curvature], 1), total


def _gains(inside: Tensor, passed: Callable[[Tensor], Tensor], total: Tensor) -> Tensor:
    """(demes, G, 1 + 2T): what a stem would take off the loss alone, with each test, and with each
    test's opposite."""
    inside = inside.flatten(1, 2)
    whole, part = inside.sum(2, keepdim=True), passed(inside)
    pull, bend = torch.cat([whole, part, whole - part], 2).chunk(2, 1)
    return _gain(pull, bend, total)


def _gain(pull: Tensor, bend: Tensor, total: Tensor) -> Tensor:
    """Slope² over curvature, as in a Newton step beside the general rule."""
    return pull.square() / ((bend * (1 - bend / total)).clamp_min(0) + RIDGE)
