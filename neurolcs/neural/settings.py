"""A learner's settings. `YCSAE` documents each one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    n_components: int
    n_rules: int | None  #: None sizes the population to the data
    evolve: bool
    ga_threshold: float
    fitness_exponent: float
    mutation_rate: float
    mutation_size: float
    algorithm: str = "default"  #: or "paper", or "prediction"
    n_nodes: int = 0  #: the most hidden nodes of a rule that predicts
    learning_rate: float = 0.2
    initial_error: float | None = None
    initial_niche_size: float | None = None
    target_error: float | None = None
    batch_size: int | None = None
    max_steps: int | None = None
    validation_fraction: float = 0.1
    tolerance: float = 0.005
    patience: int = 2
    cuda_graph: bool = False
    distributed: bool = False
