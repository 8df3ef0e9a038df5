"""DQN (Mnih et al. 2013, 2015), with double Q-learning (van Hasselt et al. 2016), a dueling head
(Wang et al. 2016) and n-step returns as switches.

    for each step:
        take a random action with probability ε, else argmax Q(s, ·; θ)
        store (s, a, r, s′) in replay
        sample a batch, and set y = r + γ·max Q(s′, ·; θ⁻), or y = r if s′ is terminal
        descend the gradient of (y − Q(s, a; θ))²
        every C steps, θ⁻ ← θ
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from ..envs.collector import Transition
from ..envs.observations import MASK, Obs
from ..errors import SettingError
from ..runtime.learner import Learner
from ..seeding import generator
from ..settings import setting
from .base import Agent, AgentConfig, Setup
from .parts.exploration import EpsilonGreedy
from .parts.losses import regression_loss, td_target
from .parts.replay import Batch, Replay, Uniform
from .parts.returns import RewardScale
from .parts.schedules import Every, Thinning, linear
from .parts.target import frozen_copy, sync


@dataclass(frozen=True, kw_only=True)
class DQNConfig(AgentConfig):
    """DQN"""

    batch_size: int = setting(128, "transitions in an update", low=1, high=2**20)
    buffer_size: int = setting(100_000, "transitions in replay", low=1)
    learning_starts: int = setting(500, "env steps of random actions before any update", low=0)
    train_freq: int = setting(8, "env steps, over all envs, between bursts of updates", low=1)
    gradient_steps: int = setting(1, "updates in a burst; -1 is one per env step", low=-1)
    target_update_interval: int = setting(200, "env steps between syncs of the target", low=1)
    tau: float = setting(1.0, "share of the way that a sync moves the target", above=0, high=1)
    n_steps: int = setting(3, "rewards in a target before it bootstraps", low=1, high=1000)
    cut_returns: bool = setting(True, "stop an n-step return at a random action, which unbiases it")
    double: bool = setting(False, "the online network picks the action that the target values")
    dueling: bool = setting(True, "split Q into a state's value and each action's advantage")
    loss: Literal["squared", "huber"] = setting("squared", "of the TD error")
    normalize_reward: bool = setting(True, "learn values in units of the rewards' typical size")
    exploration_initial_eps: float = setting(1.0, "ε at the start", low=0, high=1)
    exploration_final_eps: float = setting(0.02, "ε at the end", low=0, high=1)
    exploration_fraction: float | None = setting(
        0.2, "share of the budget over which ε falls", low=0, high=1, replaces="exploration_steps"
    )
    exploration_steps: int | None = setting(
        None, "or the env steps over which it falls", low=0, replaces="exploration_fraction"
    )
    exploration_hold: int = setting(1, "a random action is kept for up to this many steps", low=1)


class DQN(Agent):
    name = "dqn"
    Config = DQNConfig
    action_spaces = (spaces.Discrete,)
    saved = ("target", "replay", "explorer", "rewards", "bursts", "syncs", "refits")
    config: DQNConfig

    def __init__(self, config: DQNConfig, setup: Setup) -> None:
        super().__init__(config, setup, "dueling" if config.dueling else "q")
        self.target = frozen_copy(self.network)
        self.learner = Learner([self.network], self.loss, config, setup.runtime)
        self.replay = Replay(
            setup.task,
            Uniform(generator(setup.seed, "replay")),
            capacity=config.buffer_size,
            n_envs=setup.n_envs,
            gamma=config.gamma,
            n_steps=config.n_steps,
        )
        n_actions, rng = setup.task.actions.counts[0], generator(setup.seed, "exploration")
        self.explorer = EpsilonGreedy(setup.n_envs, n_actions, config.exploration_hold, rng)
        self.rewards = RewardScale(config.gamma)
        self.bursts = Every(config.train_freq, after=config.learning_starts)
        self.syncs = Every(config.target_update_interval)
        self.refits = Thinning()

    @classmethod
    def check_budget(cls, config: DQNConfig, steps: int, n_envs: int) -> None:
        if config.gradient_steps == 0:
            raise SettingError("gradient_steps is 0, so nothing would be learned")
        first = Every(config.train_freq, after=config.learning_starts).next
        if steps <= -(-first // n_envs) * n_envs:
            raise SettingError(
                f"steps is {steps:,}, but the first update comes after step {first:,}, so nothing "
                "would be learned: raise steps, or lower learning_starts"
            )

    @property
    def epsilon(self) -> float:
        config = self.config
        if self.steps < config.learning_starts:
            return 1.0
        length = config.exploration_steps or (config.exploration_fraction or 0) * self.horizon
        return linear(
            self.steps, config.exploration_initial_eps, config.exploration_final_eps, length
        )

    def act(self, obs: Obs) -> np.ndarray:
        def greedy() -> np.ndarray:
            return self.infer(obs).numpy(force=True).argmax(1)

        return self.explorer.choose(greedy, self.epsilon, obs.get(MASK))

    def observe(self, step: Transition) -> None:
        if self.config.cut_returns:  # what follows a random action says nothing of the policy
            self.replay.close_returns(self.explorer.exploring)
        self.replay.add(step)
        self.rewards.add(step.reward)
        self.explorer.let_go(step.terminated | step.truncated)
        self.steps += len(step.reward)

    def rehearse(self) -> None:
        config = self.config
        updates = config.train_freq if config.gradient_steps < 0 else config.gradient_steps
        for step in self.bursts.each(self.steps):
            if self.refits.passed(step):
                self.refit_scales()
            if due := self.syncs.passed(step):  # all towards the same weights, so they compound
                sync(self.target, self.network, 1 - (1 - config.tau) ** due)
            for _ in range(updates):
                self.learner.step([self.replay.sample(config.batch_size)], self.progress)

    def loss(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        scale = self.network.reward_scale
        with torch.no_grad():
            next_q = self.target(batch.next_obs)
            if self.config.double:
                choice = self.network(batch.next_obs).argmax(1, keepdim=True)
                next_value = next_q.gather(1, choice).squeeze(1)
            else:
                next_value = next_q.amax(1)
            y = td_target(batch.reward / scale, batch.discount, next_value)
        q = self.network(batch.obs).gather(1, batch.action).squeeze(1)
        return regression_loss(q, y, huber=self.config.loss == "huber"), {"q": q}

    def refit_scales(self) -> None:
        """Bring the normalisation of inputs and rewards up to date, in both networks."""
        if self.config.normalize_obs:
            self.network.fit_inputs(self.runtime.tensors(self.replay.sample(256).obs))
        if self.config.normalize_reward:
            self.network.reward_scale.fill_(self.rewards.value)
        sync(self.target, self.network, tau=0.0)

    def forget_open_episodes(self) -> None:
        self.replay.close_returns(slice(None))
        self.explorer.let_go(slice(None))

    def metrics(self) -> dict[str, float]:
        metrics = super().metrics() | {"epsilon": self.epsilon}
        if "q" in metrics:
            metrics["q"] *= self.network.reward_scale.item()
        return metrics
