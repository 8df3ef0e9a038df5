"""Stable-Baselines3's DQN, with rl-baselines3-zoo's settings. Results are stored per machine."""

import functools
import hashlib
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
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack

gym.register_envs(ale_py)

# The values of hyperparams/dqn.yml in rl-baselines3-zoo 2.9.2: (budget, DQN's arguments).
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
ZOO = {env: (steps, dict(zip(_COLUMNS, row, strict=True))) for env, (steps, row) in _ROWS.items()}

# SB3's published Pong run first scored +18 at 1.01M steps, of which 100,000 are warm-up.
PONG_LEARNING_STEPS = 910_000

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


def build(env: str, seed: int, **overrides: Any) -> DQN:
    settings = {**ZOO[env][1], **overrides, "seed": seed, "device": "cpu"}
    if "NoFrameskip" in env:
        return DQN("CnnPolicy", VecFrameStack(make_atari_env(env, seed=seed), 4), **settings)
    mlp = {"net_arch": [256, 256]}
    return DQN("MlpPolicy", make_vec_env(env, seed=seed), policy_kwargs=mlp, **settings)


class Stopwatch(BaseCallback):
    """Times the steps after `start` up to `stop`, then ends the run."""

    def __init__(self, start: int, stop: int) -> None:
        super().__init__()
        self.start, self.stop = start, stop
        self.times: list[float] = []

    def _on_step(self) -> bool:
        done = self.num_timesteps - 1  # a step's updates come after its callback
        if done in (self.start, self.stop):
            self.times.append(time.perf_counter())
        return done < self.stop


@stored
def throughput(env: str, warm_up: int, steps: int) -> dict[str, Any]:
    """Steps per second once learning has started, at the thread count that suits SB3 best."""
    rates = {}
    for threads in sorted({1, min(os.cpu_count() or 1, 8)}):
        torch.set_num_threads(threads)
        watch = Stopwatch(warm_up, warm_up + steps)
        build(env, 0, learning_starts=warm_up).learn(ZOO[env][0], callback=watch)
        rates[threads] = steps / (watch.times[1] - watch.times[0])
    best = max(rates, key=lambda threads: rates[threads])
    return {"threads": best, "steps_per_second": rates[best], "by_threads": rates}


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
def time_to_score(env: str, seed: int, target: float, interval: int) -> dict[str, Any]:
    """Training seconds until the target; a run that never gets there counts its whole budget."""
    threads = throughput(env, 1_024, 4_096)["threads"]
    torch.set_num_threads(threads)
    torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()  # its imports are not training
    stop = StopAtScore(env, seed, target, interval)
    start = time.perf_counter()
    model = build(env, seed).learn(ZOO[env][0], callback=stop)
    seconds = time.perf_counter() - start - stop.evaluating
    return {
        "seconds": seconds,
        "steps": model.num_timesteps,
        "reached": stop.reached,
        "threads": threads,
    }
