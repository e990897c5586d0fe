"""How many rows to work with at once."""

import torch

from neurolcs.neural.engine.settings import Settings

SMALL_TABLE = 1000  #: rows; below this a model may be larger than its data
# A rank's part of a batch, over a lone process's batch. Ranks exchange sums as large as the
# population at each step, so more spends less time on that, and learns less from a pass.
_SHARED_BATCH = 2
#: Cells of a table, and weights of a saved model, from which a GPU should save more than launching
#: its operations costs. Rules of tests wait for it often, and so need more cells.
GPU_CELLS, GPU_CELLS_FOR_TESTS, GPU_WEIGHTS = 2**19, 2**22, 2**18


def sample_size(n_inputs: int, n_hidden: int) -> int:
    """The most rows to search for neighbours, and to align on. Nothing else is quadratic."""
    return max(256, min(2**14, 2**24 // n_inputs, 2**23 // min(n_hidden, n_inputs) ** 2))


def batch_size(
    wanted: int, n_inputs: int, settings: Settings, device: torch.device, n_ranks: int = 1
) -> int:
    """As near to `wanted` as suits each rank's device. Smaller batches learn more from a pass."""
    if settings.batch_size is not None:
        return settings.batch_size
    largest = (
        4096 if device.type == "cuda" else max(64, min(max(1024, wanted // 4), 2**22 // n_inputs))
    )
    return min(max(wanted, 1), largest if n_ranks == 1 else _SHARED_BATCH * n_ranks * largest)
