"""Small envs that each need one thing of an agent: exploration, memory or hindsight."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..errors import SettingError

Step = tuple[Any, float, bool, bool, dict[str, Any]]


class Bandit(gym.Env):
    """One pull of one arm, which pays its mean plus Gaussian noise of deviation `noise`.

    Without `means`, there are `arms` of them, drawn from N(0, 1) by `instance`: the testbed of
    Sutton and Barto's section 2.3. Every copy of the env has the same ones.
    """

    def __init__(
        self,
        means: Sequence[float] | None = None,
        noise: float = 1.0,
        arms: int = 10,
        instance: int = 0,
    ) -> None:
        drawn = np.random.default_rng(instance).normal(size=max(arms, 0))
        self.means, self.noise = np.array(drawn if means is None else means, float), noise
        if self.means.ndim != 1 or len(self.means) == 0 or noise < 0:
            raise SettingError("a bandit needs a list of one or more means, and noise of 0 or more")
        self.observation_space = spaces.Discrete(1)
        self.action_space = spaces.Discrete(len(self.means))
        self.P = {0: {arm: [(1.0, 0, mean, True)] for arm, mean in enumerate(self.means.tolist())}}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        return 0, {}

    def step(self, action: int) -> Step:
        return 0, float(self.np_random.normal(self.means[action], self.noise)), True, False, {}


class CueRecall(gym.Env):
    """Shows one of `cues` signs, then nothing, and `delay` steps later asks which it was.

    The right answer pays 1 and any other 0, so an agent without memory averages 1 / `cues`.
    The observation is the sign, one-hot, and a flag that is up while the question is asked.
    """

    def __init__(self, cues: int = 4, delay: int = 8) -> None:
        if cues < 2 or delay < 1:
            raise SettingError("CueRecall needs 2 or more cues, and a delay of 1 or more")
        self.cues, self.delay = cues, delay
        self.observation_space = spaces.Box(0, 1, (cues + 1,), np.float32)
        self.action_space = spaces.Discrete(cues)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(self.cues)), 0
        return self._observe(), {}

    def step(self, action: int) -> Step:
        asked = self.time == self.delay
        self.time += 1
        return self._observe(), float(asked and action == self.cue), asked, False, {}

    def _observe(self) -> np.ndarray:
        obs = np.zeros(self.cues + 1, np.float32)
        obs[self.cue], obs[-1] = self.time == 0, self.time == self.delay
        return obs


class BitFlip(gym.Env):
    """Flip one of `bits` bits a step until they match a random goal (Andrychowicz et al. 2017).

    A step costs 1 unless it reaches the goal, and there are `bits` steps. So a failure scores
    −`bits`, and perfect play about 1 − `bits` / 2.
    """

    def __init__(self, bits: int = 15) -> None:
        if bits < 1:
            raise SettingError("BitFlip needs 1 or more bits")
        self.bits = bits
        parts = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({name: spaces.MultiBinary(bits) for name in parts})
        self.action_space = spaces.Discrete(bits)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.time = 0
        while True:
            self.state, self.goal = self.np_random.integers(2, size=(2, self.bits), dtype=np.int8)
            if (self.state != self.goal).any():
                return self._observe(), {}

    def step(self, action: int) -> Step:
        self.state[action] ^= 1
        self.time += 1
        done = bool(self.compute_terminated(self.state, self.goal, {}))
        return self._observe(), done - 1.0, done, self.time >= self.bits, {"is_success": done}

    def compute_terminated(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> Any:
        return (achieved == desired).all(-1)

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> Any:
        return self.compute_terminated(achieved, desired, info) - 1.0

    def _observe(self) -> dict[str, np.ndarray]:
        state = self.state.copy()
        return {"observation": state, "achieved_goal": state, "desired_goal": self.goal.copy()}
