"""Times what surrounds training: a pool of short runs, a report of many, and the trackers.

python benchmarks/experiments.py
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import commands
import numpy as np
from tasks import FIRST_SEED

import canter
from canter.runtime.machine import cores

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browser import chromium, opened


def timed(*words: object) -> float:
    start = time.perf_counter()
    commands.canter(*words)
    return time.perf_counter() - start


def pool() -> str:
    words = ["CartPole-v1", "--agents", "dqn", "ppo", "--seeds", 20, "--seed", FIRST_SEED]
    whole = timed("compare", *words, "--out", "pool")
    runs = [json.loads(file.read_bytes()) for file in Path("pool").rglob("summary.json")]
    busy = sum(run["seconds"] + run["evaluation_seconds"] for run in runs)
    share = busy / whole / cores()
    return f"{len(runs)} runs in {whole:.0f} s: {cores()} cores train or evaluate {share:.0%} of it"


def report() -> str:
    """One real run's files, stretched to a million steps and varied into 200."""
    source, rng = next(Path("pool").glob("*/dqn/*")), np.random.default_rng(0)
    config = (source / "config.yaml").read_text()
    rows = [*map(json.loads, (source / "metrics.jsonl").read_text().splitlines())]
    for number in range(200):
        (folder := Path("many", str(number))).mkdir(parents=True)
        lines = [
            row | {"step": row["step"] * 50, "return": row.get("return", 0) * rng.random()}
            for row in rows
        ]
        (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        settings = [x for x in config.splitlines() if not x.startswith(("seed:", "n_steps:"))]
        (folder / "config.yaml").write_text(
            "\n".join([*settings, f"seed: {number}", f"n_steps: {number % 10}"])
        )
        for name in ("canter.json", "summary.json"):
            (folder / name).write_bytes((source / name).read_bytes())
    writing = timed("report", "many")
    with chromium() as browser:
        start = time.perf_counter()
        opened(browser, Path("report.html").resolve().as_uri())
        drawing = time.perf_counter() - start
    return f"200 runs of a million steps: written in {writing:.1f} s, and drawn in {drawing:.1f} s"


def trackers() -> str:
    os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": os.getcwd()}
    kinds = {"none": {}, "W&B": {"wandb": "benchmark"}, "TensorBoard": {"tensorboard": True}}
    brief = {"seed": FIRST_SEED, "eval_interval": 0, "score_episodes": 1, "progress": False}
    rounds = [
        [canter.train("dqn", "MountainCar-v0", **brief, **x).seconds for x in kinds.values()]
        for _ in range(5)
    ]
    plain, *others = map(median, zip(*rounds, strict=True))
    costs = ", ".join(
        f"{name} {x / plain - 1:+.1%}" for name, x in zip(list(kinds)[1:], others, strict=True)
    )
    return f"a {plain:.1f} s run takes, with {costs}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for measure in (pool, report, trackers):
            print(f"{measure.__name__}: {measure()}", flush=True)
