"""Using what MCSL or YCSL has learnt: predictions, plans, tables and compaction."""

import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import NotFittedError

from neurolcs.envs.maze import Maze
from neurolcs.envs.walk import Walk
from neurolcs.estimators.base import Model
from neurolcs.estimators.checks import check_number
from neurolcs.estimators.world.checks import Spaces
from neurolcs.resources import resolve_device
from neurolcs.ternary.compaction import compact_rules
from neurolcs.ternary.layout import Words
from neurolcs.ternary.learner import Learner
from neurolcs.ternary.packing import spell, unpack
from neurolcs.ternary.planning import Predictor, shortest_path
from neurolcs.ternary.rulebase import Rulebase, anticipate, ranking
from neurolcs.ternary.tables import ambiguous_outcomes, rule_columns

if TYPE_CHECKING:
    import pandas as pd

    from neurolcs.ternary.acting.agent import Agent

_SCORING_STEPS = 10_000


class WorldModel(Model):
    """The part of MCSL and YCSL that reads a learner."""

    _learner: Learner
    _spaces: Spaces
    _agent: "Agent | None"  #: None until a reward is learnt

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_learner")

    @property
    def rules_(self) -> Rulebase:
        """A copy of the rules, as torch tensors on `device`. Printing it lists them."""
        return self._fitted().rulebase().to(resolve_device(self.device), copy=True)

    @property
    def n_rules_(self) -> int:
        """The population's size N, in which each copy of a rule counts."""
        return int(self._fitted().run["copies"])

    @property
    def n_steps_(self) -> int:
        """The real steps learnt from. Replayed ones don't count."""
        return self._fitted().steps

    def predict(
        self, observations: ArrayLike, actions: ArrayLike, *, return_matched: bool = False
    ) -> Any:
        """Anticipate the next observations, from the rules alone, on `device`.

        Parameters
        ----------
        observations : array or tensor of shape (n, bits), or n of the environment's own
        actions : array or tensor of shape (n,)
        return_matched : bool
            Also return whether any rule matched, (n,). Where none did, no change is predicted.

        Returns
        -------
        next_observations : in the form of `observations`; a tensor on `device` if that was one
        """
        predict, encoding = self._predictor(), self._spaces.encoding
        given = encoding.numbers(observations)
        words = self._spaces.packed(given)
        outcomes, matched = predict(words, self._spaces.action_numbers(actions, len(words)))
        bits = unpack(outcomes, encoding.n_bits)
        answer = encoding.decode(bits) if encoding.is_native(given) else bits
        if encoding.parts is not None and encoding.is_native(given):
            answer = encoding.parts.like(observations, answer)
        results = self._like(observations, answer), self._like(observations, matched)
        return results if return_matched else results[0]

    def score(
        self,
        env: Any,
        actions: ArrayLike | None = None,
        next_observations: ArrayLike | None = None,
    ) -> float:
        """The share of transitions that a rule matches and that are predicted exactly.

        `score(maze)` sweeps every cell and action. Another environment is reset and walked for
        10,000 steps. `score(observations, actions, next_observations)` takes logged transitions.
        """
        self._fitted()
        if actions is not None and next_observations is not None:
            return self._accuracy(*self._spaces.transitions(env, actions, next_observations))
        self._spaces.check_same(spaces := Spaces.of(env))
        if type(env) is Maze:
            return self._accuracy(*spaces.transitions(*env.transitions()))
        walk = Walk(seed=2**31)
        walk.enter(env)
        walk.advance(_SCORING_STEPS)
        before, taken, after, *_ = walk.collect()
        return self._accuracy(spaces.packed(before), taken, spaces.packed(after))

    def plan(
        self, start: ArrayLike, goal: ArrayLike, *, max_states: int = 100_000
    ) -> list[int] | None:
        """The fewest actions by which the rules lead from one observation to another.

        Returns None if the rules know no way, and [] if `start` is `goal`. The search stops at
        observations that were reached but never left, such as food, because the rules' guesses
        about what follows them can't be right. Past `max_states` it raises a ValueError.
        """
        learner = self._fitted()
        check_number("max_states", max_states, 1, integer=True)
        first, last = self._spaces.single(start, "start"), self._spaces.single(goal, "goal")
        dead_ends, predict = learner.dead_ends(), self._predictor()
        path = shortest_path(predict, learner.n_actions, first, last, dead_ends, max_states)
        return None if path is None else [action + self._spaces.first_action for action in path]

    def describe_rules(self) -> "pd.DataFrame":
        """A row for each rule, written as condition:action:anticipation, with its estimates."""
        return self._table(rule_columns(self._fitted()))

    def ambiguous_transitions(self) -> "pd.DataFrame":
        """A row for each outcome of every (observation, action) that has had more than one."""
        columns, encoding = ambiguous_outcomes(self._fitted()), self._spaces.encoding
        for name in ("observation", "next_observation"):
            if encoding.kind == "bits":
                columns[name] = spell(columns[name])
            else:
                values = encoding.decode(columns[name])
                columns[name] = [tuple(v.ravel().tolist()) if v.ndim else int(v) for v in values]
        return self._table(columns)

    def compact(self) -> Self:
        """Keep few rules, in place, that predict the same for every remembered transition."""
        learner = self._fitted()
        if learner.run["niches_seen"] > learner.n_niches:
            warnings.warn(
                f"only the latest {learner.n_niches:,} transitions are remembered, so predictions "
                "for earlier ones may change: raise memory_size",
                stacklevel=2,
            )
        observations, actions, _ = learner.remembered()
        answers, matched = self._predictor()(observations, actions)
        niches = (table[matched] for table in (observations, actions, answers))
        genes, rows = compact_rules(learner.rulebase(), *niches)
        if len(rows) <= learner.run["size"]:  # a few rules that outvote each other may need more
            learner.replace_rules(genes, rows)
            if self._agent is not None:
                self._agent.forget_plan()
        return self

    def _fitted(self) -> Learner:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} has learnt nothing: call fit first")
        return self._learner

    def _like(self, observations: Any, answer: Any) -> Any:
        """An array as a tensor on `device`, if the `observations` were one."""
        if isinstance(observations, torch.Tensor):
            return torch.from_numpy(answer).to(resolve_device(self.device))
        return answer

    def _table(self, columns: dict[str, Any]) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(columns | {"action": columns["action"] + self._spaces.first_action})

    def _predictor(self) -> Predictor:
        learner, device = self._fitted(), resolve_device(self.device)
        rules = learner.rulebase().to(device)
        keys = ranking(rules, learner.settings.accuracy_based, learner.settings.verify)

        def predict(observations: Words, actions: Words) -> tuple[Words, NDArray[np.bool_]]:
            asked = (torch.tensor(table, device=device) for table in (observations, actions))
            outcomes, matched = anticipate(rules, keys, *asked)
            return outcomes.cpu().numpy(), matched.cpu().numpy()

        return predict

    def _accuracy(self, observations: Words, actions: Words, outcomes: Words) -> float:
        predicted, matched = self._predictor()(observations, actions)
        return float(np.mean(matched & (predicted == outcomes).all(1)))
