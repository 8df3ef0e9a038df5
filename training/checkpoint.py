"""A checkpoint: one zip of `state.json` and zstd-compressed safetensors shards.

Arrays pass through a shard at a time, so a replay of any size needs a few extra megabytes.
"""

import contextlib
import json
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors.numpy
import torch
import zstandard

from ..errors import CanterError, FileError
from ..formats import FORMAT, check_format, damaged
from ..runtime import machine

SHARD = 2**22  # bytes of arrays in a shard, give or take a factor of two
LARGEST_MEMBER = 2**28
_ARRAY = "<array>"


def write(file: IO[bytes], state: Any) -> None:
    arrays: list[np.ndarray] = []
    tree = _encode(state, arrays)
    compressor = zstandard.ZstdCompressor(level=1)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("state.json", json.dumps({"format": FORMAT, "state": tree}))
        for number, shard in enumerate(_shards(arrays)):
            data = compressor.compress(safetensors.numpy.save(shard))
            archive.writestr(f"{number}.safetensors.zst", data)


def read(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            if any(member.file_size > LARGEST_MEMBER for member in archive.infolist()):
                raise ValueError(f"a member is over {LARGEST_MEMBER:,} bytes, the limit")
            document = json.loads(archive.read("state.json"))
            check_format(path, document["format"])
            arrays: dict[int, np.ndarray] = {}
            state = _decode(document["state"], arrays, [machine.free_memory()])
            missing = sum(array.size for array in arrays.values())
            for name in set(archive.namelist()) - {"state.json"}:
                with zstandard.ZstdDecompressor().stream_reader(archive.read(name)) as stream:
                    shard = safetensors.numpy.load(stream.read(4 * SHARD))
                for key, piece in shard.items():
                    number, start = map(int, key.split("+"))
                    arrays[number].reshape(-1)[start : start + len(piece)] = piece
                    missing -= len(piece)
            if missing:
                raise ValueError("some of its arrays are incomplete")
            return state
    except FileError:
        raise
    except MemoryError as error:
        raise FileError(f"{path} does not fit in memory: {error}") from None
    except Exception as error:  # a stranger's file can be wrong in any way
        raise damaged(path, "checkpoint", error) from None


@contextlib.contextmanager
def fitting(path: Path) -> Iterator[None]:
    """For loading a checkpoint's state into a run."""
    try:
        yield
    except CanterError:
        raise
    except Exception as error:
        detail = " ".join(repr(error).split())[:200]
        raise FileError(f"{path} does not fit this run's settings: {detail}") from None


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, dict):
        return {key: _encode(item, arrays) for key, item in value.items()}
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray | torch.Tensor):
        is_tensor = isinstance(value, torch.Tensor)
        array = value.numpy(force=True) if isinstance(value, torch.Tensor) else value
        arrays.append(array)
        layout = {"dtype": array.dtype.name, "shape": array.shape, "tensor": is_tensor}
        return {_ARRAY: len(arrays) - 1, **layout}
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, arrays: dict[int, np.ndarray], room: list[int]) -> Any:
    """Arrays are only allocated here. `room` holds the bytes that they may still take."""
    if isinstance(value, list):
        return [_decode(item, arrays, room) for item in value]
    if not isinstance(value, dict):
        return value
    if _ARRAY not in value:
        return {key: _decode(item, arrays, room) for key, item in value.items()}
    dtype = np.dtype(value["dtype"])
    room[0] -= math.prod(map(int, value["shape"])) * dtype.itemsize
    if room[0] < 0:
        raise MemoryError(
            f"its arrays need more than the {machine.free_memory() / 1e9:.1f} GB free"
        )
    if dtype.kind not in "biuf":
        raise ValueError(f"it holds an array of {dtype}")
    array = arrays[value[_ARRAY]] = np.empty(value["shape"], dtype)
    return torch.from_numpy(array) if value["tensor"] else array


def _shards(arrays: list[np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
    """Pieces are named by their array's number and their first element."""
    shard, size = {}, 0
    for number, array in enumerate(arrays):
        flat, length = array.ravel(), SHARD // array.itemsize
        for start in range(0, len(flat), length):
            piece = shard[f"{number}+{start}"] = flat[start : start + length]
            size += piece.nbytes
            if size >= SHARD:
                yield shard
                shard, size = {}, 0
    if shard:
        yield shard
