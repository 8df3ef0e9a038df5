"""Recipe: an env id or factory with its settings, from which single and vector envs are made."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from ..errors import CanterError, SettingError, unknown
from ..seeding import borrowed_globals
from ..settings import kinds
from . import atari, native_atari
from .actions import Actions
from .config import ATARI_ONLY, EnvConfig
from .lookup import find_spec, find_wrapper
from .observations import Observations
from .task import Task
from .vector import InProcess, Joined, VectorEnv, blame, checked_reset, read_mask
from .worker import Worker

EnvSource = str | Callable[..., gym.Env]
_CHANGING = (gym.ObservationWrapper, gym.ActionWrapper, gym.RewardWrapper)


def make_env(env: EnvSource, render_mode: str | None = None, **settings: Any) -> gym.Env:
    """One Gymnasium env as an agent meets it, with raw rewards. Takes `train`'s env settings."""
    return Recipe(env, env_config(settings)).make(render_mode)


def env_config(settings: Mapping[str, Any]) -> EnvConfig:
    for name in settings.keys() - kinds(EnvConfig).keys():
        raise unknown("env setting", name, kinds(EnvConfig))
    return EnvConfig(**settings)


class Recipe:
    """No module that a name points to is imported from the folder `untrusted`."""

    def __init__(self, source: EnvSource, config: EnvConfig, untrusted: Path | None = None) -> None:
        if isinstance(source, gym.Env | gym.vector.VectorEnv) or not (
            isinstance(source, str) or callable(source)
        ):
            raise SettingError(
                "env must be an id, or a function that makes a new env each time it is called, "
                f"such as lambda: gym.make(...), not {source!r:.80}"
            )
        self.source, self.config, self.untrusted = source, config, untrusted
        self.spec = find_spec(source, untrusted) if isinstance(source, str) else None
        self.name = self.spec.id if self.spec else getattr(source, "__name__", "env").strip("<>")
        self.pipeline = self.spec is not None and atari.is_atari(self.spec, config)
        self.native = self.pipeline and native_atari.can_serve(config)
        self._wrappers = [_wrapper(entry, untrusted) for entry in config.wrappers]
        for name in () if self.pipeline else set(ATARI_ONLY) - {"life_loss"}:
            if getattr(config, name) != getattr(EnvConfig, name):
                raise SettingError(f"{name} is for Atari ids, and would do nothing on {self.name}")

    def make(self, render_mode: str | None = None) -> gym.Env:
        """The env, the Atari pipeline, the user's wrappers, the time limit, the frame stack."""
        try:
            env = self._bare(render_mode)
            for wrap in self._wrappers:
                env = wrap(env)
        except CanterError:
            raise
        except Exception as error:
            if isinstance(error, TypeError) and "argument" in str(error):
                cause = str(error).partition(" was raised from")[0]
                raise SettingError(f"cannot build {self.name}: {cause}") from error
            raise blame(error, f"building {self.name}") from error
        if self.config.max_episode_steps:
            env = gym.wrappers.TimeLimit(env, self.config.max_episode_steps)
        stack = self.config.frame_stack or (atari.STACK if self.pipeline else 1)
        if stack > 1:
            padding = "zero" if self.pipeline else "reset"
            env = gym.wrappers.FrameStackObservation(env, stack, padding_type=padding)
        return env

    def _bare(self, render_mode: str | None) -> gym.Env:
        kwargs = _unshared(self.config.env_kwargs)
        if self.spec is None:
            env = self.source(**kwargs)  # type: ignore[operator]
            if isinstance(env, gym.vector.VectorEnv):
                raise SettingError(
                    "the factory returned a vector env, but Canter runs the copies itself: "
                    "return one env, and set n_envs and workers"
                )
            if not isinstance(env, gym.Env):
                raise SettingError(f"the factory must return a gymnasium.Env, not {env!r:.80}")
            if render_mode:
                env.unwrapped.render_mode = render_mode
            return env
        kwargs["disable_env_checker"] = True  # every step is checked as it is collected
        if render_mode:
            kwargs["render_mode"] = render_mode
        if self.config.max_episode_steps:
            kwargs["max_episode_steps"] = -1
        if self.pipeline:
            return atari.make_atari(self.spec, self.config, **kwargs)
        return gym.make(self.spec, **kwargs)

    @functools.cached_property
    def task(self) -> Task:
        """Found by building the env and resetting it once."""
        with borrowed_globals(0, "probe"), contextlib.closing(self.make()) as env:
            if self.spec is None:
                with contextlib.closing(self.make()) as second:
                    if second.unwrapped is env.unwrapped:
                        raise SettingError(
                            "the factory returns the same env every time, so its copies would "
                            "trample each other: build the env inside the factory"
                        )
            task = describe(env, self.config.image_layout)
        if self.config.max_episode_steps not in (None, task.episode_limit):
            raise SettingError(
                f"max_episode_steps cannot lift the limit of {task.episode_limit:,} steps that is "
                "inside this env: raise it there, as with gym.make(..., max_episode_steps=...)"
            )
        return task

    def changed(self, **settings: Any) -> "Recipe":
        """With other settings. An env can be slow to build, so it is not probed again in vain."""
        other = Recipe(self.source, dataclasses.replace(self.config, **settings), self.untrusted)
        if settings.keys() <= {"n_envs"}:
            other.task = self.task
        return other

    def vector(self, count: int, threads: int = 1, *, lockstep: bool = True) -> VectorEnv:
        """`count` copies. Without `lockstep`, some may wait while others step."""
        if self.native and self.spec:
            kwargs = {**self.spec.kwargs, **self.config.env_kwargs}
            games = functools.partial(native_atari.NativeAtari, kwargs, self.config)
            return (
                games(count, threads) if lockstep else Joined([games(1, 1) for _ in range(count)])
            )
        if self.config.workers:
            shares = np.array_split(np.arange(count), min(self.config.workers, count))
            return Joined([Worker(self.make, self.task, int(ids[0]), len(ids)) for ids in shares])
        return InProcess([self.make() for _ in range(count)], self.task)


def describe(env: gym.Env, image_layout: str = "auto") -> Task:
    """The task that an env poses. This resets it."""
    for space in ("observation_space", "action_space"):
        if not isinstance(getattr(env, space, None), gym.Space):
            raise SettingError(f"the env must set {space} to a Gymnasium space")
    observations = Observations(env.observation_space, image_layout)
    actions = Actions(env.action_space)
    try:
        masked = read_mask(env, checked_reset(env, 0)[1]) is not None
    except Exception as error:
        raise blame(error, "the env's first reset") from error
    if masked and not actions.counts:
        raise SettingError("the env gives an action mask, but its actions are continuous")
    layers = [env]
    while isinstance(layers[-1], gym.Wrapper):
        layers.append(layers[-1].env)
    for layer in layers:
        if isinstance(layer, gym.wrappers.NormalizeObservation | gym.wrappers.NormalizeReward):
            raise SettingError(
                f"{type(layer).__name__} keeps statistics that would differ in each copy and be "
                "missing from the policy: leave it to normalize_obs and normalize_reward"
            )
    limits = [x._max_episode_steps for x in layers if isinstance(x, gym.wrappers.TimeLimit)]
    return Task(
        observations,
        actions,
        masked=masked,
        atari=type(env.unwrapped).__module__.startswith("ale_py"),
        stacked=any(isinstance(x, gym.wrappers.FrameStackObservation) for x in layers),
        episode_limit=min(limits, default=None),
        transitions=_offered(layers, "P"),
        goal_reward=_offered(layers, "compute_reward"),
        goal_terminated=_offered(layers, "compute_terminated"),
    )


def _offered(layers: list[gym.Env], name: str) -> Any:
    """The outermost layer's attribute, unless it describes steps that a wrapper outside changes."""
    for layer in layers:
        if hasattr(layer, name):
            return getattr(layer, name)
        if name == "P" and isinstance(layer, _CHANGING):
            break
    return None


def _unshared(value: Any) -> Any:
    """Plain containers and arrays anew, so that an env which edits one spoils no other copy."""
    if type(value) is dict:
        return {key: _unshared(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_unshared, value))
    return value.copy() if type(value) is np.ndarray and value.flags.writeable else value


def _wrapper(entry: Any, untrusted: Path | None) -> Callable[[gym.Env], gym.Env]:
    if isinstance(entry, str):
        entry = {entry: {}}
    if isinstance(entry, Mapping) and len(entry) == 1:
        ((name, kwargs),) = entry.items()
        if isinstance(name, str) and isinstance(kwargs or {}, Mapping):
            return functools.partial(find_wrapper(name, untrusted), **(kwargs or {}))
    if callable(entry):
        return entry
    raise SettingError(
        f"a wrapper is a callable, 'module:Class' or {{'module:Class': {{...}}}}, not {entry!r:.80}"
    )
