"""The settings of `compare` and `tune` themselves. Any other setting goes to their runs."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from ..settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class ExperimentConfig(Settings):
    """Experiment"""

    seeds: int = setting(5, "runs of each kind", low=1, high=10_000)
    seed: int = setting(0, "the first seed", low=0)
    target: float | None = setting(None, "the score to time (auto: stop_at, or Gymnasium's)")
    threads: int = setting(1, "of each run", low=1, high=1024)
    processes: int | None = setting(
        None, "runs at once (auto: what the machine has)", low=1, high=1024
    )
    scheduler: str | None = setting(None, "run on the Dask cluster at this address")


@dataclass(frozen=True, kw_only=True)
class TuneConfig(ExperimentConfig):
    """Tuning"""

    seeds: int = ExperimentConfig.but("seeds", 3)
    trials: int = setting(30, "sets of settings to try in all, the defaults first", low=1)
    objective: Literal["score", "time"] = setting(
        "score", "the highest score, or the target soonest"
    )
    space: str | None = setting(None, "a YAML file that changes the search space")


def folder_name(text: str, *hashed: Any) -> str:
    """Safe on any file system. It gains a short hash if it had to change, or if more is given."""
    name = re.sub(r"[^A-Za-z0-9=_-]+", "-", text).strip("-")[:80]
    if name == re.sub("[:/]", "-", text) and not any(hashed):
        return name
    digest = hashlib.sha256(json.dumps([text, *hashed], sort_keys=True).encode()).hexdigest()
    return f"{name}-{digest[:6]}".lstrip("-")
