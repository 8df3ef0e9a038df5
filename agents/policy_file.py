"""A policy as one safetensors file: weights, and a JSON description among its metadata.

Reading one runs no code and imports nothing that it names.
"""

import functools
import json
import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from ..envs.config import EnvConfig
from ..envs.record import from_record, to_record
from ..envs.task import Task
from ..errors import FileError, SettingError
from .encoders import NetworkConfig
from .network import Design, Network
from .policy import Policy
from .tabular.table import Table, TableConfig

FORMAT = 2
LONGEST_DESCRIPTION = 2**24  # characters


def to_bytes(policy: Policy) -> bytes:
    network = policy.network
    description = json.dumps(
        {
            "task": network.task.to_json(),
            **network.describe(),
            "env": to_record(policy.env["env"], EnvConfig.pick(policy.env)),
            "notes": policy.notes,
        }
    )
    state = network.state_dict()
    tensors = {k: v.cpu().clone(memory_format=torch.contiguous_format) for k, v in state.items()}
    metadata = {"canter_format": str(FORMAT), "policy": description}
    return safetensors.torch.save(tensors, metadata | {"crc32": _checksum(description, tensors)})


def read(path: Path, encoder: nn.Module | None = None) -> Policy:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if "canter_format" not in metadata:
                raise FileError(f"{path} is a safetensors file, but not a Canter policy")
            check_format(path, metadata["canter_format"], FORMAT)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if len(metadata["policy"]) > LONGEST_DESCRIPTION:
            raise ValueError(f"its description is over {LONGEST_DESCRIPTION:,} characters")
        if _checksum(metadata["policy"], tensors) != metadata["crc32"]:
            raise ValueError("its checksum does not match")
        data = json.loads(metadata["policy"])
        if metadata["canter_format"] == "1":
            data["design"] = {"head": data["head"]}
        env = from_record(data["env"])
        if not isinstance(env["env"], str):
            raise ValueError("its description is not a policy's")
        task = Task.from_json(data["task"], EnvConfig.pick(env).image_layout)
        build, custom = _builder(task, data, len(tensors))
        network = None if custom else _rebuild(build, tensors)
        notes = dict(data["notes"])
    except FileError:
        raise
    except Exception as error:  # a stranger's file can be wrong in any way
        raise damaged(path, "policy", error) from None
    if network and encoder is not None:
        raise SettingError("this policy has a built-in encoder: leave encoder out")
    if network is None:
        with torch.random.fork_rng([]):
            network = build(encoder)
        try:
            network.load_state_dict(tensors)
        except RuntimeError as error:
            detail = " ".join(str(error).split())[:300]
            raise SettingError(f"the encoder is not like the trained one: {detail}") from None
    return Policy(network, env, notes)


def check_format(path: Path, found: Any, known: int) -> None:
    if int(found) > known:
        raise FileError(f"{path} has format {found}, and this Canter reads up to {known}: upgrade")


def damaged(path: Path, what: str, error: Exception) -> FileError:
    detail = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
    return FileError(f"{path} is damaged or is not a Canter {what}: {detail[:200]}")


def _builder(task: Task, data: dict[str, Any], held: int) -> tuple[Callable[..., nn.Module], bool]:
    """What builds the network that is described, and whether it needs the user's encoder."""
    if "table" in data:
        return functools.partial(Table, task, TableConfig(**data["table"])), False
    config, design = NetworkConfig(**data["network"]), Design(**data["design"])
    if len(config.net_arch) > held and config.encoder != "custom":
        raise ValueError("it describes more layers than it holds")
    return functools.partial(Network, task, config, design), config.encoder == "custom"


def _rebuild(build: Callable[[], nn.Module], tensors: dict[str, Any]) -> nn.Module:
    # Twice, as a noisy layer is built from a plain one.
    numbers = 2 * sum(tensor.numel() for tensor in tensors.values())
    with _Allowance(numbers), torch.random.fork_rng([]):
        network = build()
    network.load_state_dict(tensors)
    return network


class _Allowance(TorchFunctionMode):
    """Lets a network be built with only so many numbers, so that a small file cannot claim a huge
    one. Building on the meta device would do too, but imports for over a second."""

    def __init__(self, numbers: int) -> None:
        self.left = numbers

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.empty, torch.zeros, torch.full):
            self.left -= math.prod(args[0]) if isinstance(args[0], tuple) else args[0]
            if self.left < 0:
                raise ValueError("it describes more weights than it holds")
        return func(*args, **(kwargs or {}))


def _checksum(description: str, tensors: dict[str, torch.Tensor]) -> str:
    crc = zlib.crc32(description.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, crc)
    return str(crc)
