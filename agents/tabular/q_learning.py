"""Q-learning (Watkins 1989) and double Q-learning (van Hasselt 2010).

    for each step:
        Q(s, a) ← Q(s, a) + α·(r + γ·max Q(s′, ·) − Q(s, a))

The greatest of noisy values is too high. Double Q-learning keeps two tables: a coin picks the one
to update, which chooses a′, and the other says what a′ is worth.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...envs.collector import Transition
from ...envs.observations import MASK
from ...settings import setting
from ..base import Setup
from .base import Step, TabularAgent, TabularConfig


@dataclass(frozen=True, kw_only=True)
class QLearningConfig(TabularConfig):
    """Q-learning"""

    double: bool = setting(False, "two tables: one picks the next action, and the other values it")


class QLearning(TabularAgent):
    name = "q-learning"
    Config = QLearningConfig
    saved = ("pair", "counts")
    config: QLearningConfig

    def __init__(self, config: QLearningConfig, setup: Setup) -> None:
        super().__init__(config, setup)
        self.pair = np.stack([self.weights] * 2) if config.double else None
        self.counts = np.stack([self.visits] * 2) if config.double else None

    def observe(self, step: Transition) -> None:
        masks = step.next_obs.get(MASK, [None] * len(step.env))
        for one, mask in zip(self.each(step), masks, strict=True):
            (self.learn_double if self.config.double else self.learn)(one, mask)

    def learn(self, step: Step, mask: Any) -> None:
        following = 0 if step.terminated else self.q(step.next_state, mask).max()
        error = step.reward + self.config.gamma * following - self.q(step.state)[step.action]
        self.weights[step.state, step.action] += self.correction(step, error)

    def learn_double(self, step: Step, mask: Any) -> None:
        assert self.pair is not None and self.counts is not None
        coin = int(self.rng.random() >= 0.5)
        own, other = self.pair[coin], self.pair[1 - coin]
        self.counts[coin, step.state, step.action] += 1
        best = np.where(
            True if mask is None else mask, own[step.next_state].sum(0), -np.inf
        ).argmax()
        following = 0 if step.terminated else other[step.next_state, best].sum()
        error = step.reward + self.config.gamma * following - own[step.state, step.action].sum()
        correction = self.correction(step, error, self.counts[coin])
        own[step.state, step.action] += correction
        self.weights[step.state, step.action] += correction / 2  # it acts by the mean of the two
