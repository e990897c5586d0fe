import errno
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import neurolcs
from neurolcs import YCSAE, storage

X = np.random.default_rng(0).normal(size=(50, 4))


@pytest.fixture
def path(tmp_path):
    YCSAE(random_state=0, device="cpu").fit(X).save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def rewrite(path, **changes):
    with safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["neurolcs"])
    save_file(load_file(path), path, {"neurolcs": json.dumps(header | changes)})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-40]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: path.write_bytes(pickle.dumps([1] * 99)), "not a model file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-2] + b"\1\2"), "damaged"),
        (lambda path: save_file({"w": torch.ones(1)}, path), "not a neurolcs model"),
        (lambda path: rewrite(path, format_version=99), "version 99.*upgrade"),
        (lambda path: storage.write_model(path, storage.ModelFile("load", {}, {}, {})), "newer"),
        (
            lambda path: storage.write_model(path, storage.ModelFile("YCSAE", {}, {}, {})),
            "can read",
        ),
    ],
)
def test_a_bad_file_gets_a_clear_error(path, spoil, message):
    spoil(path)
    with pytest.raises(ValueError, match=message):
        neurolcs.load(path)


def test_a_model_from_a_gpu_opens_anywhere(path):
    expected = neurolcs.load(path).transform(X)
    neurolcs.load(path).set_params(device="cuda:7").save(path)
    np.testing.assert_allclose(neurolcs.load(path.parent).transform(X), expected, atol=1e-9)


def test_a_full_disk_leaves_the_last_good_file(path, monkeypatch):
    model, before = neurolcs.load(path).partial_fit(X), path.read_bytes()

    def write_half(self, content):
        with self.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(OSError, match=r"No space left.*model\.safetensors"):
        model.save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])
