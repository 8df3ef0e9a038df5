"""Activation functions by name, with those that torch lacks."""

import functools
from collections.abc import Callable

from torch import Tensor, nn


class Step(nn.Module):
    """1 from 0 upwards, else 0. Like `Sign`, it has no slope, so no gradient passes through it."""

    def forward(self, x: Tensor) -> Tensor:
        return (x >= 0).to(x.dtype)


class Sign(nn.Module):
    """1 from 0 upwards, else −1."""

    def forward(self, x: Tensor) -> Tensor:
        return 2 * (x >= 0).to(x.dtype) - 1


class Maxout(nn.Module):
    """The greatest of each `pieces` neighbouring inputs (Goodfellow et al. 2013)."""

    def __init__(self, pieces: int = 2) -> None:
        super().__init__()
        self.pieces = pieces

    def forward(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (-1, self.pieces)).amax(-1)


ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "silu": nn.SiLU,
    "leaky-relu": functools.partial(nn.LeakyReLU, 0.1),
    "sigmoid": nn.Sigmoid,
    "identity": nn.Identity,
    "maxout": Maxout,
    "step": Step,
    "sign": Sign,
}
ACTIVATION_TYPES = tuple(type(make()) for name, make in ACTIVATIONS.items() if name != "identity")
