"""Training MCSL or YCSL: exploring, logged transitions, logs, and the state that is saved."""

import math
import time
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from neurolcs.envs.maze import Maze
from neurolcs.envs.walk import Walk
from neurolcs.estimators.base import Callback, Progress
from neurolcs.estimators.checks import check_choice, check_number
from neurolcs.estimators.world import exploring
from neurolcs.estimators.world.acting import ActingWorldModel
from neurolcs.estimators.world.checks import Spaces, checked_payoffs, checked_settings
from neurolcs.resources import resolve_device
from neurolcs.storage import under, with_prefix
from neurolcs.ternary.layout import Words
from neurolcs.ternary.learner import Learner
from neurolcs.ternary.settings import FIGURES, Settings
from neurolcs.ternary.tables import population_metrics

if TYPE_CHECKING:
    from neurolcs.ternary.acting.agent import Agent

_LOGS_PER_FIT = 50
_LOG_EVERY_LOGGED = 1000  # steps, in partial_fit
_ONLINE_STEPS = 500  # before a log, over which the online measures are averaged
_LOGGED_NICHES = 4096  # the most that a logged accuracy is measured on
_CHUNK_SECONDS = 0.1
_CHUNK_BITS = 2**22


@dataclass(frozen=True)
class _Job:
    """A stretch of exploration, in steps since the model's first."""

    start: int
    stop: int
    log_every: int
    exploration: str | None = None
    maze: int | None = None  #: its digest, if the environment is a Maze
    discount: float | None = None  #: None if it learns no rewards

    def export(self) -> dict[str, Any]:
        return {
            "start": self.start,
            "stop": self.stop,
            "log_every": self.log_every,
            "exploration": self.exploration,
            "maze": self.maze,
            "discount": self.discount,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        names = "start", "stop", "log_every", "exploration", "maze", "discount"
        return cls(*(state[name] for name in names))


class TrainableWorldModel(ActingWorldModel):
    """The part of MCSL and YCSL that steps a learner."""

    _system: ClassVar[str]
    learn_rewards: bool
    exploration: str
    log_every: int | str
    _walk: Walk
    _job: _Job | None

    def fit(self, env: Any, n_steps: int = 50_000, *, callback: Callback | None = None) -> Self:
        """Forget everything, then explore a Gymnasium environment and learn from it.

        Parameters
        ----------
        env : gymnasium.Env
            With Discrete actions. Observations are Discrete, MultiDiscrete, MultiBinary, or a
            Tuple or Dict of those.
        n_steps : int
        callback : callable, optional
            Gets a `Progress` several times a second, at moments when `save` captures the fit.
        """
        return self._explore(env, n_steps, callback, afresh=True)

    def explore(self, env: Any, n_steps: int = 50_000, *, callback: Callback | None = None) -> Self:
        """As `fit`, but keep what has been learnt. The environment may have changed."""
        return self._explore(env, n_steps, callback, afresh=not self.__sklearn_is_fitted__())

    def resume(self, env: Any, *, callback: Callback | None = None) -> Self:
        """Finish an interrupted `fit` or `explore`, with bit for bit the same result."""
        learner = self._fitted()
        if self._job is None:
            raise ValueError("there is no exploration to resume: call fit or explore")
        self._spaces.check_same(Spaces.of(env))
        if self._job.maze != _maze_digest(env):
            raise ValueError("can't resume in another maze")
        now = self.check_parameters(), self.exploration
        has_rewards = self._job.discount is not None
        if now != (learner.settings, self._job.exploration) or (
            has_rewards and self._job.discount != self._job_discount()
        ):
            raise ValueError("can't resume with other settings")
        self._start_log(resume_at=learner.steps)
        self._walk.enter(env, resuming=True, with_rewards=has_rewards)
        return self._run(self._job, self._stepper(self._job, env), env, callback)

    def partial_fit(
        self,
        observations: ArrayLike,
        actions: ArrayLike,
        next_observations: ArrayLike,
        *,
        rewards: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        env: Any = None,
    ) -> Self:
        """Learn from logged transitions, a step for each, in order.

        Parameters
        ----------
        observations, next_observations : arrays or tensors of shape (n, bits)
            Or n of an environment's own observations, once the model knows its spaces.
        actions : array or tensor of shape (n,)
        rewards : array or tensor of shape (n,), optional
            With them, the model can `act`.
        terminated : array or tensor of shape (n,), optional
            True where the episode ended, but not where it was only cut short.
        env : gymnasium.Env, optional
            Where they were logged. It gives the spaces and, if a Maze, the logged map accuracy.
        """
        afresh = not self.__sklearn_is_fitted__()
        if env is not None:
            spaces = Spaces.of(env)
        else:
            spaces = Spaces.of_bits(observations) if afresh else self._spaces
        columns: tuple[Any, ...] = spaces.transitions(observations, actions, next_observations)
        taken = columns[1]
        if rewards is not None or terminated is not None:
            if not self.learn_rewards:
                raise ValueError("rewards were given, but learn_rewards is False")
            columns += checked_payoffs(rewards, terminated, len(taken))
        self._prepare(spaces, spaces.n_actions or int(taken.max()) + 1, afresh)
        start = self._learner.steps
        learner = self._learner if rewards is None else self._own_agent()

        def step(n_steps: int) -> None:
            rows = slice(done := self._learner.steps - start, done + n_steps)
            learner.learn(*(column[rows] for column in columns))

        self._job = None
        log_every = _LOG_EVERY_LOGGED if self.log_every == "auto" else int(self.log_every)
        is_one_period = rewards is not None and not _is_trajectory(*columns[::2])
        with self._own_agent().one_period() if is_one_period else nullcontext():
            return self._run(_Job(start, start + len(taken), log_every), step, env, None)

    @classmethod
    def _published(cls, figure: str, parameters: dict[str, Any]) -> Self:
        figure = str(figure) if isinstance(figure, int) else figure
        check_choice(f"{cls._system}'s figure", figure, FIGURES[cls._system])
        return cls(**FIGURES[cls._system][figure] | parameters)

    def check_parameters(self) -> Settings:
        """Raise the ValueError that `fit` would for a bad parameter, or return the learner's."""
        resolve_device(self.device)
        return checked_settings(self.settings(), accuracy_based=self._system == "YCSL")

    def _prepare(self, spaces: Spaces, n_actions: int, afresh: bool) -> None:
        """Make or update the learner. A refusal leaves the model as it was."""
        settings = self.check_parameters()
        if afresh:
            seed = self._draw_seed()
            learner = Learner(settings, spaces.encoding.n_bits, n_actions, seed)
            if settings.n_rules != "auto":
                learner.populate()
            self._start_log()
            self._learner, self._walk, self._agent = learner, Walk(seed), None
        else:
            self._spaces.check_same(spaces)
            if (spaces.n_actions or self._learner.n_actions) < self._learner.n_actions:
                raise ValueError("this environment has fewer actions than the model has learnt")
            self._learner.configure(settings)
            self._continue_log()
            self._learner = self._learner.with_actions(n_actions)
        self._spaces = spaces
        if self._agent is not None:
            self._agent.follow(self._learner, spaces.encoding)

    def _own_agent(self) -> "Agent":
        """The agent, which is made when it is first needed."""
        if self._agent is None:
            from neurolcs.ternary.acting.agent import Agent

            self._agent = Agent.beside(self._learner, self._spaces.encoding, self._walk.seed + 1)
        return self._agent

    def _job_discount(self) -> float | None:
        return float(self.discount) if self.learn_rewards and self.exploration != "paper" else None

    def _explore(self, env: Any, n_steps: int, callback: Callback | None, afresh: bool) -> Self:
        spaces = Spaces.of(env)
        check_number("n_steps", n_steps, 1, integer=True)
        self._prepare(spaces, spaces.n_actions or 1, afresh)
        start, n_steps = self._learner.steps, int(n_steps)
        log_every = -(-n_steps // _LOGS_PER_FIT) if self.log_every == "auto" else self.log_every
        how = self.exploration, _maze_digest(env), self._job_discount()
        self._job = _Job(start, start + n_steps, int(log_every), *how)
        self._walk.enter(env, with_rewards=self._job.discount is not None)
        return self._run(self._job, self._stepper(self._job, env), env, callback)

    def _stepper(self, job: _Job, env: Any) -> exploring.Stepper:
        walk, spaces = self._walk, self._spaces
        if job.exploration == "paper":
            return exploring.as_in_the_paper(walk, spaces, self._learner, env)
        if job.discount is None:
            return exploring.walking(walk, spaces, self._learner)
        if job.exploration == "walk":
            return exploring.walking(walk, spaces, self._own_agent())
        return exploring.directed(walk, spaces, self._own_agent(), job.discount)

    def _run(self, job: _Job, step: exploring.Stepper, env: Any, callback: Callback | None) -> Self:
        """Step to the job's end, in chunks whose sizes have no effect on what is learnt."""
        learner, chunk = self._learner, 256
        metrics: dict[str, float] = {}
        listening = self._tracker is not None or callback is not None
        whole_map = (
            self._spaces.transitions(*env.transitions())
            if listening and type(env) is Maze
            else None
        )
        last_log = job.stop if job is self._job else math.inf
        while learner.steps < job.stop:
            next_log = (learner.steps // job.log_every + 1) * job.log_every
            n_steps = min(chunk, min(next_log, job.stop) - learner.steps)
            learner.run["tally_from"] = min(next_log, last_log) - _ONLINE_STEPS
            started = time.perf_counter()
            step(n_steps)
            pace = _CHUNK_SECONDS * n_steps / max(time.perf_counter() - started, 1e-9)
            chunk = max(1, min(int(pace), 4 * chunk, _CHUNK_BITS // learner.n_bits))
            if learner.steps in (next_log, last_log):
                metrics = self._log(whole_map, job) if listening else {}
                learner.clear_tallies()
                self._walk.clear_tallies()
            if callback is not None:
                done = (learner.steps - job.start) / (job.stop - job.start)
                callback(Progress(learner.steps, done, metrics))
        if self._agent is not None:
            self._agent.explorer = None
        if self._tracker is not None:
            self._tracker.flush()
        return self

    def _log(self, whole_map: tuple[Words, Words, Words] | None, job: _Job) -> dict[str, float]:
        """Log every metric, and return those for a progress bar."""
        name, niches = "map_accuracy", whole_map
        if niches is None:
            name, niches = "seen_accuracy", self._learner.remembered()
        stride = (len(niches[1]) // _LOGGED_NICHES) | 1  # odd, to meet each of a maze's actions
        metrics = {name: self._accuracy(*(table[::stride] for table in niches))}
        metrics |= population_metrics(self._learner)
        if job.discount is not None:
            metrics |= self._walk.metrics()
        if self._tracker is not None:
            self._tracker.scalars(self._learner.steps, metrics)
        shown = name, "episode_return" if job.exploration == "directed" else "specificity"
        return {key: metrics[key] for key in shown if key in metrics}

    def _export(self) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        learner, tensors = self._learner.export()
        agent, agent_tensors = (None, {}) if self._agent is None else self._agent.export()
        state = {
            "learner": learner,
            "agent": agent,
            "spaces": self._spaces.export(),
            "walk": self._walk.export(),
            "job": None if self._job is None else self._job.export(),
        }
        return state, tensors | with_prefix("agent", agent_tensors)

    def _restore(self, state: dict[str, Any], tensors: dict[str, torch.Tensor]) -> None:
        self._learner = Learner.restore(state["learner"], tensors)
        self._spaces = Spaces.restore(state["spaces"])
        self._walk = Walk.restore(state["walk"])
        self._job = None if state["job"] is None else _Job.restore(state["job"])
        self._agent = None
        if state["agent"] is not None:
            from neurolcs.ternary.acting.agent import Agent

            saved = state["agent"], under("agent", tensors)
            self._agent = Agent.restore(self._learner, self._spaces.encoding, *saved)


def _is_trajectory(before: Words, after: Words, ended: Words) -> bool:
    """Whether rows are in the order of time, as those of a sorted log or of a table are not.

    They are if, where a row moves to another observation, the next row mostly starts there.
    """
    moves = np.flatnonzero((ended[:-1] == 0) & (before != after).any(1)[:-1])
    return bool((after[moves] == before[moves + 1]).all(1).sum() > len(moves) / 2)


def _maze_digest(env: Any) -> int | None:
    return env.digest if type(env) is Maze else None
