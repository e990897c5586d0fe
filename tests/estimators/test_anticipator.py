from copy import deepcopy
from dataclasses import replace

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch

import neurolcs
from neurolcs import NeuralAnticipator
from neurolcs.envs.continuous import explore
from neurolcs.estimators.neural import anticipator, wide
from neurolcs.tracking.tracker import read_metrics


def make(**parameters):
    return NeuralAnticipator(n_nodes=24, n_rules=6, max_steps=60_000, random_state=0, **parameters)


@pytest.fixture(scope="module")
def model():
    return make(device="cpu").fit(gymnasium.make("Pendulum-v1"), n_steps=4000)


def test_predicts_new_episodes_far_better_than_a_linear_model(model):
    before, actions, after = test = explore(gymnasium.make("Pendulum-v1"), 1000, seed=5)
    inputs = np.c_[before, actions, np.ones(1000)]
    linear = np.mean((inputs @ np.linalg.lstsq(inputs, after)[0] - after) ** 2)
    assert np.mean((model.predict(before, actions) - after) ** 2) == pytest.approx(
        -model.score(test)
    )
    assert -model.score(test) < 0.1 * linear
    assert -model.score(gymnasium.make("Pendulum-v1"), 1000) < 0.1 * linear


def test_a_rollout_feeds_on_its_own_predictions(model):
    before, actions, after = explore(gymnasium.make("Pendulum-v1"), 10, seed=1)
    path = model.rollout(before[0], actions)
    np.testing.assert_allclose(path, after, atol=0.1)
    np.testing.assert_allclose(path[1:], model.predict(path[:-1], actions[1:]))
    assert model.rollout(before[:3], np.zeros((3, 7))).shape == (3, 7, 3)


def test_the_ga_changes_hidden_sizes(model):
    fixed = make(device="cpu", evolve=False).fit(gymnasium.make("Pendulum-v1"), n_steps=4000)
    sizes = model.describe_rules().n_hidden, fixed.describe_rules().n_hidden
    assert set(sizes[0]) - set(sizes[1])
    assert sizes[0].between(18, 24).all()


def test_no_transition_spans_a_reset():
    before, _, after = explore(gymnasium.make("MountainCar-v0", max_episode_steps=20), 200, seed=0)
    np.testing.assert_allclose(after[:, 0] - before[:, 0], after[:, 1], atol=1e-6)


def test_learns_a_stream_logs_and_reloads(device, tmp_path):
    logged = explore(gymnasium.make("MountainCar-v0"), 2400, seed=0)
    model = make(device=device, log_dir=tmp_path)
    for rows in np.split(np.arange(2400), [5, 600, 1200, 1800]):
        model.partial_fit(*(column[rows] for column in logged))
    assert -model.score(logged) < 0.01 * np.mean((logged[2] - logged[0]) ** 2)
    assert read_metrics(tmp_path)[-1]["step"] == 8 * 2400
    model.save(tmp_path / "model")
    assert neurolcs.load(tmp_path / "model").score(logged) == model.score(logged)


def test_an_interrupted_fit_resumes_exactly(model, tmp_path):
    def save_once(progress):
        if progress.step and not (tmp_path / "half").exists():
            again.save(tmp_path / "half")

    again = make(device="cpu")
    again.fit(gymnasium.make("Pendulum-v1"), n_steps=4000, callback=save_once)
    resumed = neurolcs.load(tmp_path / "half").resume(gymnasium.make("Pendulum-v1"), n_steps=4000)
    assert resumed.rules_["last"].equal(model.rules_["last"])


def test_bad_input_is_named(model):
    with pytest.raises(ValueError, match="must be a Box"):
        make().fit(gymnasium.make("FrozenLake-v1"))
    with pytest.raises(ValueError, match=r"observations must have shape \(n, 3\)"):
        model.predict(np.zeros((2, 4)), [0, 0])
    with pytest.raises(ValueError, match="2 observations, but 3 actions"):
        model.predict(np.zeros((2, 3)), [0, 0, 0])
    with pytest.raises(ValueError, match="actions contains NaN"):
        model.predict(np.zeros((1, 3)), [np.nan])


def test_it_relearns_when_the_dynamics_change(model):
    light = gymnasium.make("Pendulum-v1", g=3.0)
    changed, test = deepcopy(model), explore(light, 1000, seed=9)
    assert -changed.partial_fit(*explore(light, 3000, seed=1)).score(test) < 1e-3 * -model.score(
        test
    )


@pytest.mark.parametrize("n_rows", [300, 1000])
def test_it_does_not_learn_the_noise_of_a_short_log(n_rows):
    def noisy(n, rng):
        before, actions = rng.normal(size=(n, 3)), rng.integers(3, size=n)
        change = 0.1 * np.sin(before[:, ::-1]) + 0.1 * (actions[:, None] - 1)
        return before, actions, before + change + 0.3 * rng.normal(size=(n, 3))

    train, test = (noisy(n, np.random.default_rng(n)) for n in (n_rows, 5000))
    model = NeuralAnticipator(random_state=0).fit(train)
    assert -model.score(test) < np.mean((test[2] - test[0]) ** 2)


def test_named_columns_must_keep_their_order():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["x", "y"])
    model = make().partial_fit(frame, np.zeros(40), frame + 1)
    with pytest.raises(ValueError, match="in that order"):
        model.predict(frame[["y", "x"]], np.zeros(40))
    with pytest.raises(ValueError, match="start must have the columns"):
        model.rollout(frame[["y", "x"]], np.zeros((40, 2)))
    with pytest.raises(ValueError, match="next_observations must have the columns"):
        model.partial_fit(frame, np.zeros(40), frame[["y", "x"]])


EFFECTS = {
    "an action": lambda state, action: action[:, 0],
    "a product": lambda state, action: state[:, 3] * action[:, -1],
    "a wave": lambda state, action: np.sin(2 * state[:, 7]),
    "two signs": lambda state, action: np.sign(state[:, 3] * state[:, 40]),
}


def wide_world(effect, n_rows, n_observed=100, n_actions=1, seed=0):
    """Every observation decays, and the first also has an effect added."""
    rng = np.random.default_rng(seed)
    state, action = rng.normal(size=(n_rows, n_observed)), rng.normal(size=(n_rows, n_actions))
    following = 0.5 * state
    following[:, 0] += EFFECTS[effect](state, action)
    return state, action, following


def errors(model, logged):
    return np.mean((model.predict(*logged[:2]) - logged[2]) ** 2, axis=0)


@pytest.mark.parametrize(
    ("effect", "n_observed", "n_actions", "limit"),
    [
        ("an action", 100, 1, 1e-9),
        ("a product", 60, 40, 0.05),
        ("a wave", 300, 1, 0.05),
        ("two signs", 100, 1, 0.3),
    ],
)
def test_one_effect_is_found_among_many_inputs(effect, n_observed, n_actions, limit):
    train, test = (wide_world(effect, 800, n_observed, n_actions, seed) for seed in (0, 1))
    found = errors(make().set_params(max_steps=6000).fit(train), test)
    assert found[0] < limit
    assert found[1:].max() < 1e-9


def test_inputs_of_little_variance_count_in_a_shared_unit():
    def shrunk(state, action, following):
        units = np.where(np.arange(100) == 3, 1e-4, 1)
        return state * units, action * 1e-4, following * units

    train, test = (shrunk(*wide_world("a product", 800, seed=seed)) for seed in (0, 1))
    assert errors(make(scale="shared").set_params(max_steps=6000).fit(train), test)[0] < 0.05


def test_the_noise_of_a_wide_world_is_not_learnt():
    state, action, following = wide_world("an action", 600)
    noise = np.random.default_rng(2).normal(size=following.shape)
    model = make().set_params(max_steps=1000).fit((state, action, following + 0.5 * noise))
    assert -model.score(wide_world("an action", 300, seed=1)) < 0.01
    assert model.validation_error_ == pytest.approx(0.5, abs=0.05)


def test_a_wide_stream_takes_up_later_effects_and_reloads(device, tmp_path, monkeypatch):
    monkeypatch.setattr(wide, "_WINDOW", 600)

    def world(seed, n_rows=300):
        state, action, following = wide_world("a product", n_rows, 60, seed=seed)
        following[:, 1] += (seed > 1) * np.sin(2 * state[:, 7])
        following[:, 2] += (seed > 1) * state[:, 50]
        return state, action, following

    model = make(device=device).partial_fit(*world(0, 1)).partial_fit(*world(0, 599))
    model.partial_fit(*world(2, 200)).save(tmp_path / "model")
    loaded = neurolcs.load(tmp_path / "model", device)
    for each in (model, loaded):
        each.partial_fit(*world(3, 400))
    assert errors(model, world(9)).max() < 0.05
    assert loaded.score(world(9)) == model.score(world(9))
    assert len(model._window.inputs) == 0


def test_a_wide_fit_resumes_exactly(tmp_path):
    def save_once(progress):
        if progress.step and not (tmp_path / "half").exists():
            whole.save(tmp_path / "half")

    logged, whole = wide_world("a product", 400, 60), make(device="cpu").set_params(max_steps=1200)
    whole.fit(logged, callback=save_once)
    assert neurolcs.load(tmp_path / "half").resume(logged).score(logged) == whole.score(logged)


def test_a_model_saved_with_principal_axes_keeps_them(tmp_path, monkeypatch):
    def project(self, matrix, targets):
        adapt(self, matrix, targets)
        self._scaling = replace(self._scaling, basis=torch.eye(48, 61, dtype=torch.float64))

    logged, adapt = wide_world("an action", 40, 60), NeuralAnticipator._adapt_to
    with monkeypatch.context() as patch:
        patch.setattr(anticipator, "MOST_DIRECT_INPUTS", 100)
        patch.setattr(NeuralAnticipator, "_adapt_to", project)
        (old := make(device="cpu").set_params(max_steps=300).fit(logged)).save(tmp_path / "model")
    model = neurolcs.load(tmp_path / "model", "cpu")
    assert model.score(logged) == old.score(logged)
    more = [part[:4] for part in logged]
    assert model.partial_fit(*more).score(logged) == old.partial_fit(*more).score(logged)


def test_a_category_of_many_levels_is_learnt_with_its_action():
    place, forward = np.arange(1000) % 50, np.arange(1000) % 100 < 50
    rooms = pd.DataFrame({"room": [f"room {number}" for number in range(50)]})
    before, after = rooms.iloc[place], rooms.iloc[(place + forward) % 50]
    model = NeuralAnticipator(max_steps=10_000, random_state=0).fit((before, forward, after))
    assert -model.score((before, forward, after)) < 0.2
