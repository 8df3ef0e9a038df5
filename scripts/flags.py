"""Flags and their help, made from config dataclasses. Values stay text; the configs check them."""

import argparse
import dataclasses
import typing
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from ..errors import SettingError
from ..settings import Settings, kinds
from ..training.config_file import parse_yaml, read_config
from .main import Parser


def add_flags(
    parser: argparse.ArgumentParser,
    config: type[Settings],
    only: Collection[str] | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> None:
    """One group of flags for each class that `config` is made of."""
    fields = {field.name: field for field in dataclasses.fields(config)}
    for cls in config.__mro__:
        names = [n for n in vars(cls).get("__annotations__", ()) if only is None or n in only]
        names = [name for name in names if name in fields]
        group = parser.add_argument_group((cls.__doc__ or "").strip()) if names else parser
        for name in names:
            field = fields.pop(name)
            default = (defaults or {}).get(name, field.default)
            _add_flag(group, name, kinds(config)[name], field.metadata.get("help", ""), default)


def _add_flag(group: Any, name: str, kind: Any, help: str, default: Any) -> None:
    flag, origin, options = (
        "--" + name.replace("_", "-"),
        typing.get_origin(kind),
        typing.get_args(kind),
    )
    if default not in (None, (), dataclasses.MISSING):
        shown = ",".join(map(str, default)) if isinstance(default, tuple | list) else str(default)
        help += f" [{shown.lower()}]"
    shape: dict[str, Any] = {"metavar": "N" if int in (kind, *options) else "X"}
    if origin is typing.Literal:
        shape = {"metavar": "|".join(options)}
    elif origin in (tuple, dict):
        shape |= {"nargs": "+", "action": "extend"}
    elif bool in (kind, *options):
        shape = {"metavar": "true|false", "nargs": "?", "const": True}
        hidden = {"help": argparse.SUPPRESS, "default": argparse.SUPPRESS}
        group.add_argument(f"--no-{flag[2:]}", dest=name, action="store_false", **hidden)
    group.add_argument(
        flag, dest=name, default=argparse.SUPPRESS, help=help.replace("%", "%%"), **shape
    )


def name_in(words: list[str], names: Collection[str], key: str) -> str | None:
    """The agent or model decides which flags there are, so it is found before they are parsed."""
    scout = Parser("train", add_help=False)
    scout.add_argument("--config", type=Path)
    config = scout.parse_known_args(words)[0].config
    name = next((word for word in words if word.lower() in names), None)
    if name is None and config:
        name = read_config(config.expanduser()).get(key)
    return name.lower() if isinstance(name, str) and name.lower() in names else None


def parse_with_strays(parser: argparse.ArgumentParser, words: list[str]) -> dict[str, Any]:
    """An unknown flag goes through, to get the same error as in Python or a config file."""
    others = {word.partition("=")[0] for word in words if word.startswith("--")}
    for flag in others - set(parser._option_string_actions) - {"--"}:
        parser.add_argument(flag, nargs="*", help=argparse.SUPPRESS)
    return vars(parser.parse_intermixed_args(words))


def with_dashes(words: Iterable[str]) -> list[str]:
    """`--learning_rate` is `--learning-rate`."""
    parts = (word.partition("=") if word.startswith("--") else ("", "", word) for word in words)
    return [flag.lower().replace("_", "-") + equals + value for flag, equals, value in parts]


def to_settings(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Read the flags that take several words."""
    settings = {}
    for name, value in flags.items():
        if name == "env_kwargs":
            value = dict(pair for word in value for pair in _pairs(word))
        elif name == "wrappers":
            value = [parse_yaml(word, "--wrappers") if "{" in word else word for word in value]
        elif isinstance(value, list):
            value = ",".join(value)
        settings[name] = value
    return settings


def _pairs(word: str) -> Iterable[tuple[str, Any]]:
    if word.lstrip().startswith("{"):
        return dict(parse_yaml(word, "--env-kwargs")).items()
    key, equals, text = word.partition("=")
    if not equals:
        raise SettingError(f"--env-kwargs takes KEY=VALUE, not {word!r}")
    return [(key, None if text == "None" else parse_yaml(text, f"--env-kwargs {key}"))]
