"""What SAC and TD3 share: an actor in a bounded Box, and critics Q(s, a) learned from replay."""

import abc
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from ..envs.collector import Transition
from ..envs.observations import Obs
from ..envs.task import Task
from ..errors import SettingError
from ..runtime.learner import Learner
from ..seeding import generator
from ..settings import setting
from .base import Setup
from .network import Head
from .off_policy import OffPolicy, OffPolicyConfig
from .parts.exploration import HeldNoise
from .parts.losses import td_target, weighted_mean
from .parts.replay import Batch


@dataclass(frozen=True, kw_only=True)
class ContinuousConfig(OffPolicyConfig):
    """Actor and critics"""

    tau: float = OffPolicyConfig.but("tau", 0.02)
    n_critics: int = setting(2, "Q-functions; a target takes the least of them", low=1, high=64)
    policy_delay: int = setting(2, "updates of the critics for each of the actor", low=1)
    exploration_hold: int = setting(1, "an action's noise is kept for up to this many steps", low=1)


class Continuous(OffPolicy):
    """`learner` trains the critics. A subclass makes `actor_learner`."""

    action_spaces = (spaces.Box,)
    saved: ClassVar[tuple[str, ...]] = ("actor_learner", "noise")
    config: ContinuousConfig
    actor_learner: Learner

    def __init__(self, config: ContinuousConfig, setup: Setup, head: Head) -> None:
        super().__init__(config, setup, head)
        self.learner = Learner([self.network.critic], self.critic_loss, config, setup.runtime)
        rng = generator(setup.seed, "exploration")
        self.noise = HeldNoise(setup.n_envs, setup.task.actions.size, config.exploration_hold, rng)

    @classmethod
    def check_task(cls, config: OffPolicyConfig, task: Task) -> None:
        super().check_task(config, task)
        config.refuse(["log_std_init"], f"for {cls.name}")
        if not task.actions.bounded:
            raise SettingError(
                f"{cls.name} needs a least and a greatest value for each action: give the Box "
                "bounds, or use ppo"
            )

    @abc.abstractmethod
    def explore(self, output: Tensor, noise: Tensor) -> Tensor:
        """The action for the actor's output and standard normal noise."""

    @abc.abstractmethod
    def next_value(self, batch: Batch) -> Tensor:
        """What a critic's target bootstraps from."""

    def act(self, obs: Obs) -> np.ndarray:
        noise = self.noise.draw()
        if self.steps < self.config.learning_starts:
            return np.tanh(noise)  # near to uniform
        with torch.inference_mode():
            return self.explore(self.infer(obs), self.runtime.tensors(noise)).numpy(force=True)

    def observe(self, step: Transition) -> None:
        super().observe(step)
        self.noise.let_go(step.over)

    def with_noise(self, batch: Batch) -> Batch:
        return batch._replace(noise=self.noise.rng.standard_normal(batch.action.shape, np.float32))

    def critic_loss(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The mean over the critics of (r + γ·`next_value` − Q(s, a))²."""
        with torch.no_grad():
            reward = batch.reward / self.network.reward_scale
            y = td_target(reward, batch.discount, self.next_value(batch))
        q = self.network.q(batch.obs, batch.action)
        squared = (q - y).square().mean(0)
        return weighted_mean(squared, batch.weight), {"q": q, "error": squared.detach().sqrt()}

    def forget_open_episodes(self) -> None:
        super().forget_open_episodes()
        self.noise.let_go(slice(None))

    def metrics(self) -> dict[str, float]:
        actor = self.actor_learner.metrics()
        renamed = {"actor_loss": actor["loss"]} if actor else {}
        return actor | renamed | super().metrics()
