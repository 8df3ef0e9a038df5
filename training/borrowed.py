"""What a run takes from elsewhere: the user's encoder, a fitted one, or a policy to start from."""

import os
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from ..agents import policy_file
from ..agents.encoders import NetworkConfig
from ..agents.warm_start import settings_of
from ..envs.task import Task
from ..errors import SettingError
from ..settings import kinds
from .folder import LAST, stored_path


class Borrowed:
    """`defaults` are the settings that it suggests, and `recorded` those that say what it is.
    A run that has `begun` in a folder finds what it once took in its own files."""

    def __init__(self, values: Mapping[str, Any], task: Task, begun: Path | None) -> None:
        encoder, self._begun = values.get("encoder"), begun
        self._own = encoder if isinstance(encoder, nn.Module) else None
        self.start: Any = None  # the network whose weights the run starts from
        self.defaults: dict[str, Any] = {}
        self.recorded: dict[str, Any] = {}
        if self._own is not None:
            self.recorded["encoder"] = "custom"
        elif _is_folder(encoder):
            self.recorded = {"encoder": "fitted", "encoder_from": _whole(encoder)}
        elif callable(encoder):
            raise SettingError("encoder must be an nn.Module itself, not a class or a function")
        if values.get("init_from") and not begun:
            if "encoder_from" in self.recorded:
                raise SettingError("init_from brings its own encoder: give it or encoder, not both")
            source = self.recorded["init_from"] = _whole(values["init_from"])
            self.start = policy_file.read(stored_path(source), self._own).network
            self.start.task.check_fits(task)
            self.defaults = settings_of(self.start)

    def encoder(self, config: Any) -> nn.Module | None:
        if getattr(config, "encoder", None) != "fitted":
            if getattr(config, "freeze_encoder", False):
                raise SettingError("freeze_encoder needs encoder to be the folder of a fit")
            return self._own
        earlier = policy_file.read(self._begun / LAST).network if self._begun else self.start
        if earlier is not None and earlier.fitted is not None:
            return earlier.fitted.freeze(config.freeze_encoder)
        if config.encoder_from is None:
            raise SettingError("for encoder, give the folder of a fit")
        from .fitting.encoded import encoder_source

        return encoder_source(config.encoder_from).encoder().freeze(config.freeze_encoder)


def _whole(path: Any) -> Path:
    return Path(path).expanduser().resolve()


def _is_folder(encoder: Any) -> bool:
    """Whether it is a path, and not the name of a built-in encoder or a misspelling of one."""
    names = typing.get_args(kinds(NetworkConfig)["encoder"])
    if isinstance(encoder, str) and encoder.lower() not in names:
        return os.sep in encoder or Path(encoder).exists()
    return isinstance(encoder, os.PathLike)
