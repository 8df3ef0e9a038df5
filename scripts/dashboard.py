"""canter dashboard DIR"""

from .report import runs_parser


def main(words: list[str]) -> None:
    parser = runs_parser("dashboard")
    parser.add_argument(
        "--port", metavar="N", type=int, default=0, help="on loopback [any free one]"
    )
    flags = parser.parse_args(words)

    from ..experiments.dashboard import Dashboard

    with Dashboard(flags.folders, flags.port, flags.target) as server:
        print(f"Open {server.url} in a browser. Ctrl-C stops it.", flush=True)
        server.serve_forever()
