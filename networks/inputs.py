"""First layers, which turn raw arrays into well-scaled floats. Their statistics are buffers, so
they are saved with the weights, and they change only when `fit` is called."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Moments(nn.Module):
    """The mean and spread of every row given to `fit` so far. Until then they are 0 and `scale`."""

    count: Tensor
    average: Tensor
    variance: Tensor
    mean: Tensor
    gain: Tensor

    def __init__(
        self, shape: Sequence[int], dtype: torch.dtype, pooled: bool, scale: float
    ) -> None:
        super().__init__()
        self.pooled = pooled  # one spread for all entries, not one each
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("average", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("variance", torch.zeros(() if pooled else shape, dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(shape, dtype=dtype))
        self.register_buffer("gain", torch.full(() if pooled else shape, 1 / scale, dtype=dtype))

    def _merge(self, rows: Tensor) -> None:
        """Chan et al.'s update for the moments of two groups together."""
        average = rows.mean(0)
        variance = (rows - average).square_().mean(0).double()
        share, shift = len(rows) / (self.count + len(rows)), average.double() - self.average
        added = share * variance + share * (1 - share) * shift.square()
        self.variance.mul_(1 - share).add_(added.mean() if self.pooled else added)
        self.average += share * shift
        self.count += len(rows)
        self.mean.copy_(self.average)


class Standardise(Moments):
    """[B, ...] → [B, size], each entry with mean 0 and deviation 1. `limit` clips outliers.

    With `wide`, the mean is subtracted in float64, which keeps small changes in huge values.
    """

    def __init__(self, size: int, wide: bool = False, limit: float = 10.0) -> None:
        super().__init__((size,), torch.float64 if wide else torch.float32, False, 1.0)
        self.size, self.wide, self.limit = size, wide, limit

    def forward(self, x: Tensor) -> Tensor:
        x = (x if x.ndim == 2 else x.reshape(-1, self.size)).to(self.mean.dtype)
        x = (x - self.mean).mul_(self.gain).clamp_(-self.limit, self.limit)
        return x.float() if self.wide else x

    def fit(self, x: Tensor) -> None:
        self._merge(x.reshape(-1, self.size).double())
        deviation = self.variance.sqrt()
        varies = deviation > self.average.abs() * torch.finfo(self.mean.dtype).eps * 4
        self.gain.copy_(torch.where(varies & (deviation > 1e-30), 1 / deviation, 1.0))


class Flatten(nn.Module):
    """[B, ...] → [B, size] as float32, with the values as they are."""

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(len(x), -1).float()


class OneHot(nn.Module):
    """[B, ...] of categories → [B, sum of counts]."""

    def __init__(self, counts: Sequence[int], starts: Sequence[int]) -> None:
        super().__init__()
        self.size = sum(counts)
        shifts = torch.tensor([0, *counts[:-1]]).cumsum(0) - torch.tensor(starts)
        self.shifts: Tensor
        self.register_buffer("shifts", shifts)

    def forward(self, x: Tensor) -> Tensor:
        columns = x.reshape(len(x), -1).long() + self.shifts
        return torch.zeros(len(x), self.size, device=x.device).scatter_(1, columns, 1.0)


class Pixels(Moments):
    """Pictures in any usual layout → [B, C, H, W], channels last in memory.

    `shape` is (H, W), (C, H, W) or, with `channels_last`, (H, W, C), after an optional axis of
    stacked frames. Values are divided by `scale` until `fit` is called. After that the mean
    picture is subtracted, which takes a still background away, and the rest has deviation 1.
    """

    def __init__(self, shape: Sequence[int], channels_last: bool, scale: float = 255.0) -> None:
        height, width = shape[-3:-1] if channels_last and len(shape) > 2 else shape[-2:]
        channels = math.prod(shape) // (height * width)
        super().__init__((height, width, channels), torch.float32, True, scale)
        self.shape = (channels, height, width)
        self.colours = shape[-1] if channels_last and len(shape) > 2 else 1
        self.floor = scale / 32  # a nearly still picture must not amplify the first thing to move

    def _interleave(self, x: Tensor) -> Tensor:
        """→ [B, H, W, C]"""
        channels, height, width = self.shape
        planes = channels // self.colours
        if planes > 1 and self.colours == 1:
            # This transposes planes into pixels, ten times faster than a strided copy does.
            x = F.channel_shuffle(x.reshape(len(x), 1, 1, -1).permute(0, 3, 1, 2), planes)
        elif planes > 1:
            x = x.reshape(-1, planes, height * width, self.colours).transpose(1, 2)
        return x.reshape(-1, height, width, channels)

    def forward(self, x: Tensor) -> Tensor:
        kind = x.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32
        if x.dtype != torch.uint8:  # only bytes are exact in bfloat16, so centre others first
            x = ((self._interleave(x.float()) - self.mean) * self.gain).to(dtype)
        else:
            x = self._interleave(x).to(dtype).sub_(self.mean.round().to(dtype)).mul_(self.gain)
        return x.permute(0, 3, 1, 2)

    def fit(self, x: Tensor) -> None:
        for some in x.split(32):  # which fit in the cache as floats
            self._merge(self._interleave(some if x.dtype == torch.uint8 else some.float()).float())
        self.gain.copy_(1 / self.variance.sqrt().clamp(min=self.floor))
