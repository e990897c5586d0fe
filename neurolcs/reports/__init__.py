"""Pictures of what a model has learnt. Each `plot_` function draws on matplotlib axes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neurolcs.reports.curves import plot_curves, plot_rule_statistic
    from neurolcs.reports.embedding import plot_embedding, plot_pictures
    from neurolcs.reports.maze import plot_maze
    from neurolcs.reports.patches import plot_patches
    from neurolcs.reports.reconstruction import plot_errors
    from neurolcs.reports.rules import plot_rules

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

_HOMES = {
    "plot_curves": "curves",
    "plot_embedding": "embedding",
    "plot_errors": "reconstruction",
    "plot_maze": "maze",
    "plot_patches": "patches",
    "plot_pictures": "embedding",
    "plot_rule_statistic": "curves",
    "plot_rules": "rules",
}


def __getattr__(name: str) -> Any:
    """Each is imported on first use, so that neither family's pictures load the other family."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
