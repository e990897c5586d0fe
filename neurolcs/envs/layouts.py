"""Maze layouts: the built-in ones, and grids read from text."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAX_CELLS = 1_000_000
TREE, FOOD, BLANK = "O", "F", "*"
COMPASS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")
STEPS = np.array([(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)])
_SYMBOLS = {"O": TREE, "T": TREE, "F": FOOD, "*": BLANK, ".": BLANK}

GRIDS = {
    "woods1": "***** ***** OOF** OOO** OOO**",
    "woods10": "OOOOOOO O*****O O*O***O OOOFO*O OOOOOOO",
    "woods14": "OOOOOOOOOOOOO OO***OOOO*OO* O*OOO*OO*O*O* O*OOO*O*OOO*O OFOOO*OO*OOOO "
    "OOOOOO**OOOOO",
    "woods101": "OOOOOOO O*****O O*O*O*O O*OFO*O OOOOOOO",
    "maze4": "OOOOOOOO O**O**FO OO**O**O OO*O**OO O******O OO*O***O O****O*O OOOOOOOO",
    "maze5": "OOOOOOOOO O******FO O**O*OO*O O*O*****O O***OO**O O*O*O**OO O*O**O**O O*****O*O "
    "OOOOOOOOO",
    "maze6": "OOOOOOOOO O*****OFO O**O*OO*O O*O*****O O***OO**O O*O*O**OO O*O*****O O*****O*O "
    "OOOOOOOOO",
}


@dataclass(frozen=True)
class Layout:
    """A deterministic world of P places, with L-bit percepts and A actions."""

    grid: tuple[str, ...]  #: the picture, a string a row
    positions: NDArray[np.int64]  #: (P, 2) the row and column of each place
    percepts: NDArray[np.int8]  #: (P, L)
    successors: NDArray[np.int64]  #: (P, A)
    food: NDArray[np.bool_]  #: (P,)
    ends: NDArray[np.bool_]  #: (P,) where an episode ends
    action_names: tuple[str, ...]


def parse_grid(text: str) -> tuple[str, ...]:
    """The rows of a maze, less a byte-order mark, blank lines and spaces around the rows."""
    rows: list[str] = []
    for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
        if not (row := line.strip()):
            continue
        if len(row) * (len(rows) + 1) > MAX_CELLS:
            raise ValueError(f"a maze can have at most {MAX_CELLS:,} cells")
        if unknown := set(row) - set(_SYMBOLS):
            column = min(map(row.index, unknown))
            raise ValueError(
                f"unknown symbol {row[column]!r} at line {number}, column "
                f"{line.index(row) + column + 1} of the maze: use O or T for a tree, F for food, "
                "and * or . for a blank cell"
            )
        if rows and len(row) != len(rows[0]):
            raise ValueError(
                f"the maze is ragged: line {number} has {len(row)} cells, "
                f"and the first row has {len(rows[0])}"
            )
        rows.append(row.translate(str.maketrans(_SYMBOLS)))
    if not any(BLANK in row for row in rows):
        raise ValueError("the maze has no blank cell (*) to start from")
    return tuple(rows)


def grid_layout(grid: tuple[str, ...], food_blocks: bool) -> Layout:
    """Eight moves, wrapping at the edges. Two bits a neighbour: 00 blank, 10 tree, 11 food."""
    cells = np.array([list(row) for row in grid])
    enterable = cells == BLANK if food_blocks else cells != TREE
    positions = np.argwhere(enterable)
    place = np.cumsum(enterable).reshape(cells.shape) - 1
    around = tuple(np.moveaxis((positions[:, None] + STEPS) % cells.shape, 2, 0))
    percepts = np.stack([(cells != BLANK)[around], (cells == FOOD)[around]], axis=2)
    successors = np.where(enterable[around], place[around], np.arange(len(positions))[:, None])
    food = cells[enterable] == FOOD
    bits = percepts.reshape(len(positions), 16).astype(np.int8)
    return Layout(grid, positions, bits, successors, food, food, COMPASS)


def t_maze() -> Layout:
    """Eight places, seen as their numbers in binary. The food cell, 7, is left empty."""
    moves = {
        "Left": [0, 5, 2, 3, 4, 5, 6, 7],
        "Right": [0, 2, 2, 3, 4, 5, 6, 7],
        "Forwards": [1, 1, 3, 4, 4, 6, 7, 7],
        "Backwards": [0, 0, 1, 2, 3, 1, 5, 6],
    }
    places = np.arange(8)
    return Layout(
        grid=("F******", "OOO*OOO"),
        positions=np.array([(1, 3), (0, 3), (0, 4), (0, 5), (0, 6), (0, 2), (0, 1), (0, 0)]),
        percepts=(places[:, None] >> np.array([2, 1, 0]) & 1).astype(np.int8),
        successors=np.array(list(moves.values())).T.copy(),
        food=places == 7,
        ends=np.zeros(8, bool),
        action_names=tuple(moves),
    )
