"""canter values RUN_OR_POLICY [--out FILE]"""

from .eval import policy_parser
from .watch import unused_name


def main(words: list[str]) -> None:
    parser = policy_parser("values")
    parser.add_argument("--out", metavar="FILE", help="a .png, .svg or .pdf [values.png]")
    flags = parser.parse_args(words)

    from ..training.api import load_policy
    from ..training.grid_picture import draw_values

    out = flags.out or unused_name(flags.path, "values", ".png")
    draw_values(load_policy(flags.path, flags.last), out)
    print(f"Wrote {out}")
