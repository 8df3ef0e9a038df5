"""Convolutional encoders: [B, C, H, W] → [B, features]."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .mlp import MLP


class Conv(NamedTuple):
    filters: int
    size: int
    stride: int
    padding: int = 0


class ConvEncoder(nn.Module):
    """Convolutions and one dense layer, all with ReLU. `layer_norm` normalises the dense one."""

    def __init__(
        self, shape: Sequence[int], convs: Sequence[Conv], dense: int, layer_norm: bool = False
    ) -> None:
        super().__init__()
        channels, *sides = shape
        self.convs = nn.Sequential()
        for conv in convs:
            self.convs.extend([nn.Conv2d(channels, *conv), nn.ReLU(inplace=True)])
            channels = conv.filters
            sides = [(side + 2 * conv.padding - conv.size) // conv.stride + 1 for side in sides]
            if min(sides) < 1:
                raise ValueError(f"a {shape[1]}x{shape[2]} image is too small for these filters")
        self.convs.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.dense = MLP(channels * sides[0] * sides[1], [dense], layer_norm=layer_norm)
        self.out_features = dense

    def forward(self, images: Tensor) -> Tensor:
        # Channels come last in memory, so flattening in that order copies nothing.
        return self.dense(self.convs(images).permute(0, 2, 3, 1).flatten(1))


def atari_2013(shape: Sequence[int], layer_norm: bool = False) -> ConvEncoder:
    """Mnih et al. 2013, "Playing Atari with Deep Reinforcement Learning"."""
    return ConvEncoder(shape, [Conv(16, 8, 4), Conv(32, 4, 2)], 256, layer_norm)


def atari_2015(shape: Sequence[int], layer_norm: bool = False) -> ConvEncoder:
    """Mnih et al. 2015, "Human-level control through deep reinforcement learning"."""
    return ConvEncoder(shape, [Conv(32, 8, 4), Conv(64, 4, 2), Conv(64, 3, 1)], 512, layer_norm)


def small_image(shape: Sequence[int], layer_norm: bool = False) -> ConvEncoder:
    """3x3 filters that look at every pixel, then halve the picture until it is at most 12 wide."""
    convs, side = [Conv(16, 3, 1, 1)], max(shape[1:])
    while side > 12:
        convs.append(Conv(32, 3, 2, 1))
        side = (side + 1) // 2
    return ConvEncoder(shape, convs, 128, layer_norm)


def he_init(module: nn.Module) -> None:
    """He et al. 2015: weights that keep the signal's variance through ReLU layers.

    Biases stay as they are: at 0, an input of 0 (a centred, still picture) would get no gradient.
    """
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
