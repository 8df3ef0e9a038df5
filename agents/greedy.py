"""The greedy action for one observation, as soon as it can be had."""

from itertools import chain
from typing import Any

import torch
from torch import Tensor

from ..envs.observations import Obs
from ..runtime.capture import Captured
from .network import Network

_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
_PARTS = ("_modules", "_parameters", "_buffers", *_HOOKS)


class Greedy:
    """Arrays → the greedy actions and the next state.

    Canter's own networks are captured on a CPU. A user may edit one afterwards, in ways that a
    recording would not follow, so `fits` must be asked before each call.
    """

    def __init__(self, network: Any) -> None:
        self.network, self.device = network, network.reward_scale.device
        modules = list(network.modules())
        tables = [vars(module)[name] for module in modules for name in _PARTS]
        self._parts = [table.values() for table in tables if table]
        self._empty = [table for table in tables if not table]
        self._weights = list(network.parameters())
        self._alive = list(chain(*self._parts))  # so that nothing else can take their ids
        self._state = self._look()
        own = isinstance(network, Network) and network.config.encoder != "custom"
        edited = any(x.training or any(vars(x)[name] for name in _HOOKS) for x in modules)
        steady = own and not edited and self.device.type == "cpu"
        self.choose = Captured(self._compute, self.device) if steady else self._eager

    def fits(self, network: Any) -> bool:
        return network is self.network and not any(self._empty) and self._look() == self._state

    def _look(self) -> list[int]:
        addresses = map(Tensor.data_ptr, self._weights)
        return [self.network.training, *map(id, chain(*self._parts)), *addresses]

    def _eager(self, batch: Obs) -> tuple[Tensor, Tensor | None]:
        return self._compute({key: torch.from_numpy(x).to(self.device) for key, x in batch.items()})

    @torch.no_grad()
    def _compute(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor | None]:
        output, after = self.network.step(batch)
        return self.network.head.mode(output).cpu(), after if after is None else after.cpu()

    def __reduce__(self) -> tuple[Any, ...]:
        return Greedy, (self.network,)
