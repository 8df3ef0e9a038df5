"""Plan: every setting of a run, resolved and checked before any work starts.

The order is the config classes' defaults, the preset, the config file, then flags or keywords.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from torch import nn

from ..agents.base import BaseAgent, BaseConfig
from ..agents.presets import DEFAULT, preset_layers
from ..agents.registry import AGENTS, check_action_space, find_agent
from ..envs.config import EnvConfig
from ..envs.recipe import Recipe
from ..envs.record import MARKER, check_complete, from_record, has_marker, to_record
from ..errors import SettingError, unknown
from ..runtime.config import RuntimeConfig
from ..runtime.runtime import Runtime
from ..settings import Settings, is_on, kinds
from .borrowed import Borrowed
from .config import RunConfig
from .zoo_config import from_zoo, is_zoo_file

_OTHER_NAMES = {  # habits from other libraries, which no likeness of spelling would find
    "lr": "learning_rate",
    "discount": "gamma",
    "total_timesteps": "steps",
    "n_timesteps": "steps",
    "timesteps": "steps",
    "policy_kwargs": "net_arch",
    "env_wrapper": "wrappers",
}


@dataclasses.dataclass(frozen=True)
class Plan:
    agent: type[BaseAgent]
    config: BaseConfig
    recipe: Recipe
    run: RunConfig
    runtime: RuntimeConfig
    encoder: nn.Module | None  # the user's own, or a fitted one
    start: Any = None  # the network whose weights it starts from

    @property
    def own_encoder(self) -> nn.Module | None:
        return self.encoder if getattr(self.config, "encoder", None) == "custom" else None

    @property
    def horizon(self) -> int:
        return self.run.schedule_steps or self.run.steps

    @property
    def n_envs(self) -> int:
        """Envs beyond the episodes of a round would have nothing to do."""
        asked = self.recipe.config.n_envs
        return min(asked, self.agent.episodes_per_round(self.config) or asked)

    @property
    def built_in(self) -> bool:
        return self.agent.name in AGENTS and find_agent(self.agent.name) is self.agent

    @property
    def recurrent(self) -> bool:
        return getattr(self.config, "recurrent", "none") != "none"

    def make_runtime(self) -> Runtime:
        in_parallel = self.recipe.native or self.recipe.config.workers > 0
        rehearses = self.agent.rehearse is not BaseAgent.rehearse
        return Runtime(
            self.runtime,
            heavy=self.agent.is_heavy(self.config, self.recipe.task),
            busy_envs=in_parallel and rehearses and self.n_envs > 2,
            dense_work=self.agent.dense_work(self.config),
            steady=self.built_in and self.encoder is None and not self.recurrent,
        )

    @property
    def needs_python(self) -> bool:
        """Whether the run involves objects that only a Python program can pass again."""
        return self.own_encoder is not None or has_marker(self.record())

    def check_continues(self, stored: Mapping[str, Any], names: Iterable[str]) -> None:
        """Raise if one of these settings was stored as data, and is now something else."""
        record = self.record()
        for name in names:
            if not has_marker(stored.get(name)) and record.get(name) != stored.get(name):
                raise SettingError(f"the run's {name} is {stored.get(name)!r}, and cannot change")

    def record(self) -> dict[str, Any]:
        """Plain data that resolves to this plan again."""
        name = self.agent.name
        env = to_record(self.recipe.source, self.recipe.config)
        head = {"agent": name if self.built_in else f"{MARKER}{name}>", "env": env.pop("env")}
        return head | self.run.as_dict() | self.config.as_dict() | env | self.runtime.as_dict()


def resolve(
    given: Mapping[str, Any],
    from_file: Mapping[str, Any],
    untrusted: Path | None = None,
    begun: bool = False,
) -> Plan:
    """`agent` and `env` may come from either mapping, like any setting. If the run in
    `untrusted` has `begun`, what it once took from a preset or other runs is in its own files."""
    if from_file and is_zoo_file(from_file) and given.get("agent") and given.get("env"):
        agent, recipe = find_agent(given["agent"]), Recipe(given["env"], EnvConfig.pick(given))
        from_file = from_zoo(from_file, agent.name, kinds(agent.Config), recipe)
    chosen = [from_record(from_file), dict(given)]
    merged = chosen[0] | chosen[1]
    for name in ("agent", "env"):
        if merged.get(name) is None:
            raise SettingError(f"name the {name}, as in: canter train dqn CartPole-v1")
    check_complete(merged)
    if str(merged["agent"]).startswith("sb3:"):
        raise SettingError(f"{merged['agent']} runs only in canter compare")
    agent = find_agent(merged["agent"])
    classes = (RunConfig, agent.Config, EnvConfig, RuntimeConfig)
    _check_names(merged, classes)

    # Which preset applies depends on the env, and a preset may in turn change the env.
    recipe = Recipe(merged["env"], EnvConfig.pick(merged), untrusted)
    check_action_space(agent, recipe.task)
    preset, env_id = str(merged.get("preset") or DEFAULT), recipe.spec.id if recipe.spec else None
    borrowed = Borrowed(merged, recipe.task, untrusted if begun else None)
    layers = [] if begun else preset_layers(agent.name, preset, env_id, recipe.task.kind)
    layers.append({k: v for k, v in borrowed.defaults.items() if k in kinds(agent.Config)})
    layers += [*chosen, borrowed.recorded]
    switches = agent.Config.pick(_merge([x for x in layers if "when" not in x], classes))
    layers = [x for x in layers if "when" not in x or is_on(getattr(switches, x.pop("when")))]
    values = _merge(layers, classes)
    from_preset = (values.keys() - merged.keys()) & kinds(EnvConfig).keys()
    recipe = recipe.changed(**{name: values[name] for name in from_preset})
    plan = Plan(
        agent,
        agent.Config.pick(values),
        recipe,
        RunConfig.pick(values | {"preset": preset}),
        RuntimeConfig.pick(values),
        borrowed.encoder(switches),
        borrowed.start,
    )
    if plan.runtime.capture and plan.recurrent:
        raise SettingError("a recurrent agent cannot be captured, as its sequences vary in length")
    agent.check_task(plan.config, recipe.task)
    agent.check_budget(plan.config, plan.run.steps, plan.n_envs)
    return plan


def _check_names(values: Mapping[str, Any], classes: Iterable[type[Settings]]) -> None:
    known = ["agent", "env", *(name for cls in classes for name in kinds(cls))]
    for name in values:
        if name not in known:
            if others := [other for other in AGENTS if name in kinds(find_agent(other).Config)]:
                raise SettingError(f"this agent has no {name}; agents that do: {', '.join(others)}")
            raise unknown("setting", name, [_OTHER_NAMES[name]] if name in _OTHER_NAMES else known)


def _merge(layers: list[dict[str, Any]], classes: Iterable[type[Settings]]) -> dict[str, Any]:
    fields = [field for cls in classes for field in dataclasses.fields(cls)]
    rivals = {f.name: f.metadata["replaces"] for f in fields if f.metadata.get("replaces")}
    values: dict[str, Any] = {}
    for layer in layers:
        for name, rival in rivals.items():
            if layer.get(name) is not None:
                if layer.get(rival) is not None:
                    raise SettingError(f"give {name} or {rival}, not both")
                values[rival] = None
        if "steps" in layer:  # schedules span a new budget, unless this layer says otherwise
            values["schedule_steps"] = None
        values |= layer
    return values
