"""rl-baselines3-zoo's hyperparameter files as Canter's settings. Nothing in one is evaluated."""

import ast
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import SettingError

_ATARI_WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"
_ACTIVATIONS = {"ReLU": "relu", "Tanh": "tanh", "ELU": "elu", "SiLU": "silu"}
_OFF: dict[str, Any] = {
    "use_sde": False,
    "optimize_memory_usage": False,
    "clip_range_vf": None,
    "use_rms_prop": True,
}
_OFF |= {"ortho_init": False, "sde_sample_freq": -1}


class Name(str):
    """A class that an expression names, such as nn.ReLU."""


def is_zoo_file(values: Mapping[str, Any]) -> bool:
    return all(isinstance(x, dict) for x in values.values()) and any(
        "n_timesteps" in x or "policy" in x for x in values.values()
    )


def section_for(file: Mapping[str, Any], env_id: str | None, atari: bool) -> Any:
    """The env's own; else Atari's; else that of the newest other version of the env."""
    sections = {_key(name): section for name, section in file.items()}
    stem = _key((env_id or "").rpartition("-v")[0])
    versions = sorted(name for name in sections if stem and name.rpartition("_v")[0] == stem)
    return next(
        (
            sections[n]
            for n in (_key(env_id or ""), "atari" * atari, *versions[::-1])
            if n in sections
        ),
        None,
    )


def _key(name: str) -> str:
    return str(name).lower().replace("-", "_")


def falling(value: Any) -> float | None:
    """The start of a schedule such as lin_3e-4, which falls to 0."""
    try:
        return float(value[4:]) if isinstance(value, str) and value.startswith("lin_") else None
    except ValueError:
        return None


def parse_expression(text: Any, key: str) -> Any:
    """Literals, dict(...) and the names of classes."""

    def read(node: ast.expr) -> Any:
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "dict" and not node.args:
            return {str(word.arg): read(word.value) for word in node.keywords}
        if isinstance(node, ast.Dict):
            return {
                ast.literal_eval(k or node): read(v)
                for k, v in zip(node.keys, node.values, strict=True)
            }
        if isinstance(node, ast.List | ast.Tuple):
            return [*map(read, node.elts)]
        if all(part.isidentifier() for part in ast.unparse(node).split(".")) and not isinstance(
            node, ast.Constant
        ):
            return Name(ast.unparse(node))
        return ast.literal_eval(node)

    try:
        return read(ast.parse(text.strip(), mode="eval").body) if isinstance(text, str) else text
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise SettingError(
            f"{key} may hold only dict(...), plain values and class names: {text!r:.120}"
        ) from None


def normalisation(value: Any) -> tuple[bool, bool]:
    """Whether `normalize` scales observations, and rewards."""
    value = parse_expression(value, "normalize")
    if not isinstance(value, dict):
        return bool(value), bool(value)
    if other := value.keys() - {"norm_obs", "norm_reward"}:
        raise SettingError(f"normalize can have only norm_obs and norm_reward, not {min(other)}")
    return bool(value.get("norm_obs", True)), bool(value.get("norm_reward", True))


def from_zoo(
    file: Mapping[str, Any], agent: str, known: Mapping[str, Any], recipe: Any
) -> dict[str, Any]:
    """The file's settings for the recipe's env, over SB3's defaults. `known` are the agent's."""
    task = recipe.task
    section = section_for(file, recipe.name, task.atari) or file.get("default")
    if section is None:
        raise SettingError(f"the zoo file has no settings for {recipe.name}")
    values, refused = dict(section), []
    settings: dict[str, Any] = {"preset": "sb3"}
    options = parse_expression(values.pop("policy_kwargs", {}), "policy_kwargs")
    if not isinstance(options, dict):
        raise SettingError(f"policy_kwargs must be a dict(...), not {options!r:.80}")
    if agent in ("a2c", "ppo") and _translate("log_std_init", 0, values, agent, task):
        options = {"log_std_init": 0} | options  # SB3's default, in its units
    for key, value in (values | options).items():
        found = _translate(key, value, values, agent, task)
        if found is None or found.keys() - known.keys() - {
            "steps",
            "n_envs",
            "frame_stack",
            "env_kwargs",
        }:
            refused.append(f"{key} ({value!s:.60})")
        settings |= found or {}
    if refused:
        raise SettingError(
            f"{agent} cannot honour these of the zoo file's settings: {', '.join(refused)}"
        )
    if "train_freq" in known:  # SB3 counts each env's steps, and Canter those of all
        envs = int(values.get("n_envs", 1))
        settings["train_freq"] = envs * int(settings.get("train_freq", 4 if agent == "dqn" else 1))
    return settings


def _translate(
    key: str, value: Any, values: Mapping[str, Any], agent: str, task: Any
) -> dict[str, Any] | None:
    """None for what has no counterpart."""
    start = falling(value)
    match key, value:
        case _ if key in _OFF:
            return {} if value == _OFF[key] or (key == "optimize_memory_usage") else None
        case "n_timesteps", _:
            return {"steps": value}
        case "policy", "MlpPolicy" | "CnnPolicy" | "MultiInputPolicy":
            return {"encoder": "mlp"} if value == "MlpPolicy" else {}
        case "normalize", _:
            return dict(
                zip(("normalize_obs", "normalize_reward"), normalisation(value), strict=True)
            )
        case "learning_rate", _ if start is not None:
            return {key: start, "lr_schedule": "linear", "lr_final_fraction": 0.0}
        case "clip_range", _ if start is not None:
            return {key: start, "clip_final_fraction": 0.0}
        case "ent_coef", str() if value.startswith("auto_"):
            return {"ent_coef_init": value[5:]}
        case "train_freq", [count, unit]:
            return {key: count} if unit == "step" else None
        case "env_wrapper", _:
            return {} if task.atari and value in (_ATARI_WRAPPER, [_ATARI_WRAPPER]) else None
        case "noise_type", _:
            return {} if value == "normal" and agent == "td3" else None
        case "noise_std", _:
            return {"action_noise": value}
        case "activation_fn", _:
            name = _ACTIVATIONS.get(str(value).rpartition(".")[2])
            return {"activation": name} if name else None
        case "net_arch", _:
            sides = list(value.values()) if isinstance(value, dict) else [value]
            plain = isinstance(sides[0], list) and all(type(x) is int for x in sides[0])
            return (
                {key: sides[0]}
                if plain and task.kind == "vector" and sides.count(sides[0]) == len(sides)
                else None
            )
        case "log_std_init", int() | float() if agent in (
            "a2c",
            "ppo",
        ):  # SB3's is in the env's units
            if task.actions.counts:
                return {}
            zero, one = task.actions.from_env(np.array([[0.0], [1.0]]).repeat(task.actions.size, 1))
            return (
                {key: value + math.log((one - zero)[0])}
                if np.allclose(one - zero, (one - zero)[0])
                else None
            )
        case "log_std_init" | "optimizer_class" | "optimizer_kwargs", _:
            return None
    return {key: value}
