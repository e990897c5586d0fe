"""An autoencoder's output nodes, each of the kind that suits its column."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from neurolcs.caching import FieldsOnly
from neurolcs.neural.engine.niches import Pairs
from neurolcs.neural.inputs.columns import Scaling
from neurolcs.storage import saved_as

_GAINS = (8.0, 3.0, 4.0, 5.5, 12.0)  # a softmax's logit for a whole level; it starts at the first
_FITTED_ROWS = 512  # that each column's steepness is chosen on
_STEEPNESSES = (0.01, 0.4, 0.8, 1.2, 1.6, 2.2)  # from a straight line to nearly a step


@dataclass(frozen=True)
class Outputs(FieldsOnly):
    """K nodes for numbers, and then L for levels. All work in the units of the inputs.

    A number with two bounds gets a logistic curve, stretched to reach them. Other numbers are
    linear, up to the one bound that they may have. The levels of a category share a softmax.
    """

    bounds: Tensor = saved_as("bounds")  #: (2, K), or ±inf
    steepness: Tensor = saved_as("steepness")  #: (K,) of the logistic curves
    category: Tensor = saved_as("category")  #: (L,) int64, counted from 0
    share: Tensor = saved_as("share")  #: (L,) what was subtracted to centre each level
    gain: Tensor = saved_as("gain")  #: (L,) of each level's softmax

    @classmethod
    def linear(cls, x: Tensor) -> "Outputs":
        """For rows like `x`, (B, I)."""
        ones = torch.ones_like(x[0])
        bounds = torch.stack([-ones, ones]) * torch.inf
        return cls(bounds, _STEEPNESSES[0] * ones, ones[:0].long(), 0 * ones[:0], 0 * ones[:0])

    @classmethod
    def of(cls, scaling: Scaling, device: torch.device) -> "Outputs":
        bounds = (scaling.tails.compress(scaling.bounds) - scaling.offset) / scaling.unit
        is_bound = scaling.bounds.isfinite() & scaling.varies
        ends = torch.tensor([[-torch.inf], [torch.inf]], dtype=bounds.dtype)
        bounds = torch.where(is_bound, bounds, ends)[:, scaling.numbers].float().to(device)
        category = scaling.levels.column.unique(return_inverse=True)[1].to(device)
        steepness = torch.full_like(bounds[0], _STEEPNESSES[0])
        share = scaling.levels.share.float().to(device)
        return cls(bounds, steepness, category, share, torch.full_like(share, _GAINS[0]))

    def apply(self, sums: Tensor) -> Tensor:
        """(B, I) outputs from the nodes' weighted `sums`, (B, I)."""
        numbers = self._numbers(sums[:, : len(self.steepness)], self.steepness)
        if len(self.category) == 0:
            return numbers
        return torch.cat([numbers, self._levels(sums[:, len(self.steepness) :], self.gain)], 1)

    def calibrate(self, sums: Tensor, x: Tensor) -> None:
        """Make each column's curve as steep as takes `sums` nearest to the held-out rows `x`."""
        sums, x, count = sums[:_FITTED_ROWS], x[:_FITTED_ROWS], len(self.steepness)

        def errors(outputs: Tensor, truth: Tensor) -> Tensor:
            return (outputs - truth).square().nansum(0)

        if self._n_logistic:
            trials = torch.tensor(_STEEPNESSES, dtype=x.dtype).to(x.device)
            found = [errors(self._numbers(sums[:, :count], each), x[:, :count]) for each in trials]
            self.steepness.copy_(trials[torch.stack(found).argmin(0)])
        if len(self.category):
            trials = torch.tensor(_GAINS, dtype=x.dtype).to(x.device)
            ones = torch.ones_like(self.gain)
            found = [errors(self._levels(sums[:, count:], g * ones), x[:, count:]) for g in trials]
            totals = self._categories.sum(torch.stack(found, 1), ones[:, None])
            self.gain.copy_(trials[totals.argmin(1)][self.category])

    def _numbers(self, sums: Tensor, steepness: Tensor) -> Tensor:
        low, high = self.bounds.to(sums.dtype)
        if self._n_logistic:
            middle, half, steepness = (low + high) / 2, (high - low) / 2, steepness.to(sums.dtype)
            slope, reach = 2 * steepness / half, half / steepness.tanh()
            curve = (sums - middle).mul_(slope).sigmoid_().mul_(2 * reach).add_(middle - reach)
            is_whole = self._n_logistic == len(low)
            curve = curve if is_whole else torch.where(half.isfinite(), curve, sums)
            return curve.clamp_min_(low).clamp_max_(high)
        return sums.clamp_min(low).clamp_max_(high)

    def _levels(self, sums: Tensor, gain: Tensor) -> Tensor:
        """What the levels leave of a whole competes too, for the rare ones that have no node."""
        share, gain = self.share.to(sums.dtype)[:, None], gain.to(sums.dtype)[:, None]
        claims, ones = sums.T + share, torch.ones_like(share)
        rest = (1 - self._categories.sum(claims, ones)).index_select(0, self.category)
        odds = _odds(claims, gain)
        totals = self._categories.sum(odds, ones).index_select(0, self.category)
        return (odds / (totals + _odds(rest, gain)) - share).T

    @cached_property
    def _n_logistic(self) -> int:
        return int(self.bounds.isfinite().all(0).sum())

    @cached_property
    def _categories(self) -> Pairs:
        return Pairs(self.category[:, None], int(self.category.max()) + 1)


def _odds(claims: Tensor, gain: Tensor) -> Tensor:
    return claims.clamp(-3, 4).mul_(gain).exp_()
