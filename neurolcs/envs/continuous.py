"""Transitions from an environment with continuous observations."""

from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray

from neurolcs.resources import require_memory

_ACTIONS = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


def explore(env: Any, n_steps: int, seed: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """(observations, actions, next observations) of random actions. None spans a reset."""
    if not isinstance(env, gymnasium.Env):
        raise ValueError("env must be a Gymnasium environment, or three arrays of transitions")
    if not isinstance(env.observation_space, spaces.Box):
        raise ValueError(
            f"observations must be a Box, not {env.observation_space}: MCSL learns discrete ones"
        )
    if not isinstance(env.action_space, _ACTIONS):
        raise ValueError(f"actions must be a Box or discrete, not {env.action_space}")
    width, chooser = spaces.flatdim(env.observation_space), deepcopy(env.action_space)
    require_memory(64 * n_steps * width, "the transitions", "lower n_steps", torch.device("cpu"))
    chooser.seed(seed + 1)
    before, after = np.empty((2, n_steps, width))
    actions = np.empty((n_steps, int(np.prod(chooser.shape or 1))))
    observation, _ = env.reset(seed=seed)
    for step in range(n_steps):
        action = chooser.sample()
        before[step], actions[step] = np.ravel(observation), np.ravel(action)
        observation, _, terminated, truncated, _ = env.step(action)
        after[step] = np.ravel(observation)
        if terminated or truncated:
            observation, _ = env.reset()
    return before, actions, after
