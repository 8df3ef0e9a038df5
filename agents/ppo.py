"""PPO (Schulman et al. 2017): the actor-critic of `a2c.py`, made to reuse each rollout.

repeat:
    play π for a rollout, and estimate its advantages Aₜ
    for several epochs, on shuffled minibatches:
        ρₜ = π(aₜ|sₜ) / π_old(aₜ|sₜ)
        descend A2C's loss, with −min(ρₜ·Aₜ, clip(ρₜ, 1 − ε, 1 + ε)·Aₜ) for the policy's part
"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..settings import setting
from .a2c import A2C, A2CConfig, Steps
from .parts.losses import clipped_surrogate_loss
from .parts.schedules import linear


@dataclass(frozen=True, kw_only=True)
class PPOConfig(A2CConfig):
    """PPO"""

    n_epochs: int = setting(8, "passes over each rollout", low=1)
    batch_size: int = setting(128, "steps in an update", low=1, high=2**20)
    clip_range: float = setting(0.2, "ε: how far a probability ratio may gain", above=0)
    clip_final_fraction: float = setting(1.0, "share of clip_range left at the end", low=0, high=1)
    target_kl: float | None = setting(
        None, "end a rollout's updates once the policy has moved 1.5 times this far", above=0
    )


class PPO(A2C):
    name = "ppo"
    Config = PPOConfig
    config: PPOConfig

    def update(self) -> None:
        config, estimates = self.config, self.estimate()
        left = linear(self.steps, 1, config.clip_final_fraction, self.horizon)
        clip_range = np.array(config.clip_range * left, np.float32)
        for _ in range(config.n_epochs):
            for rows in self.rollout.shuffled(self.shuffling, config.batch_size, self.run):
                steps = self.steps_at(rows, estimates)._replace(clip_range=clip_range)
                logged = self.learner.step([steps], self.progress)
                if config.target_kl and logged["kl"].mean() > 1.5 * config.target_kl:
                    return

    def policy_loss(self, log_prob: Tensor, steps: Steps) -> tuple[Tensor, dict[str, Tensor]]:
        log_ratio = log_prob - steps.log_prob
        ratio = log_ratio.exp()
        kl = ratio.detach() - 1 - log_ratio.detach()  # its mean estimates KL(π_old ‖ π)
        return clipped_surrogate_loss(ratio, steps.advantage, steps.clip_range), {"kl": kl}
