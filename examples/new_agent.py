"""A new agent in one file: the cross-entropy method, which imitates its own best episodes.

It gets the training loop, evaluation, logs, exact resuming and policy files from `Agent`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

import canter
from canter.agents.base import ANY_ACTIONS, Agent, AgentConfig, Setup
from canter.agents.parts.returns import total_returns
from canter.agents.parts.trajectories import Trajectories
from canter.envs.collector import Transition
from canter.envs.observations import Obs
from canter.runtime.learner import Learner
from canter.settings import setting


@dataclass(frozen=True, kw_only=True)
class CrossEntropyConfig(AgentConfig):
    """Cross-entropy method"""

    batch_episodes: int = setting(16, "episodes in a round", low=2)
    elite: float = setting(0.3, "share of them that is imitated", above=0, high=1)


class Examples(NamedTuple):
    obs: dict
    action: Tensor


class CrossEntropy(Agent):
    name = "cross-entropy"
    Config = CrossEntropyConfig
    action_spaces = ANY_ACTIONS
    saved = ("episodes", "sampling")  # what a checkpoint holds, besides the network and learner

    def __init__(self, config: CrossEntropyConfig, setup: Setup) -> None:
        super().__init__(config, setup, head="policy")
        self.learner = Learner([self.network], self.loss, config, setup.runtime)
        self.episodes = Trajectories()
        self.sampling = torch.Generator().manual_seed(setup.seed)

    @classmethod
    def episodes_per_round(cls, config: CrossEntropyConfig) -> int:
        return config.batch_episodes

    def act(self, obs: Obs) -> np.ndarray:
        return self.network.head.sample(self.infer(obs), self.sampling).numpy(force=True)

    def observe(self, step: Transition) -> None:
        self.episodes.add(self.remember(step))
        if len(self.episodes) == self.config.batch_episodes:
            batch = self.episodes.finished()
            returns = total_returns(batch.rewards, batch.lengths, gamma=1)
            bar = np.quantile(returns[batch.lengths.cumsum() - 1], 1 - self.config.elite)
            self.learner.step([Examples(*self.episodes.take(batch.rows[returns >= bar]))])
            self.episodes.clear()

    def loss(self, examples: Examples) -> tuple[Tensor, dict[str, Tensor]]:
        return -self.network.head.log_prob(self.network(examples.obs), examples.action).mean(), {}

    def forget_open_episodes(self) -> None:
        self.episodes.clear()


if __name__ == "__main__":
    canter.train(CrossEntropy, "CartPole-v1", steps=60_000, learning_rate=5e-3, stop_at=475)
