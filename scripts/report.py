"""canter report DIR... [--out FILE]"""

from .main import Parser


def runs_parser(command: str) -> Parser:
    parser = Parser(command)
    parser.add_argument("folders", metavar="DIR", nargs="+", help="runs, or folders that hold them")
    parser.add_argument("--target", metavar="X", type=float, help="the score to time")
    return parser


def main(words: list[str]) -> None:
    parser = runs_parser("report")
    formats = "an .html page; .png, .svg or .pdf curves; a .csv, .json or .md table [report.html]"
    parser.add_argument("--out", metavar="FILE", default="report.html", help=formats)
    flags = parser.parse_args(words)

    from ..experiments.reporting import report
    from ..experiments.tables import as_text

    print(as_text(report(*flags.folders, out=flags.out, target=flags.target)))
    print(f"Wrote {flags.out}")
