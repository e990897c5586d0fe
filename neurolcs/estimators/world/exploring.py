"""The three ways in which MCSL and YCSL take steps in an environment."""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from neurolcs.envs.maze import Maze
from neurolcs.envs.walk import Walk
from neurolcs.estimators.world.checks import Spaces
from neurolcs.ternary.layout import Words
from neurolcs.ternary.learner import Learner
from neurolcs.ternary.packing import pack

if TYPE_CHECKING:
    from neurolcs.ternary.acting.agent import Agent

#: Takes so many steps, and learns from them.
Stepper = Callable[[int], None]

_PACKED_OBSERVATIONS = 4096  # that directed exploration keeps, as packing one is slow


def walking(walk: Walk, spaces: Spaces, learner: "Learner | Agent") -> Stepper:
    def step(n_steps: int) -> None:
        walk.advance(n_steps)
        _learn_steps(walk, spaces, learner)

    return step


def directed(walk: Walk, spaces: Spaces, agent: "Agent", discount: float) -> Stepper:
    pack_one = _remembering_packer(spaces)

    def step(n_steps: int) -> None:
        def choose(observation: Any, draw: float) -> int:
            while (action := explorer.choose(pack_one(observation), draw)) < 0:
                if walk.uncollected:  # or else the rules would depend on where a chunk ended
                    _learn_steps(walk, spaces, agent)
                explorer.consult(agent.moves, agent.payoffs)
            return action

        def watch(observation: Any, reward: float, ended: bool, is_over: bool) -> None:
            explorer.observe(pack_one(observation), reward, ended, is_over)

        stop = agent.moves.steps + n_steps
        while agent.moves.steps < stop:
            with agent.exploring(discount) as explorer:
                walk.advance(min(stop - agent.moves.steps, agent.steps_to_review), choose, watch)
                _learn_steps(walk, spaces, agent)

    return step


def as_in_the_paper(walk: Walk, spaces: Spaces, learner: Learner, env: Any) -> Stepper:
    def choose(observation: Any, draw: float) -> int:
        return learner.propose(spaces.packed([observation])[0], draw)

    def follow_match_sets(n_steps: int) -> None:
        for _ in range(n_steps):
            walk.advance(1, choose)
            _learn_steps(walk, spaces, learner)

    def place(n_steps: int) -> None:
        places = env.starts[(walk.rng.random(n_steps) * len(env.starts)).astype(np.int64)]
        learner.learn_placed(pack(env.layout.percepts), env.layout.successors, places)

    return place if type(env) is Maze else follow_match_sets


def _learn_steps(walk: Walk, spaces: Spaces, learner: "Learner | Agent") -> None:
    steps = walk.collect()
    before, after = spaces.packed(steps.before), spaces.packed(steps.after)
    if isinstance(learner, Learner):
        learner.learn(before, steps.actions, after)
    else:
        learner.learn(before, steps.actions, after, steps.rewards, steps.ended)


def _remembering_packer(spaces: Spaces) -> Callable[[Any], Words]:
    """A quick `spaces.single`, for observations that come again and again."""

    @lru_cache(_PACKED_OBSERVATIONS)
    def pack_bytes(content: bytes, kind: np.dtype[Any], shape: tuple[int, ...]) -> Words:
        return spaces.single(np.frombuffer(content, kind).reshape(shape), "an observation")

    def pack_one(observation: Any) -> Words:
        array = np.asarray(observation)
        return pack_bytes(array.tobytes(), array.dtype, array.shape)

    return pack_one
