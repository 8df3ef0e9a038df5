"""What a run shows as it goes: a bar on a terminal, and plain lines elsewhere. All on stderr."""

import contextlib
import shlex
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from tqdm import tqdm

BAR_SECONDS = 0.1
LINE_SECONDS = 10.0
_BAR = "{percentage:3.0f}%|{bar}| {desc}"


class Console:
    def __init__(
        self,
        total: int,
        start: int,
        shown: bool,
        labels: tuple[str, ...] = ("return", "eval", "steps"),
    ) -> None:
        self._labels = labels
        self._total, self._shown = total, shown
        self._start, self._started = start, time.perf_counter()
        self._bar: Any = None
        if shown and sys.stderr.isatty():
            width, height = shutil.get_terminal_size()
            self._bar = tqdm(
                total=total, initial=start, bar_format=_BAR, ncols=width - 1, nrows=height
            )
        self.next_time = self._started  # when `show` is next wanted
        self._wait()

    def show(self, steps: int, training: float | None, evaluation: float | None) -> None:
        """The time left counts evaluations too, since the user waits through them."""
        rate = (steps - self._start) / (time.perf_counter() - self._started)
        left = tqdm.format_interval(max(self._total - steps, 0) / rate) if rate else "?"
        returns = f"{self._labels[0]} {number(training)}  {self._labels[1]} {number(evaluation)}"
        text = f"{steps:,}/{self._total:,}  {returns}  {rate:,.0f} {self._labels[2]}/s  {left} left"
        if self._bar is not None:
            self._bar.n = min(steps, self._total)
            self._bar.set_description_str(text)
        elif self._shown:
            say(f"{self._labels[2][:-1]} {text}")
        self._wait()

    def _wait(self) -> None:
        self.next_time = time.perf_counter() + (LINE_SECONDS if self._bar is None else BAR_SECONDS)

    def tell(self, message: str) -> None:
        """News that `progress=False` silences."""
        if self._shown:
            say(message)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def say(message: str) -> None:
    """A line above any bar. A closed terminal or pipe is no reason to lose a run."""
    with contextlib.suppress(OSError):
        tqdm.write(message, file=sys.stderr)


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


def command(verb: str, path: Path) -> str:
    """A `canter` command that works as typed, whether or not its environment is activated."""
    script = Path(sys.executable).with_name("canter")
    if shutil.which("canter") == str(script):
        program = ["canter"]
    elif script.is_file():
        inside = script.parent.is_relative_to(Path.cwd()) and script.parent != Path.cwd()
        program = [str(script.relative_to(Path.cwd()) if inside else script)]
    else:
        program = [sys.executable, "-m", "canter"]
    return shlex.join([*program, verb, f"./{path}" if str(path).startswith("-") else str(path)])
