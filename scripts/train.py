"""canter train AGENT ENV [--SETTING VALUE ...]"""

from typing import Any

from ..agents.presets import DEFAULT, presets_of
from ..agents.registry import AGENTS, find_agent
from ..envs.config import EnvConfig
from ..runtime.config import RuntimeConfig
from ..training.config import RunConfig
from .flags import add_flags, name_in, parse_with_strays, to_settings, with_dashes
from .main import Parser


def main(words: list[str]) -> None:
    words = with_dashes(words)
    agent = name_in(words, AGENTS, "agent")
    parser = Parser(
        "train",
        usage="canter train AGENT ENV [--SETTING VALUE ...]",
        epilog="Defaults are in brackets; the preset for an env or its kind may change them. "
        + ("" if agent else "For an agent's own settings: canter train AGENT --help"),
    )
    parser.add_argument("agent", metavar="AGENT", nargs="?", help=", ".join(AGENTS))
    parser.add_argument("env", metavar="ENV", nargs="?", help="a Gymnasium id, or module:Id-v0")
    parser.add_argument("--out", metavar="DIR", help="the run folder [runs/AGENT-ENV-seedN]")
    parser.add_argument(
        "--config", metavar="FILE", help="a YAML file of settings; flags override it"
    )
    configs: list[Any] = [
        RunConfig,
        *([find_agent(agent).Config] if agent else []),
        EnvConfig,
        RuntimeConfig,
    ]
    defaults = presets_of(agent)[DEFAULT]["any"] if agent else {}
    if agent:
        parser.epilog = f"{parser.epilog}Presets: {', '.join(presets_of(agent))}."
    for config in configs:
        add_flags(parser, config, defaults=defaults)
    flags = parse_with_strays(parser, words)

    from ..training.api import train

    train(**to_settings(flags))
