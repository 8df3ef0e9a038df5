"""The target network: a lagging copy of the online one."""

import copy
from typing import TypeVar

import torch
from torch import nn

M = TypeVar("M", bound=nn.Module)


def frozen_copy(online: M) -> M:
    return copy.deepcopy(online).requires_grad_(False).eval()


class Sync:
    """θ⁻ ← τ·θ + (1 − τ)·θ⁻; τ = 1 is a hard copy. Statistics, such as BatchNorm's, are copied."""

    def __init__(self, target: nn.Module, online: nn.Module) -> None:
        self.weights = list(target.parameters()), list(online.parameters())
        self.statistics = list(target.buffers()), list(online.buffers())

    @torch.no_grad()
    def __call__(self, tau: float) -> None:
        torch._foreach_lerp_(*self.weights, tau)  # type: ignore[arg-type]
        if self.statistics[0]:
            torch._foreach_copy_(*self.statistics)
