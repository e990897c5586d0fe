"""A learner's private source of random numbers, on its device."""

import numpy as np
import torch
from torch import Tensor


class Draws:
    def __init__(self, seed: int, device: torch.device) -> None:
        self.device = device
        self.generator = torch.Generator(device if device.type == "cuda" else "cpu")
        self.seed = seed
        self.generator.manual_seed(seed)

    def restart(self, *key: int) -> None:
        """Jump to the stream that the seed and `key` name, so that no state needs saving."""
        mixed = np.random.SeedSequence(self.seed, spawn_key=key).generate_state(1)[0]
        self.generator.manual_seed(int(mixed))

    def uniform(self, *shape: int) -> Tensor:
        """Floats in [0, 1)."""
        source = self.generator
        return torch.rand(shape, generator=source, device=source.device).to(self.device)

    def normal(self, *shape: int) -> Tensor:
        source = self.generator
        return torch.randn(shape, generator=source, device=source.device).to(self.device)

    def integers(self, high: int, *shape: int) -> Tensor:
        source = self.generator
        return torch.randint(high, shape, generator=source, device=source.device).to(self.device)

    def permutation(self, n: int) -> Tensor:
        source = self.generator
        return torch.randperm(n, generator=source, device=source.device).to(self.device)
