"""Runner: a process that carries out jobs one after another, and so imports only once.

A job that crashes takes only this process with it. When the parent goes, or closes it, the job
under way checkpoints and ends.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from typing import Any

import cloudpickle

from ..errors import CanterError
from .jobs import Job, carry_out

_LAUNCH = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
PATIENCE = 60  # seconds that a job has to checkpoint


class Runner:
    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._process: Any = subprocess.Popen(
            [sys.executable, "-c", _LAUNCH, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C goes to the parent, which closes this
        )

    def run(self, job: Job) -> str | None:
        """What went wrong, if anything did."""
        if self._process.poll() is not None:
            self._start()
        try:
            pickle.dump(cloudpickle.dumps(job), self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (EOFError, OSError):
            return f"its process died, with exit code {self._process.wait()}"

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def wait(self) -> None:
        try:
            self._process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self._process.kill()


def serve() -> None:
    answers, jobs = os.fdopen(os.dup(1), "wb"), queue.SimpleQueue[bytes]()
    os.dup2(2, 1)  # an env that prints must not spoil the answers

    def listen() -> None:
        with contextlib.suppress(EOFError), open(0, "rb") as requests:
            while True:
                jobs.put(pickle.load(requests))
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=listen, daemon=True).start()
    from ..training import api  # noqa: F401 (while the parent is still checking the settings)

    while True:
        problem = None
        try:
            carry_out(cloudpickle.loads(jobs.get()))
        except Exception as error:
            problem = (
                str(error) if isinstance(error, CanterError) else f"{type(error).__name__}: {error}"
            )
        pickle.dump(problem, answers)
        answers.flush()
