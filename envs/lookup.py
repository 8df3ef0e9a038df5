"""Finding an env or a wrapper by its name."""

import contextlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from ..errors import SettingError, missing_extra, nearest, unknown
from . import builtin  # noqa: F401 (it registers Canter's own ids)

_EXTRAS = {
    "gymnasium.envs.box2d": ("Box2D", "box2d"),
    "gymnasium.envs.mujoco": ("mujoco", "mujoco"),
}


def find_spec(env_id: str, untrusted: Path | None = None) -> EnvSpec:
    """The registration of `Id-v0` or `module:Id-v0`. No module is imported from `untrusted`."""
    module, _, name = env_id.rpartition(":")
    if module:
        import_module(module, untrusted)
    has_ale = importlib.util.find_spec("ale_py") is not None
    if name not in gym.registry and has_ale:
        importlib.import_module("ale_py")  # registers the Atari ids
    if name not in gym.registry and not has_ale and ("ALE/" in name or "NoFrameskip" in name):
        raise missing_extra(name, "atari")
    spec = gym.registry.get(name) or _newest(name)
    if spec is None:
        meant = _newest(name.rpartition("-v")[0])
        raise unknown("env", name, [meant.id if meant else nearest(name, gym.registry)])
    for package, (needed, extra) in _EXTRAS.items():
        if str(spec.entry_point).startswith(package) and not importlib.util.find_spec(needed):
            raise missing_extra(name, extra)
    return spec


def _newest(name: str) -> EnvSpec | None:
    versions = [spec for spec in gym.registry.values() if spec.id.rpartition("-v")[0] == name]
    return max(versions, key=lambda spec: spec.version or 0, default=None) if name else None


def find_wrapper(name: str, untrusted: Path | None = None) -> Any:
    """The class `module:Class` or `module.Class`. A name can only ever call a Wrapper."""
    module_name, _, attribute = name.rpartition(":" if ":" in name else ".")
    module = import_module(module_name or "gymnasium.wrappers", untrusted)
    found = getattr(module, attribute, None)
    if _is_wrapper(found):
        return found
    known = [key for key, value in vars(module).items() if _is_wrapper(value)]
    if found is None and known:
        raise unknown("wrapper", attribute, known)
    raise SettingError(f"{name!r} is not a subclass of gymnasium.Wrapper")


def name_of_wrapper(wrapper: Any) -> str | None:
    """The name that `find_wrapper` takes, if another process could import the class."""
    if _is_wrapper(wrapper) and wrapper.__module__ != "__main__":
        module, name = wrapper.__module__, wrapper.__name__
        if getattr(sys.modules.get(module), name, None) is wrapper:
            return f"{module}:{name}"
    return None


def _is_wrapper(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, gym.Wrapper)


def import_module(name: str, untrusted: Path | None) -> ModuleType:
    """Import an installed module, or one in the current folder."""
    if not all(part.isidentifier() for part in name.split(".")):
        raise SettingError(f"{name!r} is not the name of a module")
    with _current_folder_on_path():
        parts = name.split(".")
        for depth in range(1, len(parts) + 1):  # importing a.b runs a first, so check a first
            _check_origin(".".join(parts[:depth]), untrusted)
        return importlib.import_module(name)


def _check_origin(name: str, untrusted: Path | None) -> None:
    if name in sys.modules:
        return
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError:
        spec = None
    if spec is None:
        raise SettingError(f"no module {name!r} is installed or in the current folder")
    if untrusted and spec.origin and Path(spec.origin).resolve().is_relative_to(untrusted):
        raise SettingError(
            f"module {name!r} lies inside the run folder, and a run may not bring code with it: "
            "if you trust it, move it out and work from there"
        )


@contextlib.contextmanager
def _current_folder_on_path() -> Iterator[None]:
    """Last on the path, so that it shadows nothing. It stays after a successful import, since
    the module's entry points and lazy imports need it too."""
    folder = str(Path.cwd())
    added = folder not in sys.path
    if added:
        sys.path.append(folder)
    try:
        yield
    except BaseException:
        if added:
            sys.path.remove(folder)
        raise
