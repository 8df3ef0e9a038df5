"""DQN (Mnih et al. 2013, 2015).

    for each step:
        take a random action with probability ε, else argmax Q(s, ·; θ)
        store (s, a, r, s′) in replay
        sample a batch, and set y = r + γ·max Q(s′, ·; θ⁻), or y = r if s′ is terminal
        descend the gradient of (y − Q(s, a; θ))²
        every C steps, θ⁻ ← θ

Its improvements are switches that combine: double Q-learning (van Hasselt et al. 2016), a dueling
head (Wang et al. 2016), n-step returns, prioritised replay, noisy layers, a distribution of
returns, memory and hindsight.
"""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from ..envs.collector import Transition
from ..envs.observations import MASK, Obs
from ..errors import SettingError
from ..networks.noisy import noise, noisy_layers
from ..runtime.learner import Learner
from ..seeding import seeds
from ..settings import setting
from .base import Setup
from .off_policy import OffPolicy, OffPolicyConfig
from .parts.distributional import categorical_loss, project, quantile_loss
from .parts.exploration import ExplorationConfig, Explorer
from .parts.losses import regression_loss, td_target, weighted_mean
from .parts.memory import MemoryConfig
from .parts.replay import Batch
from .parts.returns import ReturnRange
from .parts.schedules import Every


@dataclass(frozen=True, kw_only=True)
class DQNConfig(OffPolicyConfig, ExplorationConfig, MemoryConfig):
    """DQN"""

    target_update_interval: int = setting(200, "env steps between syncs of the target", low=1)
    cut_returns: bool = setting(True, "stop an n-step return at a random action, which unbiases it")
    double: bool = setting(False, "the online network picks the action that the target values")
    dueling: bool = setting(True, "split Q into a state's value and each action's advantage")
    loss: Literal["squared", "huber"] = setting("squared", "of the TD error, unless distributional")
    noisy: bool = setting(False, "explore by learned noise in the last two dense layers")
    noisy_sigma: float = setting(0.5, "that noise's size at the start", above=0, needs="noisy")
    distributional: Literal["none", "c51", "quantile"] = setting(
        "none", "learn the distribution of returns, and not only its mean"
    )
    atoms: int = setting(
        51, "returns, or quantiles, in that distribution", low=2, high=1024, needs="distributional"
    )
    v_min: float | None = setting(
        None, "c51: the least return (auto: follows the returns seen)", needs="distributional c51"
    )
    v_max: float | None = setting(None, "c51: the greatest", needs="distributional c51")
    kappa: float = setting(
        0.01, "quantile: errors below this are squared", low=0, needs="distributional quantile"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = self.v_min, self.v_max
        if (low, high) != (None, None) and (low is None or high is None or low >= high):
            raise SettingError("give v_min and v_max together, and v_min the lower")
        if self.hindsight and self.recurrent != "none":
            raise SettingError("hindsight cannot be recurrent: stored memories hold the real goal")


class DQN(OffPolicy):
    name = "dqn"
    Config = DQNConfig
    action_spaces = (spaces.Discrete,)
    saved = ("explorer", "syncs", "noise", "returns")
    config: DQNConfig

    def __init__(self, config: DQNConfig, setup: Setup) -> None:
        super().__init__(config, setup, "dueling" if config.dueling else "q")
        loss = self.loss if config.distributional == "none" else self.distributional_loss
        self.learner = Learner([self.network], loss, config, setup.runtime)
        self.explorer = Explorer(config, setup, warm_up=config.learning_starts)
        self.syncs = Every(config.target_update_interval)
        self.noisy, self.noisy_target = noisy_layers(self.network), noisy_layers(self.target)
        seed = seeds(setup.seed, "noise", 1)[0]
        self.noise = torch.Generator().manual_seed(seed) if config.noisy else None
        c51 = config.distributional == "c51"
        self.returns = ReturnRange(setup.n_envs, config.gamma) if c51 else None

    def act(self, obs: Obs) -> np.ndarray:
        def values() -> np.ndarray:
            with noise(self.noisy, self.noise, rows=self.replay.n_envs):
                return self.infer(obs).numpy(force=True) * self.network.reward_scale.item()

        # A memory must read every observation, even where the action will be random.
        given = functools.partial(np.asarray, values()) if self.memory else values
        return self.explorer.choose(given, self.steps, obs.get(MASK))

    def observe(self, step: Transition) -> None:
        if self.config.cut_returns:  # what follows a random action says nothing of the policy
            self.replay.close_returns(self.explorer.exploring)
        super().observe(step)
        self.explorer.let_go(step.terminated | step.truncated)
        if self.returns:
            self.returns.add(step.reward, step.terminated)

    def rehearse(self) -> None:
        for step, batch in self.batches_due():
            if due := self.syncs.passed(step):  # all towards the same weights, so they compound
                self.sync(1 - (1 - self.config.tau) ** due)
            with noise(self.noisy + self.noisy_target, self.noise):
                logged = self.learner.step([batch], self.progress)
            self.replay.prioritise(logged["error"])

    def loss(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.no_grad():
            next_q = self.target(batch.next_obs)
            if self.config.double:
                choice = self.network(batch.next_obs).argmax(1, keepdim=True)
                next_value = next_q.gather(1, choice).squeeze(1)
            else:
                next_value = next_q.amax(1)
            y = td_target(batch.reward / self.network.reward_scale, batch.discount, next_value)
        q = self.network(batch.obs).gather(1, batch.action).squeeze(1)
        loss = regression_loss(q, y, self.config.loss == "huber", batch.weight)
        return loss, {"q": q, "error": (y - q.detach()).abs()}

    def distributional_loss(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The same backup on whole distributions: Z(s, a) ← r + γ·Z(s′, a′)."""
        head, rows = self.network.head, torch.arange(len(batch.reward), device=self.runtime.device)
        with torch.no_grad():
            reward = batch.reward[:, None] / self.network.reward_scale
            next_z = self.target.distributions(batch.next_obs)
            judge = self.network.distributions(batch.next_obs) if self.config.double else next_z
            next_z = next_z[rows, head.best(judge, batch.next_obs.get(MASK))]
        z = self.network.distributions(batch.obs)[rows, batch.action[:, 0]]
        if self.config.distributional == "c51":
            returns = reward + batch.discount[:, None] * head.support
            losses = categorical_loss(z, project(returns, next_z.softmax(1), head.support))
        else:
            losses = quantile_loss(z, reward + batch.discount[:, None] * next_z, self.config.kappa)
        return weighted_mean(losses, batch.weight), {"q": head.means(z.detach()), "error": losses}

    def refit_scales(self) -> None:
        super().refit_scales()
        if self.returns:
            low, high = self.config.v_min, self.config.v_max
            bounds = self.returns.padded() if low is None or high is None else (low, high)
            support = self.network.head.support
            support.copy_(torch.linspace(*bounds, len(support))).div_(self.network.reward_scale)

    def forget_open_episodes(self) -> None:
        super().forget_open_episodes()
        self.explorer.let_go(slice(None))

    def metrics(self) -> dict[str, float]:
        return super().metrics() | self.explorer.metrics(self.steps)
