"""Running a learner's step, as a replayed CUDA graph if that is asked for."""

import torch
from torch import Tensor

from neurolcs.neural.learner import Learner

_WARM_UP_STEPS = 3


class Stepper:
    """`learner.step` with all arguments fixed but the batch."""

    def __init__(self, learner: Learner, pool: Tensor, gaps: bool, turnover: float) -> None:
        self.learner, self.pool, self.gaps, self.turnover = learner, pool, gaps, turnover
        self._calls = 0
        self._graph: tuple[torch.cuda.CUDAGraph, Tensor, Tensor] | None = None

    def __call__(self, x: Tensor) -> Tensor:
        self._calls += 1
        if self._graph is None:
            wanted = self.learner.settings.cuda_graph and x.is_cuda
            if not wanted or self._calls <= _WARM_UP_STEPS:
                return self._step(x)
            self._graph = self._capture(x)
        graph, batch, unmatched = self._graph
        if x.shape != batch.shape:
            return self._step(x)
        batch.copy_(x)
        graph.replay()
        return unmatched.clone()

    def _step(self, x: Tensor) -> Tensor:
        return self.learner.step(x, self.pool, gaps=self.gaps, turnover=self.turnover)

    def _capture(self, x: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor, Tensor]:
        graph, batch = torch.cuda.CUDAGraph(), x.clone()
        graph.register_generator_state(self.learner.draws.generator)
        with torch.cuda.device(x.device), torch.cuda.graph(graph):
            unmatched = self._step(batch)
        return graph, batch, unmatched
