"""The settings that shape an env and say how its copies run."""

from dataclasses import dataclass
from typing import Any, Literal

from ..settings import Settings, setting

ATARI_ONLY = ("frame_skip", "noop_max", "fire_reset", "crop", "life_loss", "native")


@dataclass(frozen=True, kw_only=True)
class EnvConfig(Settings):
    """Env"""

    env_kwargs: dict[str, Any] = setting({}, "arguments for the env, as KEY=VALUE ...")  # noqa: RUF009
    wrappers: tuple[Any, ...] = setting(
        (), "Gymnasium wrappers, innermost first: module:Class or '{module:Class: {key: value}}'"
    )
    max_episode_steps: int | None = setting(
        None, "time limit of an episode, in steps, in place of the env's own", low=1
    )
    n_envs: int = setting(8, "copies of the env that step together", low=1, high=4096)
    workers: int = setting(
        0, "subprocesses that share the copies; 0 steps them in this process", low=0, high=256
    )
    image_layout: Literal["auto", "chw", "hwc", "flat"] = setting(
        "auto", "where an image observation keeps its channels; flat treats it as a vector"
    )
    frame_stack: int | None = setting(
        None, "observations in a stack (auto: 4 on Atari, else 1)", low=1, high=64
    )
    clip_rewards: bool | None = setting(
        None, "learn from each reward's sign; logged returns stay raw (auto: on Atari)"
    )
    frame_skip: int = setting(4, "Atari: frames per step, the last two max-pooled", low=1, high=64)
    noop_max: int = setting(30, "Atari: a game starts after fewer idle frames than this", low=0)
    fire_reset: bool = setting(True, "Atari: press FIRE as a game starts, and after a lost life")
    crop: bool = setting(False, "Atari: resize to 110x84 and keep the playing area, as in 2013")
    life_loss: bool = setting(
        True, "Atari: a lost life is terminal for the learner, unless it learns from whole games"
    )
    native: bool = setting(True, "Atari: use ale-py's threaded vector env wherever it can serve")
