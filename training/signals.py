"""Turning SIGINT and SIGTERM into a request that the loop answers between two steps."""

import signal
import threading
from typing import Any, Self


class Forced(KeyboardInterrupt):
    """A second Ctrl-C. It can land anywhere, so what is in memory may not be saved."""


class Signals:
    def __init__(self) -> None:
        self.received: int | None = None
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
        if self.received == number == signal.SIGINT:
            raise Forced
        self.received = number

    def check(self) -> None:
        """Raise what the signal would have: KeyboardInterrupt, or SystemExit for SIGTERM."""
        if self.received == signal.SIGINT:
            raise KeyboardInterrupt
        if self.received:
            raise SystemExit(128 + self.received)
