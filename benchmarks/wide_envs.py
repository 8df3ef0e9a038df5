"""Envs for the wide benchmark. No preset knows them, and both Canter and its peers take them."""

import time
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Depot(gym.Env):
    """Fill the bin that a customer asks for. A Dict of stock levels, an order and a time of day."""

    def __init__(self, bins: int = 8, delay: float = 0.0) -> None:
        self.bins, self.delay, self.action_space = bins, delay, spaces.Discrete(bins)
        self.observation_space = spaces.Dict(
            stock=spaces.Box(0, 100, (bins,)), order=spaces.Discrete(bins), hour=spaces.Box(0, 24)
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.stock, self.hour, self.order = np.zeros(self.bins, np.float32), 0, 0
        return self.show(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        end = time.perf_counter() + self.delay
        while time.perf_counter() < end:  # busy, as a simulator written in Python is
            pass
        self.stock[action] += 1
        sold = min(self.stock[self.order], 1)
        self.stock[self.order] -= sold
        self.hour, self.order = self.hour + 1, int(self.np_random.integers(self.bins))
        return self.show(), float(sold), self.hour == 24, False, {}

    def show(self) -> dict[str, Any]:
        return {"stock": self.stock.copy(), "order": self.order, "hour": np.float32([self.hour])}


class MaskedDepot(Depot):
    """Only the emptier bins may be filled."""

    def action_masks(self) -> np.ndarray:
        return self.stock <= self.stock.mean()


gym.register("Depot-v0", Depot)
gym.register("MaskedDepot-v0", MaskedDepot)
gym.register("SlowDepot-v0", Depot, kwargs={"delay": 1e-3})
