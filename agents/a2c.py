"""A2C, the synchronous advantage actor-critic (Mnih et al. 2016), with generalised advantage
estimation (Schulman et al. 2016).

    repeat:
        play π for a few steps in each env
        Gₜ = the λ-return from V;  Aₜ = Gₜ − V(sₜ)
        descend the mean of  −log π(aₜ|sₜ)·Aₜ + c₁·(Gₜ − V(sₜ))² − c₂·entropy of π(·|sₜ)
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..envs.observations import Obs
from ..errors import SettingError
from ..runtime.learner import Learner
from ..seeding import seeds
from ..settings import setting
from .base import ANY_ACTIONS, Setup
from .on_policy import OnPolicy, OnPolicyConfig
from .parts.losses import policy_gradient_loss, regression_loss
from .parts.memory import MemoryConfig


@dataclass(frozen=True, kw_only=True)
class A2CConfig(OnPolicyConfig, MemoryConfig):
    """Actor-critic"""

    gae_lambda: float = setting(0.95, "λ: 0 is one-step TD, 1 is Monte Carlo", low=0, high=1)
    vf_coef: float = setting(0.5, "weight of the critic's squared error", above=0)
    ent_coef: float = setting(0.0, "weight of the entropy bonus", low=0)
    normalize_advantage: bool = setting(True, "give a rollout's advantages mean 0 and deviation 1")
    shared_encoder: bool | None = setting(
        None, "one encoder for actor and critic (auto: for images, and with memory)"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shared_encoder is False and self.recurrent != "none":
            raise SettingError("actor and critic share one memory: recurrent needs shared_encoder")


class Steps(NamedTuple):
    obs: Any
    action: Any
    log_prob: Any  # of the action, before this rollout's updates
    advantage: Any
    target: Any  # for V(s)
    clip_range: Any = None


class A2C(OnPolicy):
    name = "a2c"
    Config = A2CConfig
    action_spaces = ANY_ACTIONS
    saved = ("sampling",)
    config: A2CConfig

    def __init__(self, config: A2CConfig, setup: Setup) -> None:
        shared = config.shared_encoder
        if shared is None:
            shared = setup.task.kind != "vector" or config.recurrent != "none"
        super().__init__(config, setup, "shared" if shared else "policy+value")
        self.learner = Learner([self.network], self.loss, config, setup.runtime)
        self.sampling = torch.Generator().manual_seed(seeds(setup.seed, "actions", 1)[0])
        self.run = config.sequence_length if self.memory else 1

    @classmethod
    def check_budget(cls, config: Any, steps: int, n_envs: int) -> None:
        super().check_budget(config, steps, n_envs)
        if config.recurrent != "none" and config.steps_per_env(n_envs) < config.sequence_length:
            raise SettingError(
                f"a rollout has {config.steps_per_env(n_envs)} steps of each env, fewer than "
                f"sequence_length, {config.sequence_length}: raise n_steps, or lower n_envs"
            )

    def act(self, obs: Obs) -> np.ndarray:
        return self.network.head.sample(self.infer(obs), self.sampling).numpy(force=True)

    def update(self) -> None:
        estimates = self.estimate()
        (rows,) = self.rollout.shuffled(self.shuffling, self.rollout.capacity, self.run)
        self.learner.step([self.steps_at(rows, estimates)], self.progress)

    def estimate(self) -> np.ndarray:
        """The log-probability, advantage and value target of each row of the rollout."""
        rows = self.rollout.rows | {"action": self.rollout.columns["action"]}
        log_prob, value = self.compute(self.judge, rows).T
        target = self.returns(value, self.network.value, self.config.gae_lambda)
        advantage = target - value
        if self.config.normalize_advantage and advantage.std() > 0:
            advantage = (advantage - advantage.mean()) / advantage.std()
        return np.stack([log_prob, advantage, target])

    def judge(self, rows: dict[str, Tensor]) -> Tensor:
        policy, value = self.network.policy_and_value(rows)
        return torch.stack([self.network.head.log_prob(policy, rows["action"]), value], dim=1)

    def steps_at(self, rows: np.ndarray, estimates: np.ndarray) -> Steps:
        return Steps(*self.rollout.take(rows), *estimates.take(rows, axis=1))

    def loss(self, steps: Steps) -> tuple[Tensor, dict[str, Tensor]]:
        config, head = self.config, self.network.head
        policy, value = self.network.policy_and_value(steps.obs)
        policy_loss, logged = self.policy_loss(head.log_prob(policy, steps.action), steps)
        value_loss = regression_loss(value, steps.target)
        entropy = head.entropy(policy)
        loss = policy_loss.add(value_loss, alpha=config.vf_coef)
        if config.ent_coef:
            loss = loss.sub(entropy.mean(), alpha=config.ent_coef)
        return loss, logged | {"value": value, "value_loss": value_loss, "entropy": entropy}

    def policy_loss(self, log_prob: Tensor, steps: Steps) -> tuple[Tensor, dict[str, Tensor]]:
        return policy_gradient_loss(log_prob, steps.advantage) / len(log_prob), {}
