"""The model file: safetensors with one JSON metadata entry. See docs/runs-and-models.md."""

import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from neurolcs import __version__
from neurolcs.files import replacing
from neurolcs.migrations import MIGRATIONS

FORMAT_VERSION = len(MIGRATIONS) + 1
_METADATA_KEY, _SAVED_NAME = "neurolcs", "saved name"
T = TypeVar("T")


@dataclass(frozen=True)
class ModelFile:
    """What a model file holds: a class name, its parameters, and its learnt state."""

    kind: str
    parameters: dict[str, Any]
    state: dict[str, Any]
    tensors: dict[str, torch.Tensor]


def saved_as(name: str, **options: Any) -> Any:
    """A dataclass field with its name in model files, so that the field itself can be renamed."""
    return field(metadata={_SAVED_NAME: name}, **options)


def to_saved(owner: Any, prefix: str = "") -> dict[str, Any]:
    """The `saved_as` fields of a dataclass. One that is a dataclass too adds its own fields."""
    saved: dict[str, Any] = {}
    for entry in fields(owner):
        if _SAVED_NAME in entry.metadata:
            name, value = _join(prefix, entry.metadata[_SAVED_NAME]), getattr(owner, entry.name)
            saved |= to_saved(value, name) if is_dataclass(value) else {name: value}
    return saved


def from_saved(kind: type[T], saved: Mapping[str, Any], prefix: str = "", **given: Any) -> T:
    """Undo `to_saved`. `given` has the fields that are not to be read from `saved`."""
    for entry in fields(kind):  # type: ignore[arg-type]
        if _SAVED_NAME in entry.metadata and entry.name not in given:
            name, inner = _join(prefix, entry.metadata[_SAVED_NAME]), entry.type
            nested = isinstance(inner, type) and is_dataclass(inner)
            given[entry.name] = from_saved(inner, saved, name) if nested else saved[name]  # type: ignore[arg-type]
    return kind(**given)


def with_prefix(prefix: str, saved: Mapping[str, T]) -> dict[str, T]:
    return {_join(prefix, name): value for name, value in saved.items()}


def under(prefix: str, saved: Mapping[str, T]) -> dict[str, T]:
    """Undo `with_prefix`, for the entries that have it."""
    start = f"{prefix}."
    return {name[len(start) :]: value for name, value in saved.items() if name.startswith(start)}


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
    """Read a model file onto the CPU, in today's format. No code from the file is run."""
    Path(path).open("rb").close()  # safetensors' own OS errors leave out the path
    try:
        with safe_open(path, framework="pt") as file:
            header = json.loads(file.metadata()[_METADATA_KEY])
            if header["format_version"] > FORMAT_VERSION:
                raise ValueError(
                    f"{path} has format version {header['format_version']}, and this neurolcs "
                    f"reads up to {FORMAT_VERSION}: upgrade neurolcs"
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        content = {key: header[key] for key in ("kind", "parameters", "state")}
        intact = header["checksum"] == _checksum(content, tensors)
    except (SafetensorError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is truncated, or is not a model file ({error})") from None
    except (KeyError, TypeError):
        raise ValueError(f"{path} is a safetensors file, but not a neurolcs model") from None
    if not intact:
        raise ValueError(f"{path} is damaged: its checksum does not match its contents")
    tensors = {name: tensor.clone() for name, tensor in tensors.items()}  # off the mapped file
    try:
        for migrate in MIGRATIONS[header["format_version"] - 1 :]:
            migrate(content["kind"], content["parameters"], content["state"], tensors)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} lacks a part of its format ({error!r})") from None
    return ModelFile(**content, tensors=tensors)


def _join(prefix: str, name: str) -> str:
    return ".".join(filter(None, (prefix, name)))


def _checksum(content: dict[str, Any], tensors: dict[str, torch.Tensor]) -> int:
    checksum = zlib.crc32(json.dumps(content).encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name}{list(tensor.shape)}".encode(), checksum)
        checksum = zlib.crc32(tensor.numpy().data, checksum)
    return checksum
