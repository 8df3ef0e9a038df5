"""`fit`, and resuming one."""

import contextlib
import copy
import json
import os
import statistics
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from ...agents.encoders import LARGE_IMAGE
from ...envs.record import MARKER, check_complete
from ...errors import SettingError, unknown
from ...runtime.config import RuntimeConfig
from ...runtime.runtime import Runtime
from ...seeding import generator, seeds
from ...settings import kinds
from ..config_file import read_config, to_yaml
from ..console import command, say
from ..figures import figure_bytes
from ..folder import METRICS, SUMMARY, RunFolder, check_unused
from ..loggers import Logger, check_hooks
from ..tally import Tally
from ..trackers import Trackers, wanted
from . import pictures, splits
from .config import OWN, FitConfig, defaults_of, find_model
from .data import Data, as_path
from .loop import Loop, Rows, count_rows
from .model import Model, seeded
from .supervisor import Supervisor

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Fit:
    """A finished fit."""

    path: Path
    model: Any  # a Model; for `clone`, a Policy
    metrics: dict[str, Any]  # as in summary.json: "test_accuracy", "epochs", "stopped" and more
    seconds: float

    def __fspath__(self) -> str:
        return str(self.path)


def fit(
    model: str | nn.Module | None = None,
    data: Any = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    callbacks: Sequence[Callable[..., Any]] = (),
    loggers: Sequence[Logger] = (),
    progress: bool = True,
    **settings: Any,
) -> Fit:
    """Fit a model by its name, or an nn.Module in place, in a new run folder.

    `data` is a file, a data frame, an array, a pair (x, y) or a dict of arrays. `settings` are
    those of `canter fit MODEL --help`, and override the YAML file `config`.
    """
    check_hooks(callbacks, loggers)
    folder = None if out is None else Path(out).expanduser()
    if folder:
        check_unused(folder)
    named = {name: x for name, x in (("model", model), ("data", data)) if x is not None}
    job = Job((read_config(Path(config).expanduser()) if config else {}) | named | settings)
    name = f"{job.cls.name}-{getattr(as_path(job.source), 'stem', 'data')}-seed{job.config.seed}"
    return job.run(
        lambda: RunFolder.create(folder, name, to_yaml(job.record())), callbacks, loggers, progress
    )


def resume_fit(
    folder: RunFolder, before: Mapping[str, Any], settings: Mapping[str, Any], *hooks: Any
) -> Fit:
    for name in settings.keys() - {"model", "data", "device", "threads", "checkpoint_seconds"}:
        raise SettingError(f"a resumed fit cannot change {name}: start a new one")
    return Job({**before, **settings}).run(lambda: folder, *hooks)


class Job:
    """Settings and data, both read and checked before anything is written."""

    def __init__(self, values: dict[str, Any]) -> None:
        for name in ("model", "data"):
            if values.get(name) is None:
                raise SettingError(
                    f"name the {name}, as in: canter fit mlp iris.csv --target species"
                )
        check_complete({name: x for name, x in values.items() if isinstance(x, str)})
        model, self.source = values.pop("model"), values.pop("data")
        self.given = model if isinstance(model, nn.Module) else None
        if model == OWN:
            raise SettingError("pass your own nn.Module itself as the model")
        self.cls: type[Model] = find_model(model if self.given is None else OWN)
        known = kinds(self.cls.Config) | kinds(RuntimeConfig)
        for name in values.keys() - known.keys():
            raise unknown(f"{self.cls.name} setting", name, known)
        self.config: FitConfig = self.cls.Config.pick(defaults_of(self.cls.name) | values)
        self.hardware = RuntimeConfig.pick(values)
        if self.hardware.capture and not self.cls.steady and self.given is None:
            raise SettingError(f"a {self.cls.name} cannot be captured")
        self.hardware.refuse(["resident"], "in a fit")
        wanted(self.config)
        self.data = self.cls.read(self.source, self.config)
        rng, classes = generator(self.config.seed, "split"), self.cls.classes_of(self.data)
        if (
            self.data.groups is not None
            and len(np.unique(self.data.groups)) < splits.FEWEST_GROUPS <= len(self.data) / 2
        ):
            self.data.notes.append(
                "With so few episodes or sources, splits cut them into stretches."
            )
        self.places = splits.positions(len(self.data), rng, classes, self.data.groups)

    def record(self) -> dict[str, Any]:
        path = as_path(self.source)
        head = {
            "model": self.cls.name
            if self.given is None
            else f"{MARKER}{type(self.given).__name__}>",
            "data": str(path.resolve()) if path else f"{MARKER}data>",
        }
        return head | self.config.as_dict() | self.hardware.as_dict()

    def run(self, open_folder: Callable[[], RunFolder], *hooks: Any) -> Fit:
        config, tally = self.config, Tally()
        fractions = (config.test_fraction, config.validation_fraction)
        parts = splits.split(self.places, *fractions)
        folds = list(splits.folds(self.places, config.folds, *fractions)) if config.folds else []
        untrained = copy.deepcopy(self.given) if folds else None
        with contextlib.ExitStack() as stack:
            model, loop, rows = self._begin(parts, self.given, stack)
            folder = stack.enter_context(open_folder())
            supervisor = stack.enter_context(Supervisor(loop, folder, tally, model, *hooks))
            for note in dict.fromkeys(self.data.notes):
                say(note)
            supervisor.restore(_checksum(rows[0]))
            trackers = Trackers(config, folder.path, self.record(), loop.examples, say)
            supervisor.run(stack.enter_context(trackers))
            folder.write(model.file_name, model.to_bytes())
            seconds = tally.seconds
            summary = {"model": model.name, "seed": config.seed, "seconds": seconds}
            summary |= {"steps": loop.examples, "updates": loop.updates, "epochs": loop.epoch}
            summary |= {"best_epoch": loop.best_epoch or loop.epoch, "stopped": loop.stopped}
            summary |= {"converged": str(loop.stopped).startswith("min_")}
            judged = 2 if len(parts[2]) else 0
            for name, some in zip(("train", "validation", "test"), parts, strict=True):
                summary[f"{name}_rows"] = len(some)
            for name, value in model.measure(rows[judged]).items():
                summary[f"{'test' if judged else 'train'}_{name}"] = value
            self._draw(model, rows[judged], self.data[parts[judged]], folder)
            summary |= self._cross_validate(folds, untrained, supervisor)
            folder.write(SUMMARY, json.dumps(summary, indent=2).encode() + b"\n")
            trackers.finish(summary)
        result = Fit(folder.path, getattr(model, "policy", model), summary, seconds)
        if hooks[-1]:
            print(_closing_words(result, hasattr(model, "policy"), self.given is not None))
        return result

    def _begin(
        self, parts: list[np.ndarray], given: nn.Module | None, stack: contextlib.ExitStack
    ) -> tuple[Model, Loop, list[Rows]]:
        """A new model that has seen only the training rows, and the loop that will fit it."""
        train = self.data[parts[0]]
        spec, x = self.cls.survey(train, self.config), train.x
        largest = max(
            a[0].size if a.ndim > 2 else 0 for a in (x.values() if isinstance(x, dict) else [x])
        )
        heavy = largest >= LARGE_IMAGE**2 and given is None
        steady = self.cls.steady and self.config.batch_mode != "full"
        runtime = Runtime(self.hardware, heavy, steady=steady)
        stack.enter_context(runtime.active(seeds(self.config.seed, "torch", 1)[0]))
        model = self.cls(self.config, spec, given)
        rows = [model.tensors(train)]
        empty = {key: column[:0] for key, column in rows[0].items()}
        rows += [model.tensors(self.data[some]) if len(some) else empty for some in parts[1:]]
        model.prepare(rows[0])
        return (
            model,
            Loop(model.module.to(runtime.device), rows[0], rows[1], self.config, runtime),
            rows,
        )

    def _cross_validate(
        self, folds: list[list[np.ndarray]], untrained: nn.Module | None, supervisor: Supervisor
    ) -> dict[str, Any]:
        results = []
        for number, parts in enumerate(folds, 1):
            supervisor.console.tell(f"fold {number} of {len(folds)}")
            with contextlib.ExitStack() as stack:
                model, loop, rows = self._begin(parts, copy.deepcopy(untrained), stack)
                while not loop.stopped:
                    loop.run_epoch(supervisor.signals.check)
                loop.finish()
                results.append(model.measure(rows[2]))
        summary: dict[str, Any] = {}
        for name in results[0] if results else ():
            if all(name in result for result in results):
                values = summary[f"cv_{name}_folds"] = [result[name] for result in results]
                summary |= {
                    f"cv_{name}": statistics.fmean(values),
                    f"cv_{name}_std": float(np.std(values)),
                }
        return summary

    def _draw(self, model: Model, rows: Rows, data: Data, folder: RunFolder) -> None:
        logged = [json.loads(line) for line in (folder.path / METRICS).read_bytes().splitlines()]
        with seeded(self.config.seed):
            drawn = {"loss.png": pictures.losses(logged), **model.draw(rows, data)}
        for name, content in drawn.items():
            folder.write(
                name, content.encode() if isinstance(content, str) else figure_bytes(content, "png")
            )


def _checksum(rows: Rows) -> int:
    crc = count_rows(rows)
    for column in rows.values():
        crc = zlib.crc32(np.ascontiguousarray(column).data, crc)
    return crc


def _closing_words(result: Fit, is_policy: bool, own: bool) -> str:
    metrics, lines = result.metrics, []
    for prefix, title in (("test_", "Test   "), ("train_", "Train  "), ("cv_", "Folds  ")):
        names = [
            n
            for n in metrics
            if n.startswith(prefix) and not n.endswith(("_rows", "_folds", "_std"))
        ]
        told = ", ".join(
            f"{n.removeprefix(prefix).replace('_', ' ')} {metrics[n]:.4g}" for n in names
        )
        rows = f" on {metrics[f'{prefix}rows']:,} rows" if prefix != "cv_" else ", as means"
        lines += [f"{title} {told}{rows}{'; none were held out' * (prefix == 'train_')}"] * bool(
            names
        )
    why = {"epochs": "all that it was given", "patience": "until validation stopped improving"}
    ending = why.get(metrics["stopped"], "and converged" if metrics["converged"] else "as asked")
    if metrics["model"] == "perceptron" and not metrics["converged"]:
        ending = "and did not converge: the classes may not be linearly separable"
    lines.append(f"Fitted  {metrics['epochs']:,} epochs in {result.seconds:,.1f} s, {ending}")
    following = command("eval", result.path) if is_policy else command("predict", result.path)
    following += "" if is_policy else " --samples 10" if metrics["model"] == "gan" else " DATA"
    return "\n".join([*lines, f"Folder  {result.path}", *[f"Next    {following}"] * (not own)])
