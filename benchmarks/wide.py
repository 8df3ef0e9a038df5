"""Times every agent and command on a small and a large input, beside the nearest peer.

    python benchmarks/wide.py [--only PATTERN]

"Command" is the whole process, with its peak memory. "Python" is the same call with the imports
done, as the peer's is. The peer has the better of one thread and all. Run it on a quiet machine.
"""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from commands import CANTER, print_table
from wide_cases import CASES, INPUTS, Case, find


@contextlib.contextmanager
def new_folder() -> Iterator[None]:
    with tempfile.TemporaryDirectory(dir=".") as folder, contextlib.chdir(folder):
        yield


def process(words: list[Any], until: Callable[[Any], Any] = lambda child: None) -> str:
    start = time.perf_counter()
    with tempfile.TemporaryFile() as said:
        child = subprocess.Popen(list(map(str, words)), stdout=subprocess.PIPE, stderr=said)
        until(child)
        child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        if os.waitstatus_to_exitcode(status) > 0:
            said.seek(0)
            sys.exit(f"{words} failed:\n{said.read().decode()}")
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:,.0f} MB"


def command(case: Case, size: int) -> str:
    with new_folder():
        case.before(size)
        return process([*CANTER, *case.words(size)])


def call(case: Case, function: Callable[[int], Any], size: int) -> float:
    with new_folder(), warnings.catch_warnings(action="ignore"):
        case.before(size)
        start = time.perf_counter()
        function(size)
        return time.perf_counter() - start


def peer_seconds(case: Case, function: Callable[[int], Any]) -> list[float]:
    def on(threads: int, size: int) -> float:
        find("torch.set_num_threads")(threads)
        with find("threadpoolctl.threadpool_limits")(threads):
            return call(case, function, size)

    small, large = case.sizes
    on(1, small)  # for its imports
    seconds, threads = min((on(threads, small), threads) for threads in {1, os.cpu_count() or 1})
    return [seconds, on(threads, large)]


def row(case: Case, commands: list[str]) -> list[str]:
    sizes = "; ".join(f"{size:,}" for size in case.sizes if size)
    ours = (
        [call(case, case.python, x) for x in (case.sizes[0], *case.sizes)][1:]
        if case.python
        else []
    )
    theirs = peer_seconds(case, case.peer) if case.peer else []
    ratios = "; ".join(f"**{b / a:.{1 + (b < a)}f}x**" for a, b in zip(ours, theirs, strict=False))
    python = "; ".join(f"{seconds:.2f} s" for seconds in ours)
    peer = f"{case.peer_name}: {ratios}" if ratios else ""
    return [case.name, f"{sizes} {case.unit}".strip(), "; ".join(commands), python, peer]


def first_page(server: Any) -> None:
    address = re.search(rb"http://127\.0\.0\.1\S+", server.stdout.readline())[0]
    urllib.request.urlopen(address.decode().rstrip("/") + "/data.json").read()
    server.terminate()


def starts() -> list[list[str]]:
    """The dashboard's first page, and the least run there is beside SB3's."""
    with new_folder():
        pages = [
            process([*CANTER, "dashboard", INPUTS / f"runs-{count}"], first_page)
            for count in (2, 200)
        ]
        least = ["--preset=sb3", "--steps=5", "--eval-episodes=1", "--score-episodes=1"]
        ours = process([*CANTER, "train", "a2c", "CartPole-v1", *least])
        script = "import stable_baselines3 as s; s.A2C('MlpPolicy', 'CartPole-v1').learn(5)"
        theirs = process([sys.executable, "-c", script])
    return [
        ["`dashboard`, first page", "2; 200 runs", "; ".join(pages), "", ""],
        ["start-up: one update of `a2c`", "", ours, "", f"A2C: {theirs}"],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", default="", help="such as 'MuJoCo' or 'fit'")
    only = re.compile(parser.parse_args().only).search
    cases = [case for case in CASES if only(case.name)]
    os.environ["PYTHONPATH"] = str(Path(__file__).parent.resolve())
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        with new_folder():
            process([sys.executable, "-c", "import wide_cases; wide_cases.make_inputs()"])
        commands = [[command(case, size) for size in case.sizes] for case in cases]
        first = starts() if only("start-up") else []
        header = ["what", "sizes", "command", "Python", "against the peer"]
        rows = map(row, cases, commands)
        print_table(header, (line for part in (rows, first) for line in part))


if __name__ == "__main__":
    main()
