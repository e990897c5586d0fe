"""The published algorithm, one row a step, for R independent runs at once.

Only the GA and covering change weights, and only of one or two rules. So a block of rows is
scored in one pass, the steps up to the next such event are applied together, and then only
the rewritten rules are scored again. The result is that of taking the steps one by one.
"""

import torch
from torch import Tensor

from neurolcs.neural.engine import operators
from neurolcs.neural.engine.credit import widrow_hoff_run
from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.paper.sigmoid import Layout, SigmoidRules

COVER_TRIES = 64
_WINDOW = 20  # steps searched at once for the next event
_SPECIFICITY_ROWS = 200  # rows that the running specificity recalls


def random_rules(layout: Layout, count: int, settings: Settings, draws: Draws) -> SigmoidRules:
    """Weights uniform in [-1, 1], ε₀ = I / 2 and σ₀ = N / 2 unless the settings say otherwise."""
    genes = 2 * draws.uniform(count, layout.n_genes) - 1
    ones = genes.new_ones(count)
    error, size = settings.initial_error, settings.initial_niche_size
    return SigmoidRules(
        error=ones * (layout.n_inputs / 2 if error is None else error),
        niche_size=ones * ((settings.n_rules or count) / 2 if size is None else size),
        specificity=ones / 2,
        mutation_rate=ones * settings.mutation_rate,
        timestamp=torch.zeros_like(ones, dtype=torch.int64),
        genes=genes,
    )


class PaperRuns:
    """R populations of N rules, end to end in `rules`, each with its own `draws`."""

    def __init__(
        self, rules: SigmoidRules, layout: Layout, settings: Settings, draws: list[Draws], now: int
    ) -> None:
        self.rules, self.layout, self.settings, self.draws = rules, layout, settings, draws
        self.now = now  #: steps taken
        self.n_runs, self.n_rules = len(draws), len(rules) // len(draws)
        device = rules.genes.device
        self.first_rule = torch.arange(self.n_runs, device=device)[:, None] * self.n_rules
        self.back = torch.arange(_WINDOW - 1, -1, -1, device=device)  # windows run latest first
        #: (R, 6), in the order of `credit.COUNTS`
        self.totals = torch.zeros(self.n_runs, 6, dtype=torch.float64, device=device)

    def learn(self, x: Tensor) -> None:
        """Take one step for each row of `x`, (R, T, I), in order."""
        size = max(1, min(64, 2**24 // (self.n_rules * (self.layout.n_inputs + 1))))
        with torch.inference_mode():  # which makes small operations cheaper
            for block in x.split(size, 1):
                self._learn_block(block)

    def _learn_block(self, x: Tensor) -> None:
        n_runs, length = x.shape[:2]
        # Rows past the block's end match nothing, so a window may overhang it.
        match, error = x.new_zeros(2, n_runs, length + _WINDOW, self.n_rules)
        for run, genes in enumerate(self.rules.genes.split(self.n_rules)):
            scored = self.layout.judge(genes, self.layout.hidden(genes, x[run]), x[run])
            match[run, :length], error[run, :length] = scored[0].T, scored[1].T
        position = [0] * n_runs
        while min(position) < length:
            self._advance(x, match, error, position)
        self.now += length
        rate = length / (length + _SPECIFICITY_ROWS)
        self.rules.specificity.lerp_(1 - match[:, :length].mean(1).flatten(), rate)
        matched = match[:, :length].sum(2)
        self.totals[:, 0] += length
        self.totals[:, 2] += matched.sum(1)
        mean_error = (match * error.square()).sum(2)[:, :length] / matched.clamp_min(1)
        self.totals[:, 1] += mean_error.sum(1)

    def _advance(self, x: Tensor, match: Tensor, error: Tensor, position: list[int]) -> None:
        """Move each run up to and through its next event, or through one window."""
        rules, settings, shape = self.rules, self.settings, (self.n_runs, self.n_rules)
        length, padded = x.shape[1], match.shape[1]
        start = torch.tensor(position, device=x.device)[:, None]
        rows = (start + self.back + self.first_rule // self.n_rules * padded).flatten()
        window = match.flatten(0, 1).index_select(0, rows).view(self.n_runs, _WINDOW, -1)
        size = window.sum(2)
        ages = (self.now + 1 + start - rules.timestamp.view(shape)).to(x.dtype)
        total_age = torch.bmm(window, ages[..., None])[..., 0] + size * self.back
        due = operators.is_due(total_age, size, settings.ga_threshold) & settings.evolve

        taken, breeding, covering = [], [], []
        for run, (sizes, dues) in enumerate(zip(size.tolist(), due.tolist(), strict=True)):
            count = min(_WINDOW, length - position[run])
            for step in range(count):
                if dues[-1 - step]:
                    count = step + 1
                    breeding.append(run)
                    break
                if not sizes[-1 - step]:
                    count = step
                    covering.append(run)
                    break
            taken.append(count)
            position[run] += count

        used = slice(_WINDOW - max(taken), None)
        active = self.back[used] < torch.tensor(taken, device=x.device)[:, None]
        rate = window[:, used] * (settings.learning_rate * active[..., None])
        errors = error.flatten(0, 1).index_select(0, rows).view_as(window)[:, used]
        widrow_hoff_run(rate, (rules.error, errors), (rules.niche_size, size[:, used, None]))
        if breeding:
            self._breed(breeding, [position[run] for run in breeding], x, match, error)
        for run in covering:
            self._cover(run, position[run], x, match, error)

    def _breed(
        self, runs: list[int], steps: list[int], x: Tensor, match: Tensor, error: Tensor
    ) -> None:
        """The niche GA in each of `runs`, on the match set of the last of its `steps`."""
        rules, settings, shape = self.rules, self.settings, (self.n_runs, self.n_rules)
        run, step = torch.tensor([runs, steps], device=x.device)
        first = self.first_rule[run]
        uniform = torch.stack([self.draws[r].uniform(4 + 4 * self.layout.n_genes) for r in runs])
        niche = match[run, step - 1] > 0
        stamps = rules.timestamp.view(shape)
        stamps[run] = torch.where(niche, self.now + step[:, None], stamps[run])

        # 1 / (ε ** ν + 1), through its logarithm: ε ** 50 overflows from ε = 5.9.
        power = torch.xlogy(settings.fitness_exponent, rules.error.view(shape)[run])
        log_fitness = torch.where(
            niche, -torch.logaddexp(power, torch.zeros_like(power)), -torch.inf
        )
        parents = operators.roulette(log_fitness.softmax(1), uniform[:, :2])
        offspring = rules.take((first + parents).flatten())
        noise = uniform[:, 4:].unflatten(1, (2, -1)).transpose(0, 1)
        genes = offspring.genes.view(len(runs), -1)
        genes.copy_(operators.mutate(genes, settings.mutation_rate, settings.mutation_size, noise))

        sizes = rules.niche_size.view(shape)[run]
        one = operators.roulette(sizes, uniform[:, 2:3])
        slots = torch.cat([one, operators.roulette(sizes.scatter(1, one, 0.0), uniform[:, 3:4])], 1)
        rules.replace((first + slots).flatten(), offspring)
        self._rescore(run, slots, offspring.genes, x, match, error)
        self.totals[run, 4] += 2

    def _cover(self, run: int, step: int, x: Tensor, match: Tensor, error: Tensor) -> None:
        """Insert the first random rule that matches; after `COVER_TRIES`, bias one to match."""
        layout, draws, row = self.layout, self.draws[run], x[run, step : step + 1]
        tries = random_rules(layout, COVER_TRIES, self.settings, draws)
        sums = layout.sums(tries.genes, layout.hidden(tries.genes, row))[:, -1, 0]
        first = (sums > 0).int().argmax()[None]
        new = tries.take(first)
        new.genes[:, -1] += torch.where(sums[first] > 0, 0, 0.5 - sums[first])
        new.timestamp += self.now + step + 1
        slot = operators.roulette(self.rules.niche_size.split(self.n_rules)[run], draws.uniform(1))
        self.rules.replace(slot + run * self.n_rules, new)
        self._rescore(slot.new_tensor([run]), slot[None], new.genes, x, match, error)
        match[run, step, slot] = 1.0  # even if rounding differs between a row and its block
        self.totals[run, 3::2] += 1

    def _rescore(
        self, run: Tensor, slots: Tensor, genes: Tensor, x: Tensor, match: Tensor, error: Tensor
    ) -> None:
        """Score `genes`, now at `slots`, (runs, K), on their runs' blocks."""
        owner = run.repeat_interleave(slots.shape[1])
        scored = self.layout.judge(genes, self.layout.hidden(genes, x[owner]), x[owner])
        for table, values in zip((match, error), scored, strict=True):
            table[owner, : x.shape[1], slots.flatten()] = values.to(table.dtype)
