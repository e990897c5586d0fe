"""Opening a saved model of any kind."""

import os
from pathlib import Path
from typing import Any

import torch

import neurolcs
from neurolcs.estimators.base import Model
from neurolcs.neural.devices.torch_state import plain_torch
from neurolcs.storage import read_model

MODEL_FILE = "model.safetensors"
_KINDS = ("YCSAE", "MCSL", "YCSL", "LCSClassifier", "LCSRegressor", "NeuralAnticipator")


@plain_torch()
def load(path: str | os.PathLike[str], device: str | torch.device | None = None) -> Any:
    """Open a model file, or the model in a run folder.

    Parameters
    ----------
    path : path
    device : str or torch.device, optional
        Where the model is to run. By default, a model from a GPU goes to a GPU if there is
        one, and otherwise to the CPU.
    """
    if Path(path).is_dir():
        path = Path(path) / MODEL_FILE
    file = read_model(path)
    if file.kind not in _KINDS:
        raise ValueError(f"{path} holds a {file.kind!r}, which needs a newer neurolcs")
    try:
        parameters = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in file.parameters.items()
        }
        parameters["device"] = device or ("cpu" if parameters["device"] == "cpu" else "auto")
        model: Model = getattr(neurolcs, file.kind)(**parameters)
        model._restore(file.state, file.tensors)
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(
            f"{path} does not hold a {file.kind} that this neurolcs can read ({error!r})"
        ) from None
    return model
