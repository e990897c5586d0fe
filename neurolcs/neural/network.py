"""The forward pass of a whole population of default rules."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import linear

from neurolcs.neural.blocks import in_blocks
from neurolcs.neural.niches import Niches, blend
from neurolcs.neural.rules import GENERAL, TINY, Rules

_BARRED = 1e30  # added to the cost of a rule that does not match
_CPU_BLOCK, _GPU_BLOCK = 2**18, 2**27  # hidden activations held at once


class Network:
    """The weights of `rules`, laid out so that one matrix product evaluates them all.

    `node_price` is added to a rule's cost for each hidden node that it uses. It is None when
    all rules use all of theirs.
    """

    def __init__(
        self, rules: Rules, dtype: torch.dtype = torch.float32, node_price: Tensor | None = None
    ) -> None:
        self.rules = rules
        self.n_rules, self.n_hidden, self.n_inputs = rules.axes.shape
        centre = rules.centre.to(dtype)
        #: (H + 1, N, I): every rule's first axis, then its second, ..., then its centre
        self.layers = torch.cat([rules.axes.transpose(0, 1).to(dtype), centre[None]])
        self.bias = -torch.linalg.vecdot(self.layers, centre)
        self.bias[-1] *= 0.5  # so the last layer gives (|x|² - |x - centre|²) / 2
        self.gate_scale = rules.gate_scale.T.to(dtype).contiguous()
        self.gate_shift = rules.gate_shift.T.to(dtype).contiguous()
        self.in_use = None if node_price is None else rules.in_use().T.to(dtype).contiguous()
        self.charge = None if node_price is None else (node_price * rules.width).to(dtype)
        per_row = self.n_rules * (self.n_hidden + 1)
        on_cpu = centre.device.type == "cpu"
        block = _CPU_BLOCK * torch.get_num_threads() if on_cpu else _GPU_BLOCK
        self.block_rows = max(block // per_row, min(self.n_inputs, 256), 16)
        wide = on_cpu and dtype == torch.float32 and self.n_inputs >= 64
        self._suits_onednn = wide and torch.backends.mkldnn.is_available()

    def project(self, x: Tensor) -> Tensor:
        """(B, H + 1, N): every rule's hidden layer for each row, then the centre's layer."""
        if self._suits_onednn and len(x) >= 32:
            flat = linear(x.contiguous().to_mkldnn(), *self._onednn_layer).to_dense()
        else:
            flat = linear(x, self.layers.flatten(0, 1), self.bias.flatten())
        return flat.view(len(x), -1, self.n_rules)

    @cached_property
    def _onednn_layer(self) -> tuple[Tensor, Tensor]:
        """On AMD processors, oneDNN multiplies twice as fast as the BLAS that torch ships."""
        return self.layers.flatten(0, 1).to_mkldnn(), self.bias.flatten().to_mkldnn()

    def radius(self, hidden: Tensor) -> Tensor:
        """(B, N) from (B, H, N): the match output is 2 ** -radius, so it fires below 1."""
        return torch.addcmul(self.gate_shift, hidden, self.gate_scale).square_().sum(1)

    def match(self, x: Tensor) -> Tensor:
        """(B, N) bool: the match set of each row."""
        return in_blocks(lambda b: [self.radius(self.project(b)[:, :-1]) < 1], self.block_rows, x)[
            0
        ]

    def rank(self, x: Tensor, k: int, locality: float = 0.0, *, general: bool = True) -> Niches:
        """The `k` matching rules of least cost for each row.

        The cost is the squared error, plus `locality` times the code's squared length, which
        favours rules that are centred near the row. With `general` false, the general rule
        takes no part. Rules that do not match come last; for a row that none matches, all compete.
        """
        locality += 64 * torch.finfo(x.dtype).eps  # settles ties that rounding would settle
        k = min(k, self.n_rules)
        return Niches.by_blocks(lambda b: self._rank(b, k, locality, general), x, self.block_rows)

    def decode(self, rule: Tensor, code: Tensor, share: Tensor | None = None) -> Tensor:
        """(B, I): the outputs of `rule`, (B, K), for `code`, (B, K, H), mixed by `share`."""
        weights = torch.nn.functional.pad(self.visible(rule, code), (0, 1), value=1.0)
        if share is not None:
            weights = weights * share[..., None]
        layer = torch.arange(self.n_hidden + 1, device=rule.device) * self.n_rules
        index = rule[..., None] + layer
        return blend(self.layers.flatten(0, 1), index.flatten(1), weights.flatten(1))

    def visible(self, rule: Tensor, code: Tensor) -> Tensor:
        """`code` with zeros for the hidden nodes that `rule` does not use."""
        return code if self.in_use is None else code * self.in_use.T[rule]

    def _rank(self, x: Tensor, k: int, locality: float, general: bool) -> Niches:
        projected = self.project(x)
        hidden = projected[:, :-1]
        missed = self.radius(hidden).floor_().clamp_max_(1.0)
        if not general:
            missed[:, GENERAL].fill_(1.0)
        # With orthonormal axes, error = |x - centre|² - |hidden|². |x|² is added last.
        energy = (hidden.square() if self.in_use is None else hidden * hidden * self.in_use).sum(1)
        cost = torch.add(projected[:, -1], energy, alpha=(1 - locality) / 2)
        if self.charge is not None:
            cost -= self.charge / 2
        size = self.n_rules - missed.sum(1)
        best, rule = cost.addcmul_(missed, size.clamp_max(1)[:, None], value=-_BARRED).topk(k)
        length = x.square().sum(1, keepdim=True)
        code = projected.gather(2, rule[:, None].expand(-1, self.n_hidden + 1, -1)).mT
        error = (length - 2 * code[..., -1] - energy.gather(1, rule)).clamp_min(TINY)
        matches = missed.gather(1, rule) == 0
        cost = torch.where(best > -_BARRED / 2, length - 2 * best, error).clamp_min(TINY)
        return Niches(rule, code[..., :-1], error, cost, matches, size)
