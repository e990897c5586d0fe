"""Learning classifier systems as PyTorch tensors.

The public names are imported on first use, so the command line starts without torch and
neither family loads the other's libraries.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neurolcs.data.bits import noisy_bits
    from neurolcs.envs.maze import Maze
    from neurolcs.estimators.loading import load
    from neurolcs.estimators.neural.anticipator import NeuralAnticipator
    from neurolcs.estimators.neural.classifier import LCSClassifier
    from neurolcs.estimators.neural.regressor import LCSRegressor
    from neurolcs.estimators.neural.together import evolve_together
    from neurolcs.estimators.neural.ycsae import YCSAE
    from neurolcs.estimators.world.systems import MCSL, YCSL
    from neurolcs.sweeps.sweeping import sweep

__version__ = "0.2.0"
__all__ = [
    "MCSL",
    "YCSAE",
    "YCSL",
    "LCSClassifier",
    "LCSRegressor",
    "Maze",
    "NeuralAnticipator",
    "evolve_together",
    "load",
    "noisy_bits",
    "sweep",
]

_HOMES = {
    "LCSClassifier": "estimators.neural.classifier",
    "LCSRegressor": "estimators.neural.regressor",
    "NeuralAnticipator": "estimators.neural.anticipator",
    "MCSL": "estimators.world.systems",
    "YCSAE": "estimators.neural.ycsae",
    "YCSL": "estimators.world.systems",
    "Maze": "envs.maze",
    "evolve_together": "estimators.neural.together",
    "load": "estimators.loading",
    "noisy_bits": "data.bits",
    "sweep": "sweeps.sweeping",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'neurolcs' has no attribute {name!r}")
    return getattr(import_module(f"neurolcs.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
