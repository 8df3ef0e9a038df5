"""TD3 (Fujimoto et al. 2018). With one critic, no delay and no noise in the target, it is DDPG
(Lillicrap et al. 2016).

    for each step:
        take a = μ(s) + noise, and store (s, a, r, s′) in replay
        sample a batch, and set y = r + γ·min Qᵢ⁻(s′, μ⁻(s′) + clipped noise)
        for each critic, descend (y − Qᵢ(s, a))²
        every d updates:
            for the actor, ascend Q₁(s, μ(s))
            move the targets a share τ of the way to the actor and the critics
"""

from dataclasses import dataclass

from torch import Tensor

from ..runtime.learner import Learner
from ..settings import setting
from .base import Setup
from .continuous import Continuous, ContinuousConfig
from .parts.replay import Batch


@dataclass(frozen=True, kw_only=True)
class TD3Config(ContinuousConfig):
    """TD3. Noise is in units in which an action's bounds are −1 and 1."""

    action_noise: float = setting(0.2, "deviation of the noise that explores", low=0)
    target_policy_noise: float = setting(0.2, "deviation of the noise in a target's action", low=0)
    target_noise_clip: float = setting(0.5, "the most that it may be", low=0)


class TD3(Continuous):
    name = "td3"
    Config = TD3Config
    config: TD3Config

    def __init__(self, config: TD3Config, setup: Setup) -> None:
        super().__init__(config, setup, "deterministic")
        actor = [self.network.encoder, self.network.head]
        self.actor_learner = Learner(actor, self.actor_loss, config, setup.runtime)

    def explore(self, output: Tensor, noise: Tensor) -> Tensor:
        return (output + self.config.action_noise * noise).clamp(-1, 1)

    def rehearse(self) -> None:
        for _, batch in self.batches_due():
            logged = self.learner.step([self.with_noise(batch)], self.progress)
            self.replay.prioritise(logged["error"])
            if self.updates % self.config.policy_delay == 0:
                self.actor_learner.step([batch], self.progress)
                self.sync(self.config.tau)

    def next_value(self, batch: Batch) -> Tensor:
        limit = self.config.target_noise_clip
        noise = (self.config.target_policy_noise * batch.noise).clamp(-limit, limit)
        action = (self.target(batch.next_obs) + noise).clamp(-1, 1)
        return self.target.q(batch.next_obs, action).amin(0)

    def actor_loss(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        return -self.network.q(batch.obs, self.network(batch.obs))[0].mean(), {}
