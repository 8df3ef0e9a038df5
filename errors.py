"""The errors that Canter raises on purpose. Each message names the cause in one line."""

import difflib
import importlib
import shlex
import sys
from collections.abc import Iterable
from types import ModuleType


class CanterError(Exception):
    """Something that the user can put right. The command line prints it without a traceback."""


class SettingError(CanterError, ValueError):
    """A wrong agent, env, setting or argument."""


class EnvError(CanterError, RuntimeError):
    """An env broke Gymnasium's contract, or failed."""


class EnvCrash(EnvError):
    """An env's own code raised. `trace` is its traceback, from whichever process ran it."""

    def __init__(self, message: str, trace: str = "") -> None:
        super().__init__(message)
        self.trace = trace


class FileError(CanterError, ValueError):
    """A run, policy or config file that is missing, damaged, too new or in use."""


class Diverged(CanterError, FloatingPointError):
    """A loss or gradient stopped being finite."""


def nearest(name: str, known: Iterable[str]) -> str:
    """The known name that is most like `name`, whatever its letter case."""
    by_lower = {option.lower(): option for option in known}
    return by_lower[difflib.get_close_matches(name.lower()[:100], by_lower, n=1, cutoff=0)[0]]


def unknown(kind: str, name: object, known: Iterable[str]) -> SettingError:
    """The error for a name that is not among the known ones."""
    known = list(known)
    choices = f" (choices: {', '.join(known)})" if 1 < len(known) <= 14 else ""
    guess = nearest(str(name), known)
    return SettingError(f"unknown {kind} {name!r:.100}; did you mean {guess!r}?{choices}")


def missing_extra(what: str, extra: str) -> SettingError:
    # This interpreter's pip sees Canter as installed, so it fetches only the extra's packages.
    command = f'{shlex.quote(sys.executable)} -m pip install "canter[{extra}]"'
    return SettingError(f"{what} needs the {extra!r} extra: {command}")


def require(module: str, extra: str, what: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise missing_extra(what, extra) from None
