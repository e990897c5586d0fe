"""A learner's settings, and the state that it shares with conditions and bodies."""

from dataclasses import dataclass

from torch import Tensor

from neurolcs.neural.devices.distributed import ALONE, Team
from neurolcs.neural.engine.draws import Draws
from neurolcs.storage import saved_as


@dataclass(frozen=True)
class Settings:
    """The estimators' parameters of the same names, with "auto" as None if the data decides."""

    n_components: int = saved_as("n_components")
    n_rules: int | None = saved_as("n_rules")
    evolve: bool = saved_as("evolve")
    ga_threshold: float = saved_as("ga_threshold")
    fitness_exponent: float = saved_as("fitness_exponent")
    mutation_rate: float = saved_as("mutation_rate")
    mutation_size: float = saved_as("mutation_size")
    n_nodes: int = saved_as("n_nodes", default=0)
    learning_rate: float = saved_as("learning_rate", default=0.2)
    initial_error: float | None = saved_as("initial_error", default=None)
    initial_niche_size: float | None = saved_as("initial_niche_size", default=None)
    target_error: float | None = saved_as("target_error", default=None)
    batch_size: int | None = saved_as("batch_size", default=None)
    max_steps: int | None = saved_as("max_steps", default=None)
    validation_fraction: float = saved_as("validation_fraction", default=0.1)
    tolerance: float = saved_as("tolerance", default=0.005)
    patience: int = saved_as("patience", default=2)
    cuda_graph: bool = saved_as("cuda_graph", default=False)
    distributed: bool = saved_as("distributed", default=False)


@dataclass
class Context:
    """The tensors are 0-d and change in place, so that a step never waits for the device."""

    settings: Settings
    draws: Draws
    horizon: int  #: the rows over which rules are judged: one pass over a small table
    now: Tensor = saved_as("now")  #: int64, the rows learnt from
    memory: Tensor = saved_as("memory")  #: the rows that weights recall
    held_out_error: Tensor = saved_as("held_out_error")  #: per row, when last measured
    overfitting: Tensor = saved_as("overfitting")  #: how far that lies above the training error
    team: Team = ALONE  #: in the copy that a body gets where ranks share its work
