"""The published algorithm, one row a step.

Only the GA and covering change weights, and only of one or two rules. So a block of rows is
scored in one pass, and after each such event only the rewritten rules are scored again. The result
is that of taking the steps one by one. The steps run in `kernels`, on the CPU whatever the device,
and come back here for each event's draws.
"""

import math

import numpy as np
import torch
from torch import Tensor

from neurolcs.neural.engine import operators
from neurolcs.neural.engine.credit import COUNTS
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.paper.sigmoid import Genome, SigmoidRules

COVER_TRIES = 64  # random rules that covering draws, before it shifts a bias to make one match
BLOCK_ROWS = 256  # longer blocks make longer SIMD loops, but more to score again and to cache
_CPU = torch.device("cpu")
_UNMATCHED, _OFFSPRING, _COVERS = map(COUNTS.index, ("unmatched", "offspring", "covers"))


def random_rules(genome: Genome, count: int, settings: Settings, draws: Draws) -> SigmoidRules:
    """Weights uniform in [-1, 1], ε₀ = I / 2 and σ₀ = N / 2 unless the settings say otherwise."""
    genes = 2 * draws.uniform(count, genome.n_genes) - 1
    ones = genes.new_ones(count)
    error, size = settings.initial_error, settings.initial_niche_size
    return SigmoidRules(
        error=ones * (genome.n_inputs / 2 if error is None else error),
        niche_size=ones * ((settings.n_rules or count) / 2 if size is None else size),
        specificity=ones / 2,
        mutation_rate=ones * settings.mutation_rate,
        timestamp=torch.zeros_like(ones, dtype=torch.int64),
        genes=genes,
    )


def take_steps(
    rules: SigmoidRules, x: Tensor, now: int, genome: Genome, settings: Settings, draws: Draws
) -> Tensor:
    """Change `rules`, which are `now` steps old, by one step for each row of `x`, (T, I).

    Returns the totals of `COUNTS`, on the CPU.
    """
    from neurolcs.neural.paper import kernels  # so that only training imports Numba

    local = rules if rules.genes.is_cpu else rules.to(_CPU)
    arrays = kernels.RuleArrays(**{name: each.numpy() for name, each in vars(local).items()})
    # Always floats, since Numba would compile again for a setting given as a whole number.
    threshold = settings.ga_threshold if settings.evolve else math.inf
    credit = float(settings.learning_rate), float(threshold)
    exponent = float(settings.fitness_exponent)
    mutation = float(settings.mutation_rate), float(settings.mutation_size)
    totals, edges, slots = np.zeros(len(COUNTS)), np.empty(len(rules)), np.empty(2, np.int64)
    for rows in x.to(_CPU, local.genes.dtype).split(BLOCK_ROWS):
        block, length = kernels.block_of(rows.numpy(), len(rules), genome.n_hidden), len(rows)
        step, new, is_cover = 0, np.arange(len(rules), dtype=np.int64), False
        while step < length:
            step, is_due = kernels.advance(arrays, block, new, is_cover, step, now, *credit, totals)
            is_cover = not is_due and step < length
            if is_due:
                uniform = draws.uniform(4 + 4 * genome.n_genes).cpu().numpy()
                niche = block.errors[step - 1]
                kernels.breed(arrays, niche, now + step, uniform, exponent, *mutation, edges, slots)
                new = slots
                totals[_OFFSPRING] += len(slots)
            elif is_cover:
                new = _cover(local, rows[step], now + step + 1, genome, settings, draws).numpy()
                totals[[_UNMATCHED, _COVERS]] += 1
        now += length
    if local is not rules:
        for tensor, learned in zip(rules.tensors(), local.tensors(), strict=True):
            tensor.copy_(learned)
    return torch.from_numpy(totals)


def _cover(
    rules: SigmoidRules, row: Tensor, now: int, genome: Genome, settings: Settings, draws: Draws
) -> Tensor:
    """Insert the first random rule that matches; after `COVER_TRIES`, bias one to match.

    Returns its slot, (1,).
    """
    tries = random_rules(genome, COVER_TRIES, settings, draws).to(_CPU)
    sums = genome.sums(tries.genes, genome.hidden(tries.genes, row[None]))[:, -1, 0]
    first = (sums > 0).int().argmax()[None]
    new = tries.take(first)
    new.genes[:, -1] += torch.where(sums[first] > 0, 0, 0.5 - sums[first])
    new.timestamp += now
    slot = operators.roulette(rules.niche_size, draws.uniform(1).cpu())
    rules.replace(slot, new)
    return slot
