"""`collect`: a policy's transitions, as an .npz file."""

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..agents.parts.exploration import draw
from ..agents.parts.memory import Memory
from ..agents.policy import Policy
from ..envs.collector import Collector
from ..envs.observations import MASK, Obs
from ..envs.record import to_record
from ..errors import FileError, SettingError
from ..runtime import machine
from ..runtime.runtime import threads
from ..seeding import borrowed_globals, generator, seeds
from ..settings import Settings, setting
from .folder import new_file

MOST_ENVS = 8


@dataclass(frozen=True, kw_only=True)
class CollectConfig(Settings):
    steps: int = setting(10_000, "", low=1)
    epsilon: float = setting(0.0, "", low=0, high=1)
    seed: int = setting(0, "", low=0)


def collect(
    policy: Policy, out: Any = None, steps: int = 10_000, epsilon: float = 0.0, seed: int = 0
) -> dict[str, np.ndarray]:
    """Play `steps` greedy steps, a share `epsilon` of them at random, and write them to `out`.

    The arrays are "obs", "action", "reward", "next_obs", "terminated", "truncated", "episode" and,
    where there is one, "mask"; a part of a Dict is named as in "obs['arm']". Rows are in the order
    of play, an episode at a time. One that the recording's end cuts short counts as truncated.
    """
    config = CollectConfig(steps=steps, epsilon=epsilon, seed=seed)
    path = None if out is None else Path(out).expanduser()
    if path and path.suffix.lower() != ".npz":
        raise SettingError(f"a recording must end in .npz, unlike {path}")
    if path and path.exists():
        raise FileError(f"{path} exists already: choose another name")
    recipe = policy.recipe()
    task, count = recipe.task, min(MOST_ENVS, 1 + config.steps // 5000)
    policy.task.check_fits(task)
    row = 64 + 2 * sum(leaf.nbytes for leaf in task.observations.leaves)
    machine.check_room(f"a recording of {config.steps:,} steps", row * config.steps, "steps")
    length, rng = -(-config.steps // count), generator(config.seed, "collect")
    columns: Obs = {}
    with (
        contextlib.closing(recipe.vector(count)) as envs,
        borrowed_globals(config.seed, "collect"),
        threads(1),
    ):
        collector, memory = Collector(envs, task), Memory(count, policy.network.state_size)
        collector.start(seeds(config.seed, "collect", count))
        for t in range(length):
            actions, memory.after = policy.choose(collector.obs, memory.state)
            if config.epsilon:
                random = _random(task, collector.obs, count, rng).reshape(actions.shape)
                actions = np.where(rng.random(count) < config.epsilon, random.T, actions.T).T
            collector.send(actions)
            step = collector.receive()
            memory.follow(step)
            values = step.obs | {f"next_{key}": x for key, x in step.next_obs.items()}
            values |= {"action": task.actions.to_env(actions), "reward": step.reward}
            for key, x in (
                values | {"terminated": step.terminated, "truncated": step.truncated}
            ).items():
                if key not in columns:
                    columns[key] = np.empty((count, length, *x.shape[1:]), x.dtype)
                columns[key][:, t] = x
    arrays = {key: x.reshape(-1, *x.shape[2:])[: config.steps] for key, x in columns.items()}
    lasts = [*range(length - 1, config.steps, length), config.steps - 1]
    arrays["truncated"][lasts] |= ~arrays["terminated"][lasts]
    over = arrays["terminated"] | arrays["truncated"]
    arrays["episode"] = over.cumsum() - over
    about = {"task": task.to_json(), "env": to_record(recipe.source, recipe.config)}
    arrays["about"] = np.array(json.dumps(about | {"stacked": task.stacked}))
    if path:
        with new_file(path) as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)
    return arrays


def _random(task: Any, obs: Obs, count: int, rng: np.random.Generator) -> np.ndarray:
    counts = task.actions.counts
    if not counts:
        return rng.uniform(-1, 1, (count, task.actions.size)).astype(np.float32)
    allowed = np.split(obs.get(MASK, np.ones((count, sum(counts)))), np.cumsum(counts)[:-1], axis=1)
    return np.stack([draw(part, rng.random(count)) for part in allowed], axis=1)
