"""Mazes as Gymnasium environments."""

import os
import zlib
from pathlib import Path
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete, MultiBinary
from numpy.typing import NDArray

from neurolcs.envs.layouts import GRIDS, MAX_CELLS, Layout, grid_layout, parse_grid, t_maze

Bits = NDArray[np.int8]
Position = tuple[int, int]

FOOD_REWARD = 1000.0
EPISODE_STEPS = 50
_MAX_FILE_BYTES = 16 * MAX_CELLS


class Maze(gymnasium.Env[Bits, Any]):
    """A maze whose agent sees its surroundings as bits. Make one with `named` or `from_text`.

    An episode starts in a random blank cell, or at `options={"start": (row, column)}`. It ends
    at food, with a reward of 1000, and is cut short after 50 steps.
    """

    NAMES = ("tmaze", *GRIDS)
    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, layout: Layout, render_mode: str | None = None) -> None:
        if not isinstance(layout, Layout):
            raise ValueError("make a Maze with Maze.named, Maze.from_text or Maze.from_file")
        if render_mode not in (None, "ansi"):
            raise ValueError(f"render_mode must be None or 'ansi'; got {render_mode!r}")
        self.layout, self.render_mode = layout, render_mode
        self.observation_space = MultiBinary(layout.percepts.shape[1])
        self.action_space = Discrete(len(layout.action_names))
        self.starts = np.flatnonzero(~layout.ends)  #: the places in which the agent acts
        self._place: int | None = None
        self._steps = 0

    @classmethod
    def named(cls, name: str, render_mode: str | None = None) -> Self:
        """One of `Maze.NAMES`. In woods10, as in the paper, the food cell can't be entered."""
        if name not in cls.NAMES:
            raise ValueError(f"no maze is named {name!r}: choose from {', '.join(cls.NAMES)}")
        if name == "tmaze":
            return cls(t_maze(), render_mode)
        return cls(grid_layout(tuple(GRIDS[name].split()), name == "woods10"), render_mode)

    @classmethod
    def from_text(
        cls, text: str, food_blocks: bool = False, render_mode: str | None = None
    ) -> Self:
        """Read a grid: O or T is a tree, F food, and * or . a blank cell. Its edges wrap."""
        if not isinstance(text, str):
            raise ValueError(f"from_text needs a string; got {type(text).__name__}")
        return cls(grid_layout(parse_grid(text), food_blocks), render_mode)

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str], food_blocks: bool = False, render_mode: str | None = None
    ) -> Self:
        """Read a grid from a UTF-8 text file."""
        with Path(path).open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise ValueError(f"{path} is too large: a maze can have at most {MAX_CELLS:,} cells")
        try:
            return cls.from_text(content.decode("utf-8"), food_blocks, render_mode)
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not UTF-8 text: save the maze as UTF-8") from None
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    @property
    def action_names(self) -> tuple[str, ...]:
        return self.layout.action_names

    @property
    def digest(self) -> int:
        """A checksum of what is seen in each place and where each action leads.

        Checkpoints hold it, to refuse a fit that is resumed in another maze, so it can't change.
        """
        return zlib.crc32(self.layout.percepts.tobytes() + self.layout.successors.tobytes())

    @property
    def cells(self) -> list[Position]:
        """The (row, column) of every cell in which the agent acts."""
        return [(row, column) for row, column in self.layout.positions[self.starts].tolist()]

    @property
    def goal(self) -> Bits:
        """What the agent sees from the first food cell: a goal for `plan`."""
        if not self.layout.food.any():
            raise ValueError("this maze has no food cell that can be entered")
        return self.layout.percepts[self.layout.food][0]  # type: ignore[no-any-return]

    def observe(self, position: Position) -> Bits:
        """What the agent sees from a (row, column)."""
        return np.array(self.layout.percepts[self._find(position)])

    def transitions(self) -> tuple[Bits, NDArray[np.int64], Bits]:
        """The whole map: observations, actions and next observations, cell by cell."""
        percepts, successors = self.layout.percepts, self.layout.successors[self.starts]
        n_actions = successors.shape[1]
        actions = np.tile(np.arange(n_actions), len(self.starts))
        return percepts[self.starts.repeat(n_actions)], actions, percepts[successors.ravel()]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Bits, dict[str, Any]]:
        super().reset(seed=seed)
        start = (options or {}).get("start")
        if start is None:
            self._place = int(self.starts[self.np_random.integers(len(self.starts))])
        else:
            self._place = self._find(start)
        self._steps = 0
        return self.layout.percepts[self._place].copy(), {}

    def step(self, action: int) -> tuple[Bits, float, bool, bool, dict[str, Any]]:
        layout = self.layout
        if self._place is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        if not 0 <= action < len(layout.action_names):
            raise ValueError(f"action must be from 0 to {len(self.action_names) - 1}; got {action}")
        self._place = place = layout.successors.item(self._place, action)
        self._steps += 1
        ended = layout.ends.item(place)
        cut_short = self._steps >= EPISODE_STEPS and not ended
        return layout.percepts[place].copy(), FOOD_REWARD * ended, ended, cut_short, {}

    def render(self) -> Any:
        """With `render_mode="ansi"`, the grid with the agent as @."""
        if self.render_mode is None:
            return None
        rows = [list(row) for row in self.layout.grid]
        if self._place is not None:
            row, column = self.layout.positions[self._place]
            rows[row][column] = "@"
        return "\n".join(map("".join, rows))

    def __str__(self) -> str:
        return "\n".join(self.layout.grid)

    def _find(self, position: Position) -> int:
        if np.shape(position) == (2,):
            for place in np.flatnonzero((self.layout.positions == position).all(1)):
                return int(place)
        raise ValueError(f"{position!r} is not the (row, column) of a cell that can be entered")
