"""Train on your own env, with your own encoder and a callback."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import nn

import canter


class Corridor(gym.Env):
    """Walk to a goal that moves with each episode. Every step costs 1."""

    observation_space = gym.spaces.Dict(
        position=gym.spaces.Box(0, 10, (1,)), goal=gym.spaces.Box(0, 10, (1,))
    )
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.choice(11, size=2, replace=False)
        return self.observe(), {}

    def step(self, action: int) -> tuple[dict, float, bool, bool, dict]:
        self.position = min(max(self.position + (1 if action else -1), 0), 10)
        return self.observe(), -1.0, self.position == self.goal, False, {}

    def observe(self) -> dict:
        return {"position": np.float32([self.position]), "goal": np.float32([self.goal])}


class Encoder(nn.Module):
    """Gets standardised floats, nested as the observation space is. Returns [batch, features]."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU())

    def forward(self, obs: dict[str, torch.Tensor]) -> torch.Tensor:
        return self.layers(torch.cat([obs["position"], obs["goal"]], dim=1))


def report(status: Any) -> None:
    if status.row["kind"] == "eval":
        print(f"step {status.row['step']:6,}: {status.row['return']:.1f}")


run = canter.train(
    "dqn", Corridor, steps=10_000, max_episode_steps=30, encoder=Encoder(), callbacks=[report]
)
policy = canter.load(run.path, encoder=Encoder())
print("From 2 to 7:", ["left", "right"][policy.act({"position": [2], "goal": [7]})])
