"""canter resume RUN [--steps N]"""

from ..runtime.config import RuntimeConfig
from ..training.config import RunConfig
from .flags import add_flags, with_dashes
from .main import Parser


def main(words: list[str]) -> None:
    parser = Parser("resume")
    parser.add_argument("path", metavar="RUN", help="a run folder")
    parser.add_argument("--steps", metavar="N", help="a new total; schedules keep their lengths")
    add_flags(parser, RunConfig, only=["stop_at", "wandb", "tensorboard"])
    add_flags(parser, RuntimeConfig, only=["device", "threads"])
    flags = vars(parser.parse_args(with_dashes(words)))

    from ..training.api import resume

    resume(**flags)
