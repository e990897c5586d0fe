"""`--overwrite` keeps the old run until the new one has a model, whatever stops it."""

import errno
import json
import os
import shlex
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import neurolcs
from neurolcs.estimators.base import Model
from neurolcs.runs import reduction

X = np.random.default_rng(0).normal(size=(80, 4))
QUICK = ("--rules", 6, "--steps", 300, "--device", "cpu", "--out", "my run")
OLD, NEW = ("fit", "old.npy", *QUICK), ("fit", "new.npy", "--seed", 1, *QUICK)
RUN = Path("my run")


@pytest.fixture(autouse=True)
def old_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("old.npy", X)
    np.save("new.npy", X[::2] + 1)
    assert cli(*OLD)[0] == 0
    (RUN / "notes.txt").write_text("mine")
    return visible_files()


def visible_files(folder=RUN):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path: (folder / path).read_bytes() for path in paths if path.parts[0][0] != "."}


def after_saving(patch, action):
    save = Model.save
    patch.setattr(Model, "save", lambda self, path: (save(self, path), action())[0])


def seeds_named(folder):
    """The seed of the run that each of the model, the settings and the source belongs to."""
    seeds = {"model": neurolcs.load(folder).random_state}
    if (path := folder / "settings.json").exists():
        seeds["settings"] = json.loads(path.read_text())["settings"]["random_state"]
    if (path := folder / "source.json").exists():
        seeds["source"] = int("new.npy" in path.read_text())
    return seeds


def test_a_refusal_leaves_the_old_run_and_nothing_else(cli, old_run):
    code, _, error = cli("fit", "new.npy", "--out", RUN, "--overwrite", "--rules", 10**12)
    assert (code, "rules" in error) == (1, True)
    assert visible_files() == old_run
    assert not [path for path in RUN.glob(".*") if path.is_dir()]


@pytest.mark.parametrize("where", [(Model, "save"), (reduction, "measure_errors")])
def test_a_full_disk_leaves_the_old_run(cli, old_run, monkeypatch, where):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(*where, fail)
        assert "No space left" in cli(*NEW, "--overwrite")[2]
    assert visible_files() == old_run
    assert cli(*NEW, "--overwrite", "--resume")[0] == 0
    assert seeds_named(RUN) == {"model": 1, "settings": 1, "source": 1}


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        (("fit", "new.npy", "--target-error", 0.3, "--device", "cpu"), ()),
        (("maze", "tmaze", "--steps", 2000), ("--overwrite",)),
        (("demo", "--device", "cpu"), ("--overwrite",)),
    ],
)
def test_ctrl_c_leaves_the_old_run_and_the_advice_works(cli, old_run, monkeypatch, command, flags):
    with monkeypatch.context() as patch:
        signals = [signal.SIGINT]
        after_saving(patch, lambda: signals and signal.raise_signal(signals.pop()))
        code, _, error = cli(*command, "--out", RUN, "--overwrite")
    assert (code, visible_files()) == (130, old_run)
    assert cli("transform", RUN, "old.npy")[0] == 0
    assert "other settings" in cli(*command, "--seed", 5, "--out", RUN, "--resume", *flags)[2]

    advice = shlex.split(error.partition("Add ")[2].partition(" to continue")[0])
    assert cli(*command, *flags, *advice)[0] == 0
    assert cli(*command, "--out", "whole")[0] == 0
    files, whole = visible_files(), visible_files(Path("whole"))
    for name in ("model.safetensors", "settings.json", "source.json", "summary.json"):
        assert files[Path(name)] == whole[Path(name)]
    assert files[Path("notes.txt")] == b"mine"
    assert not [path for path in RUN.glob(".*") if path.is_dir()]


def test_a_kill_between_any_two_changes_leaves_one_usable_run(cli, old_run, monkeypatch):
    """A copy of the folder before each rename or deletion is what kill -9 would leave there."""
    copies = []

    def copying_first(change):
        def changed(*arguments, **options):
            copies.append(shutil.copytree(RUN, Path(f"killed-{len(copies)}")))
            return change(*arguments, **options)

        return changed

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, copying_first(getattr(os, name)))
        assert cli(*NEW, "--overwrite")[0] == 0
    new_model, outcomes = (RUN / "model.safetensors").read_bytes(), set()
    for copy in copies:
        seeds = seeds_named(copy)
        assert len(set(seeds.values())) == 1
        assert cli("transform", copy, "old.npy", "--overwrite")[0] == 0
        if len(seeds_named(copy)) == 3 and visible_files(copy) == old_run:
            outcomes.add("old")
        else:
            assert seeds_named(copy) == {"model": 1, "settings": 1, "source": 1}
            assert visible_files(copy).keys() == visible_files().keys()
            outcomes.add("new" if len(seeds) == 3 else "mended")
        assert cli(*NEW[:-1], copy, "--overwrite", "--resume")[0] == 0
        assert (copy / "model.safetensors").read_bytes() == new_model
        assert (copy / "notes.txt").read_text() == "mine"
    assert outcomes == {"old", "mended", "new"}


def test_a_maze_run_whose_settings_have_the_older_digest_is_resumed(cli):
    command = ("--steps", 100, "--out", "maze")
    assert cli("maze", "tmaze", *command)[0] == 0
    record = json.loads(Path("maze/settings.json").read_text())
    record["settings"]["data"] = "ab" * 32
    Path("maze/settings.json").write_text(json.dumps(record))
    assert "other data" in cli("maze", "woods1", *command, "--resume")[2]
    assert cli("maze", "tmaze", *command, "--resume")[0] == 0
