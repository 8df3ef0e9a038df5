"""Weights in a safetensors file, with a JSON description and a checksum among its metadata.

Reading one runs no code and imports nothing that it names.
"""

import contextlib
import json
import math
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..errors import FileError, SettingError
from ..formats import FORMAT, check_format, damaged

LONGEST_DESCRIPTION = 2**24  # characters


def pack(kind: str, description: Mapping[str, Any], state: Mapping[str, Tensor]) -> bytes:
    text = json.dumps(description)
    tensors = {k: v.cpu().clone(memory_format=torch.contiguous_format) for k, v in state.items()}
    metadata = {"canter_format": str(FORMAT), kind: text, "crc32": checksum(text, tensors)}
    return safetensors.torch.save(tensors, metadata)


def holds(path: Path, kind: str) -> bool:
    with contextlib.suppress(Exception), safetensors.safe_open(path, "pt") as file:
        return kind in file.metadata()
    return False


@contextlib.contextmanager
def reading(path: Path, kind: str) -> Iterator[tuple[dict[str, Any], dict[str, Tensor]]]:
    """The description and the weights. Whatever goes wrong inside the block is the file's fault."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if "canter_format" not in metadata or kind not in metadata:
                raise FileError(f"{path} is a safetensors file, but not a Canter {kind}")
            check_format(path, metadata["canter_format"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if len(metadata[kind]) > LONGEST_DESCRIPTION:
            raise ValueError(f"its description is over {LONGEST_DESCRIPTION:,} characters")
        if checksum(metadata[kind], tensors) != metadata["crc32"]:
            raise ValueError("its checksum does not match")
        description = json.loads(metadata[kind])
        if metadata["canter_format"] == "1":
            description["design"] = {"head": description["head"]}
        yield description, tensors
    except FileError:
        raise
    except Exception as error:  # a stranger's file can be wrong in any way
        raise damaged(path, kind, error) from None


def load_into(module: nn.Module, tensors: Mapping[str, Tensor], what: str) -> None:
    """For a module with a part that the user has passed."""
    try:
        module.load_state_dict(tensors)
    except RuntimeError as error:
        detail = " ".join(str(error).split())[:300]
        raise SettingError(f"the {what} is not like the trained one: {detail}") from None


@contextlib.contextmanager
def allowance(tensors: Mapping[str, Tensor]) -> Iterator[None]:
    """Lets a network be built only about as large as these weights, so that a small file cannot
    claim a huge one. Building on the meta device would do too, but imports for over a second."""
    numbers = 3 * sum(tensor.numel() for tensor in tensors.values())  # some layers are built twice
    with _Allowance(numbers), torch.random.fork_rng([]):
        yield


class _Allowance(TorchFunctionMode):
    def __init__(self, numbers: int) -> None:
        self.left = numbers

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.empty, torch.zeros, torch.ones, torch.full):
            self.left -= args[0] if isinstance(args[0], int) else math.prod(args[0])
            if self.left < 0:
                raise ValueError("it describes more weights than it holds")
        return func(*args, **(kwargs or {}))


def checksum(description: str, tensors: Mapping[str, Tensor]) -> str:
    crc = zlib.crc32(description.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, crc)
    return str(crc)
