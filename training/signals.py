"""Turning SIGINT and SIGTERM into a request that the loop answers between two steps."""

import signal
import threading
import time
from typing import Any, Self


class Forced(KeyboardInterrupt):
    """Another signal, over a second after the first. It can land anywhere, so nothing is saved."""


class Signals:
    def __init__(self) -> None:
        self.received: int | None = None
        self._when = 0.0
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._handlers[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, _: object) -> None:
        if self.received and time.monotonic() - self._when > 1:
            raise Forced
        if not self.received:  # a scheduler or a wrapper may send several at once
            self.received, self._when = number, time.monotonic()

    def check(self) -> None:
        """Raise what the signal would have: KeyboardInterrupt, or SystemExit for SIGTERM."""
        if self.received == signal.SIGINT:
            raise KeyboardInterrupt
        if self.received:
            raise SystemExit(128 + self.received)
