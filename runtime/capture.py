"""Capture: run a function of tensors once, and from then on repeat only its kernels.

A small network spends most of its time in Python, in modules and in autograd, which work out the
same calls every time. A recording keeps every tensor of the first run in place, so a repeat is
a flat list of kernels on a CPU, and one graph launch on CUDA.

The function must depend on nothing but its argument and tensors that change in place: no Python
number that moves, and no branch on a value.
"""

import gc
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ..errors import SettingError
from .calls import Call, cast_while_copying, needed, share_memory
from .kernels import in_numpy, in_torch
from .trees import flatten, map_leaves

Function = Callable[[Any], Any]


class Captured(threading.local):
    """`function` for a tree of arrays, with one recording for each set of shapes, in each thread.

    The tensors of a result are overwritten by that thread's next call.
    """

    def __init__(self, function: Function, device: torch.device) -> None:
        self.function, self.device = function, device
        self._recordings: dict[tuple[Any, ...], KernelList | Graph] = {}

    def __call__(self, data: Any) -> Any:
        leaves, form = flatten(data)
        recording = self._recordings.get(form)
        if recording is None:
            kind = Graph if self.device.type == "cuda" else KernelList
            with torch.inference_mode(False):
                recording = self._recordings[form] = kind(self.function, data, self.device)
        else:
            recording.repeat(leaves)
        return recording.result


class KernelList:
    """A recording on a CPU."""

    def __init__(self, function: Function, data: Any, device: torch.device) -> None:
        inputs = map_leaves(lambda x: _like(x, device), data)
        self._inputs = [tensor.numpy() for tensor in flatten(inputs)[0]]
        with _Recorder() as recorder, np.errstate(all="ignore"):
            self.result = function(inputs)
        calls = needed(cast_while_copying(recorder.calls), self.result)
        calls = share_memory(calls, self.result)
        self._kernels = [kernel for call in calls for kernel in in_numpy(call) or in_torch(call)]

    @np.errstate(all="ignore")  # as in torch: the Learner reports what is not finite
    def repeat(self, leaves: list[Any]) -> None:
        for place, leaf in zip(self._inputs, leaves, strict=True):
            place[...] = leaf
        with torch._C._AutoDispatchBelowADInplaceOrView():
            for kernel in self._kernels:
                kernel()


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which spares a second of imports

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _depends_on_values(op, args):
            raise SettingError(f"{op} depends on values, and cannot be captured: use capture=False")
        if op is torch.ops.aten.lift_fresh.default:  # torch.tensor(...), which may then be changed
            op = torch.ops.aten.clone.default
        call = Call(op, args, kwargs or {}, op(*args, **(kwargs or {})))
        if not call.is_view:
            self.calls.append(call.moved({}))
            # The first run must round as the others do, or a resumed run would differ.
            for kernel in () if call.mutates else in_numpy(self.calls[-1]):
                kernel()
        return call.result


def _depends_on_values(op: Any, args: Any) -> bool:
    if op is torch.ops.aten.index.Tensor:
        return any(index is not None and index.dtype != torch.int64 for index in args[1])
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags))


class Graph:
    """A recording on CUDA."""

    def __init__(self, function: Function, data: Any, device: torch.device) -> None:
        inputs = map_leaves(lambda x: _like(x, device), data)
        self._inputs, self._graph = flatten(inputs)[0], torch.cuda.CUDAGraph()
        gc.collect()  # an old graph must not be freed in the middle of this capture
        with torch.cuda.device(device):
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                self.result = function(inputs)  # for real, so that libraries set themselves up
            with torch.cuda.graph(self._graph, stream=side):  # which runs nothing
                self._repeated = function(inputs)
            torch.cuda.current_stream().wait_stream(side)

    def repeat(self, leaves: list[Any]) -> None:
        for place, leaf in zip(self._inputs, leaves, strict=True):
            there = leaf if isinstance(leaf, Tensor) else torch.from_numpy(leaf).pin_memory()
            place.copy_(there, non_blocking=True)
        self._graph.replay()
        self.result = self._repeated


def _like(leaf: Any, device: torch.device) -> Tensor:
    return torch.as_tensor(leaf).to(device, copy=True, memory_format=torch.contiguous_format)
