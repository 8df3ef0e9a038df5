"""Fit a VAE to pictures from random play, and learn to catch a ball from its frozen code."""

from typing import Any

import gymnasium as gym
import numpy as np

import canter


class Catch(gym.Env):
    """A ball falls down a 7×7 picture, and a paddle moves along its bottom row."""

    observation_space = gym.spaces.Box(0, 255, (7, 7), np.uint8)
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.row, self.column, self.paddle = 0, self.np_random.integers(7), 3
        return self.picture(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.row, self.paddle = self.row + 1, min(max(self.paddle + action - 1, 0), 6)
        landed = self.row == 5
        return self.picture(), float(landed and self.paddle == self.column), landed, False, {}

    def picture(self) -> np.ndarray:
        picture = np.zeros((7, 7), np.uint8)
        picture[self.row, self.column] = picture[6, self.paddle] = 255
        return picture


anyone = canter.train("dqn", Catch, steps=600, progress=False).policy
vae = canter.fit("vae", canter.collect(anyone, steps=3_000, epsilon=1), code_size=16, epochs=30)
canter.train("dqn", Catch, steps=10_000, encoder=vae.path, freeze_encoder=True)
