"""MCSL and YCSL: anticipatory classifier systems that learn a world model, and act on it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import torch

from neurolcs.estimators.base import LogDir, RandomState
from neurolcs.estimators.world.training import TrainableWorldModel


@dataclass(eq=False, repr=False)
class _System(TrainableWorldModel):
    """The parameters that have the same default in both systems.

    A dataclass's constructor only stores its arguments, which is what scikit-learn requires.
    """

    n_rules: int | str = "auto"
    _: KW_ONLY
    evolve: bool = True
    crossover_rate: float = 0.5
    mutation: str = "fixed"
    mutation_rate: float | str = "auto"
    wildcard_rate: float = 0.9
    anticipation_cover: str | None = "changes"
    cover_action_sets: bool = True
    verify: bool = True
    replay: int = 20
    subsumption: bool = True
    memory_size: int = 100_000
    learn_rewards: bool = True
    discount: float = 0.999
    exploration: str = "walk"
    log_every: int | str = "auto"
    log_dir: LogDir = None
    device: str | torch.device = "cpu"
    random_state: RandomState = None


@dataclass(eq=False, repr=False)
class MCSL(_System):
    """Evolves condition : action : anticipation rules, which share a payoff for being right.

    Learning runs on the CPU. `MCSL.paper()` is the published algorithm; the defaults add to it.

    Parameters
    ----------
    n_rules : int or "auto"
        N. A number starts with that many random rules. "auto" starts with none, and allows eight
        for each (observation, action) seen, up to 100,000.
    learning_rate : float
        β.
    reproduction_cost : {"default", "halve", None}
        Parents and children get the default fitness, or half the parent's, or keep it.
    evolve : bool
        False switches the GA off.
    ga : {"global", "niche"}
        Parents come from the whole rulebase, with probability `ga_rate` (g) a step, or from [A],
        once its rules have on average waited `ga_threshold` (θ_GA) steps.
    ga_rate : float
    ga_threshold : int
    crossover_rate : float
        χ.
    mutation : {"fixed", "single", "parts", "genes"}
        One fixed rate, or self-adaptive rates in each rule: one, one each for condition, action
        and anticipation, or one for each gene.
    mutation_rate : float or "auto"
        The fixed rate μ. "auto" redraws 1.5 genes a child.
    wildcard_rate : float
        p#.
    anticipation_cover : {"changes", "unchanged", "anywhere", None}
        Where an anticipation that is made from an outcome has #: at every bit that did not
        change, at those with probability p#, or at any bit with probability p#. With None,
        random rules keep their random anticipations.
    cover_action_sets : bool
        Insert a right rule when [A] has none.
    verify : bool
        Check rules against the remembered transitions: discard children that contradict one,
        spare a transition's last sound rule from deletion, and predict from sound rules first.
    replay : int
        The remembered transitions to replay after each surprise.
    subsumption : bool
        Let a sound rule absorb those that are special cases of it.
    memory_size : int
        The most (observation, action) pairs to remember.
    learn_rewards : bool
        Also learn rewards and where episodes end, which `act` needs. It changes nothing in the
        rules that anticipate observations.
    discount : float
        What a reward is worth one step later, from 0 to 0.9999. `act` follows a change at once.
    exploration : {"walk", "directed", "paper"}
        How `fit` acts. "walk" is at random, through whole episodes. "directed" seeks what the
        model doesn't know yet, and more and more takes the best actions. "paper" takes an action
        from [M] and, in a Maze, a new random cell at every step, and learns no rewards.
    log_every : int or "auto"
        Steps between logs. "auto" is 50 logs a fit, or every 1,000 steps of `partial_fit`.
    log_dir : path, optional
        Where TensorBoard events and metrics.jsonl go.
    device : str or torch.device
        Where `predict`, `score` and `plan` run. `act` runs on the CPU.
    random_state : int, NumPy generator or None
    """

    _system = "MCSL"

    _: KW_ONLY
    learning_rate: float = 1.0
    reproduction_cost: str | None = "default"
    ga: str = "global"
    ga_rate: float = 1.0
    ga_threshold: int = 100

    @classmethod
    def paper(cls, figure: str = "9b", **parameters: Any) -> Self:
        """The set-up of figure 5, 6b, 8a, 8b, 9b, 10a, 11a or 12a, with `parameters` changed."""
        return cls._published(figure, parameters)


@dataclass(eq=False, repr=False)
class YCSL(_System):
    """Evolves condition : action : anticipation rules, whose fitness is their accuracy.

    Learning runs on the CPU. `YCSL.paper()` is the published algorithm; the defaults add to it.

    Parameters
    ----------
    fitness_exponent : int
        ν in the fitness 1 / (ε^ν + 1).

    The others are those of `MCSL`, less `reproduction_cost`.
    """

    _system = "YCSL"

    _: KW_ONLY
    learning_rate: float = 0.2
    fitness_exponent: int = 10
    ga: str = "niche"
    ga_rate: float = 0.25
    ga_threshold: int = 0

    @classmethod
    def paper(cls, figure: str = "9a", **parameters: Any) -> Self:
        """The set-up of figure 6a, 9a, 10b, 11b, 12b or 13, with `parameters` changed."""
        return cls._published(figure, parameters)
