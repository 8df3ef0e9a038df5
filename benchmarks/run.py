"""Measures how soon Canter and its peers reach a score, for docs/performance.md.

    python benchmarks/run.py                      # everything
    python benchmarks/run.py --only CartPole      # rows whose name matches this pattern

Run it on a quiet machine. Canter runs as a user runs it: the whole command, default settings.
"""

import argparse
import dataclasses
import json
import math
import re
import tempfile
import time
from statistics import geometric_mean, median
from typing import Any

import peers
from commands import BUILD, canter, print_table, train
from matplotlib.figure import Figure
from tasks import FIRST_SEED, PONG, TASKS, Task

RESULTS = BUILD / "benchmarks.jsonl"


def measure(task: Task, seed: int) -> dict[str, Any]:
    """One default run: when it first reached the target, and what its saved policy scores."""
    flags = ["--eval-interval", task.eval_interval] if task.eval_interval else []
    flags += ["--stop-at", task.stop_at] if task.stop_at else []
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        rows = train(out, task.agent, task.env, "--seed", seed, *task.flags, *flags)
        whole = time.perf_counter() - start
        score = json.loads(canter("eval", out, "--episodes", task.episodes, "--json"))["mean"]
    curve = [(x["seconds"], x["step"], x["return"]) for x in rows if x["kind"] == "eval"]
    seconds, steps = next((x[:2] for x in curve if x[2] >= task.target), (math.inf, math.inf))
    result = {"seconds": seconds, "steps": steps, "whole": whole, "score": score, "curve": curve}
    with RESULTS.open("a") as file:
        print(json.dumps({"run": task.name, "seed": seed, **result}), file=file)
    return result


def peer(library: str, task: Task, seeds: range) -> tuple[float, str]:
    """Its median seconds to the target, and how to show them."""
    if task.env == PONG and library == "sbx":  # which is several times slower than SB3 on pictures
        return math.inf, ""
    if task.env == PONG:
        seconds = peers.projected_pong()
        return seconds, f"{seconds:,.0f} s, 1,010k (projected)"
    runs = [
        peers.time_to_score(library, task.agent, task.env, seed, task.target, task.eval_interval)
        for seed in seeds
    ]
    seconds, steps = (median(run[key] for run in runs) for key in ("seconds", "steps"))
    misses = sum(not run["reached"] for run in runs)
    return seconds, f"{seconds:.1f} s, {steps / 1e3:.3g}k" + f" ({misses} missed)" * (misses > 0)


def score_row(task: Task, first: int, ratios: list[tuple[float, float]]) -> list[str]:
    """The ratios of DQN's small tasks, to SB3 and to the faster peer, are added to `ratios`."""
    if task.relative_to:
        best = measure(dataclasses.replace(task, agent=task.relative_to), first)["score"]
        task = dataclasses.replace(task, target=best + task.target)
    seeds = range(first, first + task.seeds)
    runs = [measure(task, seed) for seed in seeds]
    seconds, steps = (median(run[key] for run in runs) for key in ("seconds", "steps"))
    scores = [run["score"] for run in runs]
    passed = sum(score >= task.target for score in scores)
    row = [
        task.name,
        f"{task.target:g}",
        f"{passed} of {len(runs)} ({min(scores):.4g} to {max(scores):.4g})",
        f"{seconds:.4g} s, {steps / 1e3:.4g}k" if seconds < math.inf else "never",
        f"{max(run['whole'] for run in runs):.1f} s",
    ]
    if not task.eval_interval:
        return row
    (sb3, sb3_shown), (sbx, sbx_shown) = (
        peer(library, task, seeds[: task.peer_seeds]) for library in peers.MODULES
    )
    sooner = (sb3 / seconds, min(sb3, sbx) / seconds)
    if task.env == PONG:
        draw_pong(runs, sb3)
    elif task.agent == "dqn":
        ratios.append(sooner)
    return [*row, sb3_shown, sbx_shown, *(f"**{ratio:.0f}x**" for ratio in sooner)]


def draw_pong(runs: list[dict[str, Any]], theirs: float) -> None:
    figure = Figure((8, 3.2), layout="constrained")
    axes, ours = figure.subplots(), median(run["seconds"] for run in runs)
    for run in runs:
        seconds, _, scores = zip(*run["curve"], strict=True)
        axes.plot(seconds, scores, color="C0", marker=".")
    axes.plot(theirs, 18, "D", color="C1")
    axes.axhline(18, color="0.6", linestyle=":", zorder=0)
    below = {"textcoords": "offset points", "va": "top"}
    told = f"Canter, {len(runs)} seeds:\n+18 after {ours:.0f} s"
    axes.annotate(told, (ours, -6), (20, 0), color="C0", **below)
    told = f"Stable-Baselines3:\n+18 after {theirs / 60:.0f} min\n(projected)"
    axes.annotate(told, (theirs, 18), (0, -12), color="C1", ha="center", **below)
    axes.set(xscale="log", xlim=(8, 2.5 * theirs), ylim=(-22, 22), ylabel="greedy score")
    axes.set(xlabel="training time (log scale)", title="DQN on Pong")
    axes.set_xticks([10, 60, 600, 3600], ["10 s", "1 min", "10 min", "1 h"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(BUILD / "pong.png", dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", default="", help="such as 'dqn Pong' or 'reinforce'")
    parser.add_argument("--seed", type=int, default=FIRST_SEED, help="the first")
    flags = parser.parse_args()
    BUILD.mkdir(exist_ok=True)
    print(peers.machine(), end="\n\n")
    tasks = [x for x in TASKS if re.search(flags.only, " ".join((x.agent, x.env, *x.flags)))]
    header, ratios = ["run", "target", "seeds that score it", "Canter", "whole command"], []
    raced = (score_row(task, flags.seed, ratios) for task in tasks if task.eval_interval)
    print_table([*header, "SB3", "SBX", "sooner than SB3", "than the faster"], raced)
    if ratios:
        means = [f"{geometric_mean(column):.0f}x" for column in zip(*ratios, strict=True)]
        print("The geometric means of DQN's small tasks:", " and ".join(means), end="\n\n")
    print_table(header, (score_row(x, flags.seed, ratios) for x in tasks if not x.eval_interval))


if __name__ == "__main__":
    main()
