"""The niche GA's operators: trigger, select, vary. Each takes its random draws as arguments."""

import torch
from torch import Tensor


def is_due(total_age: Tensor, size: Tensor, threshold: float) -> Tensor:
    """Whether a niche of `size` rules has waited longer than θ_GA on average."""
    return total_age > threshold * size


def roulette(weights: Tensor, uniform: Tensor) -> Tensor:
    """Spin wheels with slots of size `weights`, (..., N), once for each of `uniform`, (..., G).

    A slot of weight zero is never returned, unless all are zero.
    """
    edges = weights.cumsum(-1)
    return torch.searchsorted(edges, (1 - uniform) * edges[..., -1:])


def distinct_roulette(log_weights: Tensor, uniform: Tensor, count: int) -> Tensor:
    """`count` spins without replacement, as one race among (N,) weights and (N,) draws."""
    return (log_weights - (-uniform.clamp_min(1e-30).log()).log()).topk(count).indices


def mutate(weights: Tensor, rate: Tensor | float, size: float, uniform: Tensor) -> Tensor:
    """Add up to ±`size` to each of `weights` with probability `rate`.

    `uniform` has one more axis than `weights`, the first, for "whether" and "how much".
    """
    return torch.addcmul(weights, uniform[0] < rate, uniform[1] - 0.5, value=2 * size)


def self_adapt(rate: Tensor, normal: Tensor) -> Tensor:
    """An offspring's mutation rate: its parent's, times a log-normal factor."""
    return (rate * (0.5 * normal).exp()).clamp(0.01, 1.0)
