"""Running a training step as a CUDA graph, which spares the cost of launching each operation."""

from collections.abc import Callable

import torch
from torch import Tensor

from neurolcs.neural.engine.niches import Batch

Step = Callable[[Batch], tuple[Tensor, Tensor]]
_WARM_UP_STEPS = 3  # libraries allocate on their first calls, which a graph can't record


class GraphedStep:
    """`step`, which must have fixed shapes, work in place and draw only from `generator`."""

    def __init__(self, step: Step, generator: torch.Generator) -> None:
        self.step, self.generator = step, generator
        self._calls = 0
        self._graph: tuple[torch.cuda.CUDAGraph, Batch, tuple[Tensor, Tensor]] | None = None

    def __call__(self, batch: Batch) -> tuple[Tensor, Tensor]:
        self._calls += 1
        if self._calls <= _WARM_UP_STEPS:
            return self.step(batch)
        self._graph = graph, recorded, results = self._graph or self._capture(batch)
        if batch.x.shape != recorded.x.shape:
            return self.step(batch)
        for place, tensor in zip(recorded, batch, strict=True):
            place.copy_(tensor)
        graph.replay()
        return results[0].clone(), results[1].clone()

    def _capture(self, batch: Batch) -> tuple[torch.cuda.CUDAGraph, Batch, tuple[Tensor, Tensor]]:
        graph, recorded = torch.cuda.CUDAGraph(), Batch(batch.x.clone(), batch.targets.clone())
        graph.register_generator_state(self.generator)
        with torch.cuda.device(batch.x.device), torch.cuda.graph(graph):
            results = self.step(recorded)
        return graph, recorded, results
