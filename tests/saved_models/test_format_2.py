"""Models saved in format version 2. Never remake these files: every release must read them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import neurolcs

HERE = Path(__file__).parent / "format-2"
NAMES = ["typed", "wide", "stream", "young", "paper", "classifier", "anticipator", "mcsl"]


def numbers(n_rows, n_columns=6):
    return np.abs(np.sin(np.arange(1.0, n_rows * n_columns + 1) ** 2)).reshape(n_rows, -1)


def table(n_rows):
    x = numbers(n_rows)
    return pd.DataFrame(
        {
            "size": np.where(x[:, 0] > 0.99, np.nan, x[:, 1] / (x[:, 0] + 1e-3)),
            "share": x[:, 1].round(1),
            "town": np.array(["Oslo", "Bern", "Lima"])[(2.9 * x[:, 1]).astype(int)],
            "paid": x[:, 2] > 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta((300 * x[:, 3]).round(), "D"),
        }
    )


def rows_for(name, n_rows):
    if name == "wide":
        return np.sin(numbers(n_rows, 2) @ numbers(2, 200) * 3)
    return table(n_rows) if name in ("typed", "young", "classifier") else numbers(n_rows)


def outputs(name, model):
    rows = rows_for(name, 4)
    if name == "mcsl":
        return {"predicted": model.predict(*neurolcs.Maze.named("tmaze").transitions()[:2])}
    if name == "classifier":
        return {"votes": model.predict_proba(rows)}
    if name == "anticipator":
        return {"next": model.predict(rows[:, :5], rows[:, 5])}
    rule, code = model.encode(rows)
    points = model.transform(rows)
    return {
        "rule": rule,
        "code": code,
        "decoded": model.decode_values(rule, code)[:, :6],
        "points": points,
        "matches": model.match(rows).sum(1),
        "typicality": model.score_samples(rows),
    }


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_gives_the_same_outputs_and_can_learn_more(name, device):
    model = neurolcs.load(HERE / f"{name}.safetensors", device)
    found = outputs(name, model)
    for key, expected in json.loads((HERE / "outputs.json").read_text())[name].items():
        np.testing.assert_allclose(np.asarray(found[key], float), expected, atol=1e-5, err_msg=key)
    rows, steps = rows_for(name, 6), model.n_steps_
    if name == "mcsl":
        model.explore(neurolcs.Maze.named("tmaze"), 6)
    elif name == "anticipator":
        model.partial_fit(rows[:, :5], rows[:, 5], rows[:, 1:])
    else:
        model.partial_fit(rows, ["high"] * 6)
    assert model.n_steps_ >= steps + 6


@pytest.mark.parametrize("name", [name for name in NAMES if name != "classifier"])
def test_tensors_are_saved_under_the_same_names(name, tmp_path):
    """Renaming one takes a new format version, a migration, and this test's move to it."""
    neurolcs.load(HERE / f"{name}.safetensors").save(tmp_path / "model")
    assert set(load_file(tmp_path / "model")) == set(load_file(HERE / f"{name}.safetensors"))


def test_kinds_of_column_are_kept():
    model = neurolcs.load(HERE / "typed.safetensors")
    assert list(model.describe_columns().kind) == ["number", "number", "category", "flag", "date"]
    assert set(model.decode(*model.encode(table(30))).town) == {"Oslo", "Bern", "Lima"}
