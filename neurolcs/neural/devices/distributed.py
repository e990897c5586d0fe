"""One fit on several processes of torch.distributed.

Every process holds the same population and draws the same numbers. They share the forward pass,
which is most of a step, and then all make the same update from the gathered result.
"""

from collections.abc import Callable

import torch
from torch import Tensor, distributed

from neurolcs.neural.engine.niches import Niches


def shared_seed(seed: int, device: torch.device) -> int:
    """The first process's `seed`."""
    if not (distributed.is_available() and distributed.is_initialized()):
        raise ValueError("distributed=True needs torch.distributed.init_process_group() first")
    value = torch.tensor([seed], device=device)
    adopt_first(value)
    return int(value)


def adopt_first(*tensors: Tensor) -> None:
    """Overwrite `tensors` with the first process's."""
    for tensor in tensors:
        dense = tensor.contiguous()
        distributed.broadcast(dense, 0)
        tensor.copy_(dense)


def is_first() -> bool:
    return distributed.get_rank() == 0


def rank_in_shares(rank_rules: Callable[[Tensor], Niches], x: Tensor) -> Niches:
    """`rank_rules(x)`, with each process computing an equal share of the rows."""
    n_processes = distributed.get_world_size()
    size = -(-len(x) // n_processes)
    own = torch.arange(size, device=x.device) + size * distributed.get_rank()
    fields = vars(rank_rules(x[own.clamp_max(len(x) - 1)]))
    packed = torch.cat([field.reshape(size, -1).float() for field in fields.values()], 1)
    shares = [torch.empty_like(packed) for _ in range(n_processes)]
    distributed.all_gather(shares, packed)
    columns = torch.cat(shares)[: len(x)].split([f[0].numel() for f in fields.values()], 1)
    return Niches(
        **{
            name: column.reshape(len(x), *field.shape[1:]).to(field.dtype)
            for (name, field), column in zip(fields.items(), columns, strict=True)
        }
    )
