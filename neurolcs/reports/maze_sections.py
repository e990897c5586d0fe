"""The sections of a report on MCSL or YCSL."""

import copy
import textwrap
import warnings
from functools import partial

from neurolcs.data.names import counted
from neurolcs.data.wording import number, plain
from neurolcs.envs.layouts import COMPASS
from neurolcs.envs.maze import Maze, Position
from neurolcs.estimators.world.model import WorldModel
from neurolcs.reports.maze import plot_maze
from neurolcs.reports.page import WHOLE, Listing, Picture, Section

_MOST_RULES, _MOST_OUTCOMES, _MOST_BITS = 300, 60, 256
_SIGHTS = {
    **{"00": "blank", "0#": "blank", "10": "tree", "11": "food", "#1": "food"},
    **{"1#": "not blank", "#0": "not food", "01": "impossible"},
}


def map_section(
    model: WorldModel, maze: Maze, plans: dict[str, str], route: list[Position]
) -> Section:
    """`plans` has a plan in words for each goal, and `route` is the cells of the last."""
    n_rows, n_columns = len(maze.layout.grid), len(maze.layout.grid[0])
    cell = min(0.9, WHOLE / n_columns, 7 / n_rows)
    caption = "Red is a wrong anticipation. Where there are arrows, a dot is a blocked move"
    plot = partial(plot_maze, maze=maze, model=model, route=route)
    picture = Picture(caption, plot, max(cell * n_columns, 6), max(cell * n_rows, 1) + 0.8)
    text = (
        "A plan is found by searching the rules alone, from the cell farthest from its goal. "
        "Cells are (row, column), from 0."
    )
    rows = [{"goal": goal, "plan": plain(words, 2000)} for goal, words in plans.items()]
    return Section("Map and plan", text, [picture], Listing(rows))


def compact_section(model: WorldModel, maze: Maze | None) -> Section:
    """The rules of a compacted copy of `model`."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        rules = copy.deepcopy(model).compact().describe_rules()
    figures = ("hits", "misses") if "hits" in rules else ("experience", "error")
    shown = rules.nlargest(_MOST_RULES, figures[0]).sort_values("action", kind="stable")
    rows = []
    for rule in shown.to_dict("records"):
        row = {"action": _action(rule["action"], maze)}
        row |= {part: _bits(rule[part], maze) for part in ("condition", "anticipation")}
        if _sees_neighbours(maze):
            pairs = zip(COMPASS, row["condition"].split(), strict=True)
            sights = [f"{way} {_SIGHTS[pair]}" for way, pair in pairs if pair != "##"]
            row["when it sees"] = ", ".join(sights) or "anything"
        rows.append(row | {name: number(rule[name]) for name in figures})
    text = (
        f"Compacted, the population is {counted(len(rules), 'rule')}, with the same "
        "predictions for the remembered transitions. In a condition # matches either bit, and in "
        "an anticipation it leaves the bit as it was. "
    )
    if _sees_neighbours(maze):
        text += f"The pairs of bits are {', '.join(COMPASS)}: 00 is blank, 10 a tree and 11 food. "
    if "hits" in rules:
        text += "Hits and misses count the remembered transitions that a rule matches. "
    if len(shown) < len(rules):
        text += f"The {len(shown)} with the most {figures[0]} are listed. "
    text += " ".join(f"Warning: {warning.message}." for warning in caught or ())
    return Section("Compact rules", text, listing=Listing(rows, ("condition", "anticipation")))


def ambiguity_sections(model: WorldModel, maze: Maze | None) -> list[Section]:
    """One section if an action has had several outcomes, and otherwise none."""
    outcomes = model.ambiguous_transitions()
    rows = [
        {
            "observation": _bits(outcome["observation"], maze),
            "action": _action(outcome["action"], maze),
            "outcome": _bits(outcome["next_observation"], maze),
            "share": f"{outcome['probability']:.0%} ({counted(outcome['count'], 'time')})",
        }
        for outcome in outcomes.head(_MOST_OUTCOMES).to_dict("records")
    ]
    text = (
        "These actions have had more than one outcome, as when two cells look alike, so no rule "
        "can always be right about them."
    )
    if len(rows) < len(outcomes):
        text += f" The first {len(rows)} of {len(outcomes):,} outcomes are listed."
    listing = Listing(rows, ("observation", "outcome"))
    return [Section("Ambiguous moves", text, listing=listing)] if rows else []


def _sees_neighbours(maze: Maze | None) -> bool:
    return maze is not None and maze.action_names == COMPASS


def _action(action: int, maze: Maze | None) -> str:
    return str(action) if maze is None else maze.action_names[action]


def _bits(symbols: object, maze: Maze | None) -> str:
    text = plain(symbols, _MOST_BITS)
    return " ".join(textwrap.wrap(text, 2)) if _sees_neighbours(maze) else text
