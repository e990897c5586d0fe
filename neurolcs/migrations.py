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
    _add_kinds_of_column(state, tensors)
    if kind == "YCSAE":
        state["code_scores"] = None
    for owner in ("rules", "frame", "aligned"):
        if (centre := tensors.get(f"{owner}.centre")) is not None:
            tensors[f"{owner}.basis"] = centre[:0].clone()
    if algorithm == "paper":
        tensors["frame.price"] = torch.zeros((), dtype=torch.float32)
        return
    tensors["learner.overfitting"] = torch.zeros((), dtype=torch.float32)
    tensors["learner.now"] = torch.tensor(core.pop("now"), dtype=torch.int64)
    for part, names in {
        "learner": ("memory", "held_out_error"),
        "rules": ("price", "ridge", "step_size", "least_error"),
    }.items():
        for name in set(names) & core.keys():
            tensors[f"{part}.{name}"] = torch.tensor(core.pop(name), dtype=torch.float32)
    if kind == "YCSAE":
        _add_tied_decoders(tensors)
        laid_out = "labels" if parameters["supervised"] else "neighbours"
        core |= {
            "layout": laid_out if len(tensors["embedding.maps"]) > 1 else "pca",
            "n_laid_out": 0,
        }
    if "aligned.error" in tensors:
        tensors["aligned.price"] = tensors["rules.price"].clone()
    if stage := core["stage"]:
        with_target = 1 if state["settings"]["target_error"] is None else 3
        stage["patience"] = with_target * (1 if stage.pop("on_target") else 5)
        stage |= {"is_growing": False, "generations": []}
    if kind == "NeuralAnticipator":
        _unpack_layers(state["settings"]["n_nodes"], tensors)
        n_observed, titles = tensors["scale.change"].shape[1], state.pop("names")
        state["observations"] = _header(n_observed, titles)
        state["actions"] = _header(len(tensors["scale.unit"]) - n_observed, None)


def _header(n_columns: int, titles: list[str] | None) -> Json:
    columns = None if titles is None else [{"name": title, "kind": "number"} for title in titles]
    return {"n_columns": n_columns, "columns": columns, "inputs": titles}


def _add_kinds_of_column(state: Json, tensors: dict[str, Tensor]) -> None:
    """In version 1 every column was a number with no bounds, and its tails were left alone."""
    ones = torch.ones_like(tensors["scale.unit"])
    endless = torch.stack([-ones, ones]) * torch.inf
    state["header"] = _header(len(ones), state.pop("feature_names"))
    tensors |= {
        "scale.varies": ones.bool(),
        "scale.bounds": endless,
        "scale.span": endless.clone(),
        "scale.tails.sentinels": endless * torch.nan,
        "scale.tails.fences": endless.clone(),
        "scale.tails.median": 0 * ones,
        "scale.tails.knee": 0 * ones,
        "scale.levels.column": ones[:0].long(),
        "scale.levels.place": ones[:0],
        "scale.levels.share": ones[:0],
    }
    if "early.rows" in tensors:
        tensors["early.n_started"] = torch.tensor(len(tensors["early.rows"]))
        if tensors["early.targets"].isnan().all():
            del tensors["early.targets"]


def _add_tied_decoders(tensors: dict[str, Tensor]) -> None:
    """A linear rule is a decoder with no offsets, slopes of 1, and no bounds on its outputs."""
    axes = tensors["rules.axes"]
    (n_rules, n_hidden, n_inputs), ones = axes.shape, torch.ones_like(axes[0, 0])
    tensors |= {
        "rules.offsets": axes.new_zeros(n_rules, n_hidden + 1, n_inputs),
        "rules.slope": axes.new_ones(n_rules, n_hidden),
        "rules.outputs.bounds": torch.stack([-ones, ones]) * torch.inf,
        "rules.outputs.steepness": ones,
        "rules.outputs.category": ones[:0].long(),
        "rules.outputs.gain": ones[:0].clone(),
        "rules.outputs.share": ones[:0].clone(),
    }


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


def _from_2_to_3(kind: str, parameters: Json, state: Json, tensors: dict[str, Tensor]) -> None:
    """Labels got rules of their own. A YCSAE that was laid out by labels keeps that layout."""
    if kind == "LCSClassifier":
        _make_committee(parameters, state, tensors)
    elif kind == "YCSAE":
        state["labels"] = None
        if "kept" in tensors:
            tensors["kept"] = tensors["kept"][:, :-1].float()
        if "early.targets" in tensors:  # the hashes of text moved beyond the range of measurements
            keys = tensors["early.targets"].reshape(-1, 1)
            tensors["early.targets"] = keys * 2.0**400 if keys.nanmedian() > 2**44 else keys
        if parameters["supervised"] and state["checksum"] is not None:
            state["checksum"] = -1


def _make_committee(parameters: Json, state: Json, tensors: dict[str, Tensor]) -> None:
    """A classifier's region rules become the only member of a committee, and vote as they did."""
    for name, (before, now) in {
        "validation_fraction": (0.1, 0.25),
        "tolerance": (0.05, 0.005),
        "mutation_rate": (0.7, 0.3),
    }.items():
        parameters[name] = now if parameters[name] == before else parameters[name]
    n_classes, steps = len(state["classes"]), int(tensors["learner.now"])
    n_scores, ones = 1 if n_classes == 2 else n_classes, torch.ones((), dtype=torch.float64)
    n_seen, n_columns = tensors["rules.centre"].shape[1], len(tensors["scale.unit"])
    axes = tensors.pop("scale.basis", torch.eye(n_seen, dtype=torch.float64))
    # The general rule's sums of its constant feature times the outputs count each class's rows.
    counts = tensors["rules.moments"][0, n_seen, -n_classes:].double().clamp_min(0) + 0.5
    logs = (counts / counts.sum()).log()
    prior = logs.diff() if n_classes == 2 else logs
    error = tensors["learner.held_out_error"].double() / n_classes
    for name in ("moments", "size", "ridge"):
        del tensors[f"rules.{name}"]
    old = {name: tensors.pop(name) for name in list(tensors) if not name.startswith("early.")}
    fitted = {f"region.{name}": old[name] for name in old if name.startswith("rules.")}
    fitted |= {name: old[name] for name in old if name.startswith("scale.")}
    fitted |= {
        "region.axes": axes,
        "region.span": torch.tensor([[-1.0], [1.0]]).float().repeat(1, n_seen) * torch.inf,
        "region.floor": torch.full((n_classes,), 1e-6, dtype=torch.float32),
        "region.prior": prior.float(),
        "region.importance": torch.ones(n_columns, dtype=torch.float32),
        "shares": ones.repeat(1, n_scores),
        "says": ones.repeat(1),
        "constant": prior.float().double(),
        "prior": prior,
        "unit": ones.repeat(n_scores),
        "importance": ones.repeat(n_columns) / n_columns,
        "n_rows": counts.sum(),
        "mean_weight": ones,
        "held_out_loss": error * n_classes,
        "error": error,
    }
    tensors |= {f"fitted.{name}": tensor for name, tensor in fitted.items()}
    tensors["classes"] = torch.arange(n_classes, dtype=torch.float64)
    if "early.targets" in tensors:
        places = tensors["early.targets"].argmax(1).double()
        tensors["early.targets"] = torch.stack([places, torch.ones_like(places)], 1)
    committee = {"n_outputs": n_classes, "has_classes": True, "keeps_gaps": False}
    committee |= {name: state.pop(name) for name in ("scale_mode", "settings")}
    stream = {"trust": 1.0, "n_learnt": 0, "n_waiting": 0, "surprise": 0.0, "n_columns": 1}
    state["stream"] = stream | {"fitted": committee | {"members": ["region"]}, "recent": None}
    state |= {"steps": steps, "checksum": -1 if state.pop("core")["stage"] else None}


def _from_3_to_4(kind: str, parameters: Json, state: Json, tensors: dict[str, Tensor]) -> None:
    """Images and sparse rows got front ends of their own. Earlier models see the columns."""
    if kind in ("MCSL", "YCSL"):
        return
    for name in {"header", "observations", "actions"} & state.keys():
        state[name] |= {"shape": None, "is_sparse": False}
    streams = [state["stream"]] if "stream" in state else []
    if kind == "YCSAE":
        streams = (state["labels"] and state["labels"]["guides"]) or []
        state["learns_patches"] = False
        if state["algorithm"] == "default":
            state["core"]["leans_on_pca"] = False
    for owner in [state, *(stream[name] for stream in streams for name in ("fitted", "recent"))]:
        if owner and "scale_mode" in owner:
            owner["scale_kind"] = "columns"


def _from_4_to_5(kind: str, parameters: Json, state: Json, tensors: dict[str, Tensor]) -> None:
    """World models began to learn rewards. An earlier one has none, but can learn them next."""
    if kind not in ("MCSL", "YCSL"):
        return
    parameters |= {"learn_rewards": parameters["exploration"] != "paper", "discount": 0.999}
    state["agent"] = None
    state["learner"]["settings"]["of_rewards"] = False
    state["spaces"]["encoding"]["parts"] = None
    state["walk"]["tallies"] = [0, 0, 0.0]
    if state["job"] is not None:
        state["job"]["discount"] = None


#: the entry at place i takes a file from version i + 1 to the next
MIGRATIONS: list[Migration] = [_from_1_to_2, _from_2_to_3, _from_3_to_4, _from_4_to_5]
