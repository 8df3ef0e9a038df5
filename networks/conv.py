"""Convolutional encoders, [B, C, H, W] → [B, features], and the decoder that goes back."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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


class PoolingCNN(nn.Sequential):
    """Pairs of 3×3 convolutions with max pooling between them, and one dense layer."""

    def __init__(self, shape: Sequence[int], layer_norm: bool = False, width: int = 16) -> None:
        super().__init__()
        channels, *sides = shape
        while max(sides) > 4 or not len(self):
            filters = min(2 * channels, 4 * width) if len(self) else width
            self.extend([*_convolution(channels, filters), nn.ReLU()])
            self.extend(
                [*_convolution(filters, filters), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)]
            )
            channels, sides = filters, [(side + 1) // 2 for side in sides]
        self.out_features = 8 * width
        dense = MLP(channels * sides[0] * sides[1], [self.out_features], layer_norm=layer_norm)
        self.extend([nn.Flatten(), dense])


class ResidualBlock(nn.Module):
    """relu(x + F(x)), with two 3×3 convolutions for F (He et al. 2016). Where the shape changes,
    x goes through a 1×1 convolution."""

    def __init__(self, channels: int, filters: int, stride: int = 1) -> None:
        super().__init__()
        self.change = nn.Sequential(
            *_convolution(channels, filters, stride), nn.ReLU(), *_convolution(filters, filters)
        )
        same = (channels, stride) == (filters, 1)
        self.shortcut = nn.Identity() if same else nn.Conv2d(channels, filters, 1, stride)
        self.activation = nn.ReLU()

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.shortcut(x) + self.change(x))


class ResNet(nn.Sequential):
    """Residual blocks that halve the picture down to 4×4 or less, and then its mean."""

    def __init__(self, shape: Sequence[int], layer_norm: bool = False, width: int = 16) -> None:
        super().__init__(*_convolution(shape[0], width), nn.ReLU(), ResidualBlock(width, width))
        channels, side = width, max(shape[1:])
        while side > 4 or channels < 4 * width:
            filters, stride = min(2 * channels, 4 * width), 1 + (side > 4)
            self.append(ResidualBlock(channels, filters, stride))
            channels, side = filters, -(-side // stride)
        self.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), *[nn.LayerNorm(channels)] * layer_norm])
        self.out_features = channels


def _convolution(channels: int, filters: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(channels, filters, 3, stride, 1, bias=False), nn.BatchNorm2d(filters)]


ENCODERS: dict[str, Callable[[Sequence[int], bool], Any]] = {
    "small": small_image,
    "dqn-2013": atari_2013,
    "nature-2015": atari_2015,
    "cnn": PoolingCNN,
    "resnet": ResNet,
}


class ConvDecoder(nn.Module):
    """[B, features] → [B, C, H, W], or [B, H, W, C]: a dense layer, then three transposed
    convolutions that each double the picture."""

    def __init__(
        self, features: int, shape: Sequence[int], channels_last: bool = False, width: int = 16
    ) -> None:
        super().__init__()
        channels, self.height, self.width = shape
        small, self.channels_last = (2 * width, -(-shape[1] // 8), -(-shape[2] // 8)), channels_last
        self.layers = nn.Sequential(
            MLP(features, [8 * width, small[0] * small[1] * small[2]]),
            nn.Unflatten(1, small),
            nn.ConvTranspose2d(2 * width, 2 * width, 4, 2, 1),
            nn.ReLU(),
            nn.ConvTranspose2d(2 * width, width, 4, 2, 1),
            nn.ReLU(),
            nn.ConvTranspose2d(width, channels, 4, 2, 1),
        )
        self.layers.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, features: Tensor) -> Tensor:
        pictures = self.layers(features)[:, :, : self.height, : self.width]
        return pictures.permute(0, 2, 3, 1) if self.channels_last else pictures


def he_init(module: nn.Module) -> None:
    """He et al. 2015: weights that keep the signal's variance through ReLU layers.

    Biases stay as they are: at 0, an input of 0 (a centred, still picture) would get no gradient.
    """
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
