"""canter tune AGENT ENV"""

from ..experiments.config import TuneConfig
from .compare import add_run_flags
from .flags import add_flags, parse_with_strays, to_settings, with_dashes
from .main import Parser


def main(words: list[str]) -> None:
    parser = Parser("tune", epilog="Any other setting of canter train is held fixed.")
    parser.add_argument("agent", metavar="AGENT")
    parser.add_argument("env", metavar="ENV", help="a Gymnasium id, or module:Id-v0")
    add_flags(parser, TuneConfig)
    add_run_flags(parser)
    flags = parse_with_strays(parser, with_dashes(words))

    from ..experiments.tuning import tune

    tune(**to_settings(flags))
