"""The target network: a lagging copy of the online one."""

import copy
from typing import TypeVar

import torch
from torch import nn

M = TypeVar("M", bound=nn.Module)


def frozen_copy(online: M) -> M:
    return copy.deepcopy(online).requires_grad_(False).eval()


@torch.no_grad()
def sync(target: nn.Module, online: nn.Module, tau: float) -> None:
    """θ⁻ ← τ·θ + (1 − τ)·θ⁻; τ = 1 is a hard copy. Statistics, such as BatchNorm's, are copied."""
    for lagging, current in zip(target.parameters(), online.parameters(), strict=True):
        lagging.lerp_(current, tau)
    for statistic, latest in zip(target.buffers(), online.buffers(), strict=True):
        statistic.copy_(latest)
