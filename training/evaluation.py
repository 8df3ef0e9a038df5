"""Greedy evaluation, on a fixed number of episodes that each have a seed of their own."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from ..agents.parts.memory import Memory
from ..agents.policy import Policy
from ..envs.collector import Collector
from ..envs.config import EnvConfig
from ..envs.recipe import EnvSource, Recipe, describe, env_config
from ..envs.task import Task
from ..envs.vector import InProcess, VectorEnv
from ..errors import SettingError
from ..runtime.runtime import threads
from ..seeding import borrowed_globals, seeds
from .config import RunConfig


@dataclass(frozen=True)
class Evaluation:
    """Raw returns, over all lives. A `cut` episode was stopped at the cap, unfinished."""

    returns: list[float]
    lengths: list[int]
    cut: list[bool]

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std(self) -> float:
        return float(np.std(self.returns))

    def row(self) -> dict[str, float]:
        """As a log has it."""
        return {"return": self.mean, "return_std": self.std, "cut": sum(self.cut)}


def default_episodes(task: Task) -> int:
    return 10 if task.atari else 20


def play(
    policy: Policy,
    envs: VectorEnv,
    task: Task,
    episode_seeds: list[int],
    each_step: Callable[[], None] = lambda: None,
) -> Evaluation:
    """Play one episode per seed to its end. `each_step` is called as each state is reached."""
    collector = Collector(envs, task, round_size=len(episode_seeds))
    collector.start(episode_seeds)
    memory = Memory(envs.count, policy.network.state_size)
    with borrowed_globals(episode_seeds[0], "evaluation"), threads(1):
        while len(collector.finished) < len(episode_seeds):
            obs = collector.obs
            each_step()
            actions, memory.after = policy.choose(obs, memory.state[collector.live])
            collector.send(actions)
            step = collector.receive()
            if memory.state.size:
                memory.follow(step)
    _, returns, lengths, cut = zip(*sorted(collector.finished), strict=True)
    return Evaluation(list(returns), list(lengths), list(cut))


def evaluate(
    policy: Policy,
    env: EnvSource | gym.Env | None = None,
    episodes: int | None = None,
    seed: int = 0,
    **settings: Any,
) -> Evaluation:
    """Play greedy episodes: 20 by default, or 10 Atari games.

    With no `env`, or with an id, the policy's own wrappers and env settings apply, and `settings`
    override them. Its `env_kwargs` apply to its own id only. A factory takes the place of the
    factory that it was trained with; otherwise a factory, or an env itself, is used as it is.
    """
    if not isinstance(policy, Policy):
        raise SettingError(f"evaluate takes a Policy, as canter.load gives, not {policy!r:.80}")
    env_config(settings)
    asked = RunConfig(seed=seed, eval_episodes=episodes)
    count = asked.eval_episodes or default_episodes(policy.task)
    episode_seeds = seeds(asked.seed, "evaluate", count)
    if isinstance(env, gym.Env):
        if settings:
            raise SettingError("an env that is already built takes no settings")
        task = describe(env, policy.env["image_layout"])
        policy.task.check_fits(task)
        return play(policy, InProcess([env], task), task, episode_seeds)
    recipe = _recipe(policy, env, settings)
    policy.task.check_fits(recipe.task)
    with contextlib.closing(evaluation_envs(recipe, count)) as envs:
        return play(policy, envs, recipe.task, episode_seeds)


def evaluation_envs(recipe: Recipe, episodes: int) -> VectorEnv:
    """More copies than training has share each forward pass, but few if the user asked for few."""
    return recipe.vector(min(episodes, 3 * recipe.config.n_envs), lockstep=False)


def _recipe(policy: Policy, env: EnvSource | None, settings: dict[str, Any]) -> Recipe:
    own = policy.env["env"]
    if env is None or env == own:
        return policy.recipe(**settings)
    if isinstance(env, str):
        same = isinstance(own, str) and env.rpartition(":")[2] == own.rpartition(":")[2]
        return policy.recipe(**{"env": env, **({} if same else {"env_kwargs": {}}), **settings})
    if policy.from_factory and env != policy.make_env:
        return policy.recipe(env=env, **settings)
    return Recipe(env, EnvConfig(**{"image_layout": policy.env["image_layout"], **settings}))
