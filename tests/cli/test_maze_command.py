import json
import os
import random
import signal
import subprocess
import sys
import time

import pytest
from matplotlib.image import imread

import neurolcs
from neurolcs import MCSL, Maze
from neurolcs.tracking.tracker import read_metrics


def test_a_maze_file_is_learnt_logged_and_drawn(cli, tmp_path):
    (tmp_path / "cave.txt").write_bytes(b"OOOOO\r\nO**FO \r\nO*OOO\r\nOOOOO\r\n\r\n")
    arguments = "maze", tmp_path / "cave.txt", "--system", "ycsl", "--out", tmp_path / "run"
    code, out, _ = cli(*arguments, "--steps", 1000)
    assert code == 0
    assert "map accuracy  1.0000" in out
    assert "from (2, 1): NE E" in out or "from (1, 1): E E" in out
    assert neurolcs.load(tmp_path / "run").score(Maze.from_file(tmp_path / "cave.txt")) == 1
    assert json.loads((tmp_path / "run/summary.json").read_text())["steps"] == 1000
    assert imread(tmp_path / "run/summary.png").std() > 0.1
    assert list((tmp_path / "run").glob("events.out.tfevents.*"))

    assert "already holds a run" in cli(*arguments)[2]
    assert "other settings" in cli(*arguments, "--resume")[2]
    (tmp_path / "cave.txt").write_text("**F")
    assert "other data" in cli(*arguments, "--steps", 1000, "--resume")[2]


def test_a_run_from_before_rewards_were_learnt_can_be_resumed(cli, tmp_path):
    arguments = "maze", "woods1", "--steps", 200, "--out", tmp_path
    cli(*arguments)
    recorded = json.loads((tmp_path / "settings.json").read_text())
    del recorded["settings"]["discount"], recorded["settings"]["learn_rewards"]
    (tmp_path / "settings.json").write_text(json.dumps(recorded))
    assert cli(*arguments, "--resume")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        ("woods101", "looks like a blank one"),
        ("woods10 --figure 8b", "no food can be entered"),
        ("tmaze", "Left Forwards Forwards"),
        ("maze4 --directed", "from 26 of 26 cells, in 3.50 steps"),
    ],
)
def test_the_plan_or_why_there_is_none(cli, tmp_path, arguments, line):
    assert line in cli("maze", *arguments.split(), "--steps", 2000, "--out", tmp_path)[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("woods2", "no built-in maze (tmaze,"),
        ("maze4 --system xcs", "--system must be one of"),
        ("maze4 --figure 9a", "MCSL's figure must be"),
        ("maze4 --steps 0", "--steps must be"),
        ("maze4 --mutation some", "mutation must be one of"),
    ],
)
def test_a_mistake_gets_one_line_and_no_folder(cli, tmp_path, arguments, message):
    code, _, error = cli("maze", *arguments.split(), "--out", tmp_path / "run")
    assert (code, error.count("\n")) == (1, 1)
    assert message in error
    assert not (tmp_path / "run").exists()


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_run_killed_at_random_moments_ends_as_if_it_never_was(tmp_path):
    """Checkpoints are made continually here, so that a kill is likely to land inside one."""
    whole = MCSL(random_state=0, log_dir=tmp_path / "whole").fit(Maze.named("woods101"), 120_000)
    whole.save(tmp_path / "whole/model.safetensors")
    script = (
        "from neurolcs.runs import training; from neurolcs.cli.app import main;"
        "training.CHECKPOINT_SECONDS, training._CHECKPOINT_SHARE = 0, 1e9; main()"
    )
    folder, rng = tmp_path / "run", random.Random(0)
    command = [sys.executable, "-c", script, "maze", "woods101", "--steps", "120000"]
    command += ["--resume", "--out", folder]
    logged = 0
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while len(read_metrics(folder)) < logged + 3:
                assert process.poll() is None
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.1))
            process.send_signal(number)
        assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)
        assert not (folder / "model.safetensors").exists()
        logged = len(read_metrics(folder))
    subprocess.run(command, check=True, capture_output=True)
    for name in ("model.safetensors", "metrics.jsonl"):
        assert (folder / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
