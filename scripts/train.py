"""canter train AGENT ENV [--SETTING VALUE ...]"""

import argparse
from pathlib import Path
from typing import Any

from ..agents.presets import DEFAULT, presets_of
from ..agents.registry import AGENTS, find_agent
from ..envs.config import EnvConfig
from ..runtime.config import RuntimeConfig
from ..training.config import RunConfig
from ..training.config_file import read_config
from .flags import add_flags, to_settings, with_dashes
from .main import Parser


def main(words: list[str]) -> None:
    words = with_dashes(words)
    agent = _agent_in(words)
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
    # Any other flag goes through, to get the same error as in Python or a config file.
    others = {word.partition("=")[0] for word in words if word.startswith("--")}
    for flag in others - set(parser._option_string_actions) - {"--"}:
        parser.add_argument(flag, nargs="*", help=argparse.SUPPRESS)
    flags = vars(parser.parse_intermixed_args(words))

    from ..training.api import train

    train(**to_settings(flags))


def _agent_in(words: list[str]) -> str | None:
    """The agent decides which flags there are, so it is found before they are parsed."""
    scout = Parser("train", add_help=False)
    scout.add_argument("--config", type=Path)
    config = scout.parse_known_args(words)[0].config
    name = next((word for word in words if word.lower() in AGENTS), None)
    if name is None and config:
        name = read_config(config.expanduser()).get("agent")
    return name.lower() if isinstance(name, str) and name.lower() in AGENTS else None
