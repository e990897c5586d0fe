"""A learner's private source of random numbers, on its device."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


class Draws:
    def __init__(self, seed: int, device: torch.device) -> None:
        self.device = device
        self.generator = torch.Generator(device if device.type == "cuda" else "cpu")
        self.seed = seed
        self.generator.manual_seed(seed)

    def restart(self, *key: int) -> None:
        """Jump to the stream that the seed and `key` name, so that no state needs saving.

        A key's first number is arbitrary: each part of a fit has its own.
        """
        mixed = np.random.SeedSequence(self.seed, spawn_key=key).generate_state(1)[0]
        self.generator.manual_seed(int(mixed))

    def uniform(self, *shape: int) -> Tensor:
        """Floats in [0, 1)."""
        return self._draw(torch.rand, shape, torch.float32)

    def normal(self, *shape: int) -> Tensor:
        return self._draw(torch.randn, shape, torch.float32)

    def integers(self, high: int, *shape: int) -> Tensor:
        return self._draw(partial(torch.randint, high), shape, torch.int64)

    def permutation(self, n: int) -> Tensor:
        return self._draw(torch.randperm, n, torch.int64)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.seed, self.device), self.generator.get_state().numpy()

    def __setstate__(self, state: NDArray[np.uint8]) -> None:
        self.generator.set_state(torch.from_numpy(state.copy()))

    def _draw(self, function: Callable[..., Tensor], size: object, dtype: torch.dtype) -> Tensor:
        source = self.generator
        return function(size, generator=source, dtype=dtype, device=source.device).to(self.device)
