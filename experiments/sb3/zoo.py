"""rl-baselines3-zoo's tuned settings, read from its package, as arguments for SB3."""

import functools
import importlib.util
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML
from torch import nn

from ...errors import SettingError, missing_extra
from ...training.zoo_config import Name, falling, parse_expression, section_for


@functools.cache
def _file(algorithm: str) -> dict[str, Any]:
    spec = importlib.util.find_spec("rl_zoo3")  # importing it would bring in much else
    if spec is None or spec.origin is None:
        raise missing_extra(f"sb3:{algorithm}", "sb3")
    return YAML(typ="safe", pure=True).load(
        Path(spec.origin).parent / "hyperparams" / f"{algorithm}.yml"
    )


def zoo_settings(algorithm: str, env_id: str | None, atari: bool) -> dict[str, Any]:
    """Its wrappers are left out, since both sides get one protocol."""
    file = _file(algorithm)
    untuned = {k: v for k, v in file.get("default", {}).items() if k != "n_timesteps"}
    settings = dict(section_for(file, env_id, atari) or untuned)
    for name in (
        "env_wrapper",
        "frame_stack",
        "callback",
        "policy",
        "env_kwargs",
        "monitor_kwargs",
    ):
        settings.pop(name, None)
    return settings


def arguments(settings: dict[str, Any], n_actions: int) -> dict[str, Any]:
    """What the algorithm's class takes."""
    from stable_baselines3.common import noise, utils

    made = {}
    for name, value in settings.items():
        if (start := falling(value)) is not None:
            value = utils.LinearSchedule(start, 0.0, 1.0)
        elif name.endswith("_kwargs") and isinstance(value, str):
            value = _classes(parse_expression(value, name))
        made[name] = tuple(value) if name == "train_freq" and isinstance(value, list) else value
    if "noise_std" in made:
        kind = (
            noise.NormalActionNoise
            if made.pop("noise_type", "normal") == "normal"
            else noise.OrnsteinUhlenbeckActionNoise
        )
        made["action_noise"] = kind(np.zeros(n_actions), np.full(n_actions, made.pop("noise_std")))
    return made


def _classes(value: Any) -> Any:
    from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike

    if isinstance(value, dict):
        return {key: _classes(item) for key, item in value.items()}
    if not isinstance(value, Name):
        return value
    known = {"RMSpropTFLike": RMSpropTFLike} | {
        name: getattr(nn, name) for name in nn.modules.activation.__all__
    }
    if value.rpartition(".")[2] not in known:
        raise SettingError(f"{value} is not a class that can be given to SB3 here")
    return known[value.rpartition(".")[2]]
