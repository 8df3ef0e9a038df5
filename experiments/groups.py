"""Which runs belong together: the same env protocol, and settings that differ only in the seed."""

import collections
import csv
import dataclasses
import functools
import json
import re
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import Any

import numpy as np

from .records import Record
from .statistics import iqm

GRID = 100  # points of a group's curve
# What makes another task of the same id, with the value that a run which does not say has.
PROTOCOL: dict[str, Any] = {
    "env_kwargs": {},
    "wrappers": [],
    "max_episode_steps": None,
    "frame_skip": 4,
}
PROTOCOL |= {"noop_max": 30, "fire_reset": True}
# A run is the same one wherever it is carried out, and whoever is told of it.
INCIDENTAL = ("device", "threads", "workers", "wandb", "wandb_group", "tensorboard")
_BOOKKEEPING = {"seed", "log_interval", "checkpoint_seconds", *INCIDENTAL}


@dataclasses.dataclass
class Group:
    env: str
    label: str
    runs: list[Record]

    @property
    def finished(self) -> list[Record]:
        return [run for run in self.runs if run.summary is not None]


def shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def differing(settings: Sequence[dict[str, Any]]) -> list[str]:
    """The names whose values differ among those runs that have them."""
    values: dict[str, set[str]] = collections.defaultdict(set)
    for one in settings:
        for name, value in one.items():
            values[name].add(repr(value))
    return [name for name, seen in values.items() if len(seen) > 1 and name not in _BOOKKEEPING]


def _suffix(settings: dict[str, Any], names: Iterable[str]) -> str:
    told = ", ".join(f"{name}={shown(settings.get(name))}" for name in names)
    return f" ({told})" if told else ""


def group_runs(records: Sequence[Record]) -> tuple[list[Group], list[str]]:
    """The groups, and a line for each mismatch and each run that statistics leave out."""
    groups, notes = [], []
    for env, runs in _by(records, lambda run: run.env).items():
        protocols = {
            id(run): {k: run.settings.get(k, v) for k, v in PROTOCOL.items()} for run in runs
        }
        for name in ("device", "threads", "workers"):
            if len({shown(run.settings[name]) for run in runs if name in run.settings}) > 1:
                notes.append(f"Runs of {env} differ in {name}, so their seconds may not compare.")
        if mismatch := differing(list(protocols.values())):
            notes.append(f"Runs of {env} differ in {', '.join(mismatch)}, so they are kept apart.")
        for task, same in _by(runs, lambda r: r.env + _suffix(protocols[id(r)], mismatch)).items():  # noqa: B023
            for name, family in _by(same, lambda run: run.label or run.agent).items():
                varied = differing([run.settings for run in family])
                for suffix, seeds in _by(family, lambda r: _suffix(r.settings, varied)).items():  # noqa: B023
                    groups.append(Group(task, name + suffix, _once_each(seeds, notes)))
    for game, ids in _by({run.env for run in records}, atari_game).items():
        if game and len(ids) > 1:
            notes.append(
                f"{' and '.join(sorted(ids))} are one game with other rules for sticky actions or "
                "frame skip, so they are kept apart."
            )
    for run in (run for group in groups for run in group.runs if run.summary is None):
        notes.append(f"{run.path} has not finished, and is left out of the statistics.")
    if any(run.agent.startswith("sb3 log") for run in records):
        notes.append(
            "An SB3 log's score is its last evaluation, or else its last 100 episodes, and "
            "its seconds include evaluations. For like against like, compare with sb3:NAME."
        )
    return groups, notes


def _by(items: Iterable[Any], key: Any) -> dict[Any, list[Any]]:
    found = collections.defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return found


def _once_each(runs: list[Record], notes: list[str]) -> list[Record]:
    """The same seed twice is one sample, not two."""
    kept = []
    for seed, same in _by(runs, lambda run: shown(run.seed)).items():
        same.sort(key=lambda run: run.summary is None)
        kept += same if seed == "null" else same[:1]
        if seed != "null" and len(same) > 1:
            others = ", ".join(str(run.path) for run in same[1:4]) + ", ..." * (len(same) > 4)
            notes.append(
                f"{same[0].path} is counted, but not its repeats of seed {seed}: {others}."
            )
    return kept


@functools.cache
def atari_scores() -> dict[str, tuple[float, float]]:
    lines = (resources.files(__package__) / "atari_scores.csv").read_text("utf-8").splitlines()
    return {game.replace("_", ""): (float(a), float(b)) for game, a, b in csv.reader(lines[2:])}


def atari_game(env: str) -> str | None:
    """The game of an id, if there is a human's score for it."""
    found = re.match(r"(?:ALE/(\w+)-v5|(\w+?)(?:NoFrameskip|Deterministic)?-v[04])\b", env)
    game = (found[1] or found[2]).lower() if found else None
    return game if game in atari_scores() else None


def points(run: Record, metric: str, axis: str) -> tuple[np.ndarray, np.ndarray]:
    """A metric is a column of the training rows or, as "eval/NAME", of the evaluations."""
    series = run.evaluations if metric.startswith("eval/") else run.train
    y = series.get(metric.removeprefix("eval/"), series[axis] * np.nan)
    known = np.isfinite(y) & np.isfinite(series[axis])
    return series[axis][known], y[known]


def band(runs: Sequence[Record], metric: str, axis: str) -> np.ndarray | None:
    """Rows of x, the interquartile mean, and the 10th and 90th percentiles over the runs.

    The grid begins when every run has a value. A run that has ended keeps its last one.
    """
    curves = [curve for run in runs if len((curve := points(run, metric, axis))[0])]
    if not curves:
        return None
    start, end = max(x[0] for x, _ in curves), max(x[-1] for x, _ in curves)
    grid = np.unique(np.concatenate([x[x >= start] for x, _ in curves]))
    grid = grid if len(grid) <= GRID else np.linspace(start, end, GRID)
    values = np.stack([np.interp(grid, x, y) for x, y in curves], axis=1)
    return np.stack([grid, iqm(values), *np.quantile(values, [0.1, 0.9], axis=1)])
