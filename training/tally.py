"""Tally: a run's training clock, and its count of episodes."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from ..envs.collector import Episode
from ..state import Stateful
from .loggers import Row

RECENT = 20  # episodes in the return that the progress line shows


class Tally(Stateful):
    """The clock starts when this is made. Only evaluations and imports are outside it."""

    saved = ("episodes", "recent", "unlogged", "logged_step", "logged_seconds")

    def __init__(self) -> None:
        self._origin = time.perf_counter()
        self._stopped: float | None = None
        self._paused, self.episodes = 0.0, 0
        self.recent: list[float] = []
        self.unlogged = [0, 0.0, 0]  # episodes since the last row; their returns and lengths summed
        self.logged_step, self.logged_seconds = 0, 0.0

    @property
    def seconds(self) -> float:
        return (self._stopped or time.perf_counter()) - self._origin

    def stop(self) -> None:
        self._stopped = time.perf_counter()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            spent = time.perf_counter() - start
            self._origin, self._paused = self._origin + spent, self._paused + spent

    @property
    def outside(self) -> float:
        """The seconds that this process has spent with the clock paused or stopped."""
        return self._paused + (time.perf_counter() - self._stopped if self._stopped else 0)

    def count(self, episodes: Sequence[Episode]) -> None:
        for episode in episodes:
            self.unlogged[0] += 1
            self.unlogged[1] += episode.score
            self.unlogged[2] += episode.length
            self.recent.append(episode.score)
        self.episodes += len(episodes)
        del self.recent[:-RECENT]

    @property
    def recent_return(self) -> float | None:
        return fmean(self.recent) if self.recent else None

    def row(self, step: int) -> Row:
        """What has happened since the last row; nothing if no step has."""
        if step == self.logged_step:
            return {}
        seconds, (count, returns, lengths) = self.seconds, self.unlogged
        rate = (step - self.logged_step) / (seconds - self.logged_seconds)
        row = {"episodes": self.episodes, "steps_per_second": round(rate, 1)}
        if count:
            row |= {"return": returns / count, "length": lengths / count}
        self.unlogged, self.logged_step, self.logged_seconds = [0, 0.0, 0], step, seconds
        return row

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"seconds": self.seconds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._origin -= state["seconds"]
