"""What the learner asks of a body. A new kind is one file that subclasses `Body`.

A kind that predicts a target subclasses `VotingBody`, and need only give each rule's outputs.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from neurolcs.neural.conditions.base import Matcher
from neurolcs.neural.engine.niches import TINY, Batch, Lesson, Niches
from neurolcs.neural.engine.population import AnyRules, RuleTensors
from neurolcs.neural.engine.settings import Context, Settings
from neurolcs.neural.inputs.basis import Basis

_ROWS_A_RULE, _MOST_RULES = 40, 128  # more rules fit finer detail, and then noise
_WORST_ERROR = 100.0  # of one row, so that a wild target does not decide a rule's fitness
_VOTE_SHARPNESS = 6.0  # higher lets the nearest rule decide alone


class Review(NamedTuple):
    """What the held-out rows say after a round."""

    error: Tensor  #: per row
    figure: float  #: the fit stops when this no longer falls
    patience: int = 1  #: a factor on the rounds to wait for that
    counts: bool = True  #: False while steps are too long for the figure to show a stall


@dataclass
class Body(RuleTensors, ABC):
    """The bodies of N rules. A method's `rules` are the rules that they belong to.

    `appraise`, `learn`, `vary`, `upkeep` and `prune` run inside a training step, so
    they work in place, with fixed shapes.
    """

    niche: ClassVar[int] = 4  #: how many of a row's best matching rules learn from it, and vote
    #: the ranks over which a rule's share of a row falls by a factor of e: more is smoother, and
    #: fewer more specialised
    rank_decay: ClassVar[float] = 1.0
    general_cost: ClassVar[float] = 1.0  #: where the general rule ranks; others match below 1
    steps: ClassVar[int] = 4  #: in a round at least: more learn more from it, and cost time
    stream_passes: ClassVar[int] = 1  #: over the rows of one call of `partial_fit`

    @classmethod
    @abstractmethod
    def start(cls, rules: AnyRules, batch: Batch, context: Context) -> Self:
        """Bodies for `rules`, whose conditions have just covered the sample `batch`."""

    @abstractmethod
    def test(self, rules: AnyRules, batch: Batch, settings: Settings) -> Tensor:
        """(B,): each row's squared error. Nothing changes."""

    @abstractmethod
    def appraise(
        self, rules: AnyRules, matcher: Matcher, lesson: Lesson, gaps: bool, context: Context
    ) -> tuple[Tensor, Tensor]:
        """Set the errors in `lesson`. Returns (B, K): what each row would lose without each of
        its specialised rules; and (B,): its error."""

    @abstractmethod
    def learn(self, rules: AnyRules, lesson: Lesson, context: Context) -> None: ...

    @abstractmethod
    def vary(self, rules: AnyRules, population: AnyRules, context: Context) -> None:
        """Mutate offspring, bred from `population`, at their own rates."""

    @abstractmethod
    def n_outputs(self, rules: AnyRules) -> int: ...

    @classmethod
    def find_basis(cls, x: Tensor, context: Context) -> Basis:
        """What the rules of a fit share, given a sample `x` of its rows."""
        return Basis.none(x)

    @classmethod
    def grows(cls, settings: Settings) -> bool:
        """Whether a fit starts with a few rules, and breeds the rest."""
        return False

    @classmethod
    def count_rules(
        cls, n_rows: int, n_inputs: int, settings: Settings, device: torch.device
    ) -> int:
        """The size of a population whose `n_rules` is "auto", or the most that it grows to."""
        return max(min(n_rows // _ROWS_A_RULE, _MOST_RULES), min(n_rows, 4))

    @classmethod
    def n_features(cls, n_inputs: int, settings: Settings) -> int:
        """The width of the body's widest layer, from which its memory is estimated."""
        return 1 + n_inputs + settings.n_nodes

    def describe(self) -> dict[str, Tensor]:
        """More columns for `describe_rules()` and the logs, each (N,)."""
        return {}

    def review(self, rules: AnyRules, held_out: Batch, context: Context) -> Review:
        """Judge a round. A body may also adjust what all its rules share, such as a step size."""
        error = self.test(rules, held_out, context.settings).mean()
        return Review(error, float(error / rules.condition.variance(rules)))

    def upkeep(self, rules: AnyRules, capacity: int, context: Context) -> Tensor | None:
        """(N,): the error per row that each rule must save to keep its place, if there is any."""
        return None

    def prune(self, rules: AnyRules, n_rows: int, context: Context) -> None:
        """After the GA has run on `n_rows` rows, drop what does not pay its upkeep."""

    def forget(self) -> None:
        """These bodies are copies for covering rules: drop what held only for their own rows."""

    def settle(self, rules: AnyRules, x: Tensor, weights: Tensor | None, context: Context) -> None:
        """End a fit, given a sample `x` of its rows."""

    def meet_call(self, rules: AnyRules, batch: Batch, context: Context) -> None:
        """See a sample of a stream's later call, before any of it is learnt."""

    def meet_batch(self, rules: AnyRules, batch: Batch, context: Context) -> None:
        """See a stream's next batch, before it is learnt."""


@dataclass
class VotingBody(Body):
    """A body that predicts a target. The rules that match a row vote on it."""

    @abstractmethod
    def forward(self, rules: AnyRules, niches: Niches, x: Tensor) -> Tensor:
        """(B, K, O): the outputs of each row's rules in `niches`."""

    def answer(
        self, rules: AnyRules, matcher: Matcher, x: Tensor, settings: Settings
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Who answers for each row: rules, (B, K), their shares, and their outputs, (B, K, O)."""
        niches = matcher.rank(x, self.niche)
        return niches.rule, votes(rules, niches, settings), self.forward(rules, niches, x)

    def test(self, rules: AnyRules, batch: Batch, settings: Settings) -> Tensor:
        matcher = rules.condition.matcher(rules, settings, batch.x.dtype)
        _, shares, outputs = self.answer(rules, matcher, batch.x, settings)
        return ((shares[..., None] * outputs).sum(1) - batch.targets).square().sum(1)

    def appraise(
        self, rules: AnyRules, matcher: Matcher, lesson: Lesson, gaps: bool, context: Context
    ) -> tuple[Tensor, Tensor]:
        """A rule is worth the error of the rows that it votes on."""
        misses = self.forward(rules, lesson.learners, lesson.x) - lesson.batch.targets[:, None]
        lesson.learners.error = misses.square().sum(2).clamp(TINY, _WORST_ERROR)
        count = lesson.weight.shape[1] - 1
        shares = votes(rules, lesson.ranked.first(max(1, count)), context.settings)
        joint = (misses[:, : shares.shape[1]] * shares[..., None]).sum(1)
        error = joint.square().sum(1, keepdim=True).clamp(TINY, _WORST_ERROR)
        lesson.ranked.error[:, :1] = error  # which decides where the GA runs
        return (shares * error)[:, :count], error[:, 0]


def votes(rules: AnyRules, niches: Niches, settings: Settings) -> Tensor:
    """(B, K) shares: a power of the match output, times fitness, among the rules that match."""
    error = rules.error[niches.rule].to(niches.cost.dtype) + 0.1 * rules.error.mean() + TINY
    score = -_VOTE_SHARPNESS * niches.cost - settings.fitness_exponent * error.log()
    nearest = torch.arange(score.shape[1], device=score.device) == 0
    return torch.where(niches.matches | nearest, score, -torch.inf).softmax(1)
