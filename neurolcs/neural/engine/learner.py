"""One training step for any kind of rule: match, assign credit, learn, evolve."""

import math
from typing import Any, Generic, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.neural.conditions.base import Matcher
from neurolcs.neural.engine import credit, ga
from neurolcs.neural.engine.niches import GENERAL, Batch, Lesson, Pairs
from neurolcs.neural.engine.population import B, C, RuleKind, Rules
from neurolcs.neural.engine.portions import Portion
from neurolcs.neural.engine.settings import Context
from neurolcs.neural.inputs.basis import Basis

_GENERAL_ROWS = 2048  # that the first general rule is made from
_COVERED_SHARE = 0.02  # of the population at once, so that outliers can't replace it


def covered(
    condition: type[C], pool: Tensor, basis: Basis, n_rules: int, context: Context
) -> Rules[C, Any]:
    """The general rule, and one that covers each of the first rows of `pool`. They lack bodies."""
    x = basis.project(pool)
    rules = Rules.untried(*condition.cover_all(x[:_GENERAL_ROWS], context), basis)
    if n_rules > 1:
        seeds = x[torch.arange(n_rules - 1, device=x.device) % len(x)]
        covering = Rules.untried(*condition.cover(seeds, x, n_rules, context), basis)
        rules = rules.followed_by(covering)
    if not basis.is_none:  # every rule also misses what lies outside it
        rules.error += (pool.square().sum() - x.square().sum()).clamp_min(0) / len(x)
    rules.experience.fill_(len(x) / n_rules / 2)
    rules.experience[: GENERAL + 1].fill_(len(x))
    rules.niche_size.fill_(n_rules / 2)
    rules.mutation_rate.fill_(context.settings.mutation_rate)
    rules.timestamp.fill_(context.horizon // 2)  # the GA waits until usefulness means something
    rules.condition.tune(rules, pool[-128:], context)
    return rules


class Learner(Generic[C, B]):
    """A population and the state of its training."""

    def __init__(self, rules: Rules[C, B], context: Context) -> None:
        self.rules, self.context = rules, context

    @classmethod
    def cover(
        cls, kind: RuleKind[C, B], pool: Batch, basis: Basis, n_rules: int, context: Context
    ) -> Self:
        rules = covered(kind.condition, pool.x, basis, n_rules, context)
        rules.body = kind.body.start(rules, pool, context)
        return cls(rules, context)

    def matcher(self, dtype: torch.dtype = torch.float32) -> Matcher:
        return self.rules.condition.matcher(self.rules, self.context.settings, dtype)

    def step(
        self,
        batch: Batch,
        pool: Tensor,
        *,
        gaps: bool,
        turnover: float,
        portion: Portion | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Learn from `batch`. Returns (B,) bool: the rows that no rule matched; and the step's
        `credit.COUNTS`. It changes tensors in place, with fixed shapes.

        `gaps` says that the rows may hold NaN. Offspring take their neighbourhoods from `pool`,
        which is as conditions see it, and replace at most the share `turnover` of the population
        in a horizon. With a `portion`, the rows are this rank's part of a larger batch.
        """
        rules, context, matcher = self.rules, self.context, self.matcher()
        never_waits = context.settings.cuda_graph or not batch.x.is_cpu
        complete = matcher.complete if never_waits else matcher.complete_where_needed
        x = complete(batch.x) if gaps else batch.x
        portion = portion or Portion.whole(len(x), context.draws)
        lesson = self._match(matcher, batch, x, portion)
        seen, n_rows = lesson.seen, portion.n_rows
        loss, error = rules.body.appraise(rules, matcher, lesson, gaps, context)

        rules.experience *= (-n_rows / context.memory).exp()
        context.now += n_rows
        # The batch's weight in a running mean over the horizon, unbiased from the first step.
        elapsed = -(context.now.float() / -context.horizon).expm1()
        rate = (-math.expm1(-n_rows / context.horizon) / elapsed).clamp_max(1)
        mass = credit.assign_credit(rules, lesson, pad(loss, (0, 1)), rate)
        rules.condition.learn(rules, lesson)
        rules.body.learn(rules, lesson, context)
        rules.experience += mass

        births = none = x.new_zeros(())
        if context.settings.evolve and turnover and len(rules) > 1:
            niches = lesson.ranked.first(lesson.weight.shape[1] - 1)
            share = turnover * n_rows / context.horizon
            births = ga.breed(rules, niches, seen, pool, share, context, portion)
        missed = rules.condition.watch(rules, lesson, context) * (len(x) / n_rows)

        unmatched, sizes = lesson.ranked.match_set_size == 0, lesson.learners.match_set_size
        missed, *sums = portion.sum(missed, error.sum(), sizes.sum(), unmatched.sum())
        rules.specificity.lerp_(missed, rate)
        counts = none + n_rows, *sums, births, none
        return unmatched, torch.stack([count.float() for count in counts])

    def cover_rows(self, x: Tensor, pool: Tensor, most: int | None = None) -> int:
        """Replace the least useful rules by ones that cover the first few of the rows `x`.

        `most` overrides how many that may be. Returns how many were covered.
        """
        rules, context = self.rules, self.context
        most = int(_COVERED_SHARE * len(rules)) + 1 if most is None else most
        x = x[: min(len(rules) - 1, most)].nan_to_num(0.0)
        if len(x) == 0:
            return 0
        covering = rules.condition.cover(rules.basis.project(x), pool, len(rules), context)
        new: Rules[C, Any] = Rules.untried(*covering, rules.basis)
        new.mutation_rate.fill_(context.settings.mutation_rate)
        new.timestamp += context.now
        new.usefulness += rules.usefulness.mean()
        new.specificity += rules.specificity.mean()
        rules.condition.adopt(rules, new, x, context)
        rules.replace(ga.choose_victims(rules, len(x), context), new)
        return len(x)

    def cover_places(self, x: Tensor, pool: Tensor) -> int:
        """Fill every empty place by covering a random row of `x`. Returns how many there were."""
        empty = int((~self.rules.condition.living(self.rules)).sum())
        if empty:
            places = self.context.draws.permutation(max(empty, len(x)))[:empty]
            self.cover_rows(x[places % len(x)], pool, empty)
        return empty

    def settle(self, x: Tensor, weights: Tensor | None) -> None:
        """End a fit on a sample `x` of its rows."""
        rules = self.rules
        rules.body.settle(rules, x, weights, self.context)
        rules.specificity.copy_(rules.condition.tune(rules, x[:512], self.context))

    def living(self) -> Tensor:
        """The places that hold a rule."""
        return self.rules.condition.living(self.rules).nonzero()[:, 0]

    def drop_shed(self) -> None:
        """Remove the rules that were shed, so that the rest are numbered without gaps."""
        living = self.living()
        if len(living) < len(self.rules):
            self.rules = self.rules.take(living)

    def restore_places(self, capacity: int) -> None:
        """Give the GA back the empty places up to `capacity`."""
        count = len(self.rules)
        if capacity > count:
            places = torch.arange(capacity, device=self.context.draws.device)
            self.rules = self.rules.take(places.clamp_max(count - 1))
            self.rules.usefulness[count:] = 0
            self.rules.condition.vacate(slice(count, None))

    def _match(self, matcher: Matcher, batch: Batch, x: Tensor, portion: Portion) -> Lesson:
        """Each row teaches its best matching rules, by their rank, and the general rule in full."""
        body, general = self.rules.body, matcher.general(x)
        ranked = matcher.match_set(x, body.niche + 1, general)
        niches = ranked.first(ranked.rule.shape[1] - 1)
        learners = niches.with_general(*general)
        shares = credit.rank_weights(niches.rule.shape[1], body.rank_decay, x.device)
        weight = pad(shares * niches.matches, (0, 1), value=1.0)
        pairs, seen = Pairs(learners.rule, len(self.rules)), self.rules.basis.project(x)
        return Lesson(batch, x, ranked, learners, weight, pairs, seen, x[:0], portion)
