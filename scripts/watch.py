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

    from ..training.api import load_policy
    from ..training.console import number
    from ..training.watching import has_display, watch

    policy, video = load_policy(flags.path, flags.last), flags.video
    if video is None and not has_display():
        video = unused_name(flags.path, "watch", ".mp4")
    result = watch(policy, video, flags.episodes, flags.seed)
    print(
        f"Return {', '.join(map(number, result.returns))}" + (f"; wrote {video}" if video else "")
    )


def unused_name(policy: str, stem: str, suffix: str) -> Path:
    """A new file in the policy's run folder, or else in the current one."""
    folder = Path(policy) if Path(policy).is_dir() else Path()
    stems = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    return next(
        folder / (name + suffix) for name in stems if not (folder / (name + suffix)).exists()
    )
