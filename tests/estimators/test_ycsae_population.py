"""YCSAE's rules as networks, and its population as something that grows and is selected."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import load_file
from sklearn.datasets import load_digits

import neurolcs
from neurolcs import YCSAE
from neurolcs.neural.bodies import decoder
from neurolcs.neural.conditions import network
from neurolcs.neural.engine import growth, operators
from neurolcs.neural.inputs.outputs import Outputs
from neurolcs.tracking.tracker import read_metrics

DIGITS = np.random.default_rng(0).permutation(load_digits().data)
X, TEST = DIGITS[:1400], DIGITS[1400:]
WIDE = np.kron(DIGITS.reshape(-1, 8, 8), np.ones((2, 2))).reshape(-1, 256)


def make(n_components=4, **parameters):
    return YCSAE(n_components, random_state=0, device="cpu", **parameters)


def survey_answers(n_rows):
    rng = np.random.default_rng(0)
    mood = rng.normal(size=(n_rows, 3)) @ rng.normal(size=(3, 24))
    choices = (mood + rng.gumbel(size=mood.shape) / 2).reshape(n_rows, 6, 4).argmax(2)
    return pd.DataFrame(np.array(list("abcd"))[choices], columns=list("uvwxyz"))


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("log")
    return make(log_dir=folder).fit(X), pd.DataFrame(read_metrics(folder))


def test_a_rule_is_the_network_that_the_manual_gives(logged, tmp_path):
    model = logged[0]
    model.save(tmp_path / "model")
    w = {
        n.removeprefix("rules."): a.astype(float) for n, a in load_file(tmp_path / "model").items()
    }
    x = (TEST - model.offset_) / model.unit_
    offsets = x[:, None] - w["centre"]
    code = np.einsum("bni,nhi->bnh", offsets, w["axes"])
    distance = (offsets**2).sum(2) - (code**2).sum(2)
    rank = distance[:, 1:].argsort(1).argsort(1)
    matches = np.c_[np.ones(len(x), bool), (rank < 5) & (distance[:, 1:] < distance[:, :1])]
    np.testing.assert_array_equal(model.match(TEST), matches)

    hidden = np.where(code < 0, w["slope"] * code, code)
    sums = np.einsum("bnh,nhi->bni", hidden, w["axes"] + w["offsets"][:, :-1])
    sums += w["centre"] + w["offsets"][:, -1]
    (low, high), steep = w["outputs.bounds"], w["outputs.steepness"]
    with np.errstate(invalid="ignore"):
        middle, half = (low + high) / 2, (high - low) / 2
        curve = middle + half * np.tanh(steep * (sums - middle) / half) / np.tanh(steep)
    outputs = np.where(np.isfinite(half), curve, sums).clip(low, high)
    best = np.where(matches, ((outputs - x[:, None]) ** 2).sum(2), np.inf).argmin(1)
    rule, found = model.encode(TEST)
    np.testing.assert_array_equal(rule, best)
    np.testing.assert_allclose(found, code[np.arange(len(x)), best], atol=1e-9)
    decoded = model.decode_values(rule, found, scaled=True)
    np.testing.assert_allclose(decoded, outputs[np.arange(len(x)), best], atol=1e-5)
    assert min(np.abs(w["offsets"]).mean(), np.abs(w["slope"] - 1).mean()) > 1e-3
    assert steep.max() > 1


@pytest.mark.parametrize(
    "rows", [survey_answers(3000), 1.0 * (DIGITS > 7)], ids=["softmax", "logistic"]
)
def test_output_nodes_and_untied_weights_each_lower_the_error(rows):
    model = make(n_rules=12).fit(rows[:-400])

    def error():
        system = model._system
        system._matchers.clear()
        return float(
            system.best(torch.cat([*model._batches(model._read(rows[-400:]))])).error.mean()
        )

    whole = error()
    model._system.rules.body.forget()
    tied = error()
    with patch.object(Outputs, "apply", lambda _, sums: sums):
        assert whole < 0.99 * tied
        assert tied < 0.98 * error()


def test_wide_rules_share_a_basis_and_a_stream_can_leave_it(tmp_path):
    model = make().fit(WIDE[:1400])
    assert model.rules_["axes"].shape[2] < 64  # the pixels come in fours
    model.save(tmp_path / "model")
    assert sum(a.size for a in load_file(tmp_path / "model").values()) < WIDE[:1400].size / 4
    full = make(n_rules=model.n_rules_).fit(X)
    assert model.score(WIDE[1400:]) == pytest.approx(full.score(TEST), rel=0.1)

    points, error = model.transform(WIDE[1400:]), model.score(WIDE[1400:])
    model = neurolcs.load(tmp_path / "model").partial_fit(WIDE[1400:1410])
    np.testing.assert_allclose(model.transform(WIDE[1400:]), points, atol=1e-3)
    assert model.score(WIDE[1400:]) == pytest.approx(error, rel=0.05)
    moved = WIDE.reshape(-1, 16, 16) * (np.arange(16) % 2)  # half of which no old axis can draw
    for batch in np.array_split(moved[:1400].reshape(-1, 256), 7):
        model.partial_fit(batch)
    assert -model.score(moved[1400:].reshape(-1, 256)) < -error


def test_a_long_code_keeps_the_detail_that_a_basis_would_drop():
    assert make(16, max_steps=500).fit(WIDE).rules_["axes"].shape[2] == 256


def test_wide_rows_that_vary_in_many_ways_get_no_basis():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(150, 200))[rng.integers(150, size=1500)]
    rows += rng.normal(size=rows.shape) * 0.3
    assert make(max_steps=500).fit(rows).rules_["axes"].shape[2] == 200


@pytest.mark.parametrize("tails", [1, 3])
def test_a_handful_of_rules_match_and_do_nearly_as_well_as_all(tails):
    rows = DIGITS * np.random.default_rng(0).lognormal(0, 0.3 * (tails - 1), (len(DIGITS), 1))
    model = make().fit(rows[:1400])
    sizes, error = model.match(rows[1400:])[:, 1:].sum(1), -model.score(rows[1400:])
    assert sizes.max() == 5
    assert np.mean(sizes == 0) < 0.01
    every = model.n_rules_
    with patch.object(decoder, "MATCH_SET", every), patch.object(network, "MATCH_SET", every):
        assert model.match(rows[1400:]).sum(1).mean() > 10
        assert error < 1.05 * -model.score(rows[1400:])


def test_the_ga_breeds_the_population_from_a_few_rules(logged):
    model, log = logged
    assert log["rules/count"].iloc[0] <= 6 < 100 < model.n_rules_
    assert log["ga/offspring"].sum() > model.n_rules_ > 3 * log["ga/covers"].sum()
    assert log["rules/specificity"].iloc[0] < 0.6 < 0.9 < log["rules/specificity"].dropna().iloc[-1]


@pytest.mark.parametrize("n_columns", [12, 60])
def test_noise_gets_a_few_rules(n_columns):
    model = make(2).fit(np.random.default_rng(0).normal(size=(3000, n_columns)))
    assert model.n_rules_ < 30


def test_growth_stops_once_the_structure_is_learnt():
    rng = np.random.default_rng(0)
    rows = 3 * rng.normal(size=(20, 60))[rng.integers(20, size=6000)] + rng.normal(size=(6000, 60))
    model = make(2).fit(rows)
    assert 20 <= model.n_rules_ < 400  # it could have had 1,200
    assert model.validation_error_ < 1.05 * np.mean(model.unit_**-2.0)


def test_rules_with_nothing_to_reconstruct_still_map_the_data():
    assert make(3).fit(np.random.default_rng(0).random((1200, 3))).n_rules_ > 100


def test_a_twin_is_subsumed_and_a_rule_that_pays_is_kept():
    rules = make(n_rules=30).fit(X[:400])._system.rules
    rules.usefulness.fill_(1.0)
    rules.usefulness[[0, 7]] = 0
    assert set(range(30)) - set(growth.worth_keeping(rules, torch.tensor(1.0)).tolist()) == {7}


@pytest.mark.parametrize(
    "changes", [{}, {"evolve": False}, {"max_steps": 1}, {"ga_threshold": 1e9}]
)
@pytest.mark.parametrize("n_rules", [2, 77, 400])
def test_an_explicit_count_is_honoured(n_rules, changes):
    model = make(n_rules=n_rules, **changes).fit(np.random.default_rng(0).normal(size=(200, 12)))
    assert model.n_rules_ == len(model.describe_rules()) == n_rules


def test_a_young_stream_gets_as_many_rules_without_the_ga():
    rows, counts = np.random.default_rng(0).normal(size=(2000, 6)) ** 3, []
    for model in (make(2), make(2, evolve=False)):
        for batch in np.split(rows, 10):
            model.partial_fit(batch)
        counts.append(model.n_rules_)
    assert counts[1] >= counts[0] > 200


def test_a_low_mutation_rate_is_selected_away_and_that_pays():
    def fit():
        return make(mutation_rate=0.01).fit(X)

    selected = fit()
    with patch.object(operators, "self_adapt", lambda rate, _: rate):
        fixed = fit()
    assert selected.describe_rules().mutation_rate.median() > 0.05
    assert selected.score(TEST) > fixed.score(TEST)


def test_a_fit_logs_many_points_through_the_layout_too(logged):
    log = logged[1]
    assert log["error/train"].count() >= 50
    losses = log["layout/neighbours"].dropna()
    assert len(losses) >= 20
    assert losses.iloc[-1] < losses.iloc[0] - 0.3
    assert log["step"].is_monotonic_increasing
