"""What the learner asks of a condition. A new kind is one file that subclasses both classes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor

from neurolcs.neural.devices.tracing import is_traced
from neurolcs.neural.engine.niches import Lesson, Niches
from neurolcs.neural.engine.population import AnyRules, RuleTensors
from neurolcs.neural.engine.settings import Context, Settings

_TUNING_ROWS = 96  # that the conditions are tuned on at each step: more cost time


class Matcher(ABC):
    """A population's conditions, laid out for one batched pass. It is stale once they change."""

    @abstractmethod
    def match(self, x: Tensor) -> Tensor:
        """(B, N) bool: the match set of each row of `x`, (B, I)."""

    @abstractmethod
    def rank(self, x: Tensor, k: int, *, general: bool = True) -> Niches:
        """The `k` best rules for each row, those that match first.

        With `general` false, the general rule takes no part.
        """

    def match_set(self, x: Tensor, k: int, general: tuple[Tensor, Tensor]) -> Niches:
        """The `k` rules with the strongest claim to learn from each row, less the general one.

        `general` is what `self.general(x)` gave.
        """
        return self.rank(x, k, general=False)

    def general(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The general rule's code, (B, H), and its cost, (B,), for each row."""
        return x[:, :0], torch.zeros_like(x[:, 0])

    def complete(self, x: Tensor) -> Tensor:
        """`x` with a guess in place of each NaN. Scaled columns have a mean of 0."""
        return x.nan_to_num(0.0)

    def complete_where_needed(self, x: Tensor) -> Tensor:
        """As `complete`, spending nothing on the rows that are whole. It waits for the device."""
        if is_traced():
            return self.complete(x)
        gaps = x.sum(1).isnan()
        return x.index_put((gaps,), self.complete(x[gaps])) if gaps.any() else x


@dataclass
class Condition(RuleTensors, ABC):
    """The conditions of N rules. A method's `rules` are the rules that they belong to.

    `matcher`, `learn`, `vary` and `tune` run inside a training step, so they work in place, with
    fixed shapes, and never read from the device. Matchers and `tune` take the rows themselves, and
    the other methods what `rules.basis` lets conditions see of them.
    """

    brood: ClassVar[int] = 1  #: the offspring that are bred for one place

    @classmethod
    @abstractmethod
    def cover_all(cls, pool: Tensor, context: Context) -> tuple[Self, Tensor]:
        """The general rule's condition for the rows `pool`, (P, I), and its first error, (1,)."""

    @classmethod
    @abstractmethod
    def cover(cls, x: Tensor, pool: Tensor, n_rules: int, context: Context) -> tuple[Self, Tensor]:
        """A condition that matches each row of `x`, (G, I), and its first error, (G,).

        `n_rules` are to share the data, of which `pool` is a sample.
        """

    @abstractmethod
    def matcher(self, rules: AnyRules, settings: Settings, dtype: torch.dtype) -> Matcher: ...

    @abstractmethod
    def vary(
        self, rules: AnyRules, x: Tensor, pool: Tensor, n_rules: int, context: Context
    ) -> Tensor | None:
        """Mutate offspring at their own rates: a brood in turn for each row of `x`, (G, I).

        Where a brood is more than one, return what each gains on its parent, (G brood,).
        """

    def describe(self) -> dict[str, Tensor]:
        """More columns for `describe_rules()` and the logs, each (N,)."""
        return {}

    def learn(self, rules: AnyRules, lesson: Lesson) -> None:
        """Follow the lesson's rows. `rules.experience` does not count them yet."""

    def tune(self, rules: AnyRules, x: Tensor, context: Context) -> Tensor:
        """Adjust how widely the rules match, and return (N,): the share of `x` that each misses."""
        return 1 - self.matcher(rules, context.settings, x.dtype).match(x).float().mean(0)

    def watch(self, rules: AnyRules, lesson: Lesson, context: Context) -> Tensor:
        """As `tune`, at the end of a step."""
        return self.tune(rules, lesson.x[:_TUNING_ROWS], context)

    def adopt(self, rules: AnyRules, newcomers: AnyRules, x: Tensor, context: Context) -> None:
        """Give the `newcomers` that cover the rows `x` their bodies, from nearby `rules`."""
        best = self.matcher(rules, context.settings, x.dtype).rank(x, 1)
        newcomers.body = rules.body.take(best.rule[:, 0])
        newcomers.body.forget()

    def variance(self, rules: AnyRules) -> Tensor:
        """The scale against which the held-out error is judged."""
        return rules.error.new_ones(())

    def limit_outliers(self, rules: AnyRules, x: Tensor) -> Tensor:
        """A stream's rows, with any that could wreck the rules pulled in."""
        return x

    def living(self, rules: AnyRules) -> Tensor:
        """(N,) bool: False for an empty place, whose rule was shed."""
        return torch.ones_like(rules.error, dtype=torch.bool)

    def vacate(self, places: slice) -> None:
        """Make `places` empty. Only kinds whose rules can be shed are asked to."""
        raise NotImplementedError
