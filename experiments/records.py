"""Reading what runs have written: Canter's folders, and Stable-Baselines3's logs. No torch."""

import dataclasses
import functools
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import CanterError, FileError
from ..training.config_file import LARGEST_FILE, parse_yaml, read_config
from ..training.folder import CONFIG, METRICS, SUMMARY, VERSION, check_is_run

JOB = "job.json"  # what a comparison asked of the run
UNKNOWN = "unknown env"
POINTS = 200  # in a run's curve, at most
_MEDIA = (".mp4", ".gif", ".png")

Series = dict[str, np.ndarray]
"""Columns of one length, "step" and "seconds" among them. NaN where a row lacks a value."""


@dataclasses.dataclass
class Record:
    path: Path
    agent: str  # or, for a fit, the model
    env: str  # or the data
    settings: dict[str, Any]
    train: Series
    evaluations: Series
    summary: dict[str, Any] | None  # None until it has finished
    label: str | None = None
    is_fit: bool = False

    @property
    def seed(self) -> Any:
        return self.settings.get("seed")

    @property
    def media(self) -> list[Path]:
        files = [file for file in sorted(self.path.iterdir()) if file.suffix.lower() in _MEDIA]
        return [f for f in files if not (f.name.startswith(".") or f.is_symlink()) and f.is_file()]


def find_records(folders: Iterable[str | Path]) -> tuple[list[Record], list[str]]:
    """Every run at or below the folders, and a line for each that cannot be read."""
    records, problems, seen = [], [], set()
    for top in (Path(folder).expanduser() for folder in folders):
        if not top.is_dir():
            raise FileError(f"there is no folder {top}")
        for path, names in _run_folders(top):
            if path.resolve() not in seen:
                seen.add(path.resolve())
                try:
                    records.append(
                        read_record(path) if VERSION in names else _read_sb3(path, names)
                    )
                except Exception as error:  # a stranger's folder can be wrong in any way
                    cause = error if isinstance(error, CanterError) else repr(error)
                    problems.append(f"{path} is left out, as it cannot be read: {cause}")
    return records, problems


def _run_folders(top: Path) -> Iterator[tuple[Path, list[str]]]:
    for folder, below, names in os.walk(top):
        below[:] = sorted(name for name in below if not name.startswith("."))
        if VERSION in names or any(
            n.endswith("monitor.csv") or n == "evaluations.npz" for n in names
        ):
            yield Path(folder), names


def read_record(path: Path) -> Record:
    check_is_run(path)
    settings, rows = _settings(path / CONFIG), {"train": [], "eval": []}  # type: ignore[var-annotated]
    if (path / METRICS).exists():
        lines = (path / METRICS).read_bytes().split(b"\n")[:-1]  # the last may be half written
        for row in json.loads(b"[%s]" % b",".join(line for line in lines if line.strip())):
            rows[row.pop("kind")].append(row)
    summary, job = (
        json.loads((path / n).read_bytes()) if (path / n).exists() else None for n in (SUMMARY, JOB)
    )
    is_fit = "model" in settings
    agent, env = (
        str(settings.pop(key)) for key in (("model", "data") if is_fit else ("agent", "env"))
    )
    agent, env = (
        name.removeprefix("<python ").removesuffix(">") if name.startswith("<python ") else name
        for name in (agent, env)
    )
    if not is_fit and summary is not None:
        summary["score"] = float(summary["score"])
    env = Path(env).name if is_fit else env.rpartition(":")[2]
    train, evaluations = (_columns(rows[kind]) for kind in ("train", "eval"))
    return Record(
        path,
        agent,
        env,
        settings,
        thinned(train),
        evaluations,
        summary,
        job and str(job["label"]),
        is_fit,
    )


def _settings(file: Path) -> dict[str, Any]:
    """Runs share nearly every entry, and parsing each one once is thirty times faster."""
    with file.open(encoding="utf-8") as stream:
        text = stream.read(LARGEST_FILE + 1)
    try:
        if len(text) > LARGEST_FILE:
            raise ValueError
        return {k: v for entry in re.split(r"\n(?=\w+:)", text) for k, v in _entry(entry).items()}
    except (ValueError, AttributeError):
        return read_config(file)


@functools.lru_cache(4096)
def _entry(text: str) -> Any:
    return parse_yaml(text, CONFIG)


def _columns(rows: list[dict[str, Any]]) -> Series:
    names = dict.fromkeys(["step", "seconds", *(name for row in rows for name in row)])
    return {name: np.array([row.get(name) for row in rows], float) for name in names}


def thinned(series: Series) -> Series:
    """The means of neighbouring rows, at the step and time of the last of them. Throughput is over
    the latest tenth of the run, since one row may fall between two bursts of updates."""
    count = len(series["step"])
    step, seconds = (np.concatenate([[0], series[axis]]) for axis in ("step", "seconds"))
    earlier = np.maximum(np.arange(count) - count // 10, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        rate = (step[1:] - step[earlier]) / (seconds[1:] - seconds[earlier])
    series = series | {"steps_per_second": rate}
    if count <= POINTS:
        return series
    starts = np.arange(POINTS) * count // POINTS
    with np.errstate(invalid="ignore"):
        means = {
            name: np.add.reduceat(np.nan_to_num(x), starts)
            / np.add.reduceat(~np.isnan(x) * 1.0, starts)
            for name, x in series.items()
        }
    return means | {
        axis: series[axis][np.append(starts[1:], count) - 1] for axis in ("step", "seconds")
    }


def _read_sb3(path: Path, names: list[str]) -> Record:
    """Such a folder says neither its algorithm nor its seed, so folders that differ only in a
    closing number count as seeds of one. Its clock includes evaluations."""
    env, started, episodes = None, np.inf, [np.empty((0, 3))]
    for name in sorted(name for name in names if name.endswith("monitor.csv")):
        text = (path / name).read_text("utf-8-sig")
        first, header, *lines = [*filter(None, text[: text.rfind("\n")].splitlines())]
        about, columns = json.loads(first.removeprefix("#")), header.split(",")
        env = env or (about.get("env_id") if about.get("env_id") != "None" else None)
        if lines:
            table = np.loadtxt(lines, delimiter=",", usecols=[*map(columns.index, "rlt")], ndmin=2)
            episodes.append(table + np.array([0, 0, about["t_start"]]))
            started = min(about["t_start"], started)
    returns, lengths, times = (table := np.concatenate(episodes))[table[:, 2].argsort()].T
    lengths = lengths / (4 if "NoFrameskip" in str(env) else 1)  # there, Monitor counts frames
    train = {"step": lengths.cumsum(), "seconds": times - started}
    train |= {"return": returns, "length": lengths}
    evaluations, score = _columns([]), returns[-100:].mean() if len(returns) else None
    if "evaluations.npz" in names:
        with np.load(path / "evaluations.npz", allow_pickle=False) as file:
            steps, results = file["timesteps"].astype(float), file["results"].mean(1)
        seconds = (
            np.interp(steps, train["step"], train["seconds"]) if len(times) else steps * np.nan
        )
        evaluations, score = {"step": steps, "seconds": seconds, "return": results}, results[-1]
    family = re.sub(r"[-_ ](seed|run)?[-_ ]?\d+$|^(seed|run)?\d+$", "", path.resolve().name)
    env = env or (family if re.search(r"-v\d+$", family) else None)
    family = "/".join([path.resolve().parent.name, *[family] * (family not in ("", env))])
    last = max((train, evaluations), key=lambda series: series["step"][-1:].sum())
    summary = (
        None
        if score is None
        else {
            "score": float(score),
            **{k: last[v][-1] for k, v in (("steps", "step"), ("seconds", "seconds"))},
        }
    )
    return Record(
        path,
        f"sb3 log: {family}",
        str(env or UNKNOWN),
        {},
        thinned(train),
        evaluations,
        summary,
    )
