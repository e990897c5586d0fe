"""Whole sweeps. The first uses real worker processes, and the reruns use threads."""

import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pandas as pd
import pytest
import torch

import neurolcs
from neurolcs.runs.folder import claim
from neurolcs.sweeps import sweeping, work

SWEEP = """
seeds = 2
[settings]
n_rules = 20
[grid]
evolve = [true, false]
[cases.table]
data = "data.npy"
paper = true
max_steps = 200
[cases."=maze"]
maze = "tmaze"
n_steps = 200
[cases.gaps]  # which the paper's mode refuses, once it sees the rows
data = "gaps.npy"
paper = true
"""
X = np.random.default_rng(0).random((40, 7))


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """A folder with the sweep's file, data and `runs/sweep`, and how the command ended."""
    folder = tmp_path_factory.mktemp("sweep")
    (folder / "sweep.toml").write_text(SWEEP)
    np.save(folder / "data.npy", X)
    np.save(folder / "gaps.npy", np.where(X > 0.9, np.nan, X))
    command = [sys.executable, "-m", "neurolcs", "sweep", "sweep.toml", "--device", "cpu"]
    ended = subprocess.run([*command, "--workers", "1"], cwd=folder, capture_output=True, text=True)
    return folder, ended


@pytest.fixture
def again(swept, tmp_path, cli, monkeypatch):
    """Run the sweep again on a copy, and return the runs that were started."""
    shutil.copytree(swept[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sweeping, "local_workers", lambda count: ThreadPoolExecutor(1))

    def run(text=SWEEP):
        (tmp_path / "sweep.toml").write_text(text.partition("[cases.gaps]")[0])
        code, _, error = cli("sweep", "sweep.toml", "--device", "cpu")
        assert code == 0, error
        return sorted(line.split(" ", 1)[1].split(":")[0] for line in error.splitlines()[1:])

    return run


def test_failures_are_reported_and_the_others_finish(swept):
    folder, ended = swept
    assert ended.returncode == 1 and "4 of 12 runs failed" in ended.stderr.splitlines()[-1]
    assert "case=gaps, evolve=false, seed=1: failed: NaN in column" in ended.stderr
    assert len(ended.stderr.splitlines()) == 14
    assert "Traceback" in (folder / "runs/sweep/failures.log").read_text()
    runs = pd.read_csv(folder / "runs/sweep/runs.csv")
    assert runs.folder.notna().tolist() == runs.failure.isna().tolist() == 8 * [True] + 4 * [False]
    assert runs.case[4] == "'=maze"


def test_the_runs_and_the_table_are_those_of_plain_fits(swept):
    out = swept[0] / "runs/sweep"
    runs, summary = pd.read_csv(out / "runs.csv"), pd.read_csv(out / "summary.csv")
    model = neurolcs.YCSAE.paper(n_rules=20, max_steps=200, random_state=1, device="cpu").fit(X)
    assert torch.equal(neurolcs.load(out / runs.folder[1]).rules_["genes"], model.rules_["genes"])
    maze = neurolcs.Maze.named("tmaze")
    scores = [neurolcs.MCSL(20, random_state=seed).fit(maze, 200).score(maze) for seed in (0, 1)]
    mean, deviation = np.mean(scores), np.std(scores, ddof=1)
    assert deviation > 0
    assert [summary.map_accuracy[2], summary.map_accuracy_sd[2]] == pytest.approx([mean, deviation])
    lines = swept[1].stdout.splitlines()
    assert f"{mean:.4g} ± {deviation:.2g}" in lines[4] and "0 of 2" in lines[6]


def test_a_rerun_starts_only_what_is_new(again):
    assert again() == []
    assert again(SWEEP.replace("[true, false]", "[false]\nlearning_rate = [0.2]")) == [
        f"case==maze, evolve=false, learning_rate=0.2, seed={seed}" for seed in (0, 1)
    ]  # 0.2 is what the autoencoders had already


def test_changed_data_and_a_lost_model_are_run_again(again, tmp_path):
    np.save(tmp_path / "data.npy", X[::-1])
    next(tmp_path.glob("runs/sweep/*maze,evolve=true,seed=0*/model.safetensors")).unlink()
    assert again(SWEEP.replace("seeds = 2", "seeds = 1")) == [
        "case==maze, evolve=true, seed=0",
        "case=table, evolve=false, seed=0",
        "case=table, evolve=true, seed=0",
    ]
    assert len(list(tmp_path.glob("runs/sweep/*/metrics.jsonl"))) == 8 + 3  # none is deleted
    assert len(list(tmp_path.glob("runs/sweep/*/events.out.tfevents.sweep"))) == 4
    assert not (tmp_path / "runs/sweep/failures.log").exists()


def test_curves_of_noisy_bits_from_python(again):
    settings = {"paper": True, "n_rules": 20, "max_steps": 2100, "n_rows": 50}
    result = neurolcs.sweep(settings, {"noisy_bits": [6]}, seeds=[5], out="bits", device="cpu")
    model = neurolcs.YCSAE.paper(n_rules=20, max_steps=2100, random_state=5, device="cpu")
    model.fit(neurolcs.noisy_bits(50, 6, random_state=5))
    last = result.curves().iloc[-1]
    assert (last["noisy_bits"], last["seed"], last["step"]) == (6, 5, 2100)
    assert last["rules/error"] == pytest.approx(model.describe_rules().error.mean())


def test_a_worker_of_another_version_is_refused(again, monkeypatch):
    monkeypatch.setattr(work.neurolcs, "__version__", "0.0.1")
    result = neurolcs.sweep({"noisy_bits": 6}, out="bits")
    assert "its worker has neurolcs 0.0.1" in result.failures.failure[0]
    assert str(result).split() == ["runs", "0", "of", "1"]


def test_other_folders_are_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with claim(tmp_path / "single", {"model": "YCSAE"}):
        pass
    for out, message in ((tmp_path, "is not empty"), (tmp_path / "single", "a single run")):
        with pytest.raises(ValueError, match=message):
            neurolcs.sweep({"noisy_bits": 6}, out=out)


def test_tensorboard_shows_each_combination_with_its_mean(swept):
    out = swept[0] / "runs/sweep"
    where = ["--logdir", out, "--host", "127.0.0.1", "--port", "0", "--verbosity", "-3"]
    command = [sys.executable, "-m", "tensorboard.main", *where]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stderr if "http://127" in line).split()[3]
            groups = hyper_parameter_view(url + "data/plugin/hparams/session_groups")
        finally:
            server.terminate()
    summary = pd.read_csv(out / "summary.csv")
    for row, name, figure in (
        (0, "table, evolve=true", "error"),
        (3, "=maze, evolve=false", "rules"),
    ):
        means = {m["name"]["tag"]: m["value"] for m in groups[f"case={name}"]["metricValues"]}
        assert means[f"final/{figure}"] == pytest.approx(summary[figure][row])
    shown = groups["case==maze, evolve=false"]["hparams"]
    assert (shown["case"], shown["evolve"], shown["model"]) == ("=maze", False, "MCSL")


def hyper_parameter_view(url):
    """The view's rows by name, once TensorBoard has loaded all eight runs."""
    query = json.dumps({"sliceSize": 99, "allowedStatuses": ["STATUS_UNKNOWN"]}).encode()
    request = Request(url, query, {"Content-Type": "text/plain"})
    for _ in range(100):
        with suppress(OSError), build_opener(ProxyHandler({})).open(request, timeout=30) as answer:
            groups = json.load(answer)["sessionGroups"]
            loaded = [[len(s["metricValues"]) > 4 for s in group["sessions"]] for group in groups]
            if loaded == 4 * [[True, True]]:
                return {group["name"]: group for group in groups}
        time.sleep(0.2)
    raise AssertionError("TensorBoard never showed four combinations of two runs each")
