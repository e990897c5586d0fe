"""How a fit tells its log what is happening."""

from collections.abc import Callable

from torch import Tensor


class Observer:
    """Hears from a fit between the moments when its state is whole. This one ignores it."""

    def stepping(self) -> None:
        """A batch is about to be learnt."""

    def aligning(self, measure: Callable[[], dict[str, Tensor]]) -> None:
        """The layout is about to take a step. `measure()` gives its figures, at some cost."""
