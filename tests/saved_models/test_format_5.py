"""Models saved in format version 5. Never remake these files: every release must read them."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, Tuple
from safetensors.numpy import load_file

import neurolcs
from neurolcs import Maze

HERE = Path(__file__).parent / "format-5"
NAMES = ["maze", "cards", "checkpoint"]


def environment(name):
    """The checkpoint is from step 200 of 400, in a directed fit on Blackjack."""
    if name == "maze":
        return Maze.named("woods1")
    cards = gymnasium.make("Blackjack-v1")
    if name == "checkpoint":
        return cards
    space = Dict(hand=Tuple([Discrete(32), Discrete(2)]), shown=Discrete(11))
    return gymnasium.wrappers.TransformObservation(cards, as_dict, space)


def as_dict(hand):
    return {"hand": (hand[0], hand[2]), "shown": hand[1]}


def outputs(name, model):
    observations = [(total, shown, 0) for total in (9, 13, 16, 20) for shown in (4, 10)]
    if name == "maze":
        observations = environment(name).transitions()[0][::16]
    elif name == "cards":
        observations = list(map(as_dict, observations))
    rewards, ends = model.predict_reward(observations, [1] * 8)
    return {"values": model.action_values(observations), "rewards": rewards, "ends": ends}


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_gives_the_same_outputs_and_can_learn_more(name):
    model = neurolcs.load(HERE / f"{name}.safetensors")
    expected = json.loads((HERE / "outputs.json").read_text())[name]
    for key, found in outputs(name, model).items():
        np.testing.assert_allclose(found, expected[key], atol=1e-6, err_msg=key)
    assert model.resume(environment(name)).n_steps_ == 400
    assert model.explore(environment(name), 100).n_steps_ == 500


@pytest.mark.parametrize("name", NAMES)
def test_tensors_are_saved_under_the_same_names(name, tmp_path):
    """Renaming one takes a new format version, a migration, and this test's move to it."""
    neurolcs.load(HERE / f"{name}.safetensors").save(tmp_path / "model")
    assert set(load_file(tmp_path / "model")) == set(load_file(HERE / f"{name}.safetensors"))
