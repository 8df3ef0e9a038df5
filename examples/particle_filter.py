"""A particle filter tracks a pendulum's angle and speed from a noisy reading of its height."""

import gymnasium as gym
import numpy as np
import torch

from canter.networks.sampling import ParticleFilter

NOISE, TORQUE = 0.3, 1.0


def swing(states: torch.Tensor) -> torch.Tensor:
    """Pendulum-v1's step, with a little noise so that copies of one particle drift apart."""
    angle, speed = states.T
    speed = (speed + (15 * angle.sin() + 3 * TORQUE) * 0.05).clamp(-8, 8)
    return torch.stack([angle + speed * 0.05, speed], dim=1) + 0.01 * torch.randn_like(states)


torch.manual_seed(0)
env, rng = gym.make("Pendulum-v1"), np.random.default_rng(0)
env.reset(seed=0)
belief = ParticleFilter((2 * torch.rand(5000, 2) - 1) * torch.tensor([np.pi, 1]))
errors = []
for _ in range(200):
    height, _, speed = env.step([TORQUE])[0]
    reading = height + rng.normal(0, NOISE)
    belief.predict(swing)
    belief.update(lambda states, y=reading: -((states[:, 0].cos() - y) / NOISE).square() / 2)
    errors.append(belief.mean[1].item() - speed)
print(f"Score: the speed, which it never sees, is off by {np.abs(errors[50:]).mean():.2f} rad/s")
