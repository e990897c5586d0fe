"""The forward pass of a whole population of regions, and what they expect in a row's gaps."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn.functional import embedding, linear

from neurolcs.neural.conditions.base import Matcher
from neurolcs.neural.conditions.subspaces import Subspaces
from neurolcs.neural.devices.blocks import cached_rows, in_blocks
from neurolcs.neural.devices.products import Product
from neurolcs.neural.devices.tracing import solve_positive
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import GENERAL, TINY, Niches, blend, squared_lengths
from neurolcs.neural.engine.population import Rules

if TYPE_CHECKING:
    from neurolcs.neural.conditions.region import Region

# A rule's cost for a row is its squared error, plus a share of the code's squared length, which
# favours rules that are centred near the row. A plane runs on past its rows, so each use trades
# exact reconstruction against staying among those rows.
LOCALITY_IN_LEARNING = 0.12  #: enough to keep a rule's rows together
LOCALITY_IN_CODES = 0.2  #: neighbouring rows must get the same rules
LOCALITY_IN_GUESSES = 0.3  #: for rows that have gaps, or that may be unusual

MATCH_SET = 5  #: the most rules that match a row: more find the best more surely, and cost time

_FILLERS = 8  # the rules whose outputs are mixed in a gap: more are smoother and slower
_GATHERED = 2**21  # axis weights held at once
_ROUNDING = 64  # times eps, the locality that settles ties which rounding would settle
_FEW_NODES = 16  # up to here a CPU sums their squares faster one at a time
_BARRED = 1e30  # added to the cost of a rule that does not match


class Network(Matcher):
    """The weights of `rules`, laid out so that one matrix product evaluates them all.

    If `priced`, rules differ in their hidden nodes, and each node in use adds to a rule's cost.
    """

    def __init__(
        self, rules: Rules["Region", Any], dtype: torch.dtype = torch.float32, priced: bool = False
    ) -> None:
        self.rules, self.region = rules, (region := rules.condition)
        self.n_rules, self.n_hidden, n_seen = region.axes.shape
        self.basis, self.n_inputs = rules.basis, rules.basis.n_inputs
        self.is_open = not region.has_gates
        centre = region.centre.to(dtype)
        #: (H + 1, N, E): every rule's first axis, then its second, ..., then its centre
        self.layers = torch.cat([region.axes.transpose(0, 1).to(dtype), centre[None]])
        self.bias = -torch.linalg.vecdot(self.layers, centre)
        self.bias[-1] *= 0.5  # so the last layer gives (|x|² - |x - centre|²) / 2
        self.gate_scale = region.gate_scale.T.to(dtype).contiguous()
        self.gate_shift = region.gate_shift.T.to(dtype).contiguous()
        self.in_use = region.in_use().T.to(dtype).contiguous() if priced else None
        self.charge = (region.price * region.width).to(dtype) if priced else None
        self._handicap = (region.width == 0).to(dtype) * _BARRED + self.charges(slice(None)) / 2
        block = cached_rows(self.n_rules * (self.n_hidden + 1), centre.device)
        self.block_rows = max(block, min(n_seen, 256))
        self._product = Product(self.layers.flatten(0, 1), self.bias.flatten())

    def project(self, x: Tensor) -> Tensor:
        """(B, H + 1, N): every rule's hidden layer for each row, then the centre's layer."""
        return self._product.apply(self.basis.project(x)).unflatten(1, (-1, self.n_rules))

    @cached_property
    def planes(self) -> Subspaces:
        """The regions' planes among the inputs themselves, with the basis multiplied out."""
        layers = self.basis.lift(self.layers)
        return Subspaces(layers[-1], layers[:-1].transpose(0, 1).contiguous(), self.region.spread)

    def radius(self, hidden: Tensor) -> Tensor:
        """(B, N) from (B, H, N): a gate is open where this is below 1."""
        return torch.addcmul(self.gate_shift, hidden, self.gate_scale).square_().sum(1)

    def match(self, x: Tensor) -> Tensor:
        def fires(block: Tensor) -> list[Tensor]:
            if not self.is_open:
                return [self.radius(self.project(block)[:, :-1]) < 1]
            niches = self.whole_match_set(block)
            found = block.new_zeros(len(block), self.n_rules)
            return [found.scatter_add_(1, niches.rule, niches.matches.to(block.dtype)) > 0]

        return in_blocks(fires, self.block_rows, x)[0]

    def rank(self, x: Tensor, k: int, locality: float = 0.0, *, general: bool = True) -> Niches:
        """By least cost, among the living rules whose gates are open; if none is, among all."""
        locality += _ROUNDING * torch.finfo(x.dtype).eps
        k = min(k, self.n_rules)
        return Niches.by_blocks(lambda b: self._rank(b, k, locality, general), x, self.block_rows)

    def merits(self, x: Tensor) -> Tensor:
        """(B, N): higher for a rule whose plane lies nearer to the row."""
        return self._merits(self.project(x), 0.0)

    def match_set(self, x: Tensor, k: int, general: tuple[Tensor, Tensor]) -> Niches:
        """The `k` strongest match outputs, of which up to `MATCH_SET` fire."""
        niches = self.rank(x, k, general=False)
        if not self.is_open:
            return niches
        code, cost = general
        cost = cost + _ROUNDING * torch.finfo(x.dtype).eps * code.square().sum(1)
        cost = cost + self.charges(torch.full_like(niches.rule[:, 0], GENERAL))
        niches.matches &= niches.cost < cost[:, None]
        niches.match_set_size = niches.matches[:, :MATCH_SET].sum(1)
        return niches

    def whole_match_set(self, x: Tensor) -> Niches:
        """The rules that may fire, and last the general one."""
        general = self.general(x)
        return self.match_set(x, MATCH_SET, general).with_general(*general)

    def general(self, x: Tensor) -> tuple[Tensor, Tensor]:
        projected = linear(x, self._general, self.bias[:, GENERAL])
        code = projected[:, :-1]
        cost = squared_lengths(x) - 2 * projected[:, -1] - squared_lengths(code)
        return code, cost.clamp_min(TINY)

    @cached_property
    def _general(self) -> Tensor:
        return self.basis.lift(self.layers[:, GENERAL])

    def charges(self, rule: Tensor | slice) -> Tensor | float:
        """The price of the hidden nodes that each of `rule` uses."""
        return 0.0 if self.charge is None else self.charge[rule]

    def complete(self, x: Tensor) -> Tensor:
        """Replace each NaN by its expectation, given the row's observed cells.

        The nearest centres give a first guess, which lets the rules match. Each of the best then
        fits its code to the observed cells alone, and their outputs are mixed by that fit.
        """
        missing = x.isnan()
        observed, x = (~missing).to(x.dtype), x.nan_to_num(0.0)
        centres = self.planes.centre
        nearness = torch.addmm(observed @ centres.square().T, x, centres.T, beta=-0.5)
        near = nearness.topk(min(3, len(centres))).indices
        guess = blend(centres, near, torch.full_like(near, 1 / near.shape[1], dtype=x.dtype))
        niches = self.rank(torch.where(missing, guess, x), _FILLERS, LOCALITY_IN_GUESSES)
        size = max(1, _GATHERED // (_FILLERS * self.n_hidden * self.n_inputs))
        rows = x, observed, niches.rule, niches.matches
        return torch.where(missing, in_blocks(lambda *b: [self._expect(*b)], size, *rows)[0], x)

    def draw_rows(self, count: int, draws: Draws) -> Tensor:
        """(count, I): rows drawn from the rules' own Gaussian models of their niches."""
        rule = draws.integers(self.n_rules, count)
        code = draws.normal(count, self.n_hidden) * self.region.spread[rule].sqrt()
        noise = (self.rules.error[rule, None] / self.n_inputs).sqrt()
        rows = self.decode(rule[:, None], code[:, None])
        return rows.addcmul_(draws.normal(*rows.shape), noise)

    def decode(self, rule: Tensor, code: Tensor, share: Tensor | None = None) -> Tensor:
        """(B, I): the planes of `rule`, (B, K), at `code`, (B, K, H), mixed by `share`."""
        weights = torch.nn.functional.pad(self.visible(rule, code), (0, 1), value=1.0)
        if share is not None:
            weights = weights * share[..., None]
        layer = torch.arange(self.n_hidden + 1, device=rule.device) * self.n_rules
        index = rule[..., None] + layer
        return self.basis.lift(
            blend(self.layers.flatten(0, 1), index.flatten(1), weights.flatten(1))
        )

    def visible(self, rule: Tensor, code: Tensor) -> Tensor:
        """`code` with zeros for the hidden nodes that `rule` does not use."""
        return code if self.in_use is None else code * self.in_use.T[rule]

    def _barred(self, x: Tensor, merit: Tensor, locality: float) -> Tensor | None:
        """(B, N) bool: the rules that may not answer for a row."""
        return None

    def _merits(self, projected: Tensor, locality: float) -> Tensor:
        """With orthonormal axes, error = |x - centre|² - |hidden|². The merit is half of what that
        leaves of |x|², which is the same for all rules."""
        hidden = projected[:, :-1]
        merit = projected[:, -1] - self._handicap
        used = hidden if self.in_use is None else hidden * self.in_use
        if hidden.is_cpu and self.n_hidden <= _FEW_NODES:
            for node in used.unbind(1):
                merit.addcmul_(node, node, value=(1 - locality) / 2)
        else:
            merit.add_(used.square().sum(1), alpha=(1 - locality) / 2)
        return merit

    def _rank(self, x: Tensor, k: int, locality: float, general: bool) -> Niches:
        merit, hidden = self._merits(projected := self.project(x), locality), projected[:, :-1]
        if not general:
            merit[:, GENERAL].fill_(-_BARRED / 4)
        if (barred := self._barred(x, merit.detach(), locality)) is not None:
            merit.masked_fill_(barred, -_BARRED)
        closed = (self.region.width == 0)[None].to(x.dtype)
        if not self.is_open:
            closed = self.radius(hidden).floor_().clamp_max_(1.0)
        if not general:
            closed[:, GENERAL].fill_(1.0)
        size = (self.n_rules - closed.sum(1)).expand(x.shape[0])
        if not self.is_open:
            merit.addcmul_(closed, size.clamp_max(1)[:, None], value=-_BARRED)
        best, rule = merit.topk(k)
        length = squared_lengths(x)[:, None]
        code = projected.gather(2, rule[:, None].expand(-1, self.n_hidden + 1, -1)).mT
        energy = self.visible(rule, code[..., :-1]).square().sum(2)
        error = (length - 2 * code[..., -1] - energy).clamp_min(TINY)
        matches = closed.expand(x.shape[0], -1).gather(1, rule) == 0
        cost = torch.where(best > -_BARRED / 8, length - 2 * best, error).clamp_min(TINY)
        return Niches(rule, code[..., :-1], error, cost, matches, size)

    def _expect(self, x: Tensor, observed: Tensor, rule: Tensor, matches: Tensor) -> Tensor:
        """The code is the posterior mean of probabilistic PCA, a ridge regression."""
        region = self.planes
        axes = embedding(rule, region.axes.flatten(1)).view(*rule.shape, *region.axes.shape[1:])
        axes = axes.mul_(observed[:, None, None])
        offset = (x[:, None] - embedding(rule, region.centre)).mul_(observed[:, None])
        noise = self.rules.error[rule, None].to(x.dtype) / self.n_inputs
        ridge = (2 * noise / (region.spread[rule].to(x.dtype) + TINY)).clamp(1e-4, 1e4)
        pull = (offset[..., None, :] @ axes.mT)[..., 0, :]
        code = solve_positive(axes @ axes.mT + torch.diag_embed(ridge), pull)
        misfit = (offset.square().sum(-1) - (code * pull).sum(-1)).clamp_min(1e-9)
        share = torch.where(matches, -3 * misfit.log(), -1e30).softmax(1)
        return self.decode(rule, code, share)
