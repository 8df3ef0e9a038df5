"""canter collect RUN_OR_POLICY --out FILE"""

from .eval import policy_parser


def main(words: list[str]) -> None:
    parser = policy_parser("collect")
    parser.add_argument("--out", metavar="FILE", required=True, help="a new .npz file")
    parser.add_argument("--steps", metavar="N", default=10_000, help="how many [10000]")
    parser.add_argument("--epsilon", metavar="X", default=0, help="share of random actions [0]")
    parser.add_argument("--seed", metavar="N", default=0, help="of the episodes [0]")
    flags = parser.parse_args(words)

    from ..training.api import load_policy
    from ..training.collecting import collect

    policy = load_policy(flags.path, flags.last)
    episode = collect(policy, flags.out, flags.steps, flags.epsilon, flags.seed)["episode"]
    print(f"Wrote {len(episode):,} steps of {episode[-1] + 1:,} episodes to {flags.out}")
