"""PQN (Gallici et al. 2025): Q(λ) on parallel envs. LayerNorm keeps it stable, so it needs neither
replay nor a target network.

    repeat:
        play ε-greedily for a rollout
        Gₜ = rₜ + γ·((1 − λ)·max Q(sₜ₊₁, ·) + λ·Gₜ₊₁)
        for a few epochs, on shuffled minibatches, descend (Gₜ − Q(sₜ, aₜ))²
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from torch import Tensor

from ..envs.collector import Transition
from ..envs.observations import MASK, Obs
from ..runtime.learner import Learner
from ..settings import setting
from .base import Setup
from .on_policy import OnPolicy, OnPolicyConfig
from .parts.exploration import ExplorationConfig, Explorer
from .parts.losses import regression_loss


@dataclass(frozen=True, kw_only=True)
class PQNConfig(OnPolicyConfig, ExplorationConfig):
    """PQN"""

    q_lambda: float = setting(0.65, "λ: 0 is one-step Q-learning", low=0, high=1)
    n_epochs: int = setting(4, "passes over each rollout", low=1)
    batch_size: int = setting(64, "steps in an update", low=1, high=2**20)
    dueling: bool = setting(True, "split Q into a state's value and each action's advantage")


class Steps(NamedTuple):
    obs: Any
    action: Any
    target: Any


class PQN(OnPolicy):
    name = "pqn"
    Config = PQNConfig
    action_spaces = (spaces.Discrete,)
    saved = ("explorer",)
    config: PQNConfig

    def __init__(self, config: PQNConfig, setup: Setup) -> None:
        super().__init__(config, setup, "dueling" if config.dueling else "q")
        self.learner = Learner([self.network], self.loss, config, setup.runtime)
        self.explorer = Explorer(config, setup)

    def act(self, obs: Obs) -> np.ndarray:
        def values() -> np.ndarray:
            return self.infer(obs).numpy(force=True) * self.network.reward_scale.item()

        return self.explorer.choose(values, self.steps, obs.get(MASK))

    def observe(self, step: Transition) -> None:
        self.explorer.let_go(step.over)
        super().observe(step)

    def update(self) -> None:
        config, best = self.config, self.best_value
        targets = self.returns(self.compute(best, self.rollout.rows), best, config.q_lambda)
        for _ in range(config.n_epochs):
            for rows in self.rollout.shuffled(self.shuffling, config.batch_size):
                self.learner.step([Steps(*self.rollout.take(rows), targets[rows])], self.progress)

    def best_value(self, obs: dict[str, Tensor]) -> Tensor:
        return self.network(obs).amax(1)

    def loss(self, steps: Steps) -> tuple[Tensor, dict[str, Tensor]]:
        q = self.network(steps.obs).gather(1, steps.action[:, None]).squeeze(1)
        return regression_loss(q, steps.target), {"q": q}

    def forget_open_episodes(self) -> None:
        super().forget_open_episodes()
        self.explorer.let_go(slice(None))

    def metrics(self) -> dict[str, float]:
        return super().metrics() | self.explorer.metrics(self.steps)
