"""Real processes, stopped at random moments."""

import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import neurolcs
from neurolcs.tracking.tracker import read_metrics

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

# The command line, checkpointing every other round or so, and slow enough to be caught midway.
PROGRAM = f"""
import time, torch
from neurolcs.cli.app import main
from neurolcs.estimators.neural.journal import Journal
from neurolcs.runs import training
torch.set_num_threads({torch.get_num_threads()})
training.CHECKPOINT_SECONDS, training._CHECKPOINT_SHARE = 0.25, 1
record = Journal.record
Journal.record = lambda self, **midway: (record(self, **midway), midway or time.sleep(0.15))[0]
main()
"""


@pytest.fixture
def fit(tmp_path):
    X = load_digits().data[:900]
    np.save(tmp_path / "X.npy", np.where(X == 9, np.nan, X))
    many_rounds = "--components", 6, "--target-error", 0.3
    return "fit", tmp_path / "X.npy", *many_rounds, "--device", "cpu", "--out"


def start_until_it_logs(arguments, folder):
    def last_step():
        return max((record["step"] for record in read_metrics(folder)), default=0)

    step, command = last_step(), [sys.executable, "-c", PROGRAM, *map(str, arguments), folder]
    process = subprocess.Popen([*command, "--resume"], stderr=subprocess.PIPE, text=True)
    while last_step() <= step and process.poll() is None:
        time.sleep(0.01)
    return process


def test_a_run_killed_and_stopped_ends_as_one_never_interrupted(fit, cli, tmp_path):
    whole, broken, moments = tmp_path / "whole", tmp_path / "broken", random.Random(0)
    assert cli(*fit, whole)[0] == 0
    for stop in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT):
        process = start_until_it_logs(fit, broken)
        if stop == signal.SIGTERM:
            process.send_signal(signal.SIGSTOP)
            assert "another process is writing" in cli(*fit, broken, "--resume")[2]
            process.send_signal(signal.SIGCONT)
        time.sleep(moments.uniform(0, 0.12))
        process.send_signal(stop)
        error = process.communicate()[1]
        assert process.returncode == (-stop if stop == signal.SIGKILL else 128 + stop)
        assert "Traceback" not in error
        if stop != signal.SIGKILL:
            saved = neurolcs.load(broken / "checkpoint.safetensors")
            assert saved.n_steps_ == read_metrics(broken)[-1]["step"]
    assert "has not finished" in cli("transform", broken, fit[1], "--out", tmp_path / "z.csv")[2]
    assert cli(*fit, broken, "--resume")[0] == 0

    assert (broken / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()
    curves = [
        [(r["step"], r["error/train"]) for r in read_metrics(run) if "error/train" in r]
        for run in (whole, broken)
    ]
    assert curves[0] == curves[1]
    shown = EventAccumulator(str(broken), size_guidance={"tensors": 0}).Reload()
    assert [event.step for event in shown.Tensors("error/train")] == [step for step, _ in curves[0]]


@pytest.mark.parametrize(
    "parameters",
    [{"target_error": 0.4}, {"supervised": True}, {"algorithm": "paper", "max_steps": 4500}],
)
def test_a_fit_resumes_exactly_from_its_first_middle_and_last_checkpoints(parameters, tmp_path):
    X, y = (part[:300] for part in load_digits(return_X_y=True))
    model, saved = neurolcs.YCSAE(4, n_rules=24, random_state=0, device="cpu", **parameters), []

    def save(progress):
        saved.append(tmp_path / str(len(saved)))
        model.save(saved[-1])

    model.fit(X, y, callback=save).save(tmp_path / "whole")
    for path in (saved[0], saved[len(saved) // 2], saved[-1]):
        neurolcs.load(path).resume(X, y).save(tmp_path / "resumed")
        assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()
    with pytest.raises(ValueError, match="not the data"):
        neurolcs.load(saved[0]).resume(X[1:], y[1:])
    with pytest.raises(ValueError, match="has finished"):
        model.resume(X, y)
