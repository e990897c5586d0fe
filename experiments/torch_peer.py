"""The training loop of every peer that is a torch network."""

import math
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor, nn


def train_for(
    budget: float,
    network: nn.Module,
    inputs: Tensor,
    targets: Tensor,
    rate: float,
    batches: Callable[[], Iterable[Tensor]],
    clock: Callable[[], float],
) -> Iterator[float]:
    """Lower the squared error for `budget` seconds, by Adam with cosine decay from `rate`.

    Each round takes a step on every batch of row numbers in `batches()`, and then yields the
    seconds spent so far. Whatever the caller does between rounds is not charged to the peer.
    """
    optimiser = torch.optim.Adam(network.parameters(), rate, fused=True)
    torch.set_flush_denormal(True)  # or Adam's idle moments slow the peer down
    spent = 0.0
    try:
        while spent < budget:
            started = clock()
            for batch in batches():
                done = min(1.0, (spent + clock() - started) / budget)
                optimiser.param_groups[0]["lr"] = rate * (1 + math.cos(math.pi * done)) / 2
                optimiser.zero_grad()
                nn.functional.mse_loss(network(inputs[batch]), targets[batch]).backward()
                optimiser.step()
            spent += clock() - started
            yield spent
    finally:
        torch.set_flush_denormal(False)
