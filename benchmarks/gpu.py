"""Runs the tests that need a GPU, then times the plain CUDA path and the captured one.

python benchmarks/gpu.py
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import peers
import torch
from commands import BUILD, print_table
from run import measure
from same_work import WORK, rate
from tasks import FIRST_SEED, PONG, Task

PLAIN = ("--device=cuda", "--no-capture", "--no-resident")
CAPTURED = ("--device=cuda", "--capture", "--resident")


def same_work() -> Iterator[list[str]]:
    for work in (work for work in WORK if work[1] == PONG):
        theirs = peers.throughput("sb3", *work, "cuda")["steps_per_second"]
        ours = [rate(*work, *flags) for flags in (PLAIN, CAPTURED)]
        yield [work[0], *(f"{x:,.0f}: **{x / theirs:.1f}x**" for x in ours), f"{theirs:,.0f}"]


def pong() -> Iterator[list[str]]:
    for agent in ("dqn", "ppo"):
        for flags in (PLAIN, CAPTURED, ("--device=cuda", "--preset=big-machine")):
            task = Task(agent, PONG, 18, 1, 50_000, flags=flags, episodes=10, stop_at=18)
            run = measure(task, FIRST_SEED)
            yield [
                task.name,
                f"{run['seconds']:.0f} s, {run['steps'] / 1e3:.0f}k",
                f"{run['score']}",
            ]


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device")
    tests = [sys.executable, "-m", "pytest", "-n0", "-k", "cuda", "tests/runtime"]
    subprocess.run(tests, check=True, cwd=Path(__file__).parents[1])
    BUILD.mkdir(exist_ok=True)
    print(torch.cuda.get_device_name(), peers.machine(), end="\n\n")
    print_table(["Pong, steps/s", "plain", "captured", "SB3"], same_work())
    print_table(["run", "first +18", "score"], pong())


if __name__ == "__main__":
    main()
