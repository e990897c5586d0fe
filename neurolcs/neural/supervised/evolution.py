"""The course of evolving rules of tests: generations, until the held-out loss stops falling."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from neurolcs.neural.engine.draws import Draws
from neurolcs.neural.engine.niches import GENERAL
from neurolcs.neural.engine.settings import Settings
from neurolcs.neural.supervised import arcs
from neurolcs.neural.supervised.bins import Bins
from neurolcs.neural.supervised.breeding import Breeder, Window
from neurolcs.neural.supervised.demes import Demes, Offspring
from neurolcs.neural.supervised.examples import Examples
from neurolcs.neural.supervised.losses import Classes
from neurolcs.neural.supervised.refining import refined

ROUND = 4  #: generations
MOST_GENERATIONS = 3000  # ends a fit whose held-out loss never stalls
_MOST_DEME_RULES = 2048  #: in a deme, if `n_rules` is "auto"
_OFFSPRING = 16  # of a deme in a generation: more share one step's cost, and see less of each other
# Offspring are chosen on half the rows, so that some of their weight is learnt on others. A small
# table can't spare so many, and on a large one more would only cost time.
_FEW_ROWS, _MOST_OF_FEW, _MOST_ROWS = 2048, 0.75, 2**15
_STEMS = 768  # in an exploring generation: enough to meet most pairs among 40 columns
_LATEST = 0.25  # a long fit's gain is judged over this share of its generations
_STEADY = 0.05  # of all its gain: where progress was always slow, that much is enough to go on
_FLOOR = 0.05  # of the first loss: gains are judged against the loss and this, as it may near 0
_SURE_ROWS = 4000  # from which `tolerance` holds as it is
_FEWEST_EACH = 10  # rows for each of many classes
_SOLVED = 0.01  # of the first loss, or of a nat: below it, rules could only grow surer of a class
_UNEXPLAINED = 0.9  # while the loss is above this share of the first, a stall is met by exploring,
_TRIES = 3  # this many times in a row


class Evolution:
    """`best` is the generation whose held-out loss was least."""

    def __init__(
        self, examples: Examples, n_rules: int | None, settings: Settings, draws: Draws
    ) -> None:
        self.examples, self.settings, self.draws = examples, settings, draws
        self.best = self.demes = Demes.general(examples, settings.mutation_rate)
        self.bins = Bins.of(examples, self.demes.slopes.residual)
        blocks = examples.rows.matrix.tensors()
        codes = torch.cat([self.bins.encode(block) for block in blocks], 1).to(draws.device)
        self.codes = arcs.Codes(codes)
        self.breeder = Breeder.of(self.bins, codes, examples.n_folds, settings, draws)
        self.capacity = 1 + (_MOST_DEME_RULES if n_rules is None else n_rules // examples.n_folds)
        is_number = torch.arange(len(codes)) < self.bins.n_numbers
        self._highest = (self.bins.n_codes * is_number).to(draws.device)
        self.steps = 0  #: the rows that offspring have been chosen on
        self.n_offspring = 0
        self._losses = [self.best.held_out_loss]  # the best so far, after each generation

    def rounds(self) -> Iterator[None]:
        """Run to the end, yielding after each round."""
        self.draws.restart(1)
        n_rows, explored, tries = len(self.examples), 0, 0
        width = min(max(n_rows // 2, _FEW_ROWS), math.ceil(_MOST_OF_FEW * n_rows), _MOST_ROWS)
        self._explore()
        while self._can_go_on():
            for _ in range(ROUND):
                self._breed(width)
            yield
            age, patience = len(self._losses) - 1, ROUND * self.settings.patience
            if self._has_gained(max(patience, int(_LATEST * age))):
                tries = 0
            elif age - explored >= patience:
                if tries == _TRIES or self._losses[-1] < _UNEXPLAINED * self._losses[0]:
                    break
                self.demes, explored, tries = self.best, age, tries + 1
                self._explore()
        self._condense()

    def fraction(self) -> float:
        """A guess at the share that is done."""
        return len(self._losses) / (len(self._losses) + 10 * ROUND)

    def measure(self) -> dict[str, float]:
        """Figures for the log. Specificity is the share of a condition's columns that are not #."""
        demes, examples = self.demes, self.examples
        is_rule = demes.fitness[:, GENERAL + 1 :] > 0
        n_tests = arcs.count(demes.conditions[:, GENERAL + 1 :])[is_rule].float().mean()
        figures = {
            "error/train": demes.training_loss.mean(),
            "error/held_out": demes.held_out_loss,
            "ga/offspring": self.n_offspring,
            "rules/count": is_rule.sum(),
            "rules/n_tests": n_tests,
            "rules/specificity": n_tests / examples.rows.matrix.n_columns,
            "rules/mutation_rate": demes.mutation_rate[:, GENERAL + 1 :][is_rule].mean(),
        }
        self.n_offspring = 0
        return {name: float(figure) for name, figure in figures.items()}

    @property
    def _count(self) -> int:
        """Offspring replace at most a quarter of a small deme at once."""
        return min(_OFFSPRING, math.ceil((self.capacity - 1) / 4))

    @property
    def _is_too_thin(self) -> bool:
        """A rule must outweigh the ridge in each class that it speaks of, and each costs time."""
        loss = self.examples.loss
        return loss.has_many_classes and len(self.examples) < _FEWEST_EACH * loss.n_outputs

    def _can_go_on(self) -> bool:
        has_rows = self.steps < (self.settings.max_steps or math.inf)
        solved = _SOLVED * min(self._losses[0], 1) * isinstance(self.examples.loss, Classes)
        has_doubt = self._losses[-1] > solved and len(self._losses) <= MOST_GENERATIONS
        return has_rows and has_doubt and self._count > 0 and not self._is_too_thin

    def _has_gained(self, n_generations: int) -> bool:
        """Whether the last generations kept up the pace that `tolerance` asks for."""
        first, now = self._losses[0], self._losses[-1]
        least = self._least_gain()
        pace = least * n_generations / (ROUND * self.settings.patience)
        before = self._losses[max(0, len(self._losses) - 1 - n_generations)]
        chance = least * min(1.0, _SURE_ROWS / len(self.examples)) ** 0.5
        return before - now > min(pace, max(chance, _STEADY * (first - now)))

    def _least_gain(self) -> float:
        """The fewer the rows, the more of a gain is chance."""
        doubt = max(1.0, _SURE_ROWS / len(self.examples)) ** 0.5
        return doubt * self.settings.tolerance * (self._losses[-1] + _FLOOR * self._losses[0])

    def _condense(self) -> None:
        """Delete the less fit half of the rules for as long as held-out rows don't miss them."""
        allowed = self.best.held_out_loss + self._least_gain() / 2
        while len(self.best) > _OFFSPRING:
            fewer = self.best.fittest(len(self.best) // 2, self.codes)
            if fewer.held_out_loss > allowed:
                return
            self.best, allowed = fewer, min(allowed, fewer.held_out_loss + self._least_gain() / 2)

    def _breed(self, width: int) -> None:
        if self._can_go_on():
            window = self._window(width)
            self._advance(self.breeder.breed(self.demes, window, self._count, self.steps))

    def _explore(self) -> None:
        if self._can_go_on():
            n_stems = min(_STEMS, max(_OFFSPRING, self.examples.rows.matrix.n_columns**2))
            self._advance(self.breeder.explore(self._window(_FEW_ROWS), self._count, n_stems))

    def _window(self, width: int) -> Window:
        """A run of rows from a random start, round the end of the table."""
        n_rows, allowed = len(self.examples), (self.settings.max_steps or 2**62) - self.steps
        width = min(self.settings.batch_size or width, n_rows, allowed)
        start, self.steps = int(self.draws.integers(n_rows, 1)), self.steps + width

        def cut(values: Tensor) -> Tensor:
            ends = values[..., start : start + width], values[..., : max(0, start + width - n_rows)]
            return torch.cat(ends, -1)

        return Window(cut(self.codes.whole), *map(cut, self.demes.slopes[:2]))

    def _advance(self, offspring: Offspring) -> None:
        demes = self.demes.fittest(self.capacity - self._count, self.codes)
        self.demes = demes.joined_by(offspring, self.codes, self.draws)
        if self.settings.evolve:
            self.demes = refined(self.demes, self.codes, self._highest, self.draws)
        self.n_offspring += offspring.gain.numel()
        if self.demes.held_out_loss < self.best.held_out_loss:
            self.best = self.demes
        self._losses.append(self.best.held_out_loss)
