"""canter compare ENV... --agents dqn sb3:dqn ... [--seeds N] [--steps N] [--out DIR]"""

from ..envs.config import EnvConfig
from ..errors import SettingError
from ..experiments.config import ExperimentConfig
from ..training.config import RunConfig
from ..training.config_file import parse_yaml
from .flags import add_flags, parse_with_strays, to_settings, with_dashes
from .main import Parser


def add_run_flags(parser: Parser) -> None:
    parser.add_argument("--out", metavar="DIR", help="the folder; given again, it goes on there")
    parser.add_argument("--config", metavar="FILE", help="a YAML file of settings")
    add_flags(parser, RunConfig, only=["steps", "stop_at", "eval_interval", "wandb", "tensorboard"])
    add_flags(parser, EnvConfig, only=["env_kwargs", "wrappers", "max_episode_steps"])


def main(words: list[str]) -> int:
    parser = Parser("compare", epilog="Any other setting of canter train goes to every run.")
    parser.add_argument("envs", metavar="ENV", nargs="*", help="Gymnasium ids")
    parser.add_argument(
        "--agents", nargs="+", metavar="AGENT", help="such as dqn, sb3:dqn or dqn:double=true"
    )
    parser.add_argument(
        "--vary", nargs="+", action="extend", metavar="NAME=A,B", help="each agent with each value"
    )
    add_flags(parser, ExperimentConfig)
    add_run_flags(parser)
    flags = parse_with_strays(parser, with_dashes(words))
    lists = {name: flags.pop(name) for name in ("envs", "agents")}
    vary = {}
    for name, equals, values in (word.partition("=") for word in flags.pop("vary") or ()):
        if not equals:
            raise SettingError(f"--vary takes NAME=A,B, not {name!r}")
        vary[name] = parse_yaml(f"[{values}]", f"--vary {name}")

    from ..experiments.comparing import compare

    return int(bool(compare(**lists, vary=vary, **to_settings(flags)).failures))
