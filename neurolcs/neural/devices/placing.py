"""Swapping the tensors in a tree of dataclasses: for those on another device, or for a module's.

A `cached_property` goes with its owner, so it must depend only on what training leaves alone. What
is worked out from weights is `derived`, and is worked out again.
"""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cached_property
from inspect import getmembers_static
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from neurolcs.caching import derived

T = TypeVar("T")


class Slot(NamedTuple):
    """The place of a tensor."""

    name: str
    is_weight: bool  #: whether its class lists it in `weight_names`


class Outline(NamedTuple):
    """A dataclass, a list or a device, with a `Slot` for each of its tensors."""

    kind: type
    parts: dict[str, Any]


def outline(
    value: Any, tensors: dict[Slot, Tensor], name: str = "", is_weight: bool = False
) -> Any:
    """`value` without its tensors, which are put into `tensors`."""
    if isinstance(value, Tensor):
        tensors[slot := Slot(name, is_weight)] = value
        return slot
    kind, parts = type(value), {}
    if is_dataclass(value):
        caches = dict(getmembers_static(kind, lambda member: isinstance(member, cached_property)))
        keys = [key for key in vars(value) | caches if not isinstance(caches.get(key), derived)]
        parts = {key: getattr(value, key) for key in keys}
    elif kind in (list, tuple, dict):
        parts = dict(value) if kind is dict else {str(j): item for j, item in enumerate(value)}
    elif kind is not torch.device:
        return value
    weights = getattr(kind, "weight_names", ())
    return Outline(
        kind,
        {
            key: outline(part, tensors, f"{name}_{key.lstrip('_')}".lstrip("_"), key in weights)
            for key, part in parts.items()
        },
    )


def filled(shape: Any, find: Callable[[Slot], Tensor], device: torch.device) -> Any:
    """Undo `outline`, with the tensors that `find` gives."""
    if isinstance(shape, Slot):
        return find(shape)
    if not isinstance(shape, Outline):
        return shape
    kind, parts = shape.kind, {key: filled(part, find, device) for key, part in shape.parts.items()}
    if kind in (list, tuple, dict):
        return parts if kind is dict else kind(parts.values())
    if kind is torch.device:
        return device
    value: Any = object.__new__(kind)
    vars(value).update(parts)
    return value


def placed(value: T, device: torch.device) -> T:
    """`value` with all its tensors on `device`. For the CPU, they must be there already."""
    if device.type == "cpu":
        return value
    tensors: dict[Slot, Tensor] = {}
    return filled(outline(value, tensors), lambda slot: tensors[slot].to(device), device)
