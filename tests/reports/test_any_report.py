"""`neurolcs report` on mazes and on folders made from Python, and what it refuses."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

import neurolcs
from neurolcs import MCSL, YCSAE, LCSClassifier, Maze

X = np.random.default_rng(0).normal(size=(60, 3))


@pytest.fixture
def folder():
    model = LCSClassifier(n_rules=8, max_steps=200, log_dir="run", random_state=0)
    model.fit(X, X[:, 0] > 0).save("run/model.safetensors")
    return Path("run")


def test_a_maze_is_drawn_after_its_file_has_gone(cli, report):
    Path("maze.txt").write_text("OOOOO\nO**FO\nO*OOO\nOOOOO")
    assert cli("maze", "maze.txt", "--steps", 1500, "--out", "run")[0] == 0
    Path("maze.txt").unlink()
    page = report("run", draw=True)
    assert (page.notes, page.facts["Map accuracy"]) == ("", "100.00%")
    assert "MCSL: 24 of 24 moves anticipated" in page.drawn_text("Map and plan")
    assert page.rows("Map and plan") == [{"goal": "the food", "plan": "from (2, 1): NE E"}]
    listed = page.rows("Compact rules")
    compact = neurolcs.load("run").compact().describe_rules()
    assert sorted(row["condition"].replace(" ", "") for row in listed) == sorted(compact.condition)
    assert "differs" in report("run", "--data", "woods1").notes


@pytest.mark.parametrize(
    ("maze", "system", "goal"), [("tmaze", "ycsl", "the food"), ("woods10", "mcsl", "(2, 3)")]
)
def test_built_in_mazes_come_back_as_they_were(cli, report, maze, system, goal):
    assert cli("maze", maze, "--system", system, "--steps", 2000, "--out", "run")[0] == 0
    page = report("run")
    plan = page.rows("Map and plan")[-1]
    assert (page.notes, plan["goal"]) == ("", goal)
    assert plan["plan"].startswith("from") and "misses" not in plan["plan"]


def test_a_world_model_from_python_is_given_its_maze(report):
    MCSL(random_state=0).fit(Maze.named("woods101"), 1000).save("model.bin")
    page = report("model.bin")
    assert "--data" in page.notes
    assert page.titles[:2] == ["Compact rules", "Ambiguous moves"]
    assert report("model.bin", "--data", "woods101").titles[0] == "Map and plan"
    assert Path("model.html").exists()


def test_any_model_has_settings_curves_and_rule_statistics(folder, report):
    page = report(folder)
    assert page.titles == ["Rules for the label", "Columns", "Learning", "Population", "Settings"]
    assert any("x0" in row["if"] for row in page.rows("Rules for the label"))
    assert page.section("Learning")("img")
    assert page.facts["max_steps"] == "200"
    errors = next(row for row in page.rows("Population") if row["statistic"] == "error")
    largest = neurolcs.load(folder).describe_rules().error.max()
    assert float(errors["max"]) == pytest.approx(largest, rel=0.01)
    (folder / "metrics.jsonl").write_text("{\n")
    assert "metrics.jsonl is damaged" in report(folder).notes


def test_the_curves_are_those_of_the_saved_fit(report):
    model = YCSAE(n_rules=4, output="niches", log_dir="run", random_state=0)
    model.set_params(max_steps=60).fit(X)
    model.set_params(max_steps=120).fit(X).save("run/model.safetensors")
    model.set_params(max_steps=30).fit(X)
    np.save("rows.npy", X)
    page = report("run", "--data", "rows.npy")
    assert "fit-2" in page.notes
    assert (page.titles[0], page.facts["output"]) == ("Embedding", "niches")


def test_the_layouts_loss_is_among_the_curves(report):
    digits = load_digits().data[:600]
    model = YCSAE(n_rules=16, max_steps=1200, log_dir="run", random_state=0).fit(digits)
    model.save("run/model.safetensors")
    assert "The layout's loss" in report("run").section("Learning").text


def test_mistakes_get_one_line_and_lose_nothing(folder, cli):
    Path("empty").mkdir()
    (folder / "report.html").write_text("mine")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for arguments, cause in [
        (["run"], "is not a report"),
        (["run", "--out", "run/checkpoint.safetensors"], "must name an .html file"),
        (["run", "--out", "a.html", "--data", "x.csv"], "takes no --data"),
        (["nowhere"], "does not exist"),
        (["empty"], "not a run folder"),
        (["."], "but run has"),
        (["run/report.html"], "not a model file"),
    ]:
        code, _, error = cli("report", *arguments)
        assert (code, error.count("\n")) == (1, 1)
        assert cause in error
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
