"""Aligning the rules' own axes: learning one linear map from the niche code to H dimensions."""

from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import embedding

from neurolcs.neural.devices.distributed import ALONE, Team
from neurolcs.neural.embedding.niche_code import NicheCode
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import Pairs, blend
from neurolcs.neural.engine.observer import Observer

CLOSEST = 4  #: a row is drawn to all its neighbours at first, and to this many at last
REPULSION = 2.6  #: more spreads clusters out, and less packs them
TETHER_SLACK = 0.1  #: what a tethered layout may add to any column's error: more bends further
_ROWS_FOR_SLACK = 8000  # with fewer, more of a bend is noise, and the slack shrinks in step
_WATCHED = 128  # rows that the logged losses are measured on


@dataclass
class Goals:
    """What the embedding of B sample rows should do."""

    neighbours: Tensor  #: (B, M) keep these near, and the other rows away
    places: Tensor | None = None  #: (B, H) stay at these
    hold: Tensor | None = None  #: (B, 1) how firmly to stay
    tether: "Tether | None" = None  #: or stay as firmly as this asks
    observer: Observer = field(default_factory=Observer)
    team: Team = ALONE  #: the ranks that hold the same sample, and share the work


class Tether:
    """Keeps a layout so near PCA that a linear model reads each column from it almost as well.

    Moving a row by δ adds (δ · loadings)² to the error of that reading. Each column has a Lagrange
    multiplier, which rises while its error is over budget and falls while it is under.
    """

    def __init__(self, loadings: Tensor, residuals: Tensor, owners: Tensor, n_rows: int) -> None:
        """`loadings` are (H, D), and `residuals`, (D,), are PCA's errors."""
        self.loadings, self.owners = loadings, owners
        slack = TETHER_SLACK * min(1.0, n_rows / _ROWS_FOR_SLACK)
        self.budget = slack * by_column(residuals, owners) + 1e-7
        self.multiplier = torch.full_like(self.budget, 0.02 / len(self.budget))

    def strain(self, moves: Tensor) -> Tensor:
        """(I,): the share of each column's budget that `moves`, (B, H), take."""
        added = (moves.T @ moves / len(moves) @ self.loadings * self.loadings).sum(0)
        return by_column(added, self.owners) / self.budget

    def gradient(self, moves: Tensor) -> Tensor:
        self.multiplier.mul_(self.strain(moves).clamp(0.5, 4.0) ** 0.3).clamp_min_(1e-5)
        stiffness = (self.multiplier / self.budget)[self.owners]
        return moves @ (self.loadings * stiffness @ self.loadings.T)


def by_column(values: Tensor, owners: Tensor) -> Tensor:
    """(I,): the sum of `values`, (D,), over the inputs of each column."""
    return Pairs(owners[:, None], int(owners.max()) + 1).total(values[:, None])


def align(
    maps: Tensor, step_size: Tensor, code: NicheCode, goals: Goals, steps: int, draws: Draws
) -> None:
    """Train `maps`, (N, H + 1, H), in place, by full-batch Adam with `step_size`, (N, H + 1)."""
    table, step_size = maps.view(-1, maps.shape[2]), step_size.reshape(-1, 1)
    own, counts = (team := goals.team).divide(len(code.rule))
    columns, values = code.columns()[own], code.values()[own]
    pairs = Pairs(columns, len(table))
    grouped = pairs.grouped(values[..., None])
    optimiser = Adam(table)
    for step in range(steps):
        done = step / steps
        (z,) = team.joined([blend(table, columns, values)], counts)
        goals.observer.aligning(partial(_losses, z, goals))
        gradient = torch.zeros_like(z)
        # Wide neighbourhoods and weak repulsion first: clusters form before they separate.
        progress = 1.0 if goals.places is not None else (step + 1) / steps
        widest = goals.neighbours.shape[1]
        narrowing = progress if goals.tether is None else 0.0
        reach = round(widest + (min(CLOSEST, widest) - widest) * narrowing)
        _attract(gradient, z, own, goals.neighbours[own, draws.permutation(reach)[:3]])
        others = z[draws.integers(len(z), 64)]
        gradient[own] -= REPULSION * progress * _repulsion(z[own], others)
        (gradient,) = team.sum(gradient)
        if goals.places is not None and goals.hold is not None:
            gradient += goals.hold * (z - goals.places)
        if goals.places is not None and goals.tether is not None:
            gradient += goals.tether.gradient(z - goals.places)
        (pulled,) = team.sum(pairs.sums(gradient[own], grouped)[:, 0])
        optimiser.step(pulled, step_size * (1 - done))


def _losses(z: Tensor, goals: Goals) -> dict[str, Tensor]:
    """On the first few rows of `z`: t-SNE's loss, less a constant."""
    first = z[:_WATCHED]
    offset = first[:, None] - embedding(goals.neighbours[:_WATCHED, :CLOSEST], z)
    kernel = (1 + (first[:, None] - z[-_WATCHED // 2 :]).square().sum(2)).reciprocal()
    loss = offset.square().sum(2).log1p().mean() + kernel.mean().log()
    return {"neighbours" if goals.tether is None else "tethered": loss}


def _attract(gradient: Tensor, z: Tensor, own: slice, neighbours: Tensor) -> None:
    """Add that of log(1 + distance²) between the rows `own` and their neighbours, at both ends."""
    offset = z[own, None] - embedding(neighbours, z)
    offset /= (1 + offset.square().sum(2, keepdim=True)) * (2 * neighbours.shape[1])
    gradient[own] += offset.sum(1)
    gradient.index_add_(0, neighbours.flatten(), offset.flatten(0, 1), alpha=-1)


def _repulsion(z: Tensor, others: Tensor) -> Tensor:
    """t-SNE's repulsive force, estimated from a few `others`."""
    kernel = torch.addmm(1 + others.square().sum(1), z, others.T, alpha=-2)
    kernel.add_(z.square().sum(1, keepdim=True)).clamp_min_(1.0).reciprocal_()
    total = kernel.sum() / len(z)
    kernel.square_()
    return (kernel.sum(1, keepdim=True) * z - kernel @ others) / total


class Adam:
    """Adam with a step size per row. Importing torch's own takes longer than an alignment."""

    def __init__(self, weights: Tensor) -> None:
        self.weights, self.count = weights, 0
        self.mean, self.square = torch.zeros_like(weights), torch.zeros_like(weights)

    def step(self, gradient: Tensor, size: Tensor | float) -> None:
        self.count += 1
        self.mean.lerp_(gradient, 0.2 / (1 - 0.8**self.count))
        self.square.lerp_(gradient.square(), 0.05 / (1 - 0.95**self.count))
        self.weights -= size * self.mean / (self.square.sqrt() + 1e-3)
