"""Models saved by release 0.1.0. Never remake these files: every release must read them."""

import json
from pathlib import Path

import numpy as np
import pytest

import neurolcs

HERE = Path(__file__).parent
ROWS = np.abs(np.sin(np.arange(1, 37.0) ** 2)).reshape(6, 6)


def outputs(model):
    if isinstance(model, neurolcs.LCSClassifier):
        return {"votes": model.predict_proba(ROWS), "labels": model.predict(ROWS) == "high"}
    if isinstance(model, neurolcs.NeuralAnticipator):
        return {"next": model.predict(ROWS[:, :5], ROWS[:, 5])}
    rule, code = model.encode(ROWS)
    points = model.transform(ROWS)
    return {
        "rule": rule,
        "code": code,
        "decoded": model.decode(rule, code),
        "points": points,
        "inverse": model.inverse_transform(points),
        "typicality": model.score_samples(ROWS),
        "imputed": model.impute(
            np.where(ROWS > 0.9, np.nan, ROWS) if model.algorithm != "paper" else ROWS
        ),
        "niches": model.set_params(output="niches").transform(ROWS).toarray(),
    }


@pytest.mark.parametrize("name", ["ycsae", "ycsae-paper", "classifier", "anticipator"])
def test_a_saved_model_gives_the_same_outputs_and_can_learn_more(name, device):
    model = neurolcs.load(HERE / f"{name}-0.1.0.safetensors", device)
    found = outputs(model)
    for key, expected in json.loads((HERE / f"{name}-0.1.0.json").read_text()).items():
        np.testing.assert_allclose(found[key], expected, atol=1e-5, err_msg=key)
    more = {
        "ycsae": (ROWS, [0, 1] * 3),
        "classifier": (ROWS, ["high"] * 6),
        "anticipator": (ROWS[:, :5], ROWS[:, 5], ROWS[:, 1:]),
    }
    steps = model.n_steps_
    assert model.partial_fit(*more.get(name, [ROWS])).n_steps_ >= steps + 6
