"""Running Canter as a user does, and printing tables."""

import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

CANTER = [sys.executable, "-m", "canter"]
BUILD = Path(__file__).parents[1] / "build"


def canter(*words: object) -> str:
    command = [*CANTER, *map(str, words)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def train(out: str | Path, *words: object) -> list[dict[str, Any]]:
    """The rows that the run logged."""
    canter("train", *words, "--out", out)
    return [json.loads(line) for line in Path(out, "metrics.jsonl").read_text().splitlines()]


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    """Each row as soon as it is measured."""
    for index, row in enumerate(rows):
        for line in [row] if index else [header, ["---"] * len(header), row]:
            print("|", " | ".join(line), "|", flush=True)
    print(flush=True)
