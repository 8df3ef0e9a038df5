"""Loggers receive a run's rows. One that fails is dropped, and training goes on."""

import json
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from ..errors import SettingError

Row = dict[str, Any]


class Logger(Protocol):
    def log(self, row: Row) -> None: ...


@dataclass(frozen=True)
class Status:
    """What a callback receives, once for each row of the log."""

    row: Row
    policy: Any  # the Policy being trained, or the Model being fitted: it changes as they go on
    path: Path
    stop: Callable[[], None]  # ends the run as if its budget were spent


Callback = Callable[[Status], Any]


def check_hooks(callbacks: Any, loggers: Any) -> None:
    if not isinstance(callbacks, list | tuple) or not all(map(callable, callbacks)):
        raise SettingError("callbacks must be a list of functions, which each take a Status")
    if not isinstance(loggers, list | tuple) or not all(hasattr(x, "log") for x in loggers):
        raise SettingError("loggers must be a list of objects, which each have log(row)")


class MetricsFile:
    """One JSON object a line. Opening it drops whatever follows the first `size` bytes: the rows
    since the checkpoint, which a resumed run writes again."""

    def __init__(self, path: Path, size: int = 0) -> None:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)
        self._file = os.fdopen(descriptor, "r+b", buffering=0)
        self.size = self._file.read(size).rfind(b"\n") + 1
        self._file.truncate(self._file.seek(self.size))

    def log(self, row: Row) -> None:
        finite = {k: v for k, v in row.items() if not isinstance(v, float) or math.isfinite(v)}
        line = json.dumps(finite).encode() + b"\n"
        if self._file.write(line) != len(line):
            self._file.truncate(self.size)
            raise OSError("the disk is full")
        self.size += len(line)

    def flush(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


class Loggers:
    def __init__(self, loggers: Iterable[Logger], say: Callable[[str], None]) -> None:
        self._loggers, self._say = list(loggers), say

    def log(self, row: Row) -> None:
        for logger in list(self._loggers):
            try:
                logger.log(dict(row))
            except Exception as error:
                self._loggers.remove(logger)
                name = type(logger).__name__
                self._say(f"logger {name} failed ({error!r}); training goes on without it")
