"""Presets are data: one TOML file per agent, one table per preset.

Within a preset, the section `any` applies first; then the one for the kind of task (`vector`,
`image` or `atari`); then those whose `when` names a switch that is on; then those whose `envs`
patterns match the env's id. A preset that `extends` another comes after it.
"""

import fnmatch
import tomllib
from importlib import resources
from typing import Any

from ...errors import SettingError, unknown

DEFAULT = "default"


def presets_of(agent: str) -> dict[str, Any]:
    file = resources.files(__package__) / f"{agent}.toml"
    return tomllib.loads(file.read_text("utf-8")) if file.is_file() else {DEFAULT: {"any": {}}}


def preset_layers(agent: str, preset: str, env_id: str | None, kind: str) -> list[dict[str, Any]]:
    """The settings that apply, the most general first."""
    presets = presets_of(agent)
    if preset.lower() not in presets:
        raise unknown(f"{agent} preset", preset, presets)
    sections = presets[preset.lower()]
    earlier = sections.pop("extends", None)
    layers = preset_layers(agent, earlier, env_id, kind) if earlier else []
    layers += [sections[name] for name in ("any", kind) if name in sections]
    layers += [section for section in sections.values() if "when" in section]
    for section in sections.values():
        if any(fnmatch.fnmatchcase(env_id or "", pattern) for pattern in section.pop("envs", ())):
            layers.append(section)
    if not layers:
        raise SettingError(f"preset {preset} is for {' and '.join(sections)} envs, unlike this one")
    return layers
