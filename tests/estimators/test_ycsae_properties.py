"""Seeded properties, and extreme tables."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import neurolcs
from neurolcs import YCSAE


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    X = rng.standard_t(2, (draw(st.integers(1, 90)), draw(st.integers(1, 9))))
    X = X.round() if draw(st.booleans()) else X
    parameters = {
        "n_components": draw(st.integers(1, 5)),
        "n_rules": draw(st.integers(2, 30)),
        "random_state": draw(st.integers(0, 9)),
        "device": "cpu",
    }
    if draw(st.booleans()):
        return X, parameters | {"algorithm": "paper", "max_steps": 80}
    X[rng.random(X.shape) < draw(st.sampled_from([0, 0.3]))] = np.nan
    return X, parameters | {"target_error": draw(st.sampled_from([None, 0.3])), "max_steps": 400}


def is_sound(model, X):
    outputs = model.transform(X), model.decode(*model.encode(X)), model.score_samples(X)
    outputs += (model.inverse_transform(outputs[0]), model.impute(X))
    return all(np.isfinite(np.asarray(array)).all() for array in (*outputs, *model.rules_.values()))


@given(cases())
def test_the_population_keeps_its_size_and_bounds(case):
    X, parameters = case
    model = YCSAE(**parameters).fit(X).partial_fit(X[::2])
    rules = model.describe_rules()
    assert is_sound(model, X)
    assert len(rules) == model.n_rules_ <= parameters["n_rules"]
    assert len(rules) == parameters["n_rules"] or parameters["target_error"]
    assert rules.specificity.between(0, 1).all()
    assert rules.mutation_rate.between(0.01 - 1e-9, 1).all()
    assert rules.niche_size.between(0.999, parameters["n_rules"] + 1e-3).all()
    assert rules.n_hidden.between(1, parameters["n_components"]).all()
    assert (rules.error >= 0).all()
    if "axes" in model.rules_:
        gram = model.rules_["axes"] @ model.rules_["axes"].mT
        assert torch.allclose(gram, torch.eye(gram.shape[1]), atol=1e-3)


@given(cases(), st.booleans())
def test_a_loaded_model_answers_and_learns_on_as_the_original(tmp_path_factory, case, stream):
    X, parameters = case
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    model = YCSAE(**parameters)
    (model.partial_fit(X) if stream else model.fit(X)).partial_fit(X[:5]).save(path)
    loaded = neurolcs.load(path)
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.transform(X), model.transform(X))
    for each, name in ((model, "original"), (loaded, "loaded")):
        each.partial_fit(X).save(path.with_name(name))
    assert path.with_name("original").read_bytes() == path.with_name("loaded").read_bytes()


@given(cases(), st.integers(-60, 60))
def test_a_power_of_two_in_one_column_changes_nothing(case, power):
    X, parameters = case
    other = X * np.r_[2.0**power, np.ones(X.shape[1] - 1)]
    codes = [YCSAE(**parameters, scale="columns").fit_transform(rows) for rows in (X, other)]
    np.testing.assert_array_equal(*codes)


NORMAL = np.random.default_rng(0).normal(size=(300, 6))
EXTREMES = {
    "huge": NORMAL * 1e30,
    "tiny": NORMAL * 1e-30,
    "huge float32": (NORMAL * 1e30).astype(np.float32),
    "both": NORMAL * [1e30, 1e-30, 1, 1, 1, 1],
    "one wild outlier": np.vstack([NORMAL, [1e30, 0, 0, 0, 0, 0]]),
    "identical rows": np.ones((300, 6)) / 3,
    "two distinct rows": NORMAL[np.arange(300) % 2],
    "a single row": NORMAL[:1],
    "constant columns": NORMAL * [0, 1, 0, 1, 0, 1] + 0.1,
    "an empty column": NORMAL * [np.nan, 1, 1, 1, 1, 1],
}


@pytest.mark.parametrize("scale", ["columns", "shared"])
@pytest.mark.parametrize("name", EXTREMES)
def test_extreme_tables_give_finite_models(name, scale):
    X = EXTREMES[name]
    model = YCSAE(3, scale=scale, random_state=0, device="cpu").fit(X)
    assert is_sound(model, X)
    assert is_sound(model.partial_fit(EXTREMES["one wild outlier"]), NORMAL)


def test_constant_columns_come_back_exactly():
    X = EXTREMES["constant columns"]
    model = YCSAE(2, random_state=0).fit(X)
    np.testing.assert_allclose(model.decode(*model.encode(X))[:, ::2], 0.1, atol=1e-6)


def test_one_wild_row_in_a_stream_does_no_lasting_harm():
    model = YCSAE(3, random_state=0).fit(NORMAL[:200])
    error, points = -model.score(NORMAL[200:]), model.transform(NORMAL[200:])
    model.partial_fit(np.vstack([NORMAL[:100], np.full(6, 1e30)])).partial_fit(NORMAL[100:200])
    assert -model.score(NORMAL[200:]) < 1.5 * error
    assert np.abs(model.transform(NORMAL[200:]) - points).mean() < 0.5 * np.abs(points).mean()
