"""The multilayer perceptron."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from .heads import in_float32
from .regularisers import DropConnect

FEW_INPUTS = 32


class MLP(nn.Sequential):
    """Dense layers of the given widths, each followed by the activation: [B, in] → [B, out].

    `dropout` drops each layer's outputs, and `drop_connect` its weights.
    """

    def __init__(
        self,
        in_features: int,
        widths: Sequence[int],
        activation: Callable[[], nn.Module] = nn.ReLU,
        layer_norm: bool = False,
        dropout: float = 0.0,
        drop_connect: float = 0.0,
    ) -> None:
        super().__init__()
        for width in widths:
            bend = activation()
            shape = (in_features, width * getattr(bend, "pieces", 1))
            self.append(DropConnect(*shape, drop_connect) if drop_connect else nn.Linear(*shape))
            if layer_norm:
                self.append(nn.LayerNorm(shape[1]))
            self.append(bend)
            if dropout:
                self.append(nn.Dropout(dropout))
            in_features = width
        self.out_features = in_features

    def forward(self, x: Tensor) -> Tensor:
        return _through(self, x)


class MLPEnsemble(nn.Module):
    """`count` MLPs with one output each, run as one batched product: [B, in] → [count, B]."""

    def __init__(
        self,
        count: int,
        in_features: int,
        widths: Sequence[int],
        activation: Callable[[], nn.Module] = nn.ReLU,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        self.count = count
        self.layers = nn.Sequential()
        for width in widths:
            self.layers.append(_Linears(count, in_features, width))
            if layer_norm:  # with no gain or bias, which the members would have to share
                self.layers.append(nn.LayerNorm(width, elementwise_affine=False))
            self.layers.append(activation())
            in_features = width
        self.layers.append(_Linears(count, in_features, 1))

    def forward(self, x: Tensor) -> Tensor:
        *hidden, last = self.layers
        return in_float32(last, _through(hidden, x.expand(self.count, -1, -1))).squeeze(2)


def _through(layers: Iterable[nn.Module], x: Tensor) -> Tensor:
    """A layer with few inputs stays in float32, where it is faster and they keep their digits."""
    for layer in layers:
        x = in_float32(layer, x) if x.shape[-1] < FEW_INPUTS else layer(x)
    return x


class _Linears(nn.Module):
    """Independent dense layers, initialised as nn.Linear is: [count, B, in] → [count, B, out]."""

    def __init__(self, count: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty((count, inputs, outputs)).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty((count, 1, outputs)).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)
