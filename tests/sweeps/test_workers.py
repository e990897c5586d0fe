"""Workers that die, and their shares of the GPUs."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from distributed import Client, LocalCluster

import neurolcs
from neurolcs.sweeps import cluster, gpus
from neurolcs.sweeps.local import WorkerDied, local_workers


def until(condition):
    for _ in range(6000):
        if found := condition():
            return found
        time.sleep(0.02)
    raise AssertionError("it never happened")


def test_a_dead_local_worker_costs_only_its_own_call(tmp_path):
    def wait_for(path):
        while not path.exists():
            time.sleep(0.01)
        return "survived"

    with local_workers(2) as workers:
        waiting = workers.submit(wait_for, tmp_path / "go")
        with pytest.raises(WorkerDied):
            workers.submit(os._exit, 9).result()
        workers.submit(Path.touch, tmp_path / "go").result()  # by the dead one's replacement
        assert waiting.result() == "survived"


def test_leaving_ends_the_calls_in_progress(tmp_path):
    def linger(path):
        path.with_name(f"{os.getpid()}").write_text(tempfile.mkdtemp())
        time.sleep(600)

    with local_workers(1) as workers:
        futures = [workers.submit(linger, tmp_path / "pid") for _ in range(2)]
        (note,) = until(lambda: [path for path in tmp_path.iterdir() if path.read_text()])
    assert futures[1].cancelled() and not psutil.pid_exists(int(note.name))
    assert not Path(note.read_text()).exists()


def test_local_workers_end_with_a_parent_that_is_killed():
    script = (
        "import os, time\nfrom neurolcs.sweeps.local import local_workers\n"
        "with local_workers(1) as workers:\n"
        "    print(workers.submit(os.getpid).result(), flush=True)\n"
        "    workers.submit(time.sleep, 600).result()"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    until(lambda: psutil.wait_procs([worker], 0.01)[0] or worker.status() == psutil.STATUS_ZOMBIE)


def test_a_dask_worker_is_killed_midway(tmp_path):
    """The workers have other folders than the client, whose data file goes once it is read."""
    X = np.random.default_rng(0).random((40, 7))
    np.save(tmp_path / "data.npy", X)
    (scratch := tmp_path / "workers").mkdir()
    lines = []

    def report(line):
        (tmp_path / "data.npy").unlink(missing_ok=True)
        lines.append(line)

    settings = {"paper": True, "n_rules": 20, "max_steps": 30_000}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as workers,
        Client(workers, set_as_default=False) as client,
        ThreadPoolExecutor(1) as background,
    ):
        client.run(
            lambda: setattr(tempfile, "tempdir", tempfile.mkdtemp("", f"{os.getpid()}-", scratch))
        )
        where = {"out": tmp_path / "out", "scheduler": workers.scheduler_address, "device": "cpu"}
        sweep = background.submit(
            neurolcs.sweep,
            settings | {"data": tmp_path / "data.npy"},
            seeds=4,
            report=report,
            **where,
        )
        logs = until(lambda: list(scratch.glob("*/*/metrics.jsonl")) or sweep.done())
        os.kill(int(logs[0].parents[1].name.partition("-")[0]), signal.SIGKILL)
        result = sweep.result()
    assert logs[0].exists() and not logs[0].with_name("summary.json").exists()  # it was midway
    assert result.failures.empty and result.summary.runs.tolist() == [4]
    assert sum("Lost the worker at tcp://127.0.0.1" in line for line in lines) == 1
    for seed, folder in zip(result.runs.seed, result.runs.folder, strict=True):
        assert neurolcs.load(folder).random_state == seed
    model = neurolcs.YCSAE.paper(n_rules=20, max_steps=30_000, random_state=3, device="cpu").fit(X)
    assert torch.equal(neurolcs.load(folder).rules_["genes"], model.rules_["genes"])


def test_a_scheduler_that_has_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as gone:
        address = gone.scheduler_address
    with pytest.raises(ValueError, match="no Dask scheduler answers"):
        neurolcs.sweep({"noisy_bits": 6}, out=tmp_path, scheduler=address)


def test_gpus_are_shared_out_evenly(tmp_path, monkeypatch):
    """Each call stands for a new worker, on a machine that is said to have two GPUs."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(gpus, "_held", [])

    def new_worker(visible):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        return visible.split(",")[int(gpus.own_device.__wrapped__().removeprefix("cuda:"))]

    assert [new_worker(visible) for visible in ("4,6", "4,6", "6,4", "6,4")] == list("4664")
    gpus._held[1].release()  # the second worker dies
    assert new_worker("4,6") == "6"
