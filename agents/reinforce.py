"""REINFORCE (Williams 1992; Sutton and Barto, section 13.3).

    repeat:
        sample N whole trajectories from π
        ascend (1/N) · Σ over trajectories Σ over t of ∇ log π(aₜ|sₜ) · (Gₜ − b)

As first taught, Gₜ is the trajectory's total reward and b is 0. Counting only the rewards from t
on, and subtracting a baseline, leave the expected gradient as it is and lower its variance.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..envs.collector import Transition
from ..envs.observations import Obs
from ..errors import SettingError
from ..runtime.learner import Learner
from ..seeding import generator, seeds
from ..settings import setting
from .base import ANY_ACTIONS, Agent, AgentConfig, Setup
from .parts.losses import policy_gradient_loss, regression_loss
from .parts.returns import RewardScale, mean_of_others, rewards_to_go, total_returns
from .parts.trajectories import Finished, Trajectories


@dataclass(frozen=True, kw_only=True)
class ReinforceConfig(AgentConfig):
    """REINFORCE"""

    batch_episodes: int = setting(8, "whole trajectories in an update: N", low=1, high=2**20)
    returns: Literal["to-go", "total"] = setting(
        "to-go", "weigh an action by the rewards from there on, or by its whole trajectory's"
    )
    baseline: Literal["learned", "mean", "none"] = setting(
        "learned", "subtract a learned V(s), the mean return of the other trajectories, or nothing"
    )
    baseline_updates: int = setting(16, "most updates of V(s) after each of the policy", low=1)
    batch_size: int = setting(256, "steps in an update of a learned baseline", low=1, high=2**20)
    normalize_advantage: bool = setting(True, "divide Gₜ − b by its root mean square")
    normalize_reward: bool = setting(True, "learn V(s) in units of the rewards' typical size")
    ent_coef: float = setting(0.0, "weight of the entropy bonus at each step", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.baseline == "mean" and self.batch_episodes < 2:
            raise SettingError("the mean baseline needs batch_episodes of 2 or more")
        if self.baseline == "learned" and self.returns == "total":
            raise SettingError(
                "V(s) predicts returns to-go: with total, set baseline to mean or none"
            )


class Steps(NamedTuple):
    obs: Any
    action: Any
    weight: Any  # the advantage, for the policy; the return, for the baseline


class Reinforce(Agent):
    name = "reinforce"
    Config = ReinforceConfig
    action_spaces = ANY_ACTIONS
    saved = ("trajectories", "baseline_learner", "rewards", "sampling", "shuffling")
    config: ReinforceConfig

    def __init__(self, config: ReinforceConfig, setup: Setup) -> None:
        super().__init__(
            config, setup, "policy+value" if config.baseline == "learned" else "policy"
        )
        network, runtime = self.network, setup.runtime
        policy, critic = [network.encoder, network.head], [network.critic]
        self.learner = Learner(policy, self.loss, config, runtime, varying=True)
        self.baseline_learner = None
        if network.critic is not None:
            self.baseline_learner = Learner(
                critic, self.baseline_loss, config, runtime, varying=True
            )
        self.trajectories = Trajectories()
        self.rewards = RewardScale(config.gamma)
        self.sampling = torch.Generator().manual_seed(seeds(setup.seed, "actions", 1)[0])
        self.shuffling = generator(setup.seed, "baseline")
        self.chunk = 256 if runtime.heavy else 4096  # steps that pass through the network at once

    @classmethod
    def episodes_per_round(cls, config: ReinforceConfig) -> int:
        return config.batch_episodes

    def act(self, obs: Obs) -> np.ndarray:
        return self.network.head.sample(self.infer(obs), self.sampling).numpy(force=True)

    def observe(self, step: Transition) -> None:
        self.steps += len(step.reward)
        if self.trajectories.add(step) and len(self.trajectories) == self.config.batch_episodes:
            self.update(self.trajectories.finished())
            self.trajectories.clear()

    def update(self, batch: Finished) -> None:
        config = self.config
        if self.learner.updates == 0:  # the policy starts with no preference, so this is harmless
            self.refit_scales(batch)
        if config.returns == "total":
            returns = total_returns(batch.rewards, batch.lengths, config.gamma)
        else:  # a time limit is not an ending: V, if there is one, stands in for what was cut off
            finals = (
                self.values(batch.final_obs) * batch.truncated if self.baseline_learner else None
            )
            returns = rewards_to_go(batch.rewards, batch.lengths, config.gamma, finals)
        advantage = returns - self.baseline(batch, returns)
        if config.normalize_advantage and advantage.any():
            advantage /= np.sqrt(np.mean(advantage**2))
        self.learner.step(self.in_chunks(batch.rows, advantage), self.progress)
        self.refit_scales(batch)
        self.fit_baseline(batch.rows, returns / self.network.reward_scale.item())

    def loss(self, steps: Steps) -> tuple[Tensor, dict[str, Tensor]]:
        head, policy = self.network.head, self.network(steps.obs)
        entropy = head.entropy(policy)
        loss = policy_gradient_loss(head.log_prob(policy, steps.action), steps.weight)
        loss = loss - self.config.ent_coef * entropy.sum()
        return loss / self.config.batch_episodes, {"entropy": entropy}

    def baseline(self, batch: Finished, returns: np.ndarray) -> np.ndarray | float:
        if self.config.baseline == "mean":
            return mean_of_others(returns, batch.lengths, by_time=self.config.returns == "to-go")
        if self.config.baseline == "learned":
            return np.concatenate([self.values(s.obs) for s in self.in_chunks(batch.rows, returns)])
        return 0.0

    def values(self, obs: Obs) -> np.ndarray:
        values = self.runtime.inferring(self.network.value, varying=True)(obs)
        return (values * self.network.reward_scale).numpy(force=True)

    def fit_baseline(self, rows: np.ndarray, returns: np.ndarray) -> None:
        """After the policy's update, so that a baseline has not seen the returns that it meets."""
        if self.baseline_learner:
            updates = min(self.config.baseline_updates, 1 + len(rows) // 16)
            shape = (updates, min(self.config.batch_size, len(rows)))
            for some in self.shuffling.integers(len(rows), size=shape):
                self.baseline_learner.step(
                    [self.steps_at(rows[some], returns[some])], self.progress
                )

    def baseline_loss(self, steps: Steps) -> tuple[Tensor, dict[str, Tensor]]:
        return regression_loss(self.network.value(steps.obs), steps.weight), {}

    def refit_scales(self, batch: Finished) -> None:
        """Only between batches, so that a gradient is that of the policy which played."""
        spread_out = batch.rows[:: len(batch.rows) // self.chunk + 1]
        self.network.fit_inputs(self.runtime.tensors(self.trajectories.take(spread_out)[0]))
        if self.config.normalize_reward:
            self.rewards.add(batch.rewards)
            self.network.reward_scale.fill_(self.rewards.value)

    def steps_at(self, rows: np.ndarray, weights: np.ndarray) -> Steps:
        return Steps(*self.trajectories.take(rows), weights.astype(np.float32))

    def in_chunks(self, rows: np.ndarray, weights: np.ndarray) -> Iterator[Steps]:
        for start in range(0, len(rows), self.chunk):
            yield self.steps_at(
                rows[start : start + self.chunk], weights[start : start + self.chunk]
            )

    def forget_open_episodes(self) -> None:
        self.trajectories.clear()  # keeping only the finished ones would favour short episodes

    def metrics(self) -> dict[str, float]:
        fitted = self.baseline_learner.metrics() if self.baseline_learner else {}
        return super().metrics() | ({"baseline_loss": fitted["loss"]} if fitted else {})
