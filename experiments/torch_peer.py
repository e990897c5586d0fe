"""The layers and training loop of every peer that is a torch network."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor, nn


def stack(*sizes: int) -> nn.Sequential:
    """Linear layers of these widths, with ReLUs between them."""
    parts = [(nn.Linear(*pair), nn.ReLU()) for pair in itertools.pairwise(sizes)]
    return nn.Sequential(*itertools.chain(*parts))[:-1]


def train_for(
    budget: float,
    network: nn.Module,
    inputs: Tensor,
    targets: Tensor,
    rate: float,
    batches: Callable[[], Iterable[Tensor]],
    clock: Callable[[], float],
    loss: Callable[[Tensor, Tensor], Tensor] = nn.functional.mse_loss,
    weight_decay: float = 0.0,
) -> Iterator[float]:
    """Lower `loss` for `budget` seconds, by AdamW with cosine decay from `rate`.

    Each round takes a step on every batch of row numbers in `batches()`, and then yields the
    seconds spent so far. Whatever the caller does between rounds is not charged to the peer.
    """
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=weight_decay, fused=True)
    torch.set_flush_denormal(True)  # or Adam's idle moments slow the peer down
    spent = 0.0
    try:
        while spent < budget:
            started = clock()
            for batch in batches():
                done = min(1.0, (spent + clock() - started) / budget)
                optimiser.param_groups[0]["lr"] = rate * (1 + math.cos(math.pi * done)) / 2
                optimiser.zero_grad()
                loss(network(inputs[batch]), targets[batch]).backward()
                optimiser.step()
            spent += clock() - started
            yield spent
    finally:
        torch.set_flush_denormal(False)
