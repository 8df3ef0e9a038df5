"""A policy as one safetensors file: weights, and a JSON description among its metadata.

Reading one runs no code and imports nothing that it names.
"""

import json
import zlib
from pathlib import Path
from typing import Any, get_args

import safetensors
import safetensors.torch
import torch
from torch import nn

from ..envs.config import EnvConfig
from ..envs.record import from_record, to_record
from ..envs.task import Task
from ..errors import FileError, SettingError
from .network import Head, Network, NetworkConfig
from .policy import Policy

FORMAT = 1
LONGEST_DESCRIPTION = 2**24  # characters


def to_bytes(policy: Policy) -> bytes:
    network = policy.network
    description = json.dumps(
        {
            "task": network.task.to_json(),
            "network": NetworkConfig.pick(network.config.as_dict()).as_dict(),
            "head": network.kind,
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
        env = from_record(data["env"])
        layout = EnvConfig.pick(env).image_layout
        task, config = Task.from_json(data["task"], layout), NetworkConfig(**data["network"])
        if data["head"] not in get_args(Head) or not isinstance(env["env"], str):
            raise ValueError("its description is not a policy's")
        if config.encoder != "custom":
            _check_shapes(task, config, data["head"], tensors)
        notes = dict(data["notes"])
    except FileError:
        raise
    except Exception as error:  # a stranger's file can be wrong in any way
        raise damaged(path, "policy", error) from None
    if encoder is not None and config.encoder != "custom":
        raise SettingError("this policy has a built-in encoder: leave encoder out")
    with torch.random.fork_rng([]):
        network = Network(task, config, data["head"], encoder)
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        detail = " ".join(str(error).split())[:300]
        raise SettingError(f"the encoder is not like the one that was trained: {detail}") from None
    policy = Policy(network, env, notes)
    policy.folder = path.resolve().parent
    return policy


def check_format(path: Path, found: Any, known: int) -> None:
    if int(found) > known:
        raise FileError(f"{path} has format {found}, and this Canter reads up to {known}: upgrade")


def damaged(path: Path, what: str, error: Exception) -> FileError:
    detail = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
    return FileError(f"{path} is damaged or is not a Canter {what}: {detail[:200]}")


def _check_shapes(task: Task, config: NetworkConfig, head: Head, tensors: dict[str, Any]) -> None:
    """Build the network without memory first, so that a small file cannot claim a huge one."""
    if len(config.net_arch) > 1000:
        raise ValueError("it claims over 1,000 layers")
    with torch.device("meta"):
        claimed = Network(task, config, head).state_dict()
    if {k: v.shape for k, v in claimed.items()} != {k: v.shape for k, v in tensors.items()}:
        raise ValueError("its weights do not have the shapes that it describes")


def _checksum(description: str, tensors: dict[str, torch.Tensor]) -> str:
    crc = zlib.crc32(description.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, crc)
    return str(crc)
