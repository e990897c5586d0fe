"""The commands on files with categories, dates and sparse rows, and what their summary says."""

import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.decomposition import PCA

import neurolcs

RANDOM, N = np.random.default_rng(0), 120
GROUP = RANDOM.integers(3, size=N)
SHOPS = pd.DataFrame(
    {
        "id": [f"A{number}" for number in range(N)],
        "weight": (GROUP * 9 + RANDOM.normal(size=N)).round(2),
        "zone": GROUP * 10,
        "town": np.array(["Oslo", "=Bern", "Lima"])[GROUP],
        "sold": [f"{day:02d}/03/2024" for day in RANDOM.integers(1, 29, N)],
        "tip": [f"{tip}%" for tip in RANDOM.integers(20, size=N)],
        "paid": RANDOM.choice(["yes", "no"], N),
        "buyer": np.where(GROUP == 0, "shop", "home"),
    }
)
QUICK = ("--rules", 6, "--steps", 300, "--out", "run", "--device", "cpu")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SHOPS.to_csv("shops.csv", index=False)


@pytest.fixture
def succeeds(cli):
    def run(*arguments):
        code, out, error = cli(*arguments)
        assert code == 0, error
        return out

    return run


@pytest.fixture
def codes_of(succeeds):
    def run(*arguments):
        succeeds("transform", "run", *arguments, "--out", "z.npy", "--overwrite")
        return np.load("z.npy")

    return run


def kinds():
    return neurolcs.load("run").describe_columns()["kind"].to_dict()


def summary():
    return json.loads(Path("run/summary.json").read_text())


def test_a_typed_file_gives_the_apis_codes_beside_its_own_cells(succeeds):
    out = succeeds("fit", "shops.csv", "--label", "buyer", *QUICK)
    assert "as categories 'town' (3 levels); as flags 'paid' (no or yes); as dates 'sold'" in out
    assert "Set aside 'id' (named as an id), 'buyer' (the label)" in out
    succeeds("transform", "run", "shops.csv")
    codes, copied = pd.read_csv("codes.csv"), ["id", "town", "sold", "tip", "paid", "buyer"]
    assert list(codes) == [*copied, "ycsae0", "ycsae1"]
    pd.testing.assert_frame_equal(codes[copied], SHOPS[copied].replace("=Bern", "'=Bern"))
    expected = neurolcs.load("run").transform(pd.read_csv("shops.csv"))
    np.testing.assert_allclose(codes.iloc[:, -2:], expected, atol=1e-9)


@pytest.mark.parametrize("levels", [["None", "Brick", "Stone"], ["NA", "EU", "AS"]])
def test_a_level_that_pandas_reads_as_a_gap_keeps_its_codes(succeeds, codes_of, levels):
    cells = RANDOM.choice(levels, N)
    SHOPS.assign(wall=cells).to_csv("shops.csv", index=False)
    succeeds("fit", "shops.csv", *QUICK)
    model, frame = neurolcs.load("run"), pd.read_csv("shops.csv")
    assert frame.wall.isna().any()
    np.testing.assert_allclose(model.transform(frame), codes_of("shops.csv"), atol=1e-9)
    assert model.impute(frame).wall.tolist() == cells.tolist()


def test_a_terminal_that_lacks_a_letter_gets_the_summary(cli, monkeypatch):
    SHOPS.rename(columns={"weight": "größe"}).to_csv("shops.csv", index=False)
    monkeypatch.setattr(
        "sys.stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    )
    assert cli("fit", "shops.csv", *QUICK)[0] == 0
    assert rb"'gr\xf6\xdfe'" in out.buffer.getvalue()


def test_a_later_file_is_read_with_the_models_kinds(succeeds, codes_of, cli):
    succeeds("fit", "shops.csv", "--label", "buyer", "--kind", "zone=category", *QUICK)
    assert kinds()["zone"] == "category"
    whole, few = codes_of("shops.csv"), (SHOPS.town == "Lima") & (SHOPS.sold < "13")
    SHOPS[few].iloc[:, ::-1].to_csv("few.csv", index=False)  # one level, and unclear dates
    SHOPS[few].to_csv("bare.csv", index=False, header=False)
    for name in ("few.csv", "bare.csv"):
        np.testing.assert_allclose(codes_of(name), whole[few], atol=1e-9)
    error = cli("score", "run", "shops.csv", "--kind", "zone=number")[2]
    assert error.startswith("note: --kind 'zone=number' changes nothing")


def test_numbers_only_sets_the_other_columns_aside(succeeds):
    out = succeeds("fit", "shops.csv", "--numbers-only", *QUICK)
    assert [name for name, kind in kinds().items() if kind != "unused"] == ["weight", "zone"]
    assert "Used as numbers 'weight', 'zone'\n" in out


def test_the_date_order_is_asked_for_once(succeeds, codes_of, cli):
    early = SHOPS[SHOPS.sold < "13"]
    early.to_csv("early.csv", index=False)
    assert "--date-order" in cli("fit", "early.csv", *QUICK)[2]
    succeeds("fit", "early.csv", "--date-order", "dmy", *QUICK)
    dated = early.assign(sold=pd.to_datetime(early.sold, dayfirst=True))
    np.testing.assert_allclose(codes_of("early.csv"), neurolcs.load("run").transform(dated))


@pytest.mark.parametrize("name", ["rows.svm", "rows.npz"])
def test_a_sparse_file_stays_sparse(succeeds, codes_of, monkeypatch, name):
    X = sparse.random(N, 2000, 0.01, "lil", random_state=0)
    X[:, 0], X[0, -1] = 0, 1
    X, shapes, fit = X.tocsr(), [], neurolcs.YCSAE.fit
    dump_svmlight_file(X, GROUP, "rows.svm")
    sparse.save_npz("rows.npz", X)

    def spy(model, table, *arguments, **options):
        shapes.append((table.values.shape, table.values.nnz))
        return fit(model, table, *arguments, **options)

    monkeypatch.setattr(neurolcs.YCSAE, "fit", spy)
    out = succeeds("fit", name, *(["--first-index", 0] if "svm" in name else []), *QUICK)
    assert shapes == [(X.shape, X.nnz)]
    assert "and 1,992 more" in out
    assert len(out) < 1000
    np.testing.assert_allclose(codes_of(name), neurolcs.load("run").transform(X), atol=1e-9)
    succeeds("score", "run", name)
    succeeds("report", "run")
    assert "differs" not in Path("run/report.html").read_text()


def test_arff_declares_its_categories(succeeds, codes_of):
    head = "@relation r\n@attribute weight numeric\n@attribute zone {0,10,20}\n@data\n"
    Path("a.arff").write_text(head + SHOPS[["weight", "zone"]].to_csv(index=False, header=False))
    succeeds("fit", "a.arff", *QUICK)
    assert kinds() == {"weight": "number", "zone": "category"}
    expected = neurolcs.load("run").transform(SHOPS[["weight", "zone"]])
    np.testing.assert_allclose(codes_of("a.arff"), expected)


def test_the_summary_scores_the_label_beside_pca_and_a_guess(succeeds):
    out = succeeds("fit", "shops.csv", "--label", "buyer", *QUICK)
    line = re.search(r"^label +accuracy .*", out, re.M)[0]
    codes, pca, guess = map(float, re.findall(r"([\d.]+)%", line))
    scores = neurolcs.load("run").score_codes(SHOPS, SHOPS.buyer)
    assert [codes, pca, guess] == [round(100 * scores[n], 1) for n in ("codes", "pca", "guess")]
    assert codes > guess + 10
    assert not re.search("^label", succeeds("fit", "shops.csv", *QUICK, "--overwrite"), re.M)


@pytest.mark.parametrize("layout", ["pca", "neighbours"])
def test_the_summary_and_the_report_say_when_transform_is_just_pca(succeeds, monkeypatch, layout):
    monkeypatch.setattr(neurolcs.YCSAE, "layout_", layout)
    out = succeeds("fit", "shops.csv", *QUICK)
    succeeds("report", "run")
    for text in (out, Path("run/report.html").read_text()):
        assert ("just PCA" in text) == (layout == "pca")


def test_both_errors_are_of_the_same_held_out_rows_counted_once(succeeds):
    X = RANDOM.normal(size=(200, 6)) @ RANDOM.normal(size=(6, 6))
    X = np.repeat(X, RANDOM.integers(1, 6, 200), axis=0)
    np.save("X.npy", X)
    out = succeeds("fit", "X.npy", *QUICK)
    model = neurolcs.load("run")
    scaled, held = (X - model.offset_) / model.unit_, model.validation_rows(len(X))
    pca, tested = PCA(3).fit(np.delete(scaled, held, 0)), np.unique(scaled[held], axis=0)
    expected = np.mean((pca.inverse_transform(pca.transform(tested)) - tested) ** 2)
    assert summary()["pca_error"] == pytest.approx(expected, rel=1e-4)
    assert re.search(rf"error +{model.validation_error_:.4g}, and PCA's .*held-out rows", out)


@pytest.mark.filterwarnings("default::UserWarning")
def test_a_warning_is_one_note(cli):
    code, _, error = cli("fit", "shops.csv", "--numbers-only", "--components", 3, *QUICK)
    notes = [line for line in error.splitlines() if "YCSAE" not in line]
    assert (code, len(notes)) == (0, 1)
    assert notes[0].startswith("note: n_components=3 is more than the 2 features")


def test_renamed_levels_are_other_data(succeeds, cli):
    succeeds("fit", "shops.csv", *QUICK)
    SHOPS.replace("Oslo", "Rome").to_csv("shops.csv", index=False)
    assert "other data" in cli("fit", "shops.csv", *QUICK, "--resume")[2]


def test_a_run_of_release_0_1_0_goes_on_with_its_own_columns(succeeds, codes_of):
    old = Path(__file__).with_name("run-0.1.0")
    shutil.copytree(old, "run")
    succeeds("report", "run")
    assert "shops.csv, 60 rows" in (Path("run/report.html").read_text())
    assert "differs" not in Path("run/report.html").read_text()
    for _ in range(2):  # from its checkpoint, and then as a finished run
        succeeds("fit", "run/shops.csv", "--label", "buyer", *QUICK, "--resume")
    assert kinds() == {"weight": "number", "zone": "number"}
    rows = pd.read_csv("run/shops.csv")[["weight", "zone"]]
    np.testing.assert_allclose(codes_of("run/shops.csv"), neurolcs.load("run").transform(rows))
    succeeds("fit", "shops.csv", *QUICK, "--overwrite")
    assert kinds()["town"] == "category"
