"""How a world of many inputs is shared between a linear map and the rules.

The map takes every input to every change. The rules predict what it leaves, for the changes that
are not linear, from the inputs that make them so. A stream adds to all three as it goes.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurolcs.estimators.neural.early import STEADY_ROWS
from neurolcs.neural.inputs.columns import Scaling
from neurolcs.neural.inputs.relevance import EXACT, MOST_NETWORK_AXES, find_relevance
from neurolcs.resources import require_memory
from neurolcs.storage import saved_as

MOST_DIRECT_INPUTS = 48  #: inputs, up to which the rules see them all and predict the whole change
_ROWS_AN_AXIS = 40  # fewer admit more inputs, whose noise a network then learns
_FEW_ACTIONS = 16  # which the rules always see; of more, they see those that pass a test
_WINDOW = 4096  # rows that a stream keeps: more show weaker effects, and follow a change later
_MOST_ROWS, _MOST_CELLS = 2**14, 2**22  # that are searched at once, if more than a window


@dataclass(frozen=True)
class LinearSplit:
    """The linear map, and the directions of change that are left to the rules.

    The tensors are float64, on the CPU. Changes are scaled, and inputs are in the user's units.
    """

    weights: Tensor = saved_as("weights")  #: (I + 1, O) the linear map, with its constants last
    #: (K, O) orthogonal: the change that each of the rules' outputs stands for. Until one is
    #: needed, there is a row of zeros.
    outputs: Tensor = saved_as("outputs")
    beyond: Tensor = saved_as("beyond")  #: 0-d, the squared error per row that lies off those

    @classmethod
    def blank(cls, n_inputs: int, n_outputs: int) -> Self:
        require_memory(
            8 * 12 * n_inputs * (n_inputs + _WINDOW),
            f"relating {n_inputs:,} inputs to {n_outputs:,} changes",
            "give fewer observations",
            torch.device("cpu"),
        )
        shapes = (n_inputs + 1, n_outputs), (1, n_outputs), ()
        return cls(*(torch.zeros(shape, dtype=torch.float64) for shape in shapes))

    def linear(self, inputs: NDArray[Any]) -> NDArray[np.float64]:
        weights = self.weights.numpy()
        return np.asarray(inputs @ weights[:-1] + weights[-1])

    def for_rules(self, inputs: NDArray[Any], changes: NDArray[Any]) -> NDArray[np.float64]:
        """(n, K): what the rules are to predict."""
        outputs = self.outputs.numpy()
        inverse = outputs.T / np.square(outputs).sum(1).clip(min=1e-300)
        weights = self.weights.numpy() @ inverse
        return np.asarray(changes @ inverse - inputs @ weights[:-1] - weights[-1])

    def changes(self, inputs: NDArray[Any], answers: NDArray[Any]) -> NDArray[np.float64]:
        """Undo `for_rules`."""
        return np.asarray(self.linear(inputs) + answers @ self.outputs.numpy())

    def whole_error(self, error: float) -> float:
        """The mean squared error of the changes, given that of the rules' outputs."""
        return float(self.beyond + error * self.outputs.square().sum()) / self.outputs.shape[1]

    def refined(
        self, scaling: Scaling, inputs: NDArray[Any], misses: NDArray[Any], is_level: Tensor
    ) -> tuple[Self, Scaling]:
        """Take up what the model `misses` on some rows. The rules' old inputs and outputs keep
        their places, and the scaling's basis gains the new inputs."""
        plain, y = torch.tensor(inputs, dtype=torch.float64), torch.tensor(misses)
        scaled = replace(scaling, basis=None).apply(plain)
        actions = torch.arange(y.shape[1], plain.shape[1])
        numbers = actions[~is_level[actions]]
        suspects = numbers if len(numbers) <= _FEW_ACTIONS else numbers[:0]
        found = find_relevance(plain, scaled, y, suspects)

        # A level has too few rows to pass a test, so levels need none while there is room.
        is_sure = is_level.clone()
        for part in (slice(y.shape[1]), slice(None)):  # the observations' levels give way first
            if is_sure.sum() > MOST_NETWORK_AXES:
                is_sure[part] = False
        is_sure[suspects] = True
        if not is_sure.any():
            is_sure[-1] = True  # rules need an input
        basis = scaling.basis
        if basis is None:
            spread = scaled.std(0, correction=0)
            basis = torch.where(is_level | (spread < 1e-12), 1.0, 1 / spread).diag()[is_sure]
        room = min(MOST_NETWORK_AXES, max(_FEW_ACTIONS, len(y) // _ROWS_AN_AXIS))
        basis = _with_inputs(basis, found.axes, scaled, room + int(is_sure.sum()))
        rest = y - plain @ found.weights[:-1] - found.weights[-1]
        outputs = _with_outputs(self.outputs, rest * (found.curved | is_sure[: y.shape[1]]))
        reached = _unit_rows(outputs).square().sum(0)
        beyond = (found.unexplained * (1 - reached).clamp_min(0)).sum()
        split = type(self)(self.weights + found.weights, outputs, beyond)
        return split, replace(scaling, basis=basis)


@dataclass(frozen=True)
class Window:
    """A stream's latest transitions, since one call may be too short to show an effect."""

    inputs: Tensor = saved_as("inputs")  #: (n, I)
    changes: Tensor = saved_as("changes")  #: (n, O), in the user's units
    n_searched: Tensor = saved_as("n_searched")  #: 0-d, how many there were at the last search

    @classmethod
    def empty(cls, n_inputs: int, n_outputs: int) -> Self:
        inputs, changes = (torch.zeros(0, n, dtype=torch.float64) for n in (n_inputs, n_outputs))
        return cls(inputs, changes, torch.tensor(0))

    def extended(self, inputs: NDArray[Any], changes: NDArray[Any]) -> Self:
        return replace(
            self,
            inputs=torch.cat([self.inputs, torch.tensor(inputs)]),
            changes=torch.cat([self.changes, torch.tensor(changes)]),
        )

    def is_due(self) -> bool:
        """Searching whenever the rows have doubled costs twice as much as the last search."""
        return len(self.inputs) >= min(max(STEADY_ROWS, 2 * int(self.n_searched)), _WINDOW)

    def searched(self) -> Self:
        if len(self.inputs) >= _WINDOW:
            return self.empty(self.inputs.shape[1], self.changes.shape[1])
        return replace(self, n_searched=torch.tensor(len(self.inputs)))


def rows_to_search(n_rows: int, n_inputs: int) -> NDArray[np.intp]:
    """The places of a sample. It is drawn at random, since a log may be periodic."""
    count = min(_MOST_ROWS, max(_WINDOW, _MOST_CELLS // n_inputs))
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:count])


def _unit_rows(axes: Tensor) -> Tensor:
    return torch.nn.functional.normalize(axes, dim=1, eps=1e-150)


def _with_inputs(basis: Tensor, axes: Tensor, scaled: Tensor, most: int) -> Tensor:
    """`basis`, and then each of `axes` that tells more about the rows `scaled`, up to `most`."""
    centred = scaled - scaled.mean(0)
    u, size, _ = torch.linalg.svd(centred @ basis.T, full_matrices=False)
    seen = u[:, size > 1e-6 * size[0]]
    for axis in axes:
        if len(basis) >= most:
            break
        values = centred @ axis
        new = values - seen @ (seen.T @ values)
        if new.square().sum() > 1e-4 * values.square().sum():
            basis = torch.cat([basis, (axis / values.square().mean().sqrt())[None]])
            seen = torch.cat([seen, (new / new.norm())[:, None]], 1)
    return basis


def _with_outputs(outputs: Tensor, rest: Tensor) -> Tensor:
    """`outputs`, and then the principal axes of the part of `rest`, (P, O), that they can't reach.

    The new ones share a unit, or the noise along the least of them would count as much as any.
    """
    old = outputs[outputs.any(1)]
    total, reached = rest.square().sum() / len(rest), _unit_rows(old)
    if total == 0 or len(old) >= MOST_NETWORK_AXES:
        return outputs
    rest = rest - rest @ reached.T @ reached
    variance, axes = torch.linalg.eigh(rest.T @ rest / len(rest))
    new = axes[:, variance > max(EXACT, 1e-5 * float(total))].flip(1).T
    new = new[: MOST_NETWORK_AXES - len(old)]
    return torch.cat([old, new * (total / len(new)).sqrt()]) if len(new) else outputs
