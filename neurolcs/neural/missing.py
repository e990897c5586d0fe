"""Rows with missing values: what the population expects in the gaps."""

import torch
from torch import Tensor
from torch.nn.functional import embedding

from neurolcs.neural.blocks import in_blocks
from neurolcs.neural.network import Network
from neurolcs.neural.niches import Niches, blend
from neurolcs.neural.rules import TINY

_BLOCK = 2**21  # axis weights gathered at once


def complete(network: Network, x: Tensor, k: int = 8) -> Tensor:
    """`x`, (B, I), with each NaN replaced by its expectation given the row's observed cells.

    The nearest centres give a first guess, which lets the rules match. Each of the `k` best then
    fits its code to the observed cells alone, and their outputs are mixed by that fit.
    """
    missing = x.isnan()
    observed, x = (~missing).to(x.dtype), x.nan_to_num(0.0)
    centres = network.layers[-1]
    nearness = torch.addmm(observed @ centres.square().T, x, centres.T, beta=-0.5)
    near = nearness.topk(min(3, len(centres))).indices
    guess = blend(centres, near, torch.full_like(near, 1 / near.shape[1], dtype=x.dtype))
    niches = network.rank(torch.where(missing, guess, x), k, 0.3)
    size = max(1, _BLOCK // (k * network.n_hidden * network.n_inputs))
    rows = x, observed, niches.rule, niches.matches
    return torch.where(missing, in_blocks(lambda *b: [_expect(network, *b)], size, *rows)[0], x)


def complete_where_needed(network: Network, x: Tensor) -> Tensor:
    """As `complete`, spending nothing on the rows that are whole."""
    gaps = x.sum(1).isnan()
    return x.index_put((gaps,), complete(network, x[gaps])) if gaps.any() else x


def best_rules(network: Network, x: Tensor) -> Niches:
    """Each row's best matching rule, with its visible code and its error on observed cells."""
    whole = complete_where_needed(network, x)
    best = network.rank(whole, 1)
    best.code = network.visible(best.rule, best.code)
    if whole is not x:
        best.error = (network.decode(best.rule, best.code) - x).square().nansum(1, keepdim=True)
    return best


def mask_out(network: Network, x: Tensor, missing: Tensor, rule: Tensor, code: Tensor) -> Tensor:
    """(B, K, I): `x` with each rule's own outputs in the gaps, where its error is then zero."""
    outputs = network.decode(rule.reshape(-1, 1), code.flatten(0, 1)[:, None])
    return torch.where(missing[:, None], outputs.view(*rule.shape, -1), x[:, None])


def _expect(network: Network, x: Tensor, observed: Tensor, rule: Tensor, matches: Tensor) -> Tensor:
    rules = network.rules
    axes = embedding(rule, rules.axes.flatten(1)).view(*rule.shape, *rules.axes.shape[1:])
    axes = axes.to(x.dtype).mul_(observed[:, None, None])
    offset = (x[:, None] - embedding(rule, network.layers[-1])).mul_(observed[:, None])
    noise = rules.error[rule, None].to(x.dtype) / network.n_inputs
    ridge = (2 * noise / (rules.spread[rule] + TINY)).clamp(1e-4, 1e4)
    pull = (offset[..., None, :] @ axes.mT)[..., 0, :]
    code = torch.linalg.solve_ex(axes @ axes.mT + torch.diag_embed(ridge), pull).result
    misfit = (offset.square().sum(-1) - (code * pull).sum(-1)).clamp_min(1e-9)
    share = torch.where(matches, -3 * misfit.log(), -1e30).softmax(1)
    return network.decode(rule, code, share)
