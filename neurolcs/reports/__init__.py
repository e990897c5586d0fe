"""Pictures of what a model has learnt. Each `plot_` function draws on matplotlib axes."""

from typing import TYPE_CHECKING, Any

from neurolcs.reports.curves import plot_curves, plot_rule_statistic
from neurolcs.reports.embedding import plot_embedding, plot_pictures
from neurolcs.reports.patches import plot_patches
from neurolcs.reports.reconstruction import plot_errors
from neurolcs.reports.rules import plot_rules

if TYPE_CHECKING:
    from neurolcs.reports.maze import plot_maze

__all__ = [
    "plot_curves",
    "plot_embedding",
    "plot_errors",
    "plot_maze",
    "plot_patches",
    "plot_pictures",
    "plot_rule_statistic",
    "plot_rules",
]


def __getattr__(name: str) -> Any:
    """`plot_maze` is imported on first use, because it brings Gymnasium and Numba."""
    if name != "plot_maze":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from neurolcs.reports.maze import plot_maze

    return plot_maze
