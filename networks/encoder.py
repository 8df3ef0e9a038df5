"""Encoder: raw vectors or pictures → features. It can be described as data and built again, so
what one model has learned can become the first part of another, or of an agent."""

import math
from collections.abc import Sequence
from typing import Any, Self, cast

from torch import Tensor, nn

from . import conv
from .activations import ACTIVATIONS
from .inputs import Pixels, Standardise
from .mlp import MLP
from .supervised import RadialFeatures


class Encoder(nn.Module):
    """An input layer, a body and, with `code_size`, a last linear layer.

    `layout` is "vector", or "chw" or "hwc" for pictures. `body` is "mlp" or a key of
    `conv.ENCODERS`. `inputs.fit` learns the scaling, in float64 if it is `wide`.
    """

    def __init__(
        self,
        shape: Sequence[int],
        layout: str = "vector",
        body: str = "mlp",
        widths: Sequence[int] = (),
        activation: str = "relu",
        layer_norm: bool = False,
        dropout: float = 0.0,
        drop_connect: float = 0.0,
        radial: bool = False,
        wide: bool = True,
        code_size: int | None = None,
    ) -> None:
        self.description = {k: v for k, v in locals().items() if k not in ("self", "__class__")}
        super().__init__()
        self.shape, self.frozen, size = tuple(shape), False, math.prod(shape)
        picture = layout != "vector"
        self.inputs: Any = Pixels(shape, layout == "hwc") if picture else Standardise(size, wide)
        if body == "mlp":
            dense = MLP(
                size + radial, widths, ACTIVATIONS[activation], layer_norm, dropout, drop_connect
            )
            self.body = nn.Sequential(nn.Flatten(), *[RadialFeatures()] * radial, dense)
            self.out_features = dense.out_features
        else:
            filters = conv.ENCODERS[body](cast(Pixels, self.inputs).shape, layer_norm)
            self.body = nn.Sequential(filters, nn.Dropout(dropout))
            self.out_features = filters.out_features
        if code_size:
            self.body.append(nn.Linear(self.out_features, code_size))
            self.out_features = code_size

    def forward(self, x: Tensor) -> Tensor:
        return self.body(self.inputs(x))

    def freeze(self, frozen: bool = True) -> Self:
        """A frozen encoder keeps its weights and its BatchNorm statistics, and drops nothing."""
        self.frozen = frozen
        return self.requires_grad_(not frozen).train(self.training)

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)
