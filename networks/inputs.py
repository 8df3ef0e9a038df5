"""First layers, which turn raw arrays into well-scaled floats. Their statistics are buffers, so
they are saved with the weights, and they change only when `fit` is called."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Moments(nn.Module):
    """The mean and variance of each entry, over every row given to `fit` so far."""

    count: Tensor
    average: Tensor
    variance: Tensor
    mean: Tensor
    gain: Tensor

    def __init__(self, shape: Sequence[int], dtype: torch.dtype, gain: Tensor) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("average", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("variance", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(shape, dtype=dtype))
        self.register_buffer("gain", gain)

    def _merge(self, rows: Tensor) -> None:
        """Chan et al.'s update for the moments of two groups together."""
        average = rows.mean(0)
        variance = (rows - average).square_().mean(0).double()
        share, shift = len(rows) / (self.count + len(rows)), average.double() - self.average
        self.variance.mul_(1 - share).add_(share * variance + share * (1 - share) * shift.square())
        self.average += share * shift
        self.count += len(rows)
        self.mean.copy_(self.average)

    def _gain_for(self, deviation: Tensor, size: Tensor) -> Tensor:
        """1 / deviation, unless that is only the rounding error of values of this size."""
        varies = deviation > (4 * torch.finfo(self.mean.dtype).eps * size).clamp(min=1e-30)
        return torch.where(varies, 1 / deviation, 1.0)


class Standardise(Moments):
    """[B, ...] → [B, size], each entry with mean 0 and deviation 1, and clipped at ±`LIMIT`.

    With `wide`, the mean is subtracted in float64, which keeps small changes in huge values.
    """

    LIMIT = 10.0

    def __init__(self, size: int, wide: bool = False) -> None:
        dtype = torch.float64 if wide else torch.float32
        super().__init__((size,), dtype, torch.full((size,), 1.0, dtype=dtype))
        self.size, self.wide = size, wide

    def forward(self, x: Tensor) -> Tensor:
        x = (x if x.ndim == 2 else x.reshape(-1, self.size)).to(self.mean.dtype)
        x = (x - self.mean).mul_(self.gain).clamp_(-self.LIMIT, self.LIMIT)
        return x.float() if self.wide else x

    def fit(self, x: Tensor) -> None:
        self._merge(x.reshape(-1, self.size).double())
        self.gain.copy_(self._gain_for(self.variance.sqrt(), self.average.abs()))


class Flatten(nn.Module):
    """[B, ...] → [B, size] as float32, with the values as they are."""

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[0], -1).float()


class OneHot(nn.Module):
    """[B, ...] of categories → [B, sum of counts]."""

    def __init__(self, counts: Sequence[int], starts: Sequence[int]) -> None:
        super().__init__()
        self.size = sum(counts)
        shifts = torch.tensor([0, *counts[:-1]]).cumsum(0) - torch.tensor(starts)
        self.shifts: Tensor
        self.register_buffer("shifts", shifts)

    def forward(self, x: Tensor) -> Tensor:
        columns = x.reshape(x.shape[0], -1).long() + self.shifts
        return torch.zeros(x.shape[0], self.size, device=x.device).scatter_(1, columns, 1.0)


class Pixels(Moments):
    """Pictures in any usual layout → [B, C, H, W], channels last in memory.

    `shape` is (H, W), (C, H, W) or, with `channels_last`, (H, W, C), after an optional axis of
    stacked frames. Values are divided by `scale` until `fit` is called. After that the mean
    picture is subtracted, which takes a still background away, and the rest has deviation 1:
    over all channels for bytes, and otherwise in each, since they may differ in their units.
    """

    LIMIT = 32.0  # a nearly still picture must not amplify the first thing to move beyond this

    def __init__(self, shape: Sequence[int], channels_last: bool, scale: float = 255.0) -> None:
        height, width = shape[-3:-1] if channels_last and len(shape) > 2 else shape[-2:]
        channels = math.prod(shape) // (height * width)
        super().__init__(
            (height, width, channels), torch.float32, torch.full((channels,), 1 / scale)
        )
        self.shape = (channels, height, width)
        self.brightest: Tensor
        self.register_buffer("brightest", torch.ones(()))
        self.colours = shape[-1] if channels_last and len(shape) > 2 else 1

    def _interleave(self, x: Tensor) -> Tensor:
        """→ [B, H, W, C]"""
        channels, height, width = self.shape
        planes = channels // self.colours
        if planes > 1 and self.colours == 1 and not torch.compiler.is_exporting():
            # This transposes planes into pixels, ten times faster than a strided copy does.
            x = F.channel_shuffle(x.reshape(x.shape[0], 1, 1, -1).permute(0, 3, 1, 2), planes)
        elif planes > 1:
            x = x.reshape(-1, planes, height * width, self.colours).transpose(1, 2)
        return x.reshape(-1, height, width, channels)

    def forward(self, x: Tensor) -> Tensor:
        kind = x.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32
        if x.dtype == torch.uint8:
            x = self._interleave(x).to(dtype).sub_(self.mean.round().to(dtype)).mul_(self.gain[0])
        else:  # only bytes are exact in bfloat16, so these are centred first
            x = (self._interleave(x.float()) - self.mean).mul_(self.gain)
            x = x.clamp_(-self.LIMIT, self.LIMIT).to(dtype)
        return x.permute(0, 3, 1, 2)

    def fit(self, x: Tensor) -> None:
        for some in x.split(32):  # which fit in the cache as floats
            self._merge(self._interleave(some if x.dtype == torch.uint8 else some.float()).float())
        if x.dtype == torch.uint8:  # by what was seen: a grid may count to 3 but declare 255
            self.brightest.clamp_(min=x.max().float())
            self.gain.fill_(1 / self.variance.mean().sqrt().clamp(min=self.brightest / self.LIMIT))
        else:
            deviation = self.variance.mean((0, 1)).sqrt()
            self.gain.copy_(self._gain_for(deviation, self.average.abs().mean((0, 1))))


class Units(Moments):
    """Between data and the standard units that a network's outputs are in, both ways.

    Each entry loses its mean. It is scaled by its own deviation or, where the entries are `alike`
    as pixels are, by that of them all.
    """

    def __init__(self, shape: Sequence[int], alike: bool = False) -> None:
        super().__init__(tuple(shape), torch.float64, torch.ones(tuple(shape), dtype=torch.float64))
        self.shape, self.alike = tuple(shape), alike

    def forward(self, x: Tensor) -> Tensor:
        if x.dtype == torch.float64:
            return ((x - self.mean) * self.gain).float()
        return (x - self.mean.float()) * self.gain.float()

    def restore(self, standard: Tensor) -> Tensor:
        return standard.reshape(-1, *self.shape) / self.gain + self.mean

    def fit(self, x: Tensor) -> None:
        for some in x.split(1 + 2**20 // math.prod(self.shape)):
            self._merge(some.reshape(-1, *self.shape).double())
        deviation = (self.variance.mean() if self.alike else self.variance).sqrt()
        size = self.average.abs().mean() if self.alike else self.average.abs()
        self.gain.copy_(self._gain_for(deviation, size))
