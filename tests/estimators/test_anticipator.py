from copy import deepcopy

import gymnasium
import numpy as np
import pandas as pd
import pytest

import neurolcs
from neurolcs import NeuralAnticipator
from neurolcs.envs.continuous import explore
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
