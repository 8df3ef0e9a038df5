"""The `canter` command. Nothing heavy is imported until a subcommand needs it."""

import argparse
import importlib
import io
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from ..errors import CanterError, EnvCrash, SettingError, unknown

COMMANDS = {
    "train": "train an agent on an env",
    "resume": "continue a stopped run, or extend a finished one",
    "eval": "score a run or a policy file on fresh episodes",
    "watch": "show a policy at play, in a window or as a video",
    "values": "draw a policy's values and actions on a grid",
    "check": "try an env before a long run",
    "compare": "train agents side by side, SB3's among them, over envs and seeds",
    "report": "write runs up as one page, picture or table",
    "dashboard": "watch runs live in a browser",
    "tune": "search for better settings",
    "export": "write a policy as an ONNX graph",
    "import-sb3": "turn a saved SB3 model into a policy",
    "collect": "record a policy's transitions in an .npz file",
    "fit": "fit a supervised or generative model to your data",
    "predict": "apply a fitted model to new data",
}
USAGE = "\n".join(
    [
        "usage: canter COMMAND [--help] ...\n",
        "Reinforcement learning that learns sooner.\n\ncommands:",
        *(f"  {name:12}{summary}" for name, summary in COMMANDS.items()),
        "\nto begin:\n  canter train dqn CartPole-v1",
    ]
)


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, with the nearest flag."""

    def __init__(self, command: str, **options: Any) -> None:
        description = f"{COMMANDS[command][0].upper()}{COMMANDS[command][1:]}."
        super().__init__(
            f"canter {command}", description=description, allow_abbrev=False, **options
        )
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that -1e2 is not a flag

    def error(self, message: str) -> NoReturn:
        stray = re.match(r"unrecognized arguments: .*?(--[^\s=]+)", message)
        if stray:
            raise unknown("flag", stray[1], [f for f in self._option_string_actions if "--" in f])
        raise SettingError(f"{message} (see {self.prog} --help)")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label is no reason to lose a result
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if not words or words[0] in ("-h", "--help", "help"):
            print(USAGE)
        elif words[0] == "--version":
            print("canter", importlib.import_module("importlib.metadata").version("canter"))
        elif words[0] not in COMMANDS:
            raise unknown("command", words[0], COMMANDS)
        else:
            return (
                importlib.import_module(f".{words[0].replace('-', '_')}", __package__).main(
                    words[1:]
                )
                or 0
            )
    except CanterError as error:
        if isinstance(error, EnvCrash):  # the user's own code failed, and they need to see where
            print(error.trace, end="", file=sys.stderr)
        print(f"canter: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 2 if isinstance(error, SettingError) else 1
    except KeyboardInterrupt:
        return 130
    return 0
