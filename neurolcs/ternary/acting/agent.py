"""The part of a model that learns from rewards: its rules, its experience and its plans."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from neurolcs.envs.encoding import Encoding
from neurolcs.storage import under, with_prefix
from neurolcs.ternary.acting.attention import attended_bits
from neurolcs.ternary.acting.change import settle
from neurolcs.ternary.acting.experience import Experience
from neurolcs.ternary.acting.explorer import Explorer
from neurolcs.ternary.acting.fields import Fields
from neurolcs.ternary.acting.plan import Knowledge, Plan
from neurolcs.ternary.layout import Floats, Words
from neurolcs.ternary.learner import Learner
from neurolcs.ternary.settings import Settings

#: Reviews come each time the steps since the last change have grown by this share, within limits
#: that keep their cost in proportion. More often learns in fewer steps, and takes more time.
_REVIEW_GROWTH = 0.2
_FEWEST_STEPS, _MOST_STEPS = 20, 500
_SAVED = ("era", "era_start", "next_review", "payoff_error")


class Agent:
    """Learns beside `moves`, the learner whose rules anticipate observations."""

    def __init__(self, moves: Learner, payoffs: Learner, encoding: Encoding) -> None:
        self.moves, self.payoffs, self.fields = moves, payoffs, Fields(encoding)
        self.era = 0  #: how many changes of the world have been noticed
        self.era_start = 0  #: the step at which the last was
        self.next_review = _FEWEST_STEPS
        self.payoff_error = 1.0  #: of the rules, between the last two reviews
        self.attended = self.fields.everything  #: as of the last review
        self.explorer: Explorer | None = None  #: only in the middle of a directed exploration
        words, none = np.empty((0, len(self.attended)), np.int64), np.empty(0, np.int64)
        self._parts = [Experience.of_steps(words, none, words, np.empty(0), none, 0)]
        self._plan: Plan | None = None
        self._is_one_period = False

    @classmethod
    def beside(cls, moves: Learner, encoding: Encoding, seed: int) -> Self:
        payoffs = Learner(payoff_settings(moves.settings), moves.n_bits, moves.n_actions, seed)
        return cls(moves, payoffs, encoding)

    @property
    def steps_to_review(self) -> int:
        return self.next_review - self.payoffs.steps

    @property
    def seen(self) -> Experience:
        if len(self._parts) > 1:
            self._parts = [Experience.joined(self._parts[::-1])]
        return self._parts[0]

    def follow(self, moves: Learner, encoding: Encoding) -> None:
        """Take on the settings and actions of `moves`, which is about to learn."""
        self.moves, self.fields, self.explorer, self._plan = moves, Fields(encoding), None, None
        self.payoffs.configure(payoff_settings(moves.settings))
        self.payoffs = self.payoffs.with_actions(moves.n_actions)

    def learn(
        self, before: Words, actions: Words, after: Words, rewards: Floats, ended: Words
    ) -> None:
        """A step of both learners for each row, with a review whenever one is due."""
        payoffs, done, self._plan = np.zeros_like(before), 0, None
        payoffs[:, 0] = pack_payoffs(rewards, ended)
        while done < len(actions):
            rows = slice(done, done := done + self.steps_to_review)
            self.moves.learn(before[rows], actions[rows], after[rows])
            self.payoffs.learn(before[rows], actions[rows], payoffs[rows])
            steps = before[rows], actions[rows], after[rows], rewards[rows], ended[rows]
            self._parts.append(Experience.of_steps(*steps, era=self.era))
            if self.steps_to_review == 0:
                self._review()

    @contextmanager
    def exploring(self, discount: float) -> Iterator[Explorer]:
        """An explorer, for steps up to the next review that are learnt inside the block."""
        explorer, self.explorer = self.explorer, None  # an error would leave it ahead of the rules
        if explorer is None or explorer.last_step != self.next_review:
            known = self._knowledge(self.attended, discount)
            explorer = Explorer.build(known, self.next_review, explorer)
        yield explorer
        self.explorer = explorer

    @contextmanager
    def one_period(self) -> Iterator[None]:
        """The steps that are learnt in the block are in no order of time, so hold no change."""
        review, self._is_one_period = self.next_review, True
        try:
            yield
        finally:
            self._is_one_period = False
        if self.next_review != review:
            self._settle()

    def plan(self, discount: float) -> Plan:
        if self._plan is None or self._plan.discount != discount:
            attended = attended_bits(self.seen, self.fields, self.payoff_error)
            self._plan = Plan(self._knowledge(attended, discount))
        return self._plan

    def forget_plan(self) -> None:
        """For when the rules that anticipate observations have been replaced."""
        self._plan = None

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        state = {name: getattr(self, name) for name in _SAVED}
        state["rules"], rules = self.payoffs.export()
        state["explorer"], graph = self.explorer.export() if self.explorer else (None, {})
        arrays = with_prefix("seen", vars(self.seen)) | {"attended": self.attended}
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return state, tensors | with_prefix("payoffs", rules) | with_prefix("explorer", graph)

    @classmethod
    def restore(
        cls, moves: Learner, encoding: Encoding, state: dict[str, Any], tensors: dict[str, Tensor]
    ) -> Self:
        agent = cls(moves, Learner.restore(state["rules"], under("payoffs", tensors)), encoding)
        vars(agent).update({name: state[name] for name in _SAVED})
        seen = Experience(**{name: t.numpy() for name, t in under("seen", tensors).items()})
        if ((seen.action < 0) | (seen.action >= moves.n_actions)).any():
            raise TypeError("seen.action is out of range")  # the kernels check no bounds
        agent._parts, agent.attended = [seen], tensors["attended"].numpy()
        if state["explorer"] is not None:
            agent.explorer = Explorer.restore(state["explorer"], under("explorer", tensors))
        return agent

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_plan": None}

    def _knowledge(self, attended: Words, discount: float) -> Knowledge:
        learners = self.moves, self.payoffs
        return Knowledge(self.seen, self.era, self.fields, attended, *learners, discount)

    def _review(self) -> None:
        """Choose the fields to attend to, and check whether the world has changed."""
        run, now = self.payoffs.run, self.payoffs.steps
        self.payoff_error = float(1 - run["fittest_right"] / run["tallied"])
        self.payoffs.clear_tallies()
        seen = self.seen.merged(self.moves.settings.memory_size)
        self.attended = attended_bits(seen, self.fields, self.payoff_error)
        self._parts = [seen]
        if not self._is_one_period:
            self._settle()
        gap = min(_REVIEW_GROWTH * (now - self.era_start), max(_MOST_STEPS, len(seen) / 4))
        self.next_review = now + int(max(gap, _FEWEST_STEPS, len(seen) / 50))

    def _settle(self) -> None:
        seen, has_changed = settle(self.seen, self.attended)
        self._parts, self._plan = [seen], None
        if has_changed:
            self.era, self.era_start = self.era + 1, self.payoffs.steps


def payoff_settings(settings: Settings) -> Settings:
    """Those of the rules that anticipate payoffs. A plan can only use verified rules."""
    fixed: dict[str, Any] = {"n_rules": "auto", "mutation": "fixed", "mutation_rate": "auto"}
    flags: dict[str, Any] = {"verify": True, "cover_action_sets": True, "of_rewards": True}
    return replace(settings, **fixed, **flags)


def pack_payoffs(rewards: Floats, ended: Words) -> Words:
    """(n,) words: the bits of a float32 reward, then a bit for the end of the episode."""
    return (rewards.astype(np.float32) + 0).view(np.uint32).astype(np.int64) << 1 | ended
