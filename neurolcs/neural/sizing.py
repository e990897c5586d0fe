"""How many rules and rows to work with, and whether they fit in memory."""

import torch

from neurolcs.neural.settings import Settings
from neurolcs.resources import require_memory

_WORK = {"cpu": 2**21, "cuda": 2**23}  # multiplications that one row may cost
_WORK_PER_RULE = 1000  # matching and ranking, beside a rule's weights
_ROWS_PER_PREDICTOR, _MOST_PREDICTORS = 40, 128
SMALL_TABLE = 1000  #: rows; below this a model may be larger than its data


def count_rules(n_rows: int, n_inputs: int, settings: Settings, device: torch.device) -> int:
    """As many as keep the model smaller than its data and a row cheap."""
    if settings.n_rules is not None:
        return settings.n_rules
    n_hidden = min(settings.n_components, n_inputs)
    if settings.algorithm == "prediction":
        return max(min(n_rows // _ROWS_PER_PREDICTOR, _MOST_PREDICTORS), min(n_rows, 4))
    weights = (n_hidden + 1) * n_inputs
    numbers = weights + 3 * n_hidden + 8 + 2 * n_hidden * (n_hidden + 1)
    affordable = _WORK.get(device.type, _WORK["cpu"]) // (weights + _WORK_PER_RULE)
    count = min((n_rows - 4) * n_inputs // numbers, max(affordable, 32))
    return max(count, 1 if n_rows >= SMALL_TABLE else min(32, n_rows))


def sample_size(n_inputs: int, n_hidden: int) -> int:
    """The most rows to search for neighbours, and to align on. Nothing else is quadratic."""
    return max(256, min(2**14, 2**24 // n_inputs, 2**23 // min(n_hidden, n_inputs) ** 2))


def batch_size(wanted: int, n_inputs: int, settings: Settings, device: torch.device) -> int:
    """As near to `wanted` as suits the device. Smaller batches learn more from a pass."""
    if settings.batch_size is not None:
        return settings.batch_size
    largest = (
        4096 if device.type == "cuda" else max(64, min(max(1024, wanted // 4), 2**22 // n_inputs))
    )
    return min(max(wanted, 1), largest)


def check_memory(n_rows: int, n_inputs: int, settings: Settings, device: torch.device) -> None:
    """Refuse a population whose training would not fit."""
    if settings.algorithm == "prediction":
        n_inputs = min(n_inputs, settings.n_components)
    n_rules = count_rules(n_rows, n_inputs, settings, device)
    batch = min(n_rows, batch_size(8192, n_inputs, settings, device))
    n_hidden = min(settings.n_components, n_inputs)
    per_rule = 8 * (n_hidden + 1) * (n_inputs + n_hidden) + 1000 * (n_hidden + 2)
    n_features = (1 + n_inputs + settings.n_nodes) * (settings.algorithm == "prediction")
    per_rule += 20 * n_features**2 + 10 * batch * n_features
    per_row = 60 * n_features + 30 * n_inputs + 100 * (n_hidden + 1)
    sample = min(n_rows, sample_size(n_inputs, n_hidden))
    require_memory(
        4 * (n_rules * per_rule + batch * per_row + 3 * sample * n_inputs),
        f"training {n_rules:,} rules of {n_hidden} hidden nodes on {n_inputs:,} columns",
        "lower n_rules, n_components or batch_size",
        device,
    )
