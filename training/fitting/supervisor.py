"""Supervisor: runs a fit's loop in its folder, with logs, progress, signals and checkpoints."""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import Any, Self

from ...errors import FileError
from ...state import Stateful
from .. import checkpoint
from ..console import Console, command, say
from ..folder import CHECKPOINT, METRICS, RunFolder
from ..loggers import Logger, Loggers, MetricsFile, Status
from ..signals import Signals
from ..tally import Tally
from .loop import Loop

ROWS = 200  # epochs in a log, at most


class Supervisor(Stateful):
    saved = ("loop", "tally", "generators", "log_size", "figures")

    def __init__(
        self,
        loop: Loop,
        folder: RunFolder,
        tally: Tally,
        model: Any,
        callbacks: Sequence[Callable[[Status], Any]],
        loggers: Sequence[Logger],
        progress: bool,
    ) -> None:
        self.loop, self.folder, self.tally, self.model = loop, folder, tally, model
        self.callbacks, self._loggers = callbacks, loggers
        self.generators, self.signals = loop.runtime.generators(), Signals()
        self.log_size, self.figures = 0, [None, None]  # the latest loss and validation loss
        self._stack = contextlib.ExitStack()
        labels = ("loss", "validation", "rows")
        self.console = Console(loop.epochs * loop.size, 0, progress, labels)

    def __enter__(self) -> Self:
        self._stack.callback(self.console.close)
        self._stack.enter_context(self.signals)
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def restore(self, checksum: int) -> None:
        """Go on from the folder's checkpoint, if it has one. `checksum` is the data's."""
        path, self._checksum = self.folder.path / CHECKPOINT, checksum
        if path.exists():
            state = checkpoint.read(path)
            if state.get("data") != checksum:
                raise FileError(f"the data is not what {self.folder.path} was being fitted on")
            with checkpoint.fitting(path):
                self.load_state_dict(state)

    def run(self, trackers: Logger) -> None:
        loop = self.loop
        self.metrics = MetricsFile(self.folder.path / METRICS, self.log_size)
        self._stack.callback(self.metrics.close)
        self.loggers = Loggers([self.metrics, *self._loggers, trackers], say)
        self.console.tell(f"{self.model.name}: {loop.runtime}; folder {self.folder.path}")
        self._next_checkpoint = time.perf_counter() + loop.config.checkpoint_seconds
        while not loop.stopped:
            trained, validated = loop.run_epoch(self._attend)
            self.figures = [loop.previous, validated.get("loss")]  # type: ignore[list-item]
            if loop.stopped or loop.epoch % -(-loop.epochs // ROWS) == 0:
                self._emit({"train": trained, "eval": validated})
        self.console.show(loop.examples, *self.figures)
        self._checkpoint()
        loop.finish()

    def _emit(self, kinds: dict[str, dict[str, float]]) -> None:
        loop = self.loop
        common = {"step": loop.examples, "seconds": round(self.tally.seconds, 4)}
        common |= {"updates": loop.updates, "epoch": loop.epoch}
        rows = [{"kind": kind, **common, **values} for kind, values in kinds.items() if values]
        for row in rows:
            self.loggers.log(row)
        with self._saving_on_failure():
            for row in rows:
                for callback in self.callbacks:
                    callback(Status(dict(row), self.model, self.folder.path, self._stop))

    def _stop(self) -> None:
        self.loop.stopped = "callback"

    def _attend(self) -> None:
        if self.signals.received:
            with self._saving_on_failure():
                self.signals.check()
        now = time.perf_counter()
        if now >= self.console.next_time:
            self.console.show(self.loop.examples, *self.figures)
        if now >= self._next_checkpoint:
            self._checkpoint()
            self._next_checkpoint = time.perf_counter() + self.loop.config.checkpoint_seconds

    @contextlib.contextmanager
    def _saving_on_failure(self) -> Any:
        try:
            yield
        except BaseException:
            self._checkpoint()
            how = command("resume", self.folder.path)
            say(f"Stopped in epoch {self.loop.epoch + 1:,}. To go on: {how}")
            raise

    def _checkpoint(self) -> None:
        """A full disk may have room later, and the file from before is still whole."""
        try:
            with self.folder.replacing(CHECKPOINT) as file:
                self.metrics.flush()
                self.log_size = self.metrics.size
                checkpoint.write(file, self.state_dict() | {"data": self._checksum})
        except FileError as error:
            say(f"{error}; the earlier file stays")
