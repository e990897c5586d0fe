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
        # Torch's own stream for recording is on whichever card recorded first.
        self._stream = torch.cuda.Stream(generator.device)
        self._graph: tuple[torch.cuda.CUDAGraph, Batch, tuple[Tensor, Tensor]] | None = None

    def __call__(self, batch: Batch) -> tuple[Tensor, Tensor]:
        self._calls += 1
        if self._calls <= _WARM_UP_STEPS:
            return self._warm_up(batch)
        self._graph = graph, recorded, results = self._graph or self._capture(batch)
        if batch.x.shape != recorded.x.shape:
            return self.step(batch)
        for place, tensor in zip(recorded, batch, strict=True):
            place.copy_(tensor)
        graph.replay()
        return results[0].clone(), results[1].clone()

    def _warm_up(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """On the stream that will record, since libraries keep their memory by stream."""
        usual = torch.cuda.current_stream(self._stream.device)
        self._stream.wait_stream(usual)
        with torch.cuda.stream(self._stream):
            results = self.step(batch)
        usual.wait_stream(self._stream)
        return results

    def _capture(self, batch: Batch) -> tuple[torch.cuda.CUDAGraph, Batch, tuple[Tensor, Tensor]]:
        graph, recorded = torch.cuda.CUDAGraph(), Batch(batch.x.clone(), batch.targets.clone())
        graph.register_generator_state(self.generator)
        with torch.cuda.device(batch.x.device), torch.cuda.graph(graph, stream=self._stream):
            results = self.step(recorded)
        return graph, recorded, results
