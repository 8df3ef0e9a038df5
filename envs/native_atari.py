"""The Atari pipeline on ale-py's threaded vector env, which steps while the learner works."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import EnvError
from .atari import CROP_HEIGHT, PLAYING_AREA, SIDE, STACK
from .config import EnvConfig
from .observations import Obs
from .vector import Reset, Start, Step

_NATIVE_KWARGS = {"repeat_action_probability", "full_action_space", "max_num_frames_per_episode"}


def can_serve(config: EnvConfig) -> bool:
    """Whether the native env can do all that the settings ask for."""
    plain = not (config.wrappers or config.workers or config.max_episode_steps)
    return config.native and plain and set(config.env_kwargs) <= _NATIVE_KWARGS


class NativeAtari:
    """`count` games that always step together. Their state cannot be saved."""

    def __init__(self, kwargs: dict[str, Any], config: EnvConfig, count: int, threads: int) -> None:
        from ale_py.vector_env import AtariVectorEnv

        self.count = count
        self._crop = config.crop
        self._stack = config.frame_stack or STACK
        # Its own life and clipping options lose the true score, so the Collector does both.
        self._games = AtariVectorEnv(
            kwargs["game"],
            count,
            num_threads=min(threads, count),
            autoreset_mode="SameStep",
            img_height=CROP_HEIGHT if config.crop else SIDE,
            img_width=SIDE,
            stack_num=self._stack,
            frameskip=config.frame_skip,
            maxpool=config.frame_skip > 1,
            noop_max=config.noop_max,
            use_fire_reset=config.fire_reset,
            reward_clipping=False,
            episodic_life=False,
            life_loss_info=False,
            **{key: kwargs[key] for key in _NATIVE_KWARGS & set(kwargs)},
        )
        self._actions = self._games.single_action_space.n  # type: ignore[attr-defined]
        names = [action.name for action in self._games.ale.get_action_set()]
        self._fire = names.index("FIRE") if config.fire_reset and "FIRE" in names else None
        self._restarted, self._lost_life = np.zeros((2, count), bool)
        self._screens = self._lives = np.empty(0)
        self._in_flight = False

    def reset(self, ids: np.ndarray, starts: Sequence[Start]) -> Reset:
        seeds = np.array([start if isinstance(start, int) else -1 for start in starts])
        if (seeds >= 0).any() or not self._restarted[ids].all():
            chosen = np.isin(np.arange(self.count), ids)
            options = None if chosen.all() else {"reset_mask": chosen}
            self._screens, info = self._games.reset(seed=seeds, options=options)
            self._lives = info["lives"]
        self._restarted[ids] = self._lost_life[ids] = False
        return Reset(self._observe(self._screens[ids]), self._lives[ids], [None] * len(ids))

    def send(self, ids: np.ndarray, actions: np.ndarray) -> None:
        if actions.min() < 0 or actions.max() >= self._actions:  # ale-py would hang
            raise EnvError(f"actions must be from 0 to {self._actions - 1}, not {actions}")
        if self._fire is not None:
            actions = np.where(self._lost_life, self._fire, actions)
        self._games.send(actions)
        self._in_flight = True

    def receive(self) -> Step:
        self._in_flight = False
        screens, reward, terminated, truncated, info = self._games.recv()
        self._lost_life = info["lives"] < self._lives
        self._screens, self._lives, self._restarted = screens, info["lives"], terminated | truncated
        if self._restarted.any():  # the other rows of final_obs are uninitialised memory
            screens = screens.copy()
            screens[self._restarted] = info["final_obs"][self._restarted]
        obs = self._observe(screens)
        return Step(obs, reward.astype(np.float64), terminated, truncated, self._lives)

    def _observe(self, screens: np.ndarray) -> Obs:
        if self._crop:
            screens = np.ascontiguousarray(screens[:, :, PLAYING_AREA])
        return {"obs": screens if self._stack > 1 else screens[:, 0]}

    def close(self) -> None:
        if self._in_flight:
            self.receive()
        vars(self).pop("_games", None)  # its threads stop when it is freed
