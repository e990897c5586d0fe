"""Many seeds of the paper's algorithm, evolved side by side."""

from collections.abc import Sequence
from typing import Any, cast

import torch

from neurolcs.estimators.neural.ycsae import YCSAE
from neurolcs.neural.devices.torch_state import plain_torch
from neurolcs.neural.paper.autoencoder import ROUND_STEPS, PaperAutoencoder, step_together


@plain_torch()
def evolve_together(models: Sequence[YCSAE], tables: Sequence[Any]) -> None:
    """Do `model.partial_fit(table)` for each pair, with the same result, on torch's threads.

    The models are `YCSAE.paper(...)` with equal settings and step counts, and may differ in
    seed and log. The tables have one shape.
    """
    if not models or len(models) != len(tables) or len(set(map(id, models))) != len(models):
        raise ValueError("evolve_together needs distinct models, and one table for each")
    if any(model.algorithm != "paper" for model in models):
        raise ValueError("evolve_together needs models with algorithm='paper'")
    streams = [model._open_stream(table, None) for model, table in zip(models, tables, strict=True)]
    systems = [cast(PaperAutoencoder, model._system) for model in models]
    kinds = {
        (system.settings, system.steps, system.draws.device, rows.matrix.data.shape)
        for system, rows in zip(systems, streams, strict=True)
    }
    if len(kinds) > 1:
        raise ValueError("evolve_together needs equal settings, step counts and table shapes")
    journals = [model._journal(rows, None) for model, rows in zip(models, streams, strict=True)]
    for index in torch.arange(len(streams[0]), device=streams[0].device).split(ROUND_STEPS):
        step_together(systems, [rows.take(index) for rows in streams])
        for journal in journals:
            journal.record_stream()
    for journal in journals:
        journal.close(final=False)
