"""`neurolcs report` on a table with categories, dates and wild values."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure

import neurolcs
from neurolcs.data.frames import read_frame
from neurolcs.neural.protocols import NicheModels
from neurolcs.reports import plot_rules
from neurolcs.reports.coverage import TELLING, coverage_of_rows

RANDOM, N = np.random.default_rng(0), 200
LATE = np.arange(N) % 4 == 0
BOLD = "<b>$x^$</b>"
TABLE = pd.DataFrame(
    {
        "note": [f"N{number}" for number in range(N)],
        "built": 1950 + 55 * LATE + RANDOM.integers(5, size=N),
        "job": np.where(LATE, BOLD, "cook"),
        "sold": np.where(LATE, "Mar-2018", RANDOM.choice(["Jan-2011", "Feb-2011"], N)),
        "size": RANDOM.normal(size=N).round(2),
        "outcome": np.where(LATE, "late", "early"),
    }
)
FEATURES = TABLE.drop(columns=["note", "outcome"])


@pytest.fixture
def run(cli):
    TABLE.to_csv("table.csv", index=False)
    quick = "--rules", 4, "--components", 1, "--out", "run", "--device", "cpu"
    assert cli("fit", "table.csv", "--label", "outcome", *quick)[0] == 0
    return Path("run")


@pytest.fixture(scope="module")
def model():
    return neurolcs.YCSAE(1, n_rules=4, random_state=0, device="cpu").fit(FEATURES)


@pytest.fixture
def two_niches(monkeypatch):
    """The late rows go to rule 1 and the others to rule 0, whatever the rules have learnt."""
    encode = neurolcs.YCSAE.encode
    monkeypatch.setattr(
        neurolcs.YCSAE, "encode", lambda model, X: (LATE.astype(int), encode(model, X)[1])
    )


def traits(page):
    return "\n".join(row["what sets it apart"] for row in page.rows("Main rules"))


def test_the_page_shows_the_users_own_kinds_and_values(run, report, two_niches):
    page = report(run, draw=True)
    assert {row["kind"]: row["columns"] for row in page.rows("Columns")} == {
        "number": "built, size",
        "category": "job (2 levels)",
        "date": "sold (written as %b-%Y)",
        "unused": f"note ({neurolcs.load(run).columns_[0].reason}), outcome (the label)",
    }
    assert f"job: {BOLD} in 100% (all rows: 25%)" in traits(page)
    assert "sold: Mar-2018 (all rows: Jan-2011 to Mar-2018)" in traits(page)
    assert re.search(r"built: 200\d to 200\d \(all rows: 195\d to 200\d\)", traits(page))
    assert {BOLD, "cook", "Mar-2018"} <= page.drawn_text("Main rules")
    assert not page.soup("b")


def test_without_the_table_the_rules_estimates_are_shown_alike(run, report, monkeypatch):
    model = neurolcs.load(run)
    inputs = model.scaling_.apply(torch.tensor(read_frame(FEATURES).values))
    niches = [inputs, *[inputs[LATE]] * (model.n_rules_ - 1)]
    centre, variance = (torch.stack([f(x, 0) for x in niches]) for f in (torch.mean, torch.var))
    estimates = NicheModels(centre, variance, torch.ones(model.n_rules_))
    monkeypatch.setattr(neurolcs.YCSAE, "niche_models_", estimates)
    Path("table.csv").unlink()
    shown = traits(report(run))
    assert f"job: {BOLD} in 100% (all rows: 25%)" in shown
    assert "sold: Mar-2018 (all rows: Jan-2011 to" in shown


def test_a_worst_row_names_its_category(run, report):
    odd = TABLE.copy()
    odd.loc[4, "job"], odd.loc[4, "size"] = "cook", 0.0
    odd[4:5].to_csv("odd.csv", index=False)
    worst = report(run, "--data", "odd.csv").rows("Worst rows")[0]
    assert worst["furthest off"].startswith(f"job: cook, reconstructed as {BOLD}")
    assert worst["other columns"] == "outcome: late\nnote: N4"


def test_the_verdict_is_the_fits_unless_another_label_is_named(run, report):
    facts, summary = report(run).facts, json.loads((run / "summary.json").read_text())
    errors = re.findall(r"\d[\d.e-]*", facts["Error on held-out rows"])
    assert [*map(float, errors)] == pytest.approx([summary["error"], summary["pca_error"]], 0.01)
    title, guess = "Held-out labels, predicted from the codes", summary["label_scores"]["guess"]
    assert re.fullmatch(rf"accuracy 100.0%, PCA's 100.0%, .* label {guess:.1%}", facts[title])
    TABLE.assign(luck=RANDOM.normal(size=N)).to_csv("table.csv", index=False)
    other = report(run, "--label", "luck").facts[title]
    assert float(re.match(r"R² (\S+),", other)[1]) < 0.2


@pytest.mark.parametrize("others", [0.0, np.nan], ids=["among zeros", "among gaps"])
def test_one_row_in_47_sets_no_rule_apart(model, others):
    rows, winners = read_frame(FEATURES).values, (np.arange(N) < 47).astype(int)
    rows[:, 3] = others
    rows[0, 3] = 1e6
    rows[:47, 0] += 100
    coverage = coverage_of_rows(model, rows, winners, 2)
    assert (np.abs(coverage.contrast[2]) >= TELLING).tolist() == [True, False, False, False]
    assert coverage.contrast[2, 0] == pytest.approx(1 - 47 / N)
    np.testing.assert_equal(coverage.usual[2, 3], others)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("rows", [FEATURES, FEATURES.to_numpy()], ids=["frame", "array"])
def test_plot_rules_takes_typed_rows(model, rows, two_niches):
    plot_rules(axes := Figure().subplots(), model, rows)
    assert {"cook\n75%", f"{BOLD}\n100%", "Mar-2018"} <= {text.get_text() for text in axes.texts}
