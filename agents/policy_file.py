"""A policy as one file: its weights, spaces and network, and its env's settings."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..envs.config import EnvConfig
from ..envs.record import from_record, to_record
from ..envs.task import Task
from ..errors import SettingError
from ..networks.encoder import Encoder
from . import stored
from .encoders import NetworkConfig
from .network import Design, Network
from .policy import Policy
from .tabular.table import Table, TableConfig


def to_bytes(policy: Policy) -> bytes:
    network = policy.network
    description = {
        "task": network.task.to_json(),
        **network.describe(),
        "env": to_record(policy.env["env"], EnvConfig.pick(policy.env)),
        "notes": policy.notes,
    }
    return stored.pack("policy", description, network.state_dict())


def read(path: Path, encoder: nn.Module | None = None) -> Policy:
    with stored.reading(path, "policy") as (data, tensors):
        env, notes = from_record(data["env"]), dict(data["notes"])
        if not isinstance(env["env"], str):
            raise ValueError("its description is not a policy's")
        task = Task.from_json(data["task"], EnvConfig.pick(env).image_layout)
        custom = "table" not in data and data["network"]["encoder"] == "custom"
        if custom:
            shape = NetworkConfig(**data["network"]), Design(**data["design"])
        else:
            with stored.allowance(tensors):
                network = _built_in(task, data, len(tensors))
            network.load_state_dict(tensors)
    if custom:
        with torch.random.fork_rng([]):
            network = Network(task, *shape, encoder)
        stored.load_into(network, tensors, "encoder")
    elif encoder is not None:
        raise SettingError("this policy has a built-in encoder: leave encoder out")
    return Policy(network, env, notes)


def _built_in(task: Task, data: dict[str, Any], held: int) -> nn.Module:
    if "table" in data:
        return Table(task, TableConfig(**data["table"]))
    config = NetworkConfig(**data["network"])
    if len(config.net_arch) > held:
        raise ValueError("it describes more layers than it holds")
    fitted = Encoder(**data["fitted"]) if "fitted" in data else None
    return Network(task, config, Design(**data["design"]), fitted)
