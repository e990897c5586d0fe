"""A maze, drawn with what a model has learnt about it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from neurolcs.envs.layouts import BLANK, FOOD, STEPS, TREE
from neurolcs.envs.maze import Maze
from neurolcs.estimators.world.model import WorldModel
from neurolcs.files import replacing
from neurolcs.reports.curves import plot_curves

_CELLS = {BLANK: "#ffffff", TREE: "#4a5560", FOOD: "#f4c542"}
_RIGHT, _WRONG, _ROUTE = "#2b7bba", "#d1352b", "#1d9a5b"
_T_MAZE_STEPS = np.array([(-1, -1), (-1, 1), (-1, 0), (1, 0)])  # where blocked moves are marked
_MOST_CELLS_WITH_MARKS = 2500
_CURVES = ("map_accuracy", "online_score", "specificity")


def draw_maze(
    maze: Maze,
    model: WorldModel,
    route: list[tuple[int, int]],
    log: list[dict[str, float]],
    path: Path,
) -> None:
    """Write a PNG: each cell's moves, right or wrong, a `route` of cells, and learning curves."""
    figure = Figure(figsize=(10, 4.8), layout="constrained")
    picture, curves = figure.subplots(1, 2, width_ratios=(1.25, 1))
    plot_maze(picture, maze, model, route)
    plot_curves(curves, log, _CURVES)
    curves.set(ylim=(0, 1.03), title="Learning")
    with replacing(path) as partial:
        figure.savefig(partial, dpi=90)


def plot_maze(
    axes: Axes, maze: Maze, model: WorldModel, route: Sequence[tuple[int, int]] = ()
) -> None:
    """Each cell's moves, as `model` gets them right or wrong, and a `route` of (row, column)."""
    _draw_map(axes, maze, model)
    legend = {_RIGHT: "anticipated", _WRONG: "wrong or unknown", _CELLS[FOOD]: "food"}
    if len(route):
        _draw_route(axes, np.array(route))
        legend[_ROUTE] = "plan"
    handles = [Patch(color=colour, label=label) for colour, label in legend.items()]
    axes.legend(
        handles=handles, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4, frameon=False
    )


def _draw_map(axes: Axes, maze: Maze, model: WorldModel) -> None:
    """An arrow for a move that goes somewhere, and a dot for one that is blocked."""
    layout = maze.layout
    cells = [list(map(list(_CELLS).index, row)) for row in layout.grid]
    axes.imshow(cells, cmap=ListedColormap(list(_CELLS.values())), vmin=0, vmax=2)
    observations, actions, outcomes = maze.transitions()
    predicted, matched = model.predict(observations, actions, return_matched=True)
    right = matched & (predicted == outcomes).all(1)
    title = f"{type(model).__name__}: {right.sum():,} of {len(right):,} moves anticipated"
    axes.set(title=title, xticks=[], yticks=[])
    places = maze.starts.repeat(len(maze.action_names))
    if np.size(cells) > _MOST_CELLS_WITH_MARKS:
        rows, columns = layout.positions[np.unique(places[~right])].T
        axes.plot(columns, rows, ",", color=_WRONG)
        return
    origins, targets = layout.positions[places], layout.successors[places, actions]
    moves, colours = targets != places, np.where(right, _RIGHT, _WRONG)
    steps: Any = STEPS[actions]
    if len(maze.action_names) == len(_T_MAZE_STEPS):
        steps = np.where(
            moves[:, None], layout.positions[targets] - origins, _T_MAZE_STEPS[actions]
        )
    (y, x), (down, across) = (origins + 0.1 * steps)[moves].T, 0.3 * steps[moves].T
    in_cells: Any = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "xy", "width": 0.035}
    axes.quiver(x, y, across, down, color=colours[moves], **in_cells)
    y, x = (origins + 0.22 * steps)[~moves].T
    axes.scatter(x, y, s=600 / max(np.shape(cells)) ** 2, c=colours[~moves], linewidths=0)


def _draw_route(axes: Axes, route: Any) -> None:
    wraps = np.flatnonzero(np.abs(np.diff(route, axis=0)).max(1) > 1) + 1
    for stretch in np.split(route, wraps):
        axes.plot(stretch[:, 1], stretch[:, 0], "o-", color=_ROUTE, linewidth=5, alpha=0.45)
