"""Memory, log size and the cost of checkpoints in long runs. Needs 9 GB and about five minutes.

python benchmarks/long_runs.py
"""

import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil
from tasks import FIRST_SEED, PONG

import canter
from canter.training.trainer import Trainer

# Ten times the usual budgets; then a million Atari steps, most of them random to save time.
RUNS: list[tuple[str, str, dict[str, Any]]] = [
    ("dqn", "CartPole-v1", {"steps": 200_000, "buffer_size": 20_000, "eval_interval": 10_000}),
    ("reinforce", "CartPole-v1", {"steps": 800_000, "eval_interval": 40_000}),
    (
        "dqn",
        PONG,
        {"steps": 1_050_000, "buffer_size": 10**6, "learning_starts": 850_000, "eval_interval": 0},
    ),
]


def measure(agent: str, env: str, settings: dict[str, Any]) -> None:
    memory: list[int] = []
    saves: list[float] = []
    save = Trainer._checkpoint

    def timed_save(trainer: Trainer) -> None:
        start = time.perf_counter()
        save(trainer)
        saves.append(time.perf_counter() - start)

    def note_memory(_: Any) -> None:
        memory.append(psutil.Process().memory_info().rss)

    Trainer._checkpoint = timed_save  # type: ignore[method-assign,assignment]
    with tempfile.TemporaryDirectory() as out:
        run = canter.train(
            agent,
            env,
            seed=FIRST_SEED,
            out=out,
            callbacks=[note_memory],
            progress=False,
            **settings,
        )
        folder = sum(file.stat().st_size for file in Path(out).iterdir())
        log = Path(out, "metrics.jsonl").stat().st_size
    Trainer._checkpoint = save  # type: ignore[method-assign]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    shares = (0, 0.2, 0.5, 0.96, 1)
    along = ", ".join(f"{memory[int(s * (len(memory) - 1))] / 1e6:,.0f} at {s:.0%}" for s in shares)
    print(
        f"{agent} {env}, {run.steps:,} steps in {run.seconds:.0f} s, score {run.score:.1f}\n"
        f"  memory, MB: {along}; peak {peak / 1e6:,.0f}\n"
        f"  checkpoints: {len(saves)}, the last {saves[-1]:.2f} s, "
        f"{sum(saves) / run.seconds:.1%} of the time\n"
        f"  folder {folder / 1e6:.1f} MB, log {log / 1e3:.0f} kB",
        flush=True,
    )


if __name__ == "__main__":
    for run in RUNS:
        measure(*run)
