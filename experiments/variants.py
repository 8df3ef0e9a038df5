"""The agents of a comparison, each with its label and its own settings."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import SettingError
from ..training.config_file import canonical, parse_yaml
from .groups import shown
from .jobs import PEER


class Variant(NamedTuple):
    label: str
    agent: Any
    settings: dict[str, Any]


def read_variants(agents: Any, vary: Mapping[str, Sequence[Any]]) -> list[Variant]:
    """`agents` is a list of names, each with any :SETTING=VALUE after it, or a mapping of labels
    to settings that include "agent". Each is crossed with every combination in `vary`."""
    if isinstance(agents, Mapping):
        found = [_labelled(str(label), values) for label, values in agents.items()]
    else:
        found = [*map(_named, [agents] if isinstance(agents, str | type) else agents or ())]
    if not found:
        raise SettingError(
            "name the agents, as in: canter compare CartPole-v1 --agents dqn sb3:dqn"
        )
    vary = {k: v if isinstance(v, list | tuple) else [v] for k, v in canonical(vary).items()}
    crossed = []
    for (label, agent, settings), *values in itertools.product(found, *vary.values()):
        chosen = dict(zip(vary, values, strict=True))
        suffix = "".join(f":{name}={shown(value)}" for name, value in chosen.items())
        crossed.append(Variant(label + suffix, agent, settings | chosen))
    labels = [variant.label.lower() for variant in crossed]
    for label in {label for label in labels if labels.count(label) > 1}:
        raise SettingError(f"{label} is listed twice")
    return crossed


def _named(spec: Any) -> Variant:
    if not isinstance(spec, str):
        return Variant(getattr(spec, "name", str(spec)), spec, {})
    prefix = PEER * spec.lower().startswith(PEER)
    name, *pairs = spec[len(prefix) :].split(":")
    settings = {}
    for key, equals, value in (pair.partition("=") for pair in pairs):
        if not equals:
            raise SettingError(f"a variant is AGENT:SETTING=VALUE, unlike {spec!r}")
        settings[key] = parse_yaml(value, spec)
    agent = prefix + name.lower()
    return Variant(":".join([agent, *pairs]), agent, canonical(settings))


def _labelled(label: str, values: Any) -> Variant:
    if not isinstance(values, Mapping | None):
        return _named(values)._replace(label=label)
    settings = canonical(values or {})
    named = _named(settings.pop("agent", label))
    return Variant(label, named.agent, named.settings | settings)
