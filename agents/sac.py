"""Soft actor-critic, with a learned temperature α (Haarnoja et al. 2018, "Soft Actor-Critic
Algorithms and Applications").

    for each step:
        take a ~ π(·|s), and store (s, a, r, s′) in replay
        sample a batch, and set y = r + γ·(min Qᵢ⁻(s′, a′) − α·log π(a′|s′)), with a′ ~ π(·|s′)
        for each critic, descend (y − Qᵢ(s, a))²
        for the actor, descend α·log π(ã|s) − min Qᵢ(s, ã), with ã ~ π(·|s) reparameterised
        raise α if π's entropy is below the target, else lower it
        move the target critics a share τ of the way to the critics
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..runtime.learner import Learner
from ..settings import setting
from .base import Setup
from .continuous import Continuous, ContinuousConfig
from .parts.replay import Batch


@dataclass(frozen=True, kw_only=True)
class SACConfig(ContinuousConfig):
    """SAC"""

    # A longer return lacks the entropy bonus of the steps inside it.
    n_steps: int = ContinuousConfig.but("n_steps", 1)
    ent_coef: float | None = setting(
        None, "the temperature α, in reward units (auto: learned)", above=0
    )
    ent_coef_init: float = setting(0.01, "a learned α's start, in the network's units", above=0)
    target_entropy: float | None = setting(None, "what α aims for (auto: −1 for each action)")


class SAC(Continuous):
    name = "sac"
    Config = SACConfig
    saved = ("log_alpha",)
    config: SACConfig

    def __init__(self, config: SACConfig, setup: Setup) -> None:
        super().__init__(config, setup, "squashed")
        start = torch.tensor(math.log(config.ent_coef_init), device=setup.runtime.device)
        self.log_alpha = nn.ParameterList([start])
        actor = [self.network.encoder, self.network.head, self.log_alpha]
        self.actor_learner = Learner(actor, self.actor_loss, config, setup.runtime)
        automatic = config.target_entropy is None
        self.target_entropy = -setup.task.actions.size if automatic else config.target_entropy

    @property
    def alpha(self) -> Tensor:
        if self.config.ent_coef:
            return self.config.ent_coef / self.network.reward_scale
        return self.log_alpha[0].detach().exp()

    def explore(self, output: Tensor, noise: Tensor) -> Tensor:
        return self.network.head.reparameterised(output, noise)[0]

    def rehearse(self) -> None:
        for _, batch in self.batches_due():
            logged = self.learner.step([self.with_noise(batch)], self.progress)
            self.replay.prioritise(logged["error"])
            if self.updates % self.config.policy_delay == 0:
                self.actor_learner.step([self.with_noise(batch)], self.progress)
            self.sync(self.config.tau)

    def next_value(self, batch: Batch) -> Tensor:
        policy = self.network(batch.next_obs)
        action, log_prob = self.network.head.reparameterised(policy, batch.noise)
        return self.target.q(batch.next_obs, action).amin(0) - self.alpha * log_prob

    def actor_loss(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """With the temperature's own loss added, which shares no weight with the actor's."""
        action, log_prob = self.network.head.reparameterised(self.network(batch.obs), batch.noise)
        entropy, alpha = -log_prob.mean(), self.alpha
        loss = -(self.network.q(batch.obs, action).amin(0).mean() + alpha * entropy)
        if self.config.ent_coef is None:
            loss = loss + self.log_alpha[0] * (entropy.detach() - self.target_entropy)
        return loss, {"entropy": entropy, "temperature": alpha * self.network.reward_scale}
