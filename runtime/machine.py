"""What this machine has: cores, memory and bfloat16, within a container's limits."""

import contextlib
import ctypes
import math
import os
import platform
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from ..errors import SettingError

if TYPE_CHECKING:
    import torch

CGROUPS = Path("/sys/fs/cgroup")


def _limits(name: str) -> list[list[str]]:
    """The words of a cgroup file, for this process's group and each one above it."""
    folders = {CGROUPS}
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                own = Path(line.removeprefix("0::/"))
                folders |= {CGROUPS / group for group in (own, *own.parents)}
    files = [folder / name for folder in folders]
    found = [file.read_text().split() for file in files if file.is_file()]
    return [words for words in found if words and words[0].isdigit()]


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [math.ceil(int(quota) / int(period)) for quota, period in _limits("cpu.max")]
    return min([usable or 1, psutil.cpu_count(logical=False) or usable or 1, *quotas])


def free_memory() -> int:
    """Bytes that this process could still take."""
    own = psutil.Process().memory_info().rss
    limits = _limits("memory.max") + _limits("memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().available, *(int(words[0]) - own for words in limits)])


def check_room(what: str, needed: float, setting: str) -> None:
    """Raise, before the bytes are asked for, if they are not there."""
    if needed > (free := free_memory()):
        raise SettingError(
            f"{what} needs {needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free: "
            f"lower {setting}"
        )


def has_bf16(device: "torch.device") -> bool:
    """Whether bfloat16 is native. Emulated, it is slower than float32."""
    import torch  # only here, so that a pool can be sized before its processes import it

    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def keep_freed_memory() -> None:
    """Stop glibc from returning each freed batch to the kernel, and faulting it in again.

    Those faults cost a third of an Atari update. Up to 256 MB stay with the process instead.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 256 << 20)
        libc.mallopt(mmap_threshold, 32 << 20)
