"""Runtime: the device, threads and precision of one run, chosen from its settings and hardware."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from ..errors import SettingError
from . import machine
from .capture import Captured
from .config import RuntimeConfig
from .trees import map_leaves

MOST_THREADS = 8  # an Atari-sized batch gains nothing from more
WORK_FOR_BF16 = 2**22  # multiplications: 64 rows through a layer of 256×256
WORK_FOR_TWO_THREADS = 2**24


class Runtime:
    """`heavy` says that the network is big enough to gain from several threads and from bf16.
    `dense_work`, the multiplications of a batch, says how far a lighter one does.
    `busy_envs` says that envs step while the learner works, and need a quarter of the cores.
    `steady` says that the code is known to be safe to capture.

    Nothing is chosen by timing, so the same settings on the same machine give the same run.
    """

    def __init__(
        self,
        config: RuntimeConfig | None = None,
        heavy: bool = False,
        busy_envs: bool = False,
        dense_work: int = 0,
        steady: bool = False,
    ) -> None:
        config = config or RuntimeConfig()
        self.device = _device(config.device)
        wide = dense_work >= WORK_FOR_BF16
        self.heavy, self.wide, self.compile = heavy, wide, config.compile
        self.cores = machine.cores()
        spare = self.cores - (self.cores + 2) // 4 if busy_envs else self.cores
        useful = MOST_THREADS if heavy else 2 if dense_work >= WORK_FOR_TWO_THREADS else 1
        self.threads = config.threads or (min(spare, useful) if self.device.type == "cpu" else 1)
        self.env_threads = config.threads or self.cores
        automatic = config.precision == "auto" and (heavy or wide) and machine.has_bf16(self.device)
        self.bf16 = automatic or config.precision == "bf16"
        self._on_cpu = self.device.type == "cpu"
        self.resident = config.resident
        proven = steady and self._on_cpu and not config.compile
        self.capture = proven if config.capture is None else config.capture

    def __str__(self) -> str:
        threads = f"{self.threads} thread{'s' * (self.threads > 1)}"
        return f"{self.device}, {threads}, {'bf16' if self.bf16 else 'float32'}"

    @contextlib.contextmanager
    def active(self, seed: int) -> Iterator[None]:
        """Take over torch's threads and global generator, and give them back afterwards."""
        if self.heavy or self.wide:
            machine.keep_freed_memory()
        devices = [] if self._on_cpu else [self.device]
        with threads(self.threads), torch.random.fork_rng(devices), torch.enable_grad():
            for generator in self.generators().values():
                generator.manual_seed(seed)
            yield

    def generators(self) -> dict[str, torch.Generator]:
        """The global generators that weight initialisation and dropout draw from."""
        found = {"cpu": torch.default_generator}
        if not self._on_cpu:
            torch.cuda.init()
            found["cuda"] = torch.cuda.default_generators[self.device.index]
        return found

    def autocast(self, worthwhile: bool = True) -> contextlib.AbstractContextManager[Any]:
        """On a few rows, it is `worthwhile` only for convolutions."""
        if not (self.bf16 and worthwhile):
            return contextlib.nullcontext()
        # A cast weight cached under no_grad would silently cut the gradient of later uses.
        return torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False)

    def tensors(self, data: Any) -> Any:
        """An array, or a dict or named tuple of them, on the device."""
        return map_leaves(self._upload, data)

    def _upload(self, leaf: np.ndarray | torch.Tensor) -> torch.Tensor:
        if isinstance(leaf, torch.Tensor):
            return leaf
        tensor = torch.from_numpy(leaf)
        if self._on_cpu:
            return tensor
        source = tensor.pin_memory() if self.resident else tensor
        return source.to(self.device, non_blocking=self.resident)

    def on_arrays(self, function: Callable[[Any], Any], varying: bool = False) -> Any:
        """A function of tensors as one of arrays. Unless their shapes keep `varying` it may be
        captured, and then each call overwrites the result of the last."""
        if self.capture and not varying:
            return Captured(function, self.device)
        return lambda data: function(self.tensors(data))

    def inferring(
        self, function: Callable[[Any], Any], varying: bool = False, few_rows: bool = False
    ) -> Any:
        """`on_arrays`, with no gradient and in this run's precision."""

        def compute(tensors: Any) -> Any:
            with torch.no_grad(), self.autocast(self.heavy or not few_rows):
                return function(tensors)

        return self.on_arrays(compute, varying)


@contextlib.contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _device(name: str) -> torch.device:
    name = name.strip().lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device(name)
    kind, _, index = name.partition(":")
    if kind != "cuda" or not (index.isdigit() or name == "cuda"):
        raise SettingError(f"unknown device {name!r}: use auto, cpu, cuda or cuda:N")
    if int(index or 0) >= torch.cuda.device_count():
        found = torch.cuda.device_count()
        raise SettingError(f"device is {name}, but torch finds {found} CUDA devices: use cpu")
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())
