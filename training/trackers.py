"""Weights & Biases and TensorBoard, each fed in a process of its own.

There a client's imports and network calls cost training nothing, and one that fails or hangs can
be left behind.
"""

import contextlib
import importlib.util
import json
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from ..errors import CanterError, missing_extra
from .config import TrackingConfig
from .loggers import Row

PATIENCE = 30.0  # seconds that a tracker has to finish once the run has
VIDEO = "best.mp4"
_LAUNCH = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    f"from {__package__}.tracker_process import main; main(sys.argv[1])"
)


def wanted(config: TrackingConfig) -> list[str]:
    names = [name for name in ("wandb", "tensorboard") if getattr(config, name)]
    for name in names:
        if importlib.util.find_spec(name) is None:
            raise missing_extra(f"logging to {name}", name)
    return names


class Trackers:
    """A logger that passes each row to those that the config asks for."""

    def __init__(
        self,
        config: TrackingConfig,
        folder: Path,
        settings: dict[str, Any],
        step: int,
        say: Callable[[str], None],
    ) -> None:
        self.config, self.folder, self.say = config, folder, say
        self._feeds = [_Feed(name, say) for name in wanted(config)]
        self.log({"folder": str(folder), "settings": settings, "step": step})

    def log(self, row: Row) -> None:
        for feed in self._feeds:
            feed.messages.put(row)

    def finish(self, summary: dict[str, Any], policy: Any = None) -> None:
        """W&B also gets the policy or model, its pictures and, if the env can draw, a video."""
        if self.config.wandb and policy is not None:
            from .watching import watch

            try:
                watch(policy, self.folder / VIDEO)
            except CanterError as error:
                self.say(f"wandb gets no video: {error}")
        self.log({"kind": "summary", **summary})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.log(None)  # type: ignore[arg-type]
        for feed in self._feeds:
            feed.close()


class _Feed:
    def __init__(self, name: str, say: Callable[[str], None]) -> None:
        self.name, self.say, self.messages = name, say, queue.SimpleQueue[Any]()
        self._process: Any = subprocess.Popen(
            [sys.executable, "-c", _LAUNCH, name, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # so that Ctrl-C leaves it to finish
        )
        self._threads = [
            threading.Thread(target=job, daemon=True) for job in (self._send, self._listen)
        ]
        for thread in self._threads:
            thread.start()

    def _send(self) -> None:
        with contextlib.suppress(OSError), self._process.stdin as pipe:
            while (message := self.messages.get()) is not None:
                pipe.write(json.dumps(message).encode() + b"\n")
                pipe.flush()

    def _listen(self) -> None:
        with self._process.stdout as pipe:
            for line in pipe:
                self.say(line.decode(errors="replace").strip())

    def close(self) -> None:
        try:
            if code := self._process.wait(PATIENCE):
                self.say(f"{self.name} ended with exit code {code}; the local log is whole")
        except subprocess.TimeoutExpired:
            self._process.kill()
            self.say(f"{self.name} did not finish in {PATIENCE:g} s; the local log is whole")
        self._threads[1].join(1)
