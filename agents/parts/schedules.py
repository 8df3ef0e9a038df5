"""Schedules. All count env steps summed over envs, so the number of envs changes none of them."""

from collections.abc import Iterator

from ...state import Stateful


def linear(step: float, start: float, end: float, length: float) -> float:
    """From `start` at step 0 to `end` at step `length`, where it stays."""
    return end if step >= length else start + (end - start) * step / length


class Every(Stateful):
    """The multiples of `period` that lie after `after`."""

    saved = ("next",)

    def __init__(self, period: int, after: int = 0) -> None:
        self.period = period
        self.next = (after // period + 1) * period

    def passed(self, step: int) -> int:
        """How many have been reached since the last call."""
        count = max(0, (step - self.next) // self.period + 1)
        self.next += count * self.period
        return count

    def each(self, step: int) -> Iterator[int]:
        """Every one that has been reached since the last call."""
        while self.next <= step:
            self.next += self.period
            yield self.next - self.period


class Thinning(Stateful):
    """Due at once, and then whenever the step count has grown by a tenth."""

    saved = ("next",)

    def __init__(self) -> None:
        self.next = 0.0

    def passed(self, step: int) -> bool:
        if step < self.next:
            return False
        self.next = 1.1 * step
        return True
