"""Config dataclasses: one declaration gives a setting's keyword, flag, file key, help and check."""

import dataclasses
import functools
import math
import numbers
import os
import re
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, TypeVar

from .errors import SettingError, unknown

T = TypeVar("T")

_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}
_NOTHING = ("none", "null", "auto")
LARGEST_COUNT = 2**63 - 1


def setting(
    default: T,
    help: str,
    *,
    low: float | None = None,
    above: float | None = None,
    high: float | None = None,
    replaces: str | None = None,
    needs: str | None = None,
) -> T:
    """Declare a setting. `replaces` names an alternative that giving this one switches off.
    `needs` is the switch, or "name value", without which it would do nothing."""
    notes = {"help": help, "low": low, "above": above, "high": high}
    notes |= {"replaces": replaces, "needs": needs}
    if isinstance(default, dict):
        return typing.cast(T, dataclasses.field(default_factory=default.copy, metadata=notes))
    return dataclasses.field(default=default, metadata=notes)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Base of every config. Values may arrive as text; they are converted and checked here."""

    def __post_init__(self) -> None:
        kind = kinds(type(self))
        for field in dataclasses.fields(self):
            value = _convert(field.name, kind[field.name], getattr(self, field.name))
            for item in value if isinstance(value, tuple) else (value,):
                _check_range(field.name, item, field.metadata)
            object.__setattr__(self, field.name, value)
        for field in dataclasses.fields(self):
            if (needs := field.metadata.get("needs")) and getattr(
                self, field.name
            ) != field.default:
                switch, _, choice = needs.partition(" ")
                if not (
                    getattr(self, switch) == choice if choice else is_on(getattr(self, switch))
                ):
                    raise SettingError(f"{field.name} would do nothing without {needs}")

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """Build from those of `values` that belong to this class."""
        return cls(**{name: values[name] for name in kinds(cls) if name in values})

    @classmethod
    def but(cls, name: str, default: T) -> T:
        """Declare one of this class's settings again, in a subclass, with another default."""
        return dataclasses.field(default=default, metadata=cls.__dataclass_fields__[name].metadata)

    def refuse(self, names: Iterable[str], where: str) -> None:
        """Raise if one of these settings, which would do nothing here, is not at its default."""
        for name in names:
            if getattr(self, name) != self.__dataclass_fields__[name].default:
                raise SettingError(f"{name} would do nothing {where}")

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in kinds(type(self))}


def is_on(switch: Any) -> bool:
    return bool(switch) and switch != "none"


_type_hints: Any = functools.cache(typing.get_type_hints)


def kinds(cls: type[Settings]) -> dict[str, Any]:
    """Each setting of a config class, with its type."""
    hints = _type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def _convert(name: str, kind: Any, value: Any) -> Any:
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    word = value.strip().lower() if isinstance(value, str) else None
    if origin in (types.UnionType, typing.Union):
        nothing = value is None or (word in _NOTHING and options[0] is not str)  # a name may be any
        return None if nothing else _convert(name, options[0], value)
    if origin is Literal:
        if word not in options:
            raise unknown(f"value of {name}", value, options)
        return word
    if origin is tuple:
        if word is not None and options[0] in (int, float):
            value = re.findall(r"[^\s,;x\[\]()]+", word)
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return tuple(_convert(name, options[0], item) for item in items)
    if origin is dict and (value is None or isinstance(value, Mapping)):
        return dict(value or {})
    if kind is bool and str(value).strip().lower() in _TRUTH:
        return _TRUTH[str(value).strip().lower()]
    if kind in (int, float):
        return _number(name, kind, value)
    if kind is str and isinstance(value, os.PathLike | int) and not isinstance(value, bool):
        return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    if kind is Any or (kind is str and isinstance(value, str)):
        return value
    wanted = {bool: "true or false", str: "text"}.get(kind, "a mapping of names to values")
    raise SettingError(f"{name} must be {wanted}, not {value!r:.80}")


def _number(name: str, kind: type, value: Any) -> float:
    try:
        if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
            raise ValueError
        number = float(value)
        if not math.isfinite(number):
            raise ValueError
    except (ValueError, OverflowError):
        raise SettingError(f"{name} must be a number, not {value!r:.80}") from None
    if kind is float:
        return number
    if not number.is_integer() or abs(number) > LARGEST_COUNT:
        raise SettingError(f"{name} must be a whole number below 2^63, not {value!r:.80}")
    exact = isinstance(value, numbers.Integral) or str(value).isdigit()  # floats round big seeds
    return int(typing.cast(str, value)) if exact else int(number)


def _check_range(name: str, value: Any, notes: Mapping[str, Any]) -> None:
    if value is None:
        return
    if notes.get("low") is not None and value < notes["low"]:
        raise SettingError(f"{name} must be at least {notes['low']:,}, not {value:,}")
    if notes.get("above") is not None and value <= notes["above"]:
        raise SettingError(f"{name} must be above {notes['above']:,}, not {value:,}")
    if notes.get("high") is not None and value > notes["high"]:
        raise SettingError(f"{name} must be at most {notes['high']:,}, not {value:,}")
