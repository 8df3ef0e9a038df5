"""canter export RUN_OR_POLICY --out FILE.onnx"""

from .eval import policy_parser


def main(words: list[str]) -> None:
    parser = policy_parser("export")
    parser.add_argument("--out", metavar="FILE", required=True, help="a new .onnx file")
    flags = parser.parse_args(words)

    from ..training.api import load_policy
    from ..training.exporting import export

    inputs = export(load_policy(flags.path, flags.last), flags.out)
    print(f"Wrote {flags.out}, which takes batches of {', '.join(inputs)}")
