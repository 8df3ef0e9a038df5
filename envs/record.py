"""An env's source and settings as plain data, and back.

A factory, a lambda, any other Python object or a large table is never stored: a marker takes its
place, and whoever rebuilds the env must pass the object again.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import SettingError
from .config import EnvConfig
from .lookup import name_of_wrapper

MARKER = "<python "
TUPLE = "<tuple>"  # an env may tell a tuple from a list, which JSON cannot
PAIRS = "<dict>"  # a dict with keys that are not text, as a list of its items
LONGEST_VALUE = 2**16  # characters; more might not fit in a config file that can be read again
_TOO_LONG = f"{MARKER}data>"


def to_record(source: Any, config: EnvConfig) -> dict[str, Any]:
    wrappers = [name_of_wrapper(wrapper) or wrapper for wrapper in config.wrappers]
    values = {"env": source, **config.as_dict(), "wrappers": wrappers}
    record = {name: plain(value) for name, value in values.items()}
    for name, instead in (("env_kwargs", {_TOO_LONG: None}), ("wrappers", [_TOO_LONG])):
        if len(json.dumps(record[name])) > LONGEST_VALUE:
            record[name] = instead
    return record


def from_record(record: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _revived(value) for name, value in record.items()}


def check_complete(values: Mapping[str, Any]) -> None:
    """Raise if a marker still stands where the user's object is needed."""
    missing = [name for name, value in values.items() if has_marker(value)]
    if missing:
        raise SettingError(
            f"this run was started from Python with its own {' and '.join(missing)}, which no "
            f"file can hold: pass {', '.join(f'{name}=...' for name in missing)} again, from Python"
        )


def plain(value: Any) -> Any:
    """As JSON can hold it, with a marker for each Python object."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is list:
        return [plain(item) for item in value]
    if type(value) is tuple:
        return {TUPLE: plain(list(value))}
    if type(value) is dict and all(type(key) is str for key in value):
        return {key: plain(item) for key, item in value.items()}
    if type(value) is dict:
        return {PAIRS: [plain(list(item)) for item in value.items()]}
    return f"{MARKER}{getattr(value, '__name__', type(value).__name__).strip('<>')}>"


def _revived(value: Any) -> Any:
    if type(value) is list:
        return [_revived(item) for item in value]
    if type(value) is dict:
        if list(value) == [TUPLE] and type(value[TUPLE]) is list:
            return tuple(_revived(value[TUPLE]))
        if list(value) == [PAIRS] and type(value[PAIRS]) is list:
            return dict(_revived(value[PAIRS]))
        return {key: _revived(item) for key, item in value.items()}
    return value


def has_marker(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(has_marker, [*value, *value.values()]))
    if isinstance(value, list | tuple):
        return any(map(has_marker, value))
    return isinstance(value, str) and value.startswith(MARKER)
