"""Tiny envs that each isolate one ability, and whose true values are known.

An agent that learns the wrong values on one of them has a bug in the part that it isolates.
"""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np


class Probe(gym.Env):
    """Shows one number, and takes one of two actions.

    An episode starts at one of `starts`. `rule(state, action)` gives the reward and the next
    state, or None for the end.
    """

    def __init__(
        self, rule: Callable[[int, int], tuple[float, int | None]], starts: tuple[int, ...] = (0,)
    ) -> None:
        self.observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
        self.action_space = gym.spaces.Discrete(2)
        self.rule, self.starts = rule, starts
        self.state = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.state = self.starts[self.np_random.integers(len(self.starts))]
        return np.array([self.state], np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward, successor = self.rule(self.state, action)
        if successor is not None:
            self.state = successor
        return np.array([self.state], np.float32), float(reward), successor is None, False, {}


def constant_reward() -> gym.Env:
    """One step, worth 1."""
    return Probe(lambda state, action: (1, None))


def reward_by_observation() -> gym.Env:
    """One step, worth -1 in state 0 and 1 in state 1."""
    return Probe(lambda state, action: (2 * state - 1, None), starts=(0, 1))


def delayed_reward() -> gym.Env:
    """State 0 leads to state 1, which pays 1 and ends: they are worth γ and 1."""
    return Probe(lambda state, action: (1, None) if state else (0, 1))


def reward_by_action() -> gym.Env:
    """A two-armed bandit: action 0 pays -1 and action 1 pays 1."""
    return Probe(lambda state, action: (2 * action - 1, None))


def reward_by_both() -> gym.Env:
    """The action that equals the state pays 1, and the other -1."""
    return Probe(lambda state, action: (1 if action == state else -1, None), starts=(0, 1))


def endless_reward() -> gym.Env:
    """Pays 1 for ever, but a time limit cuts it every 5 steps: it is worth 1 / (1 - γ)."""
    return gym.wrappers.TimeLimit(Probe(lambda state, action: (1, 0)), 5)
