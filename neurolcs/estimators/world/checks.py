"""Checks of what MCSL and YCSL are given: parameters, environments and transitions."""

from dataclasses import dataclass, fields
from typing import Any, Self

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from neurolcs.envs.encoding import Encoding, whole_numbers
from neurolcs.envs.walk import MAX_REWARD
from neurolcs.estimators.checks import check_each, check_number
from neurolcs.ternary.layout import ANTICIPATION_COVERS, COSTS, MUTATIONS, Floats, Words
from neurolcs.ternary.packing import pack
from neurolcs.ternary.settings import MAX_ACTIONS, MAX_BITS, MAX_RULES, Settings

_MAX_COUNT = 10**9
_MAX_DISCOUNT = 0.9999  # values take 1 / (1 - discount) sweeps to settle
_CHOICES = {
    "ga": ("global", "niche"),
    "mutation": MUTATIONS,
    "anticipation_cover": ANTICIPATION_COVERS,
    "reproduction_cost": COSTS,
    "exploration": ("walk", "directed", "paper"),
}
_NUMBERS: dict[str, dict[str, Any]] = {
    "n_rules": {"low": 2, "high": MAX_RULES, "integer": True, "also": ["auto"]},
    "memory_size": {"low": 1, "high": _MAX_COUNT, "integer": True},
    "replay": {"low": 0, "high": 100_000, "integer": True},
    "ga_threshold": {"low": 0, "high": _MAX_COUNT, "integer": True},
    "fitness_exponent": {"low": 1, "high": 100, "integer": True},
    "log_every": {"low": 1, "integer": True, "also": ["auto"]},
    "learning_rate": {"low": 0, "high": 1, "above": True},
    "mutation_rate": {"low": 0, "high": 1, "also": ["auto"]},
    "ga_rate": {"low": 0, "high": 1},
    "crossover_rate": {"low": 0, "high": 1},
    "wildcard_rate": {"low": 0, "high": 1},
}
_FLAGS = ("evolve", "cover_action_sets", "verify", "subsumption", "learn_rewards")


def checked_settings(parameters: dict[str, Any], accuracy_based: bool) -> Settings:
    check_each(parameters, _NUMBERS, _CHOICES, _FLAGS)
    checked_discount(parameters["discount"])
    if parameters["exploration"] == "directed" and not parameters["learn_rewards"]:
        raise ValueError("exploration='directed' needs learn_rewards=True")
    names = parameters.keys() & {field.name for field in fields(Settings)}
    return Settings(accuracy_based=accuracy_based, **{name: parameters[name] for name in names})


def checked_discount(discount: Any) -> float:
    check_number("discount", discount, 0, _MAX_DISCOUNT)
    return float(discount)


def checked_payoffs(rewards: Any, terminated: Any, n_rows: int) -> tuple[Floats, Words]:
    """(n,) logged rewards, and (n,) 1 where an episode ended."""
    if rewards is None:
        raise ValueError("terminated is only learnt together with rewards: pass both")
    try:
        amounts = np.array(rewards.tolist() if hasattr(rewards, "detach") else rewards, np.float64)
    except (TypeError, ValueError):
        raise ValueError("rewards must be numbers") from None
    ends = whole_numbers(np.zeros(n_rows) if terminated is None else terminated, "terminated")
    for name, column in {"rewards": amounts, "terminated": ends}.items():
        if column.shape != (n_rows,):
            raise ValueError(
                f"{name} must have shape ({n_rows},), one for each observation; got {column.shape}"
            )
    if (wild := ~(np.abs(amounts) <= MAX_REWARD)).any():
        row = wild.argmax()
        raise ValueError(
            f"rewards must be numbers of size at most {MAX_REWARD:g}; row {row} has {amounts[row]}"
        )
    if (other := (ends < 0) | (ends > 1)).any():
        row = other.argmax()
        raise ValueError(f"terminated must be True or False; row {row} has {ends[row]}")
    return amounts, ends.astype(np.int64)


@dataclass(frozen=True)
class Spaces:
    """The observations and actions that a model works with."""

    encoding: Encoding
    first_action: int = 0
    n_actions: int | None = None  #: None if only logged transitions were seen: more may follow

    def __post_init__(self) -> None:
        if not 1 <= (n_bits := self.encoding.n_bits) <= MAX_BITS:
            raise ValueError(f"observations must have 1 to {MAX_BITS:,} bits; got {n_bits:,}")
        if (self.n_actions or 0) > MAX_ACTIONS:
            raise ValueError(
                f"there can be at most {MAX_ACTIONS:,} actions; got {self.n_actions:,}"
            )

    @classmethod
    def of(cls, env: Any) -> Self:
        if not isinstance(env, gymnasium.Env):
            raise ValueError(
                f"expected a Gymnasium environment, such as Maze.named('maze4'); got "
                f"{type(env).__name__}. Logged transitions go to partial_fit"
            )
        encoding, actions = Encoding.of(env.observation_space), env.action_space
        if not isinstance(actions, gymnasium.spaces.Discrete):
            kind = "continuous" if isinstance(actions, gymnasium.spaces.Box) else "not supported"
            raise ValueError(
                f"the action space {type(actions).__name__} is {kind}: it must be Discrete"
            )
        return cls(encoding, int(actions.start), int(actions.n))

    @classmethod
    def of_bits(cls, observations: ArrayLike) -> Self:
        if len(shape := whole_numbers(observations, "observations").shape) != 2:
            raise ValueError(
                f"observations must have shape (n, bits); got {shape}. For an environment's own "
                "observations, pass env= as well"
            )
        return cls(Encoding("bits", shape[1:]))

    def export(self) -> dict[str, Any]:
        return {
            "encoding": self.encoding.export(),
            "first_action": self.first_action,
            "n_actions": self.n_actions,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        return cls(Encoding.restore(state["encoding"]), state["first_action"], state["n_actions"])

    def check_same(self, other: "Spaces") -> None:
        """Require that an environment with the `other` spaces suits a model with these."""
        if self.encoding.n_bits != other.encoding.n_bits:
            raise ValueError(
                f"the model has learnt observations of {self.encoding.n_bits} bits, and this "
                f"environment's have {other.encoding.n_bits}"
            )
        if self.first_action != other.first_action or (self.n_actions and self != other):
            raise ValueError("this environment's spaces are not those that the model has learnt")

    def packed(self, observations: ArrayLike, name: str = "observations") -> Words:
        return pack(self.encoding.encode(self.encoding.numbers(observations, name), name))

    def one_or_several(self, observations: Any) -> tuple[Words, bool]:
        """Packed observations (n, W), and whether one was given alone."""
        given, shape = self.encoding.numbers(observations), self.encoding.shape
        if given.shape == (0,):
            given = given.reshape(0, *shape)
        is_one = given.shape == shape or (shape != () and given.shape == (self.encoding.n_bits,))
        return pack(self.encoding.encode(given[None] if is_one else given)), is_one

    def single(self, observation: ArrayLike, name: str) -> Words:
        """One observation, packed: (W,)."""
        given = self.encoding.numbers(observation, name)
        if given.shape not in (self.encoding.shape, (self.encoding.n_bits,)):
            raise ValueError(
                f"{name} must be one observation, of shape {self.encoding.shape}; got "
                f"{given.shape}. For a cell of a Maze, pass maze.observe((row, column))"
            )
        return self.packed(given[None], name).reshape(-1)

    def action_numbers(self, actions: ArrayLike, n_rows: int) -> Words:
        """(n,) actions, counted from 0."""
        given = whole_numbers(actions, "actions")
        if given.shape != (n_rows,):
            raise ValueError(
                f"actions must have shape ({n_rows},), one for each observation; got {given.shape}"
            )
        numbers = given.astype(np.int64) - self.first_action
        limit = self.n_actions or MAX_ACTIONS
        if (outside := (numbers < 0) | (numbers >= limit)).any():
            row, low = outside.argmax(), self.first_action
            raise ValueError(
                f"actions must be from {low} to {low + limit - 1}; row {row} has {given[row]}"
            )
        return numbers

    def transitions(
        self, observations: ArrayLike, actions: ArrayLike, next_observations: ArrayLike
    ) -> tuple[Words, Words, Words]:
        before = self.packed(observations)
        if len(before) == 0:
            raise ValueError("there are no transitions: observations is empty")
        after = self.packed(next_observations, "next_observations")
        if len(after) != len(before):
            raise ValueError(f"got {len(before)} observations but {len(after)} next_observations")
        return before, self.action_numbers(actions, len(before)), after
