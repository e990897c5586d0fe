"""demo, fit, transform and score."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_wine

import neurolcs

WINE = load_wine(as_frame=True).frame.rename(columns={"target": "kind"})
WINE.insert(0, "id", [f"{number:03d}" for number in range(len(WINE))])
FEATURES = WINE.drop(columns=["id", "kind"])
FIT = ("fit", "wine.csv", "--label", "kind", "--components", 3, "--out", "run", "--device", "cpu")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    WINE.to_csv("wine.csv", index=False)
    return tmp_path


def test_demo_beats_pca_and_never_reuses_a_folder(cli, folder):
    code, out, _ = cli("demo")
    assert code == 0
    assert float(re.search(r"which is ([\d.]+) of PCA", out)[1]) < 0.5
    ours, pca = map(float, re.findall(r"([\d.]+)%", out))
    assert ours > pca + 20
    assert (folder / "runs/demo/summary.png").read_bytes().startswith(b"\x89PNG")
    assert "demo-2" in cli("demo")[1]


def test_fit_and_transform_give_the_apis_codes(cli, folder):
    code, out, _ = cli(*FIT)
    summary = json.loads((folder / "run/summary.json").read_text())
    assert (code, summary["measured_on"]) == (0, "held-out rows")
    assert "178 rows, 13 features" in out
    assert 0.2 * summary["pca_error"] < summary["error"] < summary["pca_error"]
    assert list((folder / "run").glob("events.out.tfevents.*"))

    WINE.iloc[:, ::-1].to_csv("reversed.csv", index=False, sep=";", decimal=",")
    assert cli("transform", "run", "reversed.csv", "--out", "codes.csv")[0] == 0
    codes = pd.read_csv("codes.csv", dtype={"id": str})
    assert list(codes) == ["kind", "id", "ycsae0", "ycsae1", "ycsae2"]
    assert codes.id.tolist() == WINE.id.tolist()
    expected = neurolcs.YCSAE(3, random_state=0, device="cpu").fit_transform(FEATURES)
    np.testing.assert_allclose(codes.iloc[:, 2:], expected, atol=1e-9)


@pytest.mark.parametrize("name", ["images.npy", "images.npz"])
@pytest.mark.parametrize("mode", [(), ("--paper", "--steps", 200, "--rules", 20)])
def test_arrays_of_images(cli, name, mode):
    images = load_digits().images[:100]
    np.save("images.npy", images)
    np.savez("images.npz", X=images, y=np.arange(100) % 3)
    assert cli("fit", name, "--out", "run", *mode)[0] == 0
    assert cli("transform", "run", name, "--out", "codes.npy")[0] == 0
    model = neurolcs.load("run")
    assert (model.image_shape, model.n_components) == ((8, 8), 5 if mode else 2)
    np.testing.assert_allclose(np.load("codes.npy"), model.transform(images.reshape(100, 64)))


@pytest.mark.parametrize("nameless", [np.asarray, pd.DataFrame])
def test_a_model_saved_from_python_transforms_a_file(cli, nameless):
    model = neurolcs.YCSAE(random_state=0).fit(nameless(FEATURES.to_numpy()))
    model.save("model.safetensors")
    assert cli("transform", "model.safetensors", "wine.csv", "--ignore", "kind")[0] == 0
    np.testing.assert_allclose(
        pd.read_csv("codes.csv").iloc[:, 2:], model.transform(FEATURES.to_numpy())
    )


def test_score_ranks_the_odd_row_first_and_keeps_gaps(cli):
    cli(*FIT)
    odd = WINE.copy()
    odd.loc[7, "ash"], odd.loc[9, "hue"] = 9.0, np.nan
    odd.to_csv("odd.csv", index=False)
    assert cli("score", "run", "odd.csv")[0] == 0
    scores = pd.read_csv("scores.csv")
    assert (scores["rank"].idxmin(), scores.score.notna().sum()) == (7, len(WINE))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("fit", "absent.csv"), "absent.csv: No such file"),
        (("fit", "wine.csv", "--label", "colour"), "colour"),
        (("fit", "wine.csv", "--components", "0"), "--components"),
        (("fit", "wine.csv", "--rules", "1"), "n_rules"),
        (("fit", "wine.csv", "--device", "cuda:99"), "cuda:99"),
        (("fit", "wine.csv", "--image-shape", "big"), "--image-shape"),
        (("fit", "wine.csv", "--supervised"), "--label"),
        (("fit", "wine.csv", "--resume"), "--out"),
        (("fit", "wine.csv", "--out", "."), "not a run folder"),
        (("fit", "wine.csv", "--frobnicate"), "--frobnicate"),
        (("transform", ".", "wine.csv"), "not a run folder"),
        (("transform", "wine.csv", "wine.csv"), "not a model file"),
        (("transform", ".", "wine.csv", "--out", "wine.csv", "--overwrite"), "being read"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(cli, folder, arguments, cause):
    code, _, error = cli(*arguments)
    assert code != 0
    assert (error.count("\n"), cause in error) == (1, True)
    assert [path.name for path in folder.iterdir()] == ["wine.csv"]


def test_nothing_is_overwritten_by_accident(cli, folder):
    cli(*FIT)
    cli("transform", "run", "wine.csv")
    model = (folder / "run/model.safetensors").read_bytes()
    (folder / "run/notes.txt").write_text("mine")
    WINE[1:].to_csv("other.csv", index=False)
    WINE.drop(columns="hue").to_csv("narrow.csv", index=False)
    for arguments, cause in [
        (FIT, "already holds a run"),
        ((*FIT, "--resume", "--seed", 1), "random_state=0, not 1"),
        (("fit", "other.csv", *FIT[2:], "--resume"), "other data"),
        (("transform", "run", "other.csv"), "--overwrite"),
        (("transform", "run", "narrow.csv", "--overwrite"), "hue"),
    ]:
        code, _, error = cli(*arguments)
        assert (code, cause in error) == (1, True)
    assert cli(*FIT, "--resume")[0] == 0
    assert (folder / "run/model.safetensors").read_bytes() == model
    assert cli(*FIT, "--overwrite", "--seed", 1)[0] == 0
    assert (folder / "run/model.safetensors").read_bytes() != model
    assert (folder / "run/notes.txt").read_text() == "mine"
    assert len(list(folder.glob("run/events.*"))) == len(list(folder.glob("run/*/embedding"))) == 1


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "neurolcs", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--decimal" in result.stdout
    assert not re.findall(r"\| +(torch|numpy|pandas|sklearn|numba)\n", result.stderr)


@pytest.mark.filterwarnings("default::UserWarning")
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)], ids=["channels last", "first"])
def test_images_unlike_the_fits_are_not_transformed_in_silence(cli, order):
    images = np.random.default_rng(0).integers(256, size=(40, 4, 6, 3)).transpose(order)
    shape = "x".join(map(str, images.shape[1:]))
    np.save("fit.npy", images)
    assert f"images of {shape}" in cli("fit", "fit.npy", "--steps", 80, "--out", "run")[1]
    for later, code, said in [
        (images // 2, 0, ""),
        (images.reshape(40, -1), 0, ""),
        (images.swapaxes(1, 3), 1, f"the fit's were {shape}: put their axes in the same order"),
        (images.reshape(40, 8, 9), 0, "note: later.npy: its images are 8x9"),
        (images / 255, 0, "note: these pixels run from 0 to 1, and the fit's from 0 to"),
    ]:
        np.save("later.npy", later)
        status, _, error = cli("transform", "run", "later.npy", "--overwrite")
        assert (status, error.count("\n")) == (code, bool(said))
        assert said in error
