"""A subprocess that steps some of a run's envs.

It is a fresh interpreter, so the user's script needs no `__main__` guard. It talks over its own
standard input and output, and ends when they close, even if its parent was killed.
"""

import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from ..errors import EnvError
from ..seeding import GlobalGenerators
from .task import Task
from .vector import InProcess, Reset, Start, Step, blame

_LAUNCH = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class Worker:
    """The parent's end: `count` envs, which the run numbers from `first`."""

    def __init__(self, make: Callable[[], gym.Env], task: Task, first: int, count: int) -> None:
        self.count = count
        self._name = f"the worker for envs {first} to {first + count - 1}"
        try:
            job = cloudpickle.dumps((make, task, first, count))
        except Exception as error:
            raise EnvError(
                f"this env cannot be sent to a worker ({error}): set workers=0"
            ) from None
        self._process: Any = subprocess.Popen(
            [sys.executable, "-c", _LAUNCH, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C goes to the parent, which checkpoints first
        )
        self._ask(job)

    def reset(self, ids: np.ndarray, starts: Sequence[Start]) -> Reset:
        self._ask(("reset", ids, starts))
        return Reset(*self._answer())

    def send(self, ids: np.ndarray, actions: np.ndarray) -> None:
        self._ask(("step", ids, actions))

    def receive(self) -> Step:
        return Step(*self._answer())

    def _ask(self, message: Any) -> None:
        with contextlib.suppress(BrokenPipeError):  # the answer will say what happened
            pickle.dump(message, self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()

    def _answer(self) -> Any:
        try:
            answer = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise EnvError(f"{self._name} died with exit code {self._process.wait()}") from None
        if isinstance(answer, EnvError):
            raise answer
        return answer

    def close(self) -> None:
        for pipe in (self._process.stdin, self._process.stdout):
            with contextlib.suppress(BrokenPipeError):
                pipe.close()
        try:
            self._process.wait(timeout=2)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def serve() -> None:
    """The subprocess's end."""
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what an env prints must not land among the answers

    def answer(message: Any) -> None:
        pickle.dump(message, answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()

    with contextlib.suppress(EOFError, BrokenPipeError):
        job = pickle.load(requests)
        try:
            make, task, first, count = pickle.loads(job)
            envs = InProcess([make() for _ in range(count)], task, first)
        except Exception as error:
            return answer(blame(error, "a worker, building its envs"))
        with contextlib.closing(envs):
            while True:
                answer(_obey(envs, *pickle.load(requests)))


def _obey(envs: InProcess, verb: str, ids: np.ndarray, values: Any) -> Any:
    try:
        if verb == "step":
            envs.send(ids, values)
            return tuple(envs.receive())
        if isinstance(values[0], int):
            GlobalGenerators().seed(values[0])
        return tuple(envs.reset(ids, values))
    except EnvError as error:
        return error
