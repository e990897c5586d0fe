"""Models saved by release 0.1.0. Never remake these files: every release must read them."""

import json
from pathlib import Path

import pytest

import neurolcs
from neurolcs import Maze
from neurolcs.ternary.packing import spell

HERE = Path(__file__).parent


def outputs(model, maze):
    predicted, matched = model.predict(*maze.transitions()[:2], return_matched=True)
    return {
        "rules": str(model.rules_).split(),
        "predicted": spell(predicted),
        "n_matched": int(matched.sum()),
        "plan": model.plan(maze.observe(maze.cells[0]), maze.observe(maze.cells[4])),
        "n_ambiguous": len(model.ambiguous_transitions()),
    }


@pytest.mark.parametrize(("name", "maze"), [("mcsl-0.1.0", "tmaze"), ("ycsl-0.1.0", "woods101")])
def test_a_saved_model_gives_the_same_outputs_and_can_learn_more(name, maze, device):
    model, maze = neurolcs.load(HERE / f"{name}.safetensors", device), Maze.named(maze)
    assert outputs(model, maze) == json.loads((HERE / f"{name}.json").read_text())
    steps = model.n_steps_
    with pytest.raises(ValueError, match="learnt without rewards"):
        model.act(maze.observe(maze.cells[0]))
    assert model.explore(maze, 3000).n_steps_ == steps + 3000
    assert model.score(maze) > 0.8
