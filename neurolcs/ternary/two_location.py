"""The paper's executable model of a steady-state GA in a maze of two locations (section 3)."""

from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from neurolcs.ternary.layout import FIRST_ESTIMATE, PAYOFF

#: All 18 rules, as condition:action:anticipation.
RULES = tuple(map(":".join, product("01#", "01", "01#")))
_NICHES = tuple(product((0, 1), (0, 1)))  # (location, action); action 1 changes the location


@dataclass(frozen=True)
class Trajectory:
    """Each of `RULES` at every iteration: three tensors of shape (n_iterations + 1, 18)."""

    numerosity: Tensor
    fitness: Tensor
    error: Tensor


def _niche_tables() -> tuple[Tensor, Tensor]:
    """(4, 18) whether each rule is in each niche's action set, and whether it is right there."""
    member, right = torch.zeros(2, len(_NICHES), len(RULES), dtype=torch.float64)
    for (niche, (location, action)), (index, rule) in product(enumerate(_NICHES), enumerate(RULES)):
        condition, advocated, anticipation = rule.replace("#", str(location)).split(":")
        if (int(condition), int(advocated)) == (location, action):
            member[niche, index] = 1
            right[niche, index] = int(anticipation) == location ^ action
    return member, right


def rewards() -> dict[str, float]:
    """Table 1: each rule's reward, averaged over the locations that it matches."""
    member, right = _niche_tables()
    return dict(zip(RULES, (PAYOFF * right.sum(0) / member.sum(0)).tolist(), strict=True))


def simulate(
    system: str, n_iterations: int = 5000, n_rules: int = 400, learning_rate: float = 0.2
) -> Trajectory:
    """Iterate equation 2 for "mcsl" or "ycsl", from equal numbers of every rule.

    An iteration visits the four niches in turn, then runs the GA once, so g is 0.25.
    """
    if system not in ("mcsl", "ycsl"):
        raise ValueError(f"system must be 'mcsl' or 'ycsl'; got {system!r}")
    member, right = _niche_tables()
    copies = torch.full((len(RULES),), n_rules / len(RULES), dtype=torch.float64)
    fitness = error = niche_size = torch.full_like(copies, FIRST_ESTIMATE)
    history = []
    for _ in range(n_iterations + 1):
        history.append(
            torch.stack([copies, 1 / (error + 1) if system == "ycsl" else fitness, error])
        )
        for rate, payoff, size in zip(
            learning_rate * member, PAYOFF * right, member @ copies, strict=True
        ):
            fitness = fitness.lerp(payoff / size, rate)
            error = error.lerp(PAYOFF - payoff, rate)
            niche_size = niche_size.lerp(size, rate)
        births = copies * (fitness if system == "mcsl" else 1 / (error + 1))
        deaths = copies * (1 / (fitness + 1) if system == "mcsl" else niche_size)
        copies = copies + births / births.sum() - deaths / deaths.sum()
    return Trajectory(*torch.stack(history, 1))
