"""canter eval RUN_OR_POLICY [--episodes N] [--seed N] [--json]"""

import contextlib
import dataclasses
import json
import sys

from .main import Parser


def policy_parser(command: str, episodes: str | None = None) -> Parser:
    """The arguments of a command that takes a stored policy."""
    parser = Parser(command)
    parser.add_argument("path", metavar="RUN_OR_POLICY", help="a run folder or a policy file")
    if episodes:
        parser.add_argument("--episodes", metavar="N", help=f"how many [{episodes}]")
        parser.add_argument("--seed", metavar="N", default=0, help="of the episodes [0]")
    parser.add_argument("--last", action="store_true", help="the run's last policy, not its best")
    return parser


def main(words: list[str]) -> None:
    parser = policy_parser("eval", "20, or 10 Atari games")
    parser.add_argument("--env", metavar="ENV", help="another env than the one it was trained on")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    flags = parser.parse_args(words)

    from ..training.api import load_policy
    from ..training.console import number
    from ..training.evaluation import evaluate

    with contextlib.redirect_stdout(sys.stderr):  # an env that prints must not spoil the JSON
        result = evaluate(
            load_policy(flags.path, flags.last), flags.env, flags.episodes, flags.seed
        )
    if flags.json:
        print(json.dumps({"mean": result.mean, "std": result.std, **dataclasses.asdict(result)}))
        return
    spread = f"from {number(min(result.returns))} to {number(max(result.returns))}"
    cut = f"; {sum(result.cut)} cut at the cap, unfinished" if any(result.cut) else ""
    count = len(result.returns)
    print(f"{number(result.mean)} ± {number(result.std)} on {count} episodes, {spread}{cut}")
