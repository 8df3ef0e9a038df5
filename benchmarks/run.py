"""Measures Canter beside Stable-Baselines3 and prints the tables of docs/performance.md.

    python benchmarks/run.py                      # everything
    python benchmarks/run.py --only CartPole      # rows whose name holds this text

Run it on a quiet machine. Canter runs as a user runs it: the whole command, default settings.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import sb3_peer
from tasks import FIRST_SEED, PONG, TASKS, Task

# Env, warm-up and timed steps for the same-work rows. Both sides' warm-up is shortened on Pong.
SAME_WORK = [("CartPole-v1", 1_024, 4_096), ("LunarLander-v3", 1_024, 4_096), (PONG, 2_000, 6_000)]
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
        rows = train(out, task.agent, task.env, "--seed", seed, *flags)
        whole = time.perf_counter() - start
        episodes = 10 if task.env == PONG else 100
        score = json.loads(canter("eval", out, "--episodes", episodes, "--json"))["mean"]
    reached = [row for row in rows if row["kind"] == "eval" and row["return"] >= task.target]
    first = reached[0] if reached else {"seconds": float("inf"), "step": float("inf")}
    result = {"seconds": first["seconds"], "steps": first["step"], "whole": whole, "score": score}
    note = {"agent": task.agent, "env": task.env, "seed": seed, **result}
    print(note, file=sys.stderr, flush=True)
    with RESULTS.open("a") as file:
        print(json.dumps(note), file=file)
    return result


def peer(task: Task, seeds: range) -> tuple[float, str]:
    """SB3's median seconds to the target, and how to show them."""
    if task.env == PONG:
        rate = sb3_peer.throughput(*SAME_WORK[-1])["steps_per_second"]
        seconds = sb3_peer.PONG_LEARNING_STEPS / rate
        return seconds, f"{seconds:,.0f} s, 1,010k (projected)"
    runs = [sb3_peer.time_to_score(task.env, s, task.target, task.eval_interval) for s in seeds]
    seconds, steps = (median(run[key] for run in runs) for key in ("seconds", "steps"))
    misses = sum(not run["reached"] for run in runs)
    return seconds, f"{seconds:.1f} s, {steps / 1e3:.0f}k" + f" ({misses} missed)" * (misses > 0)


def score_row(task: Task) -> list[str]:
    seeds = range(FIRST_SEED, FIRST_SEED + task.seeds)
    runs = [measure(task, seed) for seed in seeds]
    seconds, steps = (median(run[key] for run in runs) for key in ("seconds", "steps"))
    scores = [run["score"] for run in runs]
    passed = sum(score >= task.target for score in scores)
    versus = ["", ""]
    if task.eval_interval:
        theirs, shown = peer(task, seeds[: task.peer_seeds])
        versus = [shown, f"**{theirs / seconds:.0f}x**"]
    return [
        f"`{task.agent}` {task.env}",
        f"{task.target:g}",
        f"{passed} of {len(runs)} ({min(scores):.1f} to {max(scores):.1f})",
        f"{seconds:.2f} s, {steps / 1e3:.0f}k",
        *versus,
        f"{max(run['whole'] for run in runs):.1f} s",
    ]


def same_work_row(env: str, warm_up: int, steps: int) -> list[str]:
    flags = ["--preset", "zoo", "--learning-starts", warm_up, "--steps", warm_up + steps]
    flags += ["--schedule-steps", sb3_peer.ZOO[env][0], "--log-interval", warm_up]
    flags += ["--eval-interval", 0, "--eval-episodes", 1]
    with tempfile.TemporaryDirectory() as out:
        rows = [row for row in train(out, "dqn", env, *flags) if row["kind"] == "train"]
    # Per update, so that a burst which falls just outside the timed steps is not counted as done.
    settings = sb3_peer.ZOO[env][1]
    per_step = (
        1 if settings["gradient_steps"] < 0 else settings["gradient_steps"] / settings["train_freq"]
    )
    updates, seconds = (rows[-1][key] - rows[0][key] for key in ("updates", "seconds"))
    ours, theirs = (
        updates / per_step / seconds,
        sb3_peer.throughput(env, warm_up, steps)["steps_per_second"],
    )
    return [f"`dqn` {env}", f"{ours:,.0f}", f"{theirs:,.0f}", f"**{ours / theirs:.1f}x**"]


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows] if rows else []:
        print("|", " | ".join(row), "|")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", default="", help="such as 'dqn Pong', 'reinforce' or 'zoo'")
    only = parser.parse_args().only
    RESULTS.parent.mkdir(exist_ok=True)
    print(sb3_peer.machine(), end="\n\n")
    header = ["run", "target", "seeds that score it", "Canter", "SB3", "sooner", "whole command"]
    print_table(header, [score_row(task) for task in TASKS if only in f"{task.agent} {task.env}"])
    header = ["run", "Canter, steps/s", "SB3, steps/s", "ratio"]
    print_table(header, [same_work_row(*work) for work in SAME_WORK if only in f"zoo {work[0]}"])


if __name__ == "__main__":
    main()
