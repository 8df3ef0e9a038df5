"""canter watch RUN_OR_POLICY [--video FILE]"""

import itertools
from pathlib import Path

from .eval import policy_parser


def main(words: list[str]) -> None:
    parser = policy_parser("watch", "1")
    parser.add_argument(
        "--video", metavar="FILE", type=Path, help="an .mp4 or .gif [with no display: watch.mp4]"
    )
    flags = parser.parse_args(words)

    from ..training.api import load
    from ..training.console import number
    from ..training.watching import has_display, watch

    policy, video = load(flags.path, flags.last), flags.video
    if video is None and not has_display():
        folder = Path(flags.path) if Path(flags.path).is_dir() else Path()
        names = itertools.chain(["watch.mp4"], (f"watch-{n}.mp4" for n in itertools.count(2)))
        video = next(folder / name for name in names if not (folder / name).exists())
    result = watch(policy, video, flags.episodes, flags.seed)
    print(
        f"Return {', '.join(map(number, result.returns))}" + (f"; wrote {video}" if video else "")
    )
