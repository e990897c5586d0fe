"""Acting on what MCSL or YCSL has learnt about rewards."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from neurolcs.estimators.world.checks import checked_discount
from neurolcs.estimators.world.model import WorldModel
from neurolcs.ternary.layout import Floats

if TYPE_CHECKING:
    import pandas as pd

    from neurolcs.ternary.acting.agent import Agent
    from neurolcs.ternary.acting.plan import Plan

_VALUE, _REWARD, _END = range(3)  # axis 1 of a plan's answers
_ANSWERS_AT_ONCE = 2**20  # (observation, action) pairs, which bounds the working memory


class ActingWorldModel(WorldModel):
    """The part of MCSL and YCSL that reads an agent. It runs on the CPU.

    The first call after learning works out the values of all known states, and later ones look
    them up.
    """

    discount: float

    def act(self, observations: Any) -> Any:
        """The action with the best expected return, weighing chance outcomes by their odds.

        Parameters
        ----------
        observations : one of the environment's observations, several, or (n, bits)

        Returns
        -------
        actions : an int for one observation, and otherwise (n,); a tensor if that was given
        """
        plan, (words, is_one) = self._plan(), self._spaces.one_or_several(observations)
        actions = np.empty(len(words), np.int64)
        for start in range(0, len(words), n_rows := _ANSWERS_AT_ONCE // self._learner.n_actions):
            rows = slice(start, start + n_rows)
            actions[rows] = plan.answers(words[rows])[:, _VALUE].argmax(1)
        actions += self._spaces.first_action
        return int(actions[0]) if is_one else self._like(observations, actions)

    def action_values(self, observations: Any) -> Any:
        """Each action's expected discounted return: (n, actions), or (actions,) for one.

        It is minus infinity for an action that was never tried, if no rule has evidence about it.
        """
        plan, (words, is_one) = self._plan(), self._spaces.one_or_several(observations)
        values: Floats = plan.answers(words)[:, _VALUE].copy()
        return self._like(observations, values[0] if is_one else values)

    def predict_reward(self, observations: Any, actions: ArrayLike) -> tuple[Any, Any]:
        """The expected rewards (n,), and the chances (n,) that the episode ends there.

        Both are NaN where an action was never tried and no rule with evidence applies.
        """
        plan, words = self._plan(), self._spaces.packed(observations)
        taken = self._spaces.action_numbers(actions, len(words))
        if (unknown := taken >= self._learner.n_actions).any():
            raise ValueError(f"no logged transition had action {taken[unknown][0]}")
        answers = plan.answers(words)[np.arange(len(words)), :, taken]
        rewards, ends = answers[:, _REWARD], answers[:, _END]
        return self._like(observations, rewards), self._like(observations, ends)

    @property
    def ignored_fields_(self) -> list[int]:
        """The fields of an observation that `act` has found to make no difference."""
        return self._plan().ignored_fields

    def describe_reward_rules(self) -> "pd.DataFrame":
        """A row for each rule that anticipates a reward and whether the episode ends."""
        from neurolcs.ternary.acting.tables import payoff_columns

        return self._table(payoff_columns(self._fitted_agent().payoffs))

    def describe_chance_rules(self) -> "pd.DataFrame":
        """A row for each outcome of each pool, a rule that anticipates several with their odds."""
        from neurolcs.ternary.acting.tables import pool_columns

        return self._table(pool_columns(self._plan().pools, self._learner.n_bits))

    def _fitted_agent(self) -> "Agent":
        self._fitted()
        if self._agent is None or self._agent.payoffs.steps == 0:
            raise ValueError(
                f"this {type(self).__name__} has learnt without rewards, so it can't act: call "
                "explore(env) with learn_rewards=True and an exploration other than 'paper', or "
                "pass rewards to partial_fit"
            )
        return self._agent

    def _plan(self) -> "Plan":
        return self._fitted_agent().plan(checked_discount(self.discount))
