"""The transitions that came with rewards, counted."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from neurolcs.ternary.acting.kernels.hashing import number_rows, sums
from neurolcs.ternary.layout import Floats, Words

FEW_REWARDS = 16  # up to so many values are compared one by one


@dataclass(frozen=True)
class Experience:
    """n transitions, the one that was seen last first."""

    before: Words  #: (n, W)
    action: Words  #: (n,), as are those below but `after`
    after: Words  #: (n, W), and 0 where the episode ended
    ended: Words
    reward: Floats
    count: Floats
    era: Words  #: how many changes of the world had been noticed by then
    is_recent: Words  #: 1 until it has been found to agree with the earlier ones

    @classmethod
    def of_steps(
        cls, before: Words, action: Words, after: Words, reward: Floats, ended: Words, era: int
    ) -> Self:
        """A row for each step, given in the order in which they were taken."""
        ones = np.ones(len(action), np.int64)
        after, count = np.where(ended[:, None], 0, after), np.ones(len(action))
        steps = cls(before, action, after, ended, reward + 0.0, count, era * ones, ones)  # no -0
        return steps[np.arange(len(action))[::-1]]

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def __len__(self) -> int:
        return len(self.action)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def merged(self, max_rows: int) -> Self:
        """One row for each distinct transition, and at most `max_rows`.

        Rewards that never repeat would soon fill those, so they are averaged before any row is
        forgotten: the higher rewards of a transition into one row, and the lower into another.
        """
        keys = self.before, self.action, self.after, self.ended, self.era, self.is_recent
        numbers, firsts = number_rows(*keys, self.reward.view(np.int64))
        if len(firsts) <= max_rows:
            return replace(self[firsts], count=sums(numbers, self.count))
        numbers, firsts = number_rows(*keys, self.reward_sides(number_rows(*keys)[0]))
        counts, rewards = sums(numbers, self.count), self.mean_rewards(numbers)
        return replace(self[firsts], count=counts, reward=rewards)[:max_rows]

    def mean_rewards(self, groups: Words) -> Floats:
        """The mean reward of each of the `groups` (n,), which are numbered from 0 without gaps."""
        return sums(groups, self.count * self.reward) / sums(groups, self.count)

    def reward_sides(self, groups: Words) -> Words:
        """(n,) 1 where a reward is above its group's mean, and otherwise 0."""
        return (self.reward > self.mean_rewards(groups)[groups]).astype(np.int64)

    def reward_classes(self, groups: Words) -> Words:
        """(n,) a number for each class of reward within a group, by which to compare rewards.

        A few values that repeat are classes of their own. Others are classed by their quartile and
        their side of the mean, which suits every distribution, however wild its tails.
        """
        values, firsts = number_rows(groups, self.reward.view(np.int64))
        owners, totals = groups[firsts], sums(groups, self.count)
        n_values = np.bincount(owners)
        are_few = (n_values == 1) | (n_values <= np.minimum(FEW_REWARDS, totals / 2))
        if are_few.all():
            return values
        weights, order = sums(values, self.count), np.lexsort((self.reward[firsts], owners))
        ranks = np.empty(len(firsts))
        ranks[order] = np.cumsum(weights[order]) - weights[order] / 2
        ranks -= (np.cumsum(totals) - totals)[owners]
        quartiles = (4 * ranks / totals[owners]).astype(np.int64)[values]
        return np.where(are_few[groups], values, 2 * quartiles + self.reward_sides(groups))

    def changes(self, attended: Words) -> Words:
        """(n, W) the `attended` bits that flipped, and none where the episode ended."""
        return np.where(self.ended[:, None], 0, (self.before ^ self.after) & attended)

    def niches(self, attended: Words) -> Words:
        """(n,) a number for each (state, action, era). A state is the `attended` bits (W,)."""
        return number_rows(self.before & attended, self.action, self.era)[0]

    def outcomes(self, attended: Words, reward_classes: Words) -> Words:
        """(n,) a number for each next state, end and class of reward."""
        return number_rows(self.after & attended, self.ended, reward_classes)[0]

    def latest(self, attended: Words) -> Self:
        """The rows of the latest era in which their (state, action) was tried."""
        if not self.era.any():
            return self
        pairs, firsts = number_rows(self.before & attended, self.action)
        eras = np.zeros(len(firsts), np.int64)
        np.maximum.at(eras, pairs, self.era)
        return self[self.era == eras[pairs]]
