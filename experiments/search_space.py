"""The settings that `tune` searches, and their ranges."""

import json
import math
import tomllib
from collections.abc import Collection
from importlib import resources
from pathlib import Path
from typing import Any

from ..errors import SettingError
from ..training.config_file import read_config


def search_space(agent: str, file: str | None, fixed: Collection[str]) -> dict[str, Any]:
    """The agent's own, changed by the file, where null takes a setting out. None that is fixed."""
    tables = tomllib.loads((resources.files(__package__) / "spaces.toml").read_text("utf-8"))
    space = {
        k: v for names, table in tables.items() if agent in names.split() for k, v in table.items()
    }
    space |= read_config(Path(file).expanduser()) if file else {}
    space = {name: x for name, x in space.items() if x is not None and name not in fixed}
    if not space:
        raise SettingError(f"{agent} has nothing to tune: list settings in a space file")
    for name, shape in space.items():
        if not (isinstance(shape, list) and shape) and not _is_range(shape):
            raise SettingError(
                f"in the space, {name} must be a list of choices, or {{low: 1, high: 9}} with "
                f"log: true if you like, not {shape!r:.80}"
            )
    return space


def _is_range(shape: Any) -> bool:
    if not isinstance(shape, dict) or not {"low", "high"} <= shape.keys() <= {"low", "high", "log"}:
        return False
    low, high = shape["low"], shape["high"]
    numbers = all(type(x) in (int, float) for x in (low, high))
    return numbers and low <= high and (low > 0 or not shape.get("log"))


def ends(shape: Any) -> list[Any]:
    """The values that show whether a setting can take all of its range."""
    return shape if isinstance(shape, list) else [shape["low"], shape["high"]]


def suggest(trial: Any, name: str, shape: Any, real: bool) -> Any:
    """A setting that is `real` gets fractions, even between two whole numbers."""
    if isinstance(shape, list):  # Optuna stores only plain choices
        return json.loads(trial.suggest_categorical(name, [*map(json.dumps, shape)]))
    low, high, log = shape["low"], shape["high"], bool(shape.get("log"))
    if type(low) is type(high) is int and not real:
        return trial.suggest_int(name, low, high, log=log)
    value = trial.suggest_float(name, low, high, log=log)
    digits = 3 - math.floor(math.log10(min(abs(value), high - low) or 1))
    return min(max(round(value, digits), low), high)
