"""The run folder. One process holds it at a time, and every file in it is replaced atomically."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Self

import filelock

from ..errors import FileError
from ..formats import FORMAT, check_format, damaged

VERSION = "canter.json"
CONFIG = "config.yaml"
METRICS = "metrics.jsonl"
SUMMARY = "summary.json"
BEST = "policy.safetensors"
LAST = "last.safetensors"
MODEL = "model.safetensors"
CHECKPOINT = "checkpoint.zip"


class RunFolder:
    """A context manager that holds the folder's lock. The lock ends with the process."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = filelock.FileLock(path / ".lock")
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            raise FileError(f"{path} is in use by a run that is still going") from None
        except OSError as error:
            raise FileError(f"cannot write to {path}: {error.strerror}") from None

    @classmethod
    def create(cls, out: Path | None, name: str, config: bytes) -> Self:
        """A new run in `out`, or else in the first free one of runs/NAME, runs/NAME-2, ..."""
        try:
            path = out or _claim(Path("runs"), re.sub(r"[^\w.-]+", "-", name))
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise FileError(f"cannot create {out or 'runs'}: {error.strerror}") from None
        with contextlib.ExitStack() as on_failure:
            folder = cls(path)
            on_failure.push(folder)
            check_unused(path)
            folder.write_config(config)
            on_failure.pop_all()
        return folder

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def write_config(self, config: bytes) -> None:
        self.write(VERSION, json.dumps({"format": FORMAT}).encode())
        self.write(CONFIG, config)

    def write(self, name: str, data: bytes) -> None:
        with self.replacing(name) as file:
            file.write(data)

    def replacing(self, name: str) -> contextlib.AbstractContextManager[IO[bytes]]:
        return new_file(self.path / name)


@contextlib.contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes its name only once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        if os.name == "posix":  # the new name is itself a write, to the folder
            descriptor = os.open(path.parent, os.O_RDONLY)
            with contextlib.suppress(OSError):  # which some file systems cannot flush
                os.fsync(descriptor)
            os.close(descriptor)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink(missing_ok=True)


def _claim(parent: Path, name: str) -> Path:
    for number in itertools.count(1):
        path = parent / (name if number == 1 else f"{name}-{number}")
        parent.mkdir(exist_ok=True)
        with contextlib.suppress(FileExistsError):
            path.mkdir()
            break
    return path


def check_unused(path: Path) -> None:
    for name in (CONFIG, METRICS, SUMMARY, BEST, LAST, MODEL, CHECKPOINT):
        if (path / name).exists():
            advice = ", or resume that run" if (path / VERSION).exists() else ""
            raise FileError(f"{path} already holds a {name}: choose another folder{advice}")


def check_is_run(path: Path) -> None:
    if not (path / VERSION).is_file():
        why = f"it has no {VERSION}" if path.is_dir() else "there is no such folder"
        raise FileError(f"{path} is not a run folder: {why}")
    try:
        found = int(json.loads((path / VERSION).read_bytes())["format"])
    except Exception as error:
        raise damaged(path / VERSION, "version file", error) from None
    check_format(path, found)


def run_around(file: Path) -> Path | None:
    """The run folder that a file lies in, if it does."""
    folder = file.resolve().parent
    return folder if (folder / VERSION).exists() else None


def stored_path(path: Path, last: bool = False) -> Path:
    """The policy or model file that `path`, a run folder or the file itself, stands for."""
    if path.is_file():
        if last:
            raise FileError(f"{path} holds one policy: name its run folder to get the last one")
        return path
    if not path.exists():
        raise FileError(f"there is no run folder or policy file at {path}")
    check_is_run(path)
    if (path / MODEL).is_file():
        return path / MODEL
    file = path / (LAST if last else BEST)
    if not file.is_file():
        raise FileError(f"{path} has no {file.name} yet: the run stopped before it saved one")
    return file
