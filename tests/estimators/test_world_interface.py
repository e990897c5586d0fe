"""MCSL and YCSL as estimators: input, logs, saving and resuming."""

import inspect
import re

import gymnasium
import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import neurolcs
from neurolcs import MCSL, YCSL, Maze
from neurolcs.ternary import rulebase
from neurolcs.ternary.settings import FIGURES
from neurolcs.tracking.tracker import read_metrics

MAZE = Maze.named("woods10")
BEFORE, ACTIONS, AFTER = MAZE.transitions()


@pytest.fixture(scope="module")
def fitted():
    return YCSL(random_state=0).fit(MAZE, 3000)


def saved_bytes(model, folder):
    model.save(folder / "model.safetensors")
    return (folder / "model.safetensors").read_bytes()


@pytest.mark.parametrize("system", [MCSL, YCSL])
def test_every_addition_is_off_in_the_papers_mode(system):
    for figure in FIGURES[system.__name__]:
        model = clone(system.paper(figure))
        assert not (model.cover_action_sets or model.verify or model.replay or model.subsumption)
        assert model.n_rules != "auto" and model.anticipation_cover != "changes"
    assert all(
        f"{name} :" in MCSL.__doc__ + YCSL.__doc__ for name in inspect.signature(system).parameters
    )


def test_rules_print_as_in_the_paper(fitted):
    table, rules = fitted.describe_rules(), fitted.rules_
    assert str(rules).split() == table.rule.tolist()
    assert all(re.fullmatch("[01#]{16}:[01]{3}:[01#]{16}", rule) for rule in table.rule)
    assert table.numerosity.sum() == fitted.n_rules_
    assert table.specificity[0] == 1 - table.rule[0].count("#") / 32
    assert rules.condition.shape == (len(table), 16)


def test_a_tensor_in_gives_a_tensor_out(fitted, device):
    model = clone(fitted).set_params(device=device).fit(MAZE, 3000)
    predicted = model.predict(torch.tensor(BEFORE, dtype=torch.float32), torch.tensor(ACTIONS))
    assert predicted.device.type == model.rules_.genes.device.type == device
    assert np.array_equal(predicted.cpu(), AFTER)
    assert model.predict(BEFORE[::-1].astype(bool), ACTIONS[::-1]).tolist() == AFTER[::-1].tolist()
    assert model.predict(BEFORE[:0], []).shape == (0, 16)


@pytest.mark.parametrize("model", [MCSL.paper(n_rules=300), YCSL()])
def test_predict_is_the_same_on_another_device_and_in_small_batches(
    model, lazy_device, monkeypatch
):
    expected = model.set_params(random_state=0).fit(MAZE, 300).predict(BEFORE, ACTIONS)
    elsewhere = clone(model).set_params(device=lazy_device).fit(MAZE, 300)
    assert elsewhere.rules_.genes.device.type == lazy_device
    assert np.array_equal(elsewhere.predict(BEFORE, ACTIONS), expected)
    rows = np.random.default_rng(0).integers(80, size=5000)
    assert np.array_equal(elsewhere.predict(BEFORE[rows], ACTIONS[rows]), expected[rows])
    monkeypatch.setattr(rulebase, "_AT_ONCE", 7)
    assert np.array_equal(model.predict(BEFORE, ACTIONS), expected)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m: m.fit(gymnasium.make("CartPole-v1")), "observation space Box is continuous"),
        (lambda m: m.fit(BEFORE), "expected a Gymnasium environment"),
        (lambda m: m.fit(MAZE, 0), "n_steps must be"),
        (lambda m: m.explore(Maze.named("tmaze")), "16 bits, and this environment's have 3"),
        (lambda m: m.resume(Maze.named("maze4")), "another maze"),
        (lambda m: m.partial_fit(BEFORE * 2, ACTIONS, AFTER), "0 or 1; row 0, column 0 has 2"),
        (lambda m: m.partial_fit(BEFORE, ACTIONS, AFTER * np.nan), "whole numbers; got nan"),
        (lambda m: m.partial_fit(BEFORE, ACTIONS + 1, AFTER), "from 0 to 7; row 7 has 8"),
        (lambda m: m.partial_fit(BEFORE, ACTIONS, AFTER[1:]), "80 observations but 79"),
        (lambda m: m.partial_fit(BEFORE[:0], ACTIONS[:0], AFTER[:0]), "no transitions"),
        (lambda m: m.predict(BEFORE[:, 1:], ACTIONS), r"shape \(n, 16\); got \(80, 15\)"),
        (lambda m: m.predict(BEFORE, ACTIONS[1:]), "one for each observation"),
        (lambda m: m.plan((1, 1), AFTER[0]), "start must be one observation"),
        (lambda m: m.plan("north", AFTER[0]), "start must be whole numbers"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(fitted, mistake, message, tmp_path):
    before = saved_bytes(fitted, tmp_path)
    with pytest.raises(ValueError, match=message):
        mistake(fitted)
    assert saved_bytes(fitted, tmp_path) == before


@pytest.mark.parametrize(
    "parameters",
    [{"n_rules": 1}, {"learning_rate": 0}, {"mutation": "all"}, {"verify": "no"}, {"device": "x"}],
)
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        MCSL(**parameters).fit(MAZE)


def test_limits_and_misuse():
    wide = np.zeros((1, 60_000), np.int8)
    with pytest.raises(ValueError, match=r"GB .* lower n_rules or memory_size"):
        MCSL(memory_size=10**9).partial_fit(wide, [0], wide)
    with pytest.raises(ValueError, match="1 to 65,536 bits"):
        MCSL().partial_fit(np.tile(wide, 2), [0], np.tile(wide, 2))
    with pytest.raises(ValueError, match="YCSL's figure must be one of '6a'"):
        YCSL.paper("8b")
    with pytest.raises(ValueError, match="verify can't change"):
        MCSL().fit(MAZE, 1).set_params(verify=False).explore(MAZE)
    with pytest.raises(NotFittedError):
        MCSL().predict(BEFORE, ACTIONS)


def test_tensorboard_gets_every_metric_and_logging_changes_nothing(tmp_path):
    model = MCSL.paper("11a", random_state=0, log_dir=tmp_path, log_every=1000).fit(MAZE, 2500)
    events = EventAccumulator(str(tmp_path)).Reload()
    rates = {f"mutation_rate{part}" for part in ("", "_condition", "_action", "_anticipation")}
    others = "error map_accuracy online_score specificity actions_per_match_set distinct_rules"
    assert set(events.Tags()["scalars"]) == rates | set(others.split())
    assert [event.step for event in events.Scalars("error")] == [1000, 2000, 2500]
    last, table = read_metrics(tmp_path)[-1], model.describe_rules()
    assert last["map_accuracy"] == model.score(MAZE)
    for name in (*rates, "error", "specificity"):
        assert last[name] == pytest.approx(table[name].mean(), rel=1e-4)
    quiet = clone(model).set_params(log_dir=None).fit(MAZE, 2500)
    assert saved_bytes(quiet, tmp_path) == saved_bytes(model, tmp_path)


@pytest.mark.parametrize(
    ("model", "make_env"),
    [
        (MCSL(), lambda: gymnasium.make("FrozenLake-v1")),
        (YCSL(mutation="genes"), lambda: Maze.named("maze4")),
        (MCSL.paper("12a", n_rules=200), lambda: Maze.named("woods10")),
        (YCSL.paper(n_rules=200), lambda: gymnasium.make("Taxi-v4")),
    ],
)
def test_resuming_from_any_callback_gives_the_same_model_and_log(model, make_env, tmp_path):
    checkpoints = []

    def checkpoint(progress):
        checkpoints.append(tmp_path / f"{progress.step}.safetensors")
        model.save(checkpoints[-1])

    model.set_params(random_state=0, log_dir=tmp_path, log_every=333)
    expected = saved_bytes(model.fit(make_env(), 1200, callback=checkpoint), tmp_path)
    log = read_metrics(tmp_path)
    assert len(checkpoints) >= 4
    for path in checkpoints:
        resumed = neurolcs.load(path).set_params(log_dir=tmp_path).resume(make_env())
        assert saved_bytes(resumed, tmp_path) == expected
        assert read_metrics(tmp_path) == log
