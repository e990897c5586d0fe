"""Bringing a model file of an earlier format up to today's, one version at a time.

A migration changes a file's parameters, state and tensors in place. It spells out every name
that it touches and imports nothing from the package, so later changes to the code can't alter it.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Json = dict[str, Any]
Migration = Callable[[str, Json, Json, dict[str, Tensor]], None]


def _from_1_to_2(kind: str, parameters: Json, state: Json, tensors: dict[str, Tensor]) -> None:
    """World models are as they were. In neural ones, shared numbers became tensors."""
    if kind not in ("YCSAE", "LCSClassifier", "NeuralAnticipator"):
        return
    algorithm, core = state["settings"].pop("algorithm"), state["core"]
    state["algorithm"] = "paper" if algorithm == "paper" else "default"
    if algorithm == "paper":
        tensors["frame.price"] = torch.zeros((), dtype=torch.float32)
        return
    tensors["learner.now"] = torch.tensor(core.pop("now"), dtype=torch.int64)
    for part, names in {
        "learner": ("memory", "held_out_error"),
        "rules": ("price", "ridge", "step_size", "least_error"),
    }.items():
        for name in set(names) & core.keys():
            tensors[f"{part}.{name}"] = torch.tensor(core.pop(name), dtype=torch.float32)
    if "aligned.error" in tensors:
        tensors["aligned.price"] = tensors["rules.price"].clone()
    if stage := core["stage"]:
        with_target = 1 if state["settings"]["target_error"] is None else 3
        stage["patience"] = with_target * (1 if stage.pop("on_target") else 5)
    if kind == "NeuralAnticipator":
        _unpack_layers(state["settings"]["n_nodes"], tensors)


def _unpack_layers(n_nodes: int, tensors: dict[str, Tensor]) -> None:
    """Version 1 kept a layer's weights and its optimiser's state in one row for each rule.

    With up to 12 nodes, it laid that row out for one node fewer. The last is added, silent.
    """
    n_inputs, n_outputs = tensors["rules.centre"].shape[1], tensors["rules.bias"].shape[1]
    used = n_nodes - (n_nodes <= 12)
    # Each side of a matrix: its new length, and the new place of each of its old entries.
    inputs, outputs = (n_inputs + 1, [*range(n_inputs + 1)]), (n_outputs, [*range(n_outputs)])
    nodes, with_bias = (n_nodes, [*range(used)]), (n_nodes + 1, [*range(used), n_nodes])
    layers = (inputs, nodes), (with_bias, nodes), (with_bias, nodes), (with_bias, outputs)
    for layer, (a, b) in zip(("first", "second", "third", "last"), layers, strict=True):
        parts = ("mean", "square", "left", "right", "u", "v")
        names = [f"rules.{layer}", *(f"rules.optimiser.{layer}.{part}" for part in parts)]
        packed, shapes = tensors[f"rules.{layer}"], [(a, b)] * 3 + [(a, a), (b, b)] * 2
        for name, ((height, rows), (width, columns)) in zip(names, shapes, strict=True):
            places = [row * width + column for row in rows for column in columns]
            matrix = packed.new_zeros(len(packed), height * width)
            matrix[:, places], packed = packed[:, : len(places)], packed[:, len(places) :]
            tensors[name] = matrix.unflatten(1, (height, width))


#: the entry at place i takes a file from version i + 1 to the next
MIGRATIONS: list[Migration] = [_from_1_to_2]
