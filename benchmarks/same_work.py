"""Measures the engine alone: the same work as the peers do, one action, and each way to run a loss.

    python benchmarks/same_work.py [--only rates acting modes]

Run it on a quiet machine.
"""

import argparse
import functools
import json
import os
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import gymnasium as gym
import peers
import torch
from commands import print_table, train
from tasks import FIRST_SEED, PONG

import canter

# Agent, env, untimed steps and timed steps.
WORK = [
    ("dqn", "CartPole-v1", 1_024, 4_096),
    ("ppo", "CartPole-v1", 1_024, 16_384),
    ("sac", "Pendulum-v1", 200, 400),
    ("dqn", PONG, 1_000, 2_000),
    ("ppo", PONG, 2_048, 3_072),
    ("td3", "Pendulum-v1", 200, 400),
    ("dqn", "LunarLander-v3", 512, 2_048),
    ("ppo", "LunarLander-v3", 16_384, 16_384),
    ("a2c", "CartPole-v1", 2_000, 40_000),
]
RACED_WITH_SBX = WORK[:3]
ROUNDS = 3


def rate(agent: str, env: str, untimed: int, steps: int, *more: object) -> float:
    budget, _, settings = peers.ZOO[agent, env]
    flags = ["--preset", "zoo", "--steps", untimed + steps, "--schedule-steps", budget, *more]
    flags += ["--log-interval", untimed, "--eval-interval", 0, "--eval-episodes", 1]
    flags += ["--learning-starts", untimed // 2] * ("learning_starts" in settings)
    with tempfile.TemporaryDirectory() as out:
        rows = [row for row in train(out, agent, env, *flags) if row["kind"] == "train"]
    # Per update, so that a burst which falls just outside the timed steps is not counted as done.
    updates, seconds = (rows[-1][key] - rows[0][key] for key in ("updates", "seconds"))
    return updates / peers.updates_per_step(agent, env) / seconds


def rates() -> Iterator[list[str]]:
    """The sides take turns, so that a slow minute of the machine falls on all of them."""
    yield ["run", "Canter, steps/s", "SB3", "SBX"]
    for work in WORK:
        libraries = ["sb3", "sbx"] if work in RACED_WITH_SBX else ["sb3"]
        rounds = [
            [rate(*work), *(peers.throughput(x, *work)["steps_per_second"] for x in libraries)]
            for _ in range(ROUNDS if work in WORK[:6] else 1)
        ]
        ours, *theirs = map(median, zip(*rounds, strict=True))
        shown = [f"{x:,.0f}: **{ours / x:.1f}x**" for x in theirs]
        yield [f"`{work[0]}` {work[1]}", f"{ours:,.0f}", *shown, ""][:4]


def acting() -> Iterator[list[str]]:
    yield ["policy", "`act`, the same network", "`act`, the default network", "SB3's `predict`"]
    torch.set_num_threads(1)
    brief = {"steps": 1_400, "eval_interval": 0, "score_episodes": 1, "progress": False}
    for agent, env, *_ in WORK[:3]:
        obs, theirs = gym.make(env).reset(seed=0)[0], peers.build("sb3", agent, env, 0).predict
        with tempfile.TemporaryDirectory() as out:
            runs = [
                canter.train(agent, env, preset=x, out=Path(out, x), **brief)
                for x in ("zoo", "default")
            ]
        calls = [*(run.policy.act for run in runs), functools.partial(theirs, deterministic=True)]
        rounds = [
            [timeit.timeit(functools.partial(call, obs), number=1_000) for call in calls]
            for _ in range(9)
        ]
        *ours, peer = (1e3 * median(column) for column in zip(*rounds, strict=True))
        shown = [f"{x:.0f} µs: **{peer / x:.1f}x**" for x in ours]
        yield [f"`{agent}` {env}", *shown, f"{peer:.0f} µs"]


def modes() -> Iterator[list[str]]:
    """Whole default runs on five seeds. The first compiled one starts with an empty cache."""
    runs = [("dqn", "MountainCar-v0"), ("ppo", "CartPole-v1")]
    yield ["whole runs", *(f"`{agent}` {env}" for agent, env in runs)]
    yield ["captured (the default)", *(clock_and_scores(*run) for run in runs)]
    for flag in ("--no-capture", "--precision=bf16", "--compile"):
        yield [f"`{flag}`", *(clock_and_scores(*run, flag) for run in runs)]


def clock_and_scores(agent: str, env: str, *flags: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
        outs = {seed: Path(folder, str(seed)) for seed in range(FIRST_SEED, FIRST_SEED + 5)}
        for seed, out in outs.items():
            train(out, agent, env, "--seed", seed, *flags)
        runs = [json.loads((out / "summary.json").read_bytes()) for out in outs.values()]
    clock = f"{median(run['seconds'] for run in runs[1:]):.1f} s"
    clock += f" warm, {runs[0]['seconds']:.1f} s cold" * ("--compile" in flags)
    scores = [run["score"] for run in runs]
    return f"{clock}; scores {min(scores):.0f} to {max(scores):.0f}"


def main() -> None:
    tables = {table.__name__: table for table in (rates, acting, modes)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    for name in parser.parse_args().only:
        rows = tables[name]()
        print_table(next(rows), rows)


if __name__ == "__main__":
    main()
