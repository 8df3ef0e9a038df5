"""Measures Canter beside Stable-Baselines3 and prints the tables of docs/performance.md.

    python benchmarks/run.py                      # everything
    python benchmarks/run.py --only CartPole      # rows whose name matches this pattern

Run it on a quiet machine. Canter runs as a user runs it: the whole command, default settings.
"""

import argparse
import dataclasses
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import sb3_peer
from tasks import FIRST_SEED, PONG, TASKS, Task

# Agent, env, untimed and timed steps for the same-work rows. Replay's warm-up is the untimed part.
SAME_WORK = [
    ("dqn", "CartPole-v1", 1_024, 4_096),
    ("dqn", "LunarLander-v3", 1_024, 4_096),
    ("dqn", PONG, 2_000, 6_000),
    ("a2c", "CartPole-v1", 2_000, 40_000),
    ("ppo", "CartPole-v1", 1_024, 16_384),
    ("ppo", "LunarLander-v3", 16_384, 32_768),
    ("ppo", PONG, 1_024, 4_096),
    ("sac", "Pendulum-v1", 200, 600),
    ("td3", "Pendulum-v1", 200, 600),
]
RESULTS = Path(__file__).parents[1] / "build" / "benchmarks.jsonl"


def canter(*words: object) -> str:
    command = [sys.executable, "-m", "canter", *map(str, words)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def train(out: str, *words: object) -> list[dict[str, Any]]:
    canter("train", *words, "--out", out)
    return [json.loads(line) for line in Path(out, "metrics.jsonl").read_text().splitlines()]


def measure(task: Task, seed: int) -> dict[str, Any]:
    """One default run: when it first reached the target, and what its saved policy scores."""
    flags = ["--eval-interval", task.eval_interval] if task.eval_interval else []
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        rows = train(out, task.agent, task.env, "--seed", seed, *task.flags, *flags)
        whole = time.perf_counter() - start
        score = json.loads(canter("eval", out, "--episodes", task.episodes, "--json"))["mean"]
    reached = [row for row in rows if row["kind"] == "eval" and row["return"] >= task.target]
    first = reached[0] if reached else {"seconds": float("inf"), "step": float("inf")}
    result = {"seconds": first["seconds"], "steps": first["step"], "whole": whole, "score": score}
    note = {"run": task.name, "seed": seed, **result}
    print(note, file=sys.stderr, flush=True)
    with RESULTS.open("a") as file:
        print(json.dumps(note), file=file)
    return result


def peer(task: Task, seeds: range) -> tuple[float, str]:
    """SB3's median seconds to the target, and how to show them."""
    if task.env == PONG:
        rate = sb3_peer.throughput(*SAME_WORK[2])["steps_per_second"]
        seconds = sb3_peer.PONG_LEARNING_STEPS / rate
        return seconds, f"{seconds:,.0f} s, 1,010k (projected)"
    runs = [sb3_peer.time_to_score(task.env, s, task.target, task.eval_interval) for s in seeds]
    seconds, steps = (median(run[key] for run in runs) for key in ("seconds", "steps"))
    misses = sum(not run["reached"] for run in runs)
    return seconds, f"{seconds:.1f} s, {steps / 1e3:.0f}k" + f" ({misses} missed)" * (misses > 0)


def score_row(task: Task, first: int) -> list[str]:
    if task.relative_to:
        best = measure(dataclasses.replace(task, agent=task.relative_to), first)["score"]
        task = dataclasses.replace(task, target=best + task.target)
    seeds = range(first, first + task.seeds)
    runs = [measure(task, seed) for seed in seeds]
    seconds, steps = (median(run[key] for run in runs) for key in ("seconds", "steps"))
    scores = [run["score"] for run in runs]
    passed = sum(score >= task.target for score in scores)
    versus = ["", ""]
    if task.eval_interval:
        theirs, shown = peer(task, seeds[: task.peer_seeds])
        versus = [shown, f"**{theirs / seconds:.0f}x**"]
    return [
        task.name,
        f"{task.target:g}",
        f"{passed} of {len(runs)} ({min(scores):.4g} to {max(scores):.4g})",
        f"{seconds:.3g} s, {steps / 1e3:.0f}k" if seconds < float("inf") else "never",
        *versus,
        f"{max(run['whole'] for run in runs):.1f} s",
    ]


def same_work_row(agent: str, env: str, warm_up: int, steps: int) -> list[str]:
    budget, _, settings = sb3_peer.ZOO[agent, env]
    flags = ["--preset", "zoo", "--steps", warm_up + steps, "--schedule-steps", budget]
    flags += ["--log-interval", warm_up, "--eval-interval", 0, "--eval-episodes", 1]
    flags += ["--learning-starts", warm_up] * ("learning_starts" in settings)
    with tempfile.TemporaryDirectory() as out:
        rows = [row for row in train(out, agent, env, *flags) if row["kind"] == "train"]
    # Per update, so that a burst which falls just outside the timed steps is not counted as done.
    updates, seconds = (rows[-1][key] - rows[0][key] for key in ("updates", "seconds"))
    ours = updates / sb3_peer.updates_per_step(agent, env) / seconds
    theirs = sb3_peer.throughput(agent, env, warm_up, steps)["steps_per_second"]
    return [f"`{agent}` {env}", f"{ours:,.0f}", f"{theirs:,.0f}", f"**{ours / theirs:.1f}x**"]


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows] if rows else []:
        print("|", " | ".join(row), "|")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", default="", help="such as 'dqn Pong', 'reinforce' or 'zoo'")
    parser.add_argument("--seed", type=int, default=FIRST_SEED, help="the first")
    flags = parser.parse_args()
    only = re.compile(flags.only).search
    RESULTS.parent.mkdir(exist_ok=True)
    print(sb3_peer.machine(), end="\n\n")
    header = ["run", "target", "seeds that score it", "Canter", "SB3", "sooner", "whole command"]
    names = {task: " ".join((task.agent, task.env, *task.flags)) for task in TASKS}
    print_table(header, [score_row(task, flags.seed) for task in TASKS if only(names[task])])
    header = ["run", "Canter, steps/s", "SB3, steps/s", "ratio"]
    print_table(header, [same_work_row(*w) for w in SAME_WORK if only(f"zoo {w[0]} {w[1]}")])


if __name__ == "__main__":
    main()
