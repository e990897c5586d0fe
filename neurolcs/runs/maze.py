"""A run in a maze: train, log, save, and draw what was learnt."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import breadth_first_order

from neurolcs.envs.maze import EPISODE_STEPS, Maze, Position
from neurolcs.estimators.base import Callback
from neurolcs.estimators.checks import check_choice, check_number
from neurolcs.estimators.world.systems import MCSL, YCSL
from neurolcs.files import write_json
from neurolcs.reports.maze import draw_maze
from neurolcs.runs.folder import (
    PICTURE_FILE,
    SOURCE_FILE,
    SUMMARY_FILE,
    claim,
    read_settings,
    settings_to_resume,
)
from neurolcs.runs.source import read_source
from neurolcs.runs.training import train
from neurolcs.tracking.tracker import read_metrics

SYSTEMS: dict[str, type[MCSL | YCSL]] = {"mcsl": MCSL, "ycsl": YCSL}


def open_maze(source: str) -> Maze:
    """A built-in maze by its name, or else a maze's text file."""
    if source in Maze.NAMES:
        return Maze.named(source)
    if not Path(source).exists():
        raise ValueError(f"{source} is no file, and no built-in maze ({', '.join(Maze.NAMES)})")
    return Maze.from_file(source)


def make_model(system: str, paper: bool, figure: str | None, **parameters: Any) -> MCSL | YCSL:
    check_choice("--system", system, SYSTEMS)
    kind = SYSTEMS[system]
    if figure is not None:
        return kind.paper(figure, **parameters)
    return kind.paper(**parameters) if paper else kind(**parameters)


def run_maze(
    maze: Maze,
    model: MCSL | YCSL,
    n_steps: int,
    folder: Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
    on_progress: Callback | None = None,
) -> tuple[MCSL | YCSL, dict[str, Any]]:
    """Fill `folder`, and return the trained model and the summary that is written there."""
    check_number("--steps", n_steps, 1, integer=True)
    model.check_parameters()  # before the folder is touched
    data = _data_setting(maze, folder)
    settings = {"model": type(model).__name__, "data": data, "n_steps": n_steps}
    settings |= model.settings()
    earlier = settings_to_resume(folder, overwrite) if resume else None
    if earlier and earlier["model"] == settings["model"] and "discount" not in earlier:  # by 0.1.0
        del settings["discount"], settings["learn_rewards"]
    with claim(folder, settings, resume=resume, overwrite=overwrite) as workplace:
        write_json(workplace / SOURCE_FILE, _source(maze))
        model = train(workplace, model, maze, n_steps=n_steps, on_progress=on_progress)
        ambiguous = model.ambiguous_transitions().groupby(["observation", "action"])
        plan, route = plan_from_afar(maze, model)
        summary = {
            "steps": model.n_steps_,
            "map accuracy": model.score(maze),
            "ambiguous": ambiguous.ngroups,
            "rules": len(model.rules_),
            "plan": plan,
        }
        if model.exploration == "directed":
            summary["acting"] = follow_policy(maze, model)
        write_json(workplace / SUMMARY_FILE, summary)
        draw_maze(maze, model, route, read_metrics(workplace), workplace / PICTURE_FILE)
    return model, summary


def _data_setting(maze: Maze, folder: Path) -> int | str:
    """The maze's digest, or the text that release 0.1.0 wrote for the same maze in `folder`."""
    earlier = (read_settings(folder) or {}).get("data")
    with suppress(ValueError):
        if isinstance(earlier, str) and read_source(folder) == _source(maze):
            return earlier
    return maze.digest


def recorded_maze(source: dict[str, Any]) -> Maze | None:
    """The maze that a run's source.json describes, if it describes one."""
    if "grid" not in source:
        return None
    if source == _source(t_maze := Maze.named("tmaze")):
        return t_maze
    return Maze.from_text("\n".join(source["grid"]), source.get("food_blocks", False))


def _source(maze: Maze) -> dict[str, Any]:
    grid, actions = list(maze.layout.grid), list(maze.action_names)
    return {"grid": grid, "actions": actions, "food_blocks": not maze.layout.food.any()}


def follow_policy(maze: Maze, model: MCSL | YCSL) -> str:
    """How `act` fares in an episode from each cell, in words."""
    layout = maze.layout
    moves = np.arange(len(layout.ends))
    moves[maze.starts] = layout.successors[maze.starts, model.act(layout.percepts[maze.starts])]
    places, n_steps = maze.starts, np.zeros(len(maze.starts))
    for _ in range(EPISODE_STEPS):
        n_steps += ~layout.ends[places]
        places = moves[places]
    fed = layout.ends[places]
    words = f"reaches the food from {fed.sum():,} of {len(fed):,} cells"
    return f"{words}, in {n_steps[fed].mean():.2f} steps on average" if fed.any() else words


def plan_from_afar(maze: Maze, model: MCSL | YCSL) -> tuple[str, list[Position]]:
    """The plan from the cell farthest from the food, in words and as the cells that it visits."""
    layout = maze.layout
    if not layout.food.any():
        return "none: no food can be entered", []
    if (layout.percepts[~layout.food] == maze.goal).all(1).any():
        return "none: the food's cell looks like a blank one", []
    return plan_to(maze, model, int(layout.food.argmax()), "the food")


def plan_to(maze: Maze, model: MCSL | YCSL, goal: int, name: str) -> tuple[str, list[Position]]:
    """As `plan_from_afar`, to the place `goal`, which the words call `name`."""
    layout = maze.layout
    arrivals = layout.successors[maze.starts].ravel()
    departures = maze.starts.repeat(len(maze.action_names))
    shape = (len(layout.food),) * 2
    backwards = csr_matrix((np.ones(len(arrivals)), (arrivals, departures)), shape)
    nearest_first = breadth_first_order(backwards, goal, return_predecessors=False)
    places = [int(nearest_first[-1] if len(nearest_first) > 1 else maze.starts[0])]
    start = tuple(layout.positions[places[0]].tolist())
    actions = model.plan(layout.percepts[places[0]], layout.percepts[goal])
    if actions is None:
        return f"none: the rules know no way from {start} to {name}", []
    for action in actions:
        places.append(int(layout.successors[places[-1], action]))
    words = " ".join(maze.action_names[action] for action in actions)
    arrived = layout.food[places].any() if layout.food[goal] else goal in places
    verdict = "" if arrived else f", which misses {name}"
    return f"from {start}: {words}{verdict}", list(map(tuple, layout.positions[places].tolist()))
