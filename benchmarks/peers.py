"""Stable-Baselines3 ("sb3") and its JAX port ("sbx") with rl-baselines3-zoo's settings.

Times to score take long to get, so they are stored per machine.
"""

import functools
import hashlib
import importlib
import json
import os
import platform
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import ale_py
import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecFrameStack
from tasks import PONG

gym.register_envs(ale_py)

# The values in hyperparams/ of rl-baselines3-zoo 2.9.2.
_COLUMNS = (
    "learning_rate batch_size buffer_size learning_starts gamma target_update_interval "
    "train_freq gradient_steps exploration_fraction exploration_final_eps"
).split()
_ROWS = {
    "CartPole-v1": (50_000, (2.3e-3, 64, 100_000, 1_000, 0.99, 10, 256, 128, 0.16, 0.04)),
    "Acrobot-v1": (100_000, (6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1)),
    "LunarLander-v3": (100_000, (6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1)),
    "MountainCar-v0": (120_000, (4e-3, 128, 10_000, 1_000, 0.98, 600, 16, 8, 0.2, 0.07)),
    "PongNoFrameskip-v4": (10**7, (1e-4, 32, 100_000, 100_000, 0.99, 1_000, 4, 1, 0.1, 0.01)),
}
ZOO: dict[tuple[str, str], tuple[int, int, dict[str, Any]]] = {  # budget, envs, arguments
    ("dqn", env): (steps, 1, dict(zip(_COLUMNS, row, strict=True)))
    for env, (steps, row) in _ROWS.items()
}
_PPO = "n_steps batch_size n_epochs gamma gae_lambda learning_rate clip_range ent_coef".split()
for _env, _steps, _envs, _row in [
    ("CartPole-v1", 100_000, 8, (32, 256, 20, 0.98, 0.8, 1e-3, 0.2, 0.0)),
    ("LunarLander-v3", 10**6, 16, (1024, 64, 4, 0.999, 0.98, 3e-4, 0.2, 0.01)),
    ("PongNoFrameskip-v4", 10**7, 8, (128, 256, 4, 0.99, 0.95, 2.5e-4, 0.1, 0.01)),
]:
    ZOO["ppo", _env] = (_steps, _envs, dict(zip(_PPO, _row, strict=True)))
ZOO["a2c", "CartPole-v1"] = (500_000, 8, {"n_steps": 5})
_REPLAY = {"learning_rate": 1e-3, "train_freq": 1, "gradient_steps": 1, "batch_size": 256}
ZOO["sac", "Pendulum-v1"] = (20_000, 1, _REPLAY | {"learning_starts": 100})
ZOO["td3", "Pendulum-v1"] = (
    20_000,
    1,
    _REPLAY | {"learning_starts": 10_000, "gamma": 0.98, "buffer_size": 200_000},
)

# SB3's published Pong run first scored +18 at 1.01M steps, of which 100,000 are warm-up.
PONG_LEARNING_STEPS = 910_000

MODULES = {"sb3": "stable_baselines3", "sbx": "sbx"}
STORE = Path(__file__).parents[1] / "build" / "peers"


def machine() -> dict[str, Any]:
    """What a stored timing depends on."""
    cpu = torch.cpu.get_capabilities()
    libraries = ("torch", "stable-baselines3", "gymnasium", "ale-py", "numpy")
    return {
        "cpu": cpu.get("cpu_name", platform.processor()),
        "cores": os.cpu_count(),
        "host": hashlib.sha256(platform.node().encode()).hexdigest()[:8],
        **{name: version(name) for name in libraries},
    }


def stored(measure: Callable[..., dict[str, Any]]) -> Callable[..., dict[str, Any]]:
    """Measure once per machine and library versions; delete `build/peers` to measure again."""

    @functools.wraps(measure)
    def recall(*args: Any) -> dict[str, Any]:
        folder = STORE / hashlib.sha256(json.dumps(machine()).encode()).hexdigest()[:12]
        path = folder / ("_".join(map(str, (measure.__name__, *args))) + ".json")
        if not path.exists():
            result = measure(*args)
            folder.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(result))
        return dict(json.loads(path.read_text()))

    return recall


def updates_per_step(agent: str, env: str) -> float:
    _, n_envs, settings = ZOO[agent, env]
    if agent == "ppo":
        return settings["n_epochs"] / settings["batch_size"]
    if agent == "a2c":
        return 1 / (n_envs * settings["n_steps"])
    burst = settings["gradient_steps"]
    return 1 if burst < 0 else burst / settings["train_freq"]


def algorithm_of(library: str, agent: str) -> Any:
    return getattr(importlib.import_module(MODULES[library]), agent.upper())


def build(library: str, agent: str, env: str, seed: int, **overrides: Any) -> Any:
    _, n_envs, settings = ZOO[agent, env]
    algorithm = algorithm_of(library, agent)
    settings = {**settings, "seed": seed, "device": "cpu", **overrides}
    for name in ("learning_rate", "clip_range") if agent == "ppo" and "Lunar" not in env else ():
        settings[name] = LinearSchedule(settings[name], 0, 1)
    if agent == "td3":
        settings["action_noise"] = NormalActionNoise(np.zeros(1), np.full(1, 0.1))
    if "NoFrameskip" in env:
        envs = VecFrameStack(make_atari_env(env, n_envs, seed=seed), 4)
        return algorithm("CnnPolicy", envs, **settings)
    mlp = {"net_arch": [256, 256]} if agent == "dqn" else {}
    return algorithm("MlpPolicy", make_vec_env(env, n_envs, seed), policy_kwargs=mlp, **settings)


class Stopwatch(BaseCallback):
    """Times the steps after `start` up to `stop`, then ends the run."""

    def __init__(self, start: int, stop: int) -> None:
        super().__init__()
        self.start, self.stop = start, stop
        self.times: list[float] = []

    def _on_step(self) -> bool:
        done = self.num_timesteps - self.model.n_envs  # a step's updates come after its callback
        if done in (self.start, self.stop):
            self.times.append(time.perf_counter())
        return done < self.stop


def throughput(
    library: str, agent: str, env: str, untimed: int, steps: int, device: str = "cpu"
) -> dict[str, Any]:
    """Steps per second, at the thread count that suits the peer best. Learning starts half-way
    through the `untimed` steps, so that no side's compiling is timed. JAX picks its own threads."""
    rates = {}
    for threads in sorted({1, min(os.cpu_count() or 1, 8)}) if library == "sb3" else [1]:
        torch.set_num_threads(threads)
        watch = Stopwatch(untimed, untimed + steps)
        budget, _, settings = ZOO[agent, env]
        shorter = {"learning_starts": untimed // 2} if "learning_starts" in settings else {}
        build(library, agent, env, 0, device=device, **shorter).learn(budget, callback=watch)
        rates[threads] = steps / (watch.times[1] - watch.times[0])
    best = max(rates, key=lambda threads: rates[threads])
    return {"threads": best, "steps_per_second": rates[best], "by_threads": rates}


@stored
def best_threads(agent: str, env: str) -> dict[str, Any]:
    return throughput("sb3", agent, env, 512, {"dqn": 1_024, "ppo": 8_192, "sac": 200}[agent])


class StopAtScore(BaseCallback):
    """Ends the run when 20 greedy episodes reach the target, and keeps the time that they took."""

    def __init__(self, env: str, seed: int, target: float, interval: int) -> None:
        super().__init__()
        self.envs = make_vec_env(env, n_envs=20, seed=seed + 10**6)
        self.target, self.interval = target, interval
        self.evaluating = 0.0
        self.reached = False

    def _on_step(self) -> bool:
        if self.num_timesteps % self.interval == 0:
            start = time.perf_counter()
            mean, _ = evaluate_policy(self.model, self.envs, n_eval_episodes=20)
            self.reached = bool(float(mean) >= self.target)  # type: ignore[arg-type]
            self.evaluating += time.perf_counter() - start
        return not self.reached


@stored
def time_to_score(
    library: str, agent: str, env: str, seed: int, target: float, interval: int
) -> dict[str, Any]:
    """Training seconds until the target; a run that never gets there counts its whole budget."""
    threads = best_threads(agent, env)["threads"] if library == "sb3" else 1
    torch.set_num_threads(threads)
    torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()  # imports are not training
    algorithm_of(library, agent)
    if library == "sbx":  # compiling is, and a user's process starts with nothing compiled
        importlib.import_module("jax").clear_caches()
    stop = StopAtScore(env, seed, target, interval)
    start = time.perf_counter()
    model = build(library, agent, env, seed).learn(ZOO[agent, env][0], callback=stop)
    seconds = time.perf_counter() - start - stop.evaluating
    return {
        "seconds": seconds,
        "steps": model.num_timesteps,
        "reached": stop.reached,
        "threads": threads,
    }


def projected_pong() -> float:
    """The seconds that SB3's published steps to +18 would take here."""
    rate = throughput("sb3", "dqn", PONG, 1_000, 2_000)["steps_per_second"]
    return PONG_LEARNING_STEPS / rate
