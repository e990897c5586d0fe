"""`neurolcs fit` on a folder of shards."""

import json
import signal
import subprocess
import time

import numpy as np
import pandas as pd

import neurolcs


def test_torchrun_fits_parquet_shards_through_an_interruption(tmp_path, torchrun):
    rng, out = np.random.default_rng(0), tmp_path / "run"
    (shards := tmp_path / "shards").mkdir()
    for number, (colour, n_rows) in enumerate({"red": 9000, "green": 7000, "blue": 6000}.items()):
        turn = rng.uniform(0, 3, n_rows) + 3 * number
        frame = pd.DataFrame({f"x{k}": np.sin(turn * k / 2) for k in range(1, 7)})
        frame.assign(colour=colour, part=number).to_parquet(shards / f"part-{number}.parquet")
    fit = "-m", "neurolcs", "fit", shards, "--label", "part", "--steps", 12_000, "--out", out
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

    with subprocess.Popen(**torchrun(*fit), **pipes) as process:
        deadline = time.monotonic() + 120
        while process.poll() is None and time.monotonic() < deadline:
            if (out / "checkpoint.safetensors").exists():
                break
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=120)[1].count("Stopped and saved") == 1
    assert not (out / "model.safetensors").exists()

    printed = subprocess.run(**torchrun(*fit, "--resume"), **pipes, timeout=120)
    assert printed.returncode == 0, printed.stderr
    assert printed.stdout.count("2 processes hold 11,000 + 11,000 rows") == 1
    model, summary = neurolcs.load(out), json.loads((out / "summary.json").read_text())
    assert model.columns_[6].levels == ("blue", "green", "red")
    assert summary["steps"] == 12_000 and summary["label_scores"]["codes"] > 0.95
    assert summary["error"] < 0.1 * summary["pca_error"]
    assert not (out / "checkpoint.safetensors").exists()


def test_one_process_reads_a_folder_as_the_table_that_it_was_cut_from(tmp_path, cli):
    X = np.random.default_rng(0).normal(size=(330, 5))
    np.save(tmp_path / "whole.npy", X)
    (tmp_path / "shards").mkdir()
    for number, rows in enumerate(np.split(X, 11)):
        np.save(tmp_path / "shards" / f"part-{number}.npy", rows)
    for data, out in (("whole.npy", "a"), ("shards", "b")):
        assert cli("fit", tmp_path / data, "--steps", 600, "--out", tmp_path / out)[0] == 0
    first, second = ((tmp_path / out / "model.safetensors").read_bytes() for out in "ab")
    assert first == second
