"""The part of a report that is about MCSL or YCSL, and the maze that it learnt."""

from pathlib import Path

import numpy as np

from neurolcs.envs.maze import Maze, Position
from neurolcs.estimators.world.systems import MCSL, YCSL
from neurolcs.reports.maze_sections import ambiguity_sections, compact_section, map_section
from neurolcs.reports.page import Page
from neurolcs.runs.folder import SOURCE_FILE
from neurolcs.runs.maze import open_maze, plan_from_afar, plan_to, recorded_maze
from neurolcs.runs.reading import SavedRun


def add_world_model(page: Page, saved: SavedRun, data: Path | None) -> None:
    """`data` names a maze, in place of the one that the run recorded."""
    model, learnt = saved.model, None
    try:
        learnt = recorded_maze(saved.source())
    except ValueError as error:
        page.notes.append(f"{SOURCE_FILE} is damaged ({error}), and was left out.")
    maze = open_maze(str(data)) if data else learnt
    if maze is None:
        page.notes.append(
            "Nothing records a maze. If the model learnt one, pass its name or file as --data "
            "for the map and a plan."
        )
    else:
        if learnt is not None and learnt.digest != maze.digest:
            page.notes.append("The maze on this page differs from the one that the run learnt.")
        page.facts["Map accuracy"] = f"{model.score(maze):.2%}"
        page.sections.append(map_section(model, maze, *_plans(maze, model)))
    page.sections += [compact_section(model, maze), *ambiguity_sections(model, maze)]


def _plans(maze: Maze, model: MCSL | YCSL) -> tuple[dict[str, str], list[Position]]:
    """The plan to the food in words and, failing that, one to a cell that looks like no other."""
    words, route = plan_from_afar(maze, model)
    plans = {"the food": words}
    percepts = maze.layout.percepts
    _, first, counts = np.unique(percepts, axis=0, return_index=True, return_counts=True)
    landmarks = np.intersect1d(first[counts == 1], maze.starts)
    if not route and len(landmarks):
        sees_food = percepts[landmarks, 1::2].any(1)
        goal = int(landmarks[sees_food.argmax()])
        name = str(tuple(maze.layout.positions[goal].tolist()))
        plans[name], route = plan_to(maze, model, goal, name)
    return plans, route
