"""Rules of tests find the columns that matter together, and say so in the user's own words."""

import numpy as np
import pandas as pd
import pytest

import neurolcs
from neurolcs import LCSClassifier, LCSRegressor
from neurolcs.tracking.tracker import read_metrics


def multiplexer(n_address, n_rows):
    bits = np.random.default_rng(0).integers(2, size=(n_rows, n_address + 2**n_address))
    return bits, bits[
        np.arange(n_rows), n_address + bits[:, :n_address] @ 2 ** np.arange(n_address)
    ]


def customers(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": [f"c{seed}-{row}" for row in range(n_rows)],
            "age": rng.integers(18, 70, n_rows),
            "job": rng.choice(["clerk", "manager", "owner", "porter", "smith"], n_rows),
            "income": np.where(rng.random(n_rows) < 0.15, np.nan, rng.lognormal(10, 1, n_rows)),
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(99, size=n_rows), "D"),
            "member": rng.random(n_rows) < 0.5,
            "noise": rng.normal(size=n_rows),
        }
    )
    is_senior = (frame.age > 41) & frame.job.isin(["manager", "owner"])
    is_new = (frame.joined > "2020-03-10") & frame.member
    return frame, np.where(is_senior | frame.income.isna() | is_new, "yes", "no")


@pytest.fixture(scope="module")
def model():
    return LCSClassifier(random_state=0).fit(*customers(1500))


def test_the_ga_solves_a_multiplexer_sooner_than_random_children():
    bits, labels = multiplexer(4, 4000)
    evolved, random = (
        LCSClassifier(evolve=evolve, max_steps=60_000, random_state=0).fit(
            bits[:2000], labels[:2000]
        )
        for evolve in (True, False)
    )
    errors = [1 - each.score(bits[2000:], labels[2000:]) for each in (evolved, random)]
    assert errors[0] < 0.005 < errors[1] / 2
    for rule in evolved.describe_rules()[:10].itertuples():
        tests = dict(test.split(" = ") for test in rule.condition.split(" and "))
        address = sum(int(tests[f"x{place}"]) << place for place in range(4))
        assert int(tests[f"x{4 + address}"]) == rule.prediction
        assert rule.held_out_accuracy == pytest.approx(1)


@pytest.mark.parametrize("as_bits", [True, False])
def test_parity_is_found_among_noise(as_bits):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(5000, 40))
    rows, truth = values > 0 if as_bits else values, (values[:, [3, 17, 30]] > 0).sum(1) % 2
    model = LCSClassifier(random_state=0).fit(rows[:3000], truth[:3000] ^ (rng.random(3000) < 0.1))
    assert model.score(rows[3000:], truth[3000:]) > 0.96
    importance = model.feature_importances_
    assert importance[[3, 17, 30]].min() > 5 * np.delete(importance, [3, 17, 30]).max()


def test_no_column_or_level_is_lost_in_a_wide_table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3000, 150))).add_prefix("x")
    town = rng.integers(200, size=3000)
    frame["town"], labels = town.astype(str).astype(object) + "ton", rng.integers(2, size=200)[town]
    for y in (labels, frame.x77.abs() > 0.7):
        assert (
            LCSClassifier(random_state=0).fit(frame[:2500], y[:2500]).score(frame[2500:], y[2500:])
            > 0.97
        )


def test_the_top_rules_are_the_true_ones(model):
    assert model.score(*customers(1000, seed=1)) > 0.99
    rules = model.describe_rules()
    assert {
        "age > 41.5 and job in {manager, owner}",
        "income is missing",
        "joined > 2020-03-10 and member = True",
    } <= {
        *rules.condition[:8].replace(
            r"not in \{clerk, porter, smith\}", "in {manager, owner}", regex=True
        )
    }
    assert rules.usefulness.sum() == pytest.approx(1, abs=1e-3)
    importance = pd.Series(model.feature_importances_, model.feature_names_in_)
    assert importance["id"] == 0
    assert importance["noise"] < 0.03 < importance.drop(["id", "noise"]).min()


def holds(condition, frame):
    """Read a condition as a person would."""
    query = condition
    for name in frame:
        query = query.replace(f"{name} is missing", f"{name}.isna()")
        query = query.replace(f"{name} is not missing", f"{name}.notna()")
    query = query.replace(" or missing", " or income.isna()").replace(" = ", " == ")
    for level in frame.job.unique():
        query = query.replace(level, repr(level))
    query = pd.Series(query).str.replace(r"(\d{4}-\d\d-\d\d)", r"'\1'", regex=True)[0]
    return frame.eval(query.replace("{", "[").replace("}", "]"), engine="python")


def test_every_condition_says_just_what_its_rule_matches():
    (frame, labels), (test, _) = customers(600), customers(300, seed=1)
    noisy = (labels == "yes") + frame.age / 50 + np.random.default_rng(0).normal(0, 0.3, 600)
    model = LCSRegressor(random_state=0).fit(frame, noisy)
    rules, matches = model.describe_rules().query("kind == 'tests'")[:150], model.match(test)
    assert len(rules) == 150
    for number, rule in rules.iterrows():
        assert holds(rule.condition, test).tolist() == matches[:, number].tolist(), rule.condition
        own = holds(rule.condition, frame)
        assert rule.coverage == pytest.approx(own.mean(), abs=1e-4)
        assert rule.prediction == pytest.approx(noisy[own].mean(), abs=1e-3)


def test_explain_gives_the_rules_that_decided_each_row(model):
    frame, _ = customers(200, seed=1)
    reasons, matches = model.explain(frame), model.match(frame)
    np.testing.assert_allclose(reasons.groupby("row").share.sum(), 1, atol=1e-5)
    assert matches[reasons.row, reasons.rule].all()
    first = reasons.groupby("row").first()
    assert np.mean(first.label == model.predict(frame)) > 0.95
    only_gap = frame.income.isna() & (frame.age < 40) & ~frame.member
    assert first.condition[only_gap].str.contains("income is missing").all()


@pytest.mark.parametrize("n_rules", [2, 12, 60])
def test_n_rules_is_a_limit(n_rules):
    model = LCSClassifier(n_rules=n_rules, random_state=0).fit(*customers(800))
    assert 0 < model.n_rules_ == len(model.describe_rules()) <= n_rules
    assert model.score(*customers(500, seed=1)) > (0.97 if n_rules == 60 else 0.6)


def test_a_fit_is_logged_and_can_be_resumed(model, tmp_path):
    frame, labels = customers(1500)

    def stop_after_a_while(progress):
        if progress.step > 10_000:
            halted.save(tmp_path / "model")
            raise KeyboardInterrupt

    halted = LCSClassifier(random_state=0, log_dir=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        halted.fit(frame, labels, callback=stop_after_a_while)
    resumed = neurolcs.load(tmp_path / "model").set_params(log_dir=tmp_path)
    assert resumed.score(frame, labels) > 0.9
    with pytest.raises(ValueError, match="not the data"):
        resumed.resume(frame, labels[::-1])
    resumed.resume(frame, labels)
    np.testing.assert_array_equal(resumed.predict_proba(frame), model.predict_proba(frame))
    log = pd.DataFrame(read_metrics(tmp_path))
    assert log.step.is_unique and log.step.is_monotonic_increasing
    np.testing.assert_allclose(log["rules/specificity"], log["rules/n_tests"] / 6, rtol=1e-5)
    assert log["rules/mutation_rate"].nunique() > 3
