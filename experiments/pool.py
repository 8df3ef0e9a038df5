"""Where jobs are carried out: in processes on this machine, or on a Dask cluster."""

import contextlib
import dataclasses
import io
import queue
import shutil
import tempfile
import threading
import zipfile
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, Self

from ..errors import SettingError, require
from ..runtime import machine
from ..training.console import say
from .config import ExperimentConfig
from .jobs import Job
from .runner import Runner

ROOM = 1.5e9  # bytes that a run is taken to need
CONNECT_SECONDS = 10


class Pool:
    """`submit` gives a future of what went wrong, or of None. `size` jobs run at once."""

    def __init__(self, size: int) -> None:
        self.size, self._threads = size, ThreadPoolExecutor(size)

    def submit(self, job: Job) -> Future[str | None]:
        return self._threads.submit(self._run, job)

    def _run(self, job: Job) -> str | None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def open_pool(config: ExperimentConfig, most: int, room: float = ROOM) -> Pool:
    """By default, as many processes as the cores and the memory allow, and `most` at most."""
    if config.scheduler:
        return Cluster(config.scheduler, config.processes)
    fitting = min(machine.cores() // config.threads, int(machine.free_memory() / room))
    return Local(max(min(config.processes or fitting, most), 1))


class Local(Pool):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._runners, self._idle = [Runner() for _ in range(size)], queue.SimpleQueue[Runner]()
        for runner in self._runners:
            self._idle.put(runner)

    def _run(self, job: Job) -> str | None:
        runner = self._idle.get()
        try:
            return runner.run(job)
        finally:
            self._idle.put(runner)

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        for runner in self._runners:
            runner.stop()
        for runner in self._runners:
            runner.wait()


class Cluster(Pool):
    """A job's folder travels there and back, so no disk is shared. Dask gives a lost worker's job
    to another, and only one answer ever comes back, so none is counted twice."""

    def __init__(self, address: str, size: int | None) -> None:
        distributed = require("distributed", "dask", "a scheduler")
        try:
            self._client = distributed.Client(
                address, timeout=CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise SettingError(f"no Dask scheduler answers at {address}: {error}") from None
        try:
            self._client.wait_for_workers(1, timeout=6 * CONNECT_SECONDS)
        except TimeoutError:
            self._client.close()
            raise SettingError(f"the scheduler has no worker: run dask worker {address}") from None
        super().__init__(size or sum(self._client.nthreads().values()))

    def _run(self, job: Job) -> str | None:
        try:
            task = self._client.submit(_on_worker, job, _packed(job.out), pure=False)
            while not (answer := self._answer(task)):
                if not self._client.nthreads():
                    say(f"{job} is waiting: the cluster has no worker")
            problem, folder = answer
        except Exception as error:
            return f"the cluster lost it: {error!r}"
        # The old folder goes only once the new one is whole, and that holds all that the old did.
        arriving = job.out.with_name(f".{job.out.name}.arriving")
        shutil.rmtree(arriving, ignore_errors=True)
        _unpack(folder, arriving)
        shutil.rmtree(job.out, ignore_errors=True)
        arriving.rename(job.out)
        return problem

    def _answer(self, task: Any) -> Any:
        with contextlib.suppress(TimeoutError):
            return task.result(timeout=6 * CONNECT_SECONDS)

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self._client.close()


_local: Any = threading.local()


def _on_worker(job: Job, folder: bytes) -> tuple[str | None, bytes]:
    """In a child process, since Dask's own may start none, and runs several jobs at once."""
    from distributed import get_worker

    if not hasattr(_local, "runner"):
        _local.runner = Runner()
    worker, runner = get_worker(), _local.runner
    task = worker.state.tasks[worker.get_current_task()]
    scratch = tempfile.TemporaryDirectory(dir=worker.local_directory)
    with scratch as out, ThreadPoolExecutor(1) as thread:
        _unpack(folder, Path(out))
        running = thread.submit(runner.run, dataclasses.replace(job, out=Path(out)))
        while wait([running], timeout=1).not_done:
            if task.state == "cancelled":  # nobody wants it now, so its place is given up
                runner.stop()
        return running.result(), _packed(Path(out))


def _packed(folder: Path) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for file in folder.rglob("*"):
            if file.is_file() and not file.is_symlink():
                archive.write(file, file.relative_to(folder))
    return stream.getvalue()


def _unpack(data: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        archive.extractall(folder)
