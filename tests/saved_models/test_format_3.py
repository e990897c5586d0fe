"""Models saved in format version 3. Never remake these files: every release must read them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import neurolcs

HERE = Path(__file__).parent / "format-3"
NAMES = ["classifier", "regressor", "continued", "young", "supervised", "wide-world"]


def waves(n_rows, n_columns):
    return np.abs(np.cos(np.arange(1.0, n_rows * n_columns + 1) ** 2)).reshape(n_rows, -1)


def labelled(n_rows):
    """A table with a gap and a category, three classes, and two measurements."""
    x = waves(n_rows, 4)
    frame = pd.DataFrame(x[:, :3], columns=["a", "b", "c"]).mask(x[:, 3:] * [1, 0, 0] > 0.99)
    frame["town"] = np.array(["Oslo", "Bern", "Lima"])[(2.9 * x[:, 3]).astype(int)]
    sizes = np.c_[x[:, 1] * x[:, 2] + (frame.town == "Bern"), x[:, 2]]
    return frame, np.array(["low", "mid", "high"])[np.digitize(sizes[:, 0], [0.3, 0.7])], sizes


def wide_steps(n_rows):
    x = waves(n_rows, 51)
    return x[:, :50], x[:, 50], x[:, :50] + np.eye(50)[0] * x[:, 3:4] * x[:, 50:]


def outputs(name, model):
    """The first rows were learnt from, and the last were not."""
    if name == "wide-world":
        return {"next": model.predict(*wide_steps(4)[:2])[:, :2]}
    rows = labelled(502)[0].iloc[[0, 1, 500, 501]]
    if name == "supervised":
        points = model.transform(rows)
        return {"points": points, "inverse": model.inverse_transform(points)[["b", "c"]]}
    predict = model.predict if name == "regressor" else model.predict_proba
    return {"predictions": predict(rows), "matches": model.match(rows).sum(1)}


def more_rows(name):
    frame, classes, sizes = (part[500:] for part in labelled(620))
    targets = {"regressor": sizes, "supervised": pd.DataFrame({0: classes, 1: sizes[:, 1]})}
    return wide_steps(120) if name == "wide-world" else (frame, targets.get(name, classes))


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_gives_the_same_outputs_and_can_learn_more(name, device):
    model = neurolcs.load(HERE / f"{name}.safetensors", device)
    expected = json.loads((HERE / "outputs.json").read_text())[name]
    for key, found in outputs(name, model).items():
        np.testing.assert_allclose(np.asarray(found, float), expected[key], atol=1e-5, err_msg=key)
    if name != "wide-world":
        rules = model.describe_label_rules() if name == "supervised" else model.describe_rules()
        assert rules.condition[rules.kind == "tests"].iloc[0] == expected["condition"]
    steps = model.n_steps_
    assert model.partial_fit(*more_rows(name)).n_steps_ >= steps + 120


@pytest.mark.parametrize("name", NAMES)
def test_tensors_are_saved_under_the_same_names(name, tmp_path):
    """Renaming one takes a new format version, a migration, and this test's move to it."""
    neurolcs.load(HERE / f"{name}.safetensors").save(tmp_path / "model")
    assert set(load_file(tmp_path / "model")) == set(load_file(HERE / f"{name}.safetensors"))
