"""Models saved in format version 4. Never remake these files: every release must read them."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy import sparse

import neurolcs

HERE = Path(__file__).parent / "format-4"
NAMES = ["images", "labelled-images", "wide", "shortlists", "words", "words-classifier"]


def table(name, n_rows):
    """Rows that are the same on every machine, and three classes."""
    width = {"wide": 20, "shortlists": 4}.get(name, 256 if "words" in name else 64)
    cells = np.cos(np.arange(1.0, n_rows * width + 1) ** 2).reshape(n_rows, width)
    y = np.arange(n_rows) % 3
    if "words" in name:
        return sparse.csr_array(
            1.0 * (cells > 0.999 - 0.1 * (np.arange(width) % 9 == y[:, None]))
        ), y
    angle = 3 * cells[:, :1] + cells[:, 1:2] * np.arange(width) / 4 + y[:, None]
    x = np.sin(angle * (1 + np.arange(width) % 3)) + cells / 20
    return x.reshape(-1, 8, 8) if "images" in name else x, y


def outputs(name, model):
    """The first rows were learnt from, and the last were not."""
    rows = table(name, 2602)[0][[0, 1, 2600, 2601]]
    if name == "words-classifier":
        return {"predictions": model.predict_proba(rows)}
    points = model.transform(rows)
    rows_again = model.inverse_transform(points), model.decode(*model.encode(rows))
    inverse, decoded = (each.reshape(4, -1)[:, :3] for each in rows_again)
    niches = model.set_params(output="niches").transform(rows)
    lengths = sparse.linalg.norm(sparse.csr_array(niches), axis=1)
    return {"points": points[:, :5], "inverse": inverse, "decoded": decoded, "niches": lengths}


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_gives_the_same_outputs_and_can_learn_more(name, device):
    model = neurolcs.load(HERE / f"{name}.safetensors", device)
    expected = json.loads((HERE / "outputs.json").read_text())[name]
    for key, found in outputs(name, model).items():
        np.testing.assert_allclose(found, expected[key], atol=2e-3, err_msg=key)
    steps = model.n_steps_
    assert model.partial_fit(*table(name, 120)).n_steps_ >= steps + 120


@pytest.mark.parametrize("name", NAMES)
def test_tensors_are_saved_under_the_same_names(name, tmp_path):
    """Renaming one takes a new format version, a migration, and this test's move to it."""
    neurolcs.load(HERE / f"{name}.safetensors").save(tmp_path / "model")
    assert set(load_file(tmp_path / "model")) == set(load_file(HERE / f"{name}.safetensors"))
