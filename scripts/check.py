"""canter check ENV"""

from ..envs.config import EnvConfig
from .flags import add_flags, to_settings, with_dashes
from .main import Parser


def main(words: list[str]) -> int:
    parser = Parser("check")
    parser.add_argument("env", metavar="ENV", help="a Gymnasium id, or module:Id-v0")
    shaping = ["env_kwargs", "wrappers", "max_episode_steps", "image_layout", "frame_stack"]
    add_flags(parser, EnvConfig, only=shaping)
    flags = vars(parser.parse_args(with_dashes(words)))

    from ..training.checkup import check

    findings = check(**to_settings(flags))
    for finding in findings:
        print(f"{finding.level:9}{finding.topic:14}{finding.text}")
    return int(any(finding.level == "error" for finding in findings))
