"""A second, small population of autoencoders, learnt on something other than the table's rows."""

from dataclasses import replace

import torch
from torch import Tensor

from neurolcs.neural.bodies.decoder import AUTOENCODERS, Decoder
from neurolcs.neural.conditions.region import Region, Regions
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.observer import Observer
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.engine.system import Engine
from neurolcs.neural.inputs.columns import Scaling
from neurolcs.neural.inputs.matrix import Matrix
from neurolcs.neural.inputs.rows import Rows

_PASSES = 3  # at most. Only the rules' regions are used, and those settle early.


class _SideRules(Engine[Region, Decoder]):
    kind = AUTOENCODERS


def learn_regions(x: Tensor, n_hidden: int, n_rules: int, given: Settings, draws: Draws) -> Regions:
    """`n_rules` rules for `x`, (n, E), whose variance is about 1. They are returned without bodies.

    Of the `given` settings, those of the GA and the limit on steps hold here too.
    """
    n_steps = min(_PASSES * len(x), given.max_steps or _PASSES * len(x))
    sizes = {"n_components": n_hidden, "n_rules": max(2, n_rules), "max_steps": n_steps}
    settings = replace(given, **sizes, target_error=None, batch_size=None, distributed=False)  # type: ignore[arg-type]
    rows = Rows(Matrix(x.cpu().numpy()), Scaling.identity(x.shape[1]), torch.device(draws.device))
    system = _SideRules.begin(rows, settings, Draws(draws.seed, draws.device), stream=False)
    for _ in system.fit(rows, Observer()):
        pass
    return system.rules.without_bodies()
