"""The Atari pipeline as Gymnasium wrappers (Mnih et al. 2013, 2015).

It gives the same observations as `native_atari`. Rewards and endings stay raw here: the
Collector clips rewards and marks lost lives for the learner alone.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from ..errors import SettingError, require
from .config import EnvConfig

SIDE = 84
STACK = 4
CROP_HEIGHT = 110  # the 2013 paper resizes to 110x84...
PLAYING_AREA = slice(18, 18 + SIDE)  # ...and keeps 84 rows, here those below the score


def is_atari(spec: EnvSpec, config: EnvConfig) -> bool:
    """Whether the pipeline applies: an ALE game that is seen through its screen."""
    ram = {**spec.kwargs, **config.env_kwargs}.get("obs_type") == "ram"
    return str(spec.entry_point).startswith("ale_py") and not ram


def make_atari(spec: EnvSpec, config: EnvConfig, **kwargs: Any) -> gym.Env:
    """A game up to the frame stack. Sticky actions are whatever the id says."""
    require("cv2", "atari", spec.id)
    if "frameskip" in kwargs:
        raise SettingError("the Atari pipeline skips frames itself: set frame_skip, not frameskip")
    env = gym.make(spec, **{**kwargs, "frameskip": 1, "obs_type": "grayscale"})
    start = RandomStart(env, config.noop_max, config.fire_reset)
    env = gym.wrappers.AtariPreprocessing(
        start,
        noop_max=0,
        frame_skip=config.frame_skip,
        screen_size=(SIDE, CROP_HEIGHT if config.crop else SIDE),
    )
    env = Serve(env, start.opening[0]) if start.opening else env
    return PlayingArea(env) if config.crop else env


class RandomStart(gym.Wrapper):
    """Starts a game with FIRE, where it has that action, and a random number of idle frames."""

    def __init__(self, env: gym.Env, noop_max: int, fire: bool) -> None:
        super().__init__(env)
        if not isinstance(env.action_space, gym.spaces.Discrete):
            raise SettingError("the Atari pipeline takes discrete actions: drop continuous=True")
        meanings = env.get_wrapper_attr("get_action_meanings")()
        self.noop_max = noop_max
        self.opening = [meanings.index("FIRE")] if fire and "FIRE" in meanings else []

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        frames = int(self.np_random.integers(self.noop_max)) if self.noop_max else 0
        for action in self.opening + [0] * (frames - len(self.opening)):
            obs, _, terminated, truncated, info = self.env.step(action)
            if terminated or truncated:
                obs, info = self.env.reset(options=options)
        return obs, info


class Serve(gym.Wrapper):
    """The step after a lost life is FIRE, whatever was chosen. Some games wait for it for ever."""

    def __init__(self, env: gym.Env, fire: int) -> None:
        super().__init__(env)
        self.fire, self.lives, self.due = fire, 0, False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self.lives, self.due = info["lives"], False
        return obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(self.fire if self.due else action)
        self.lives, self.due = info["lives"], info["lives"] < self.lives
        return obs, reward, terminated, truncated, info


class PlayingArea(gym.ObservationWrapper):
    """The 84x84 crop of a 110x84 frame."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = gym.spaces.Box(0, 255, (SIDE, SIDE), np.uint8)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return observation[PLAYING_AREA]
