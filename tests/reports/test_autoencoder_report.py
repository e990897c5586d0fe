"""`neurolcs report` on YCSAE's runs."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neurolcs
from neurolcs.data import limits, selection
from neurolcs.data.tables import read_table
from neurolcs.runs import sampling
from neurolcs.runs.reduction import run_reduction

COST, ODD_ROW = "cost $_{ <i>$", 37
KINDS = np.array(["<script>a</script>", "$x^$\x01葡萄"])
RANDOM = np.random.default_rng(0)
KIND = RANDOM.integers(2, size=120)
TABLE = pd.DataFrame(RANDOM.normal(size=(120, 4)) + 9 * KIND[:, None], columns=[COST, *"bcd"])
TABLE[COST] = 5000 + 100 * TABLE[COST]
TABLE.loc[::10, "b"] = np.nan
TABLE["kind"] = KINDS[KIND]
QUICK = ("--rules", 6, "--steps", 300, "--out", "run", "--device", "cpu")
ALWAYS = ["Columns", "Learning", "Population", "Settings"]
WITH_ROWS = ["Embedding", "Main rules", "Worst rows", *ALWAYS]


@pytest.fixture
def run(cli):
    TABLE.to_csv("table.csv", index=False)
    assert cli("fit", "table.csv", "--label", "kind", "--components", 1, *QUICK)[0] == 0
    return Path("run")


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_page_stands_alone_and_users_text_stays_text(run, report):
    page = report(run, draw=True)
    assert (page.titles, page.notes) == (WITH_ROWS, "")
    assert not page.soup(["script", "link", "i"])
    assert all(tag["src"].startswith("data:image/") for tag in page.soup(src=True))
    assert all(tag["href"].startswith("#") for tag in page.soup(href=True))
    assert {KINDS[0], "$x^$ 葡萄"} <= page.drawn_text("Embedding")
    assert COST in page.drawn_text("Main rules")
    assert "error/held out" in page.drawn_text("Learning")


def test_the_figures_are_the_models_in_the_users_units(run, report):
    page, model, X = report(run), neurolcs.load(run), TABLE.drop(columns="kind")
    winners, code = model.encode(X)
    errors = (((model.decode(winners, code) - X) / model.unit_) ** 2).mean(axis=1)
    worst = page.rows("Worst rows")
    assert [int(row["row"]) - 1 for row in worst] == list(errors.nlargest(12).index)
    assert float(worst[0]["error"]) == pytest.approx(errors.max(), rel=0.01)
    checked = 0
    for row in page.rows("Main rules"):
        own = X[COST][winners == int(row["rule"].split()[0])]
        assert int(row["rows"]) == len(own)
        if span := re.search(r"</?i>\$: ([\d,]+) to ([\d,]+)", row["what sets it apart"]):
            ends = [int(end.replace(",", "")) for end in span.groups()]
            assert ends == pytest.approx(own.quantile([0.1, 0.9], "nearest").tolist(), abs=1)
            checked += 1
    assert checked


def test_a_table_that_is_gone_moved_or_changed(run, report, cli):
    Path("table.csv").rename("moved.csv")
    gone = report(run)
    assert "no longer at" in gone.notes
    assert gone.titles == ["Main rules", *ALWAYS]
    assert report(run, "--data", "moved.csv").notes == ""

    changed = TABLE.copy()
    changed.loc[ODD_ROW, "c"] = -60
    changed.to_csv("table.csv", index=False)
    page = report(run)
    assert "table.csv differs" in page.notes
    assert page.rows("Worst rows")[0]["row"] == str(ODD_ROW + 1)
    assert page.rows("Worst rows")[0]["furthest off"].startswith("c: -60, reconstructed as")

    TABLE.drop(columns="c").to_csv("table.csv", index=False)
    assert "can no longer be read" in report(run).notes
    code, _, error = cli("report", run, "--data", "table.csv")
    assert (code, error.count("\n")) == (1, 1)
    assert "no column 'c'" in error


def test_the_table_is_read_as_the_run_read_it(cli, report):
    TABLE.assign(site=KIND).to_csv("t.csv", index=False, sep=";", decimal=",", na_rep="-999")
    reading = ("--label", "kind", "--ignore", "site", "--missing", "-999", "--last-row", 101)
    assert cli("fit", "t.csv", *reading, "--supervised", *QUICK)[0] == 0
    page = report("run", "--label", "site")
    assert (page.notes, page.facts["Table"]) == ("", "t.csv, 100 rows")
    assert {row["label"][0] for row in page.rows("Main rules")} == {"0", "1"}
    assert "no column 'sight'" in cli("report", "run", "--label", "sight")[2]


def test_images_in_the_papers_mode(cli, report):
    np.save("images.npy", RANDOM.random((50, 3, 4)))
    assert cli("fit", "images.npy", "--paper", *QUICK)[0] == 0
    page = report("run", draw=True)
    assert page.titles == WITH_ROWS
    assert "Mean" in page.drawn_text("Main rules")
    assert {"Row", "YCSAE", "PCA"} <= page.drawn_text("Worst rows")
    Path("images.npy").unlink()
    assert report("run").titles == ALWAYS


def test_only_a_sample_of_a_large_array_is_read(cli, report, monkeypatch):
    X = RANDOM.normal(size=(3000, 5))
    np.save("large.npy", X)
    assert cli("fit", "large.npy", *QUICK)[0] == 0
    monkeypatch.setattr(limits, "LARGE_BYTES", 50_000)
    monkeypatch.setattr(sampling, "MOST_ROWS", 400)
    scanned = []
    monkeypatch.setattr(
        selection, "count_missing", lambda rows, *_: scanned.append(len(rows)) or (0, 0)
    )
    page = report("run")
    assert scanned == [400]
    assert "not compared" in page.notes
    assert page.facts["Table"] == "large.npy, a sample of 400 of 3,000 rows"
    worst = page.rows("Worst rows")[0]
    column, value = re.match(r"x(\d): (\S+),", worst["furthest off"]).groups()
    row = int(worst["row"].replace(",", "")) - 1
    assert X[row, int(column)] == pytest.approx(float(value), abs=0.01)
    np.save("other.npy", X + 1)
    assert "off the model's scale" in report("run", "--data", "other.npy").notes


def test_an_unfinished_run_that_was_moved_with_its_table(report):
    def crash(_):
        raise RuntimeError

    TABLE.to_csv("table.csv", index=False)
    model, source = neurolcs.YCSAE(3, target_error=0.2), {"path": "table.csv", "label": "kind"}
    with pytest.raises(RuntimeError):
        table = read_table("table.csv", label="kind")
        run_reduction(table, model, Path("run"), source, on_progress=crash)
    shutil.move("table.csv", "run")
    page = report(Path("run").rename("elsewhere"))
    assert page.titles == WITH_ROWS
    assert "has not finished" in page.notes
    assert "differs" not in page.notes


def test_a_folder_of_shards_is_found_again(cli, report):
    Path("shards").mkdir()
    for part, rows in TABLE.assign(zone=KIND + 7, side=KIND).groupby(TABLE.index // 40):
        rows.to_parquet(f"shards/{part}.parquet", index=False)
    reading = "--label", "kind", "--ignore", "side", "--kind", "zone=category"
    assert cli("fit", "shards", *reading, *QUICK)[0] == 0
    page = report("run")
    assert (page.titles, page.notes, page.facts["Table"]) == (WITH_ROWS, "", "shards, 120 rows")
    assert report("run", "--label", "zone").rows("Main rules")[0]["label"][0] in "78"
    assert "each shard in turn" in cli("transform", "run", "shards")[2]
    Path("shards/2.parquet").unlink()
    assert "shards differs" in report("run").notes


@pytest.mark.parametrize(("other", "note"), [(None, ""), ("0" * 64, "read only part")])
def test_a_fit_on_two_processes_is_not_said_to_have_had_another_table(run, report, other, note):
    record = json.loads((run / "settings.json").read_text())
    record["settings"]["data"] += f" {other or record['settings']['data']}"
    (run / "settings.json").write_text(json.dumps(record))
    notes = report(run).notes
    assert note in notes and "differs" not in notes
