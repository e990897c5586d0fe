"""The model file: safetensors with one JSON metadata entry. See docs/runs-and-models.md."""

import json
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from neurolcs import __version__
from neurolcs.files import replacing

FORMAT_VERSION = 1
_METADATA_KEY = "neurolcs"


@dataclass(frozen=True)
class ModelFile:
    """What a model file holds: a class name, its parameters, and its learnt state."""

    kind: str
    parameters: dict[str, Any]
    state: dict[str, Any]
    tensors: dict[str, torch.Tensor]


def write_model(path: str | os.PathLike[str], model: ModelFile) -> None:
    """Write `model` atomically. Equal models give equal bytes."""
    tensors = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in model.tensors.items()
    }
    content = {"kind": model.kind, "parameters": model.parameters, "state": model.state}
    header = {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "checksum": _checksum(content, tensors),
        **content,
    }
    with replacing(path) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, {_METADATA_KEY: json.dumps(header)}))


def read_model(path: str | os.PathLike[str]) -> ModelFile:
    """Read a model file onto the CPU. No code from the file is run."""
    Path(path).open("rb").close()  # safetensors' own OS errors leave out the path
    try:
        with safe_open(path, framework="pt") as file:
            header = json.loads(file.metadata()[_METADATA_KEY])
            if header["format_version"] > FORMAT_VERSION:
                raise ValueError(
                    f"{path} has format version {header['format_version']}, and this neurolcs "
                    f"reads up to {FORMAT_VERSION}: upgrade neurolcs"
                )
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        content = {key: header[key] for key in ("kind", "parameters", "state")}
        intact = header["checksum"] == _checksum(content, tensors)
    except (SafetensorError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is truncated, or is not a model file ({error})") from None
    except (KeyError, TypeError):
        raise ValueError(f"{path} is a safetensors file, but not a neurolcs model") from None
    if not intact:
        raise ValueError(f"{path} is damaged: its checksum does not match its contents")
    return ModelFile(**content, tensors=tensors)


def _checksum(content: dict[str, Any], tensors: dict[str, torch.Tensor]) -> int:
    checksum = zlib.crc32(json.dumps(content).encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name}{list(tensor.shape)}".encode(), checksum)
        checksum = zlib.crc32(tensor.numpy().data, checksum)
    return checksum
