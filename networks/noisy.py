"""Noisy layers (Fortunato et al. 2018), which learn how much to perturb their own weights."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class NoisyLinear(nn.Linear):
    """y = (μʷ + σʷ·εʷ)x + μᵇ + σᵇ·εᵇ, with εʷ = f(ε_out)·f(ε_in)ᵀ, εᵇ = f(ε_out) and
    f(ε) = sign(ε)·√|ε|. Outside `noise`, it is the plain layer of its means."""

    def __init__(self, in_features: int, out_features: int, sigma: float = 0.5) -> None:
        super().__init__(in_features, out_features)
        start = sigma / in_features**0.5
        self.weight_sigma = nn.Parameter(torch.full((out_features, in_features), start))
        self.bias_sigma = nn.Parameter(torch.full((out_features,), start))
        self.factors: list[Tensor] = []
        self._places: dict[tuple[Any, ...], Tensor] = {}

    def perturb(self, factors: Tensor) -> None:
        """Take f(ε_in) and f(ε_out) side by side. They keep one place, for a recording to read."""
        if (key := (len(factors), factors.device)) not in self._places:
            self._places[key] = factors.clone()
        place = self._places[key].copy_(factors)
        self.factors[:] = place.split([self.in_features, self.out_features], dim=1)

    def forward(self, x: Tensor) -> Tensor:
        if not self.factors:
            return super().forward(x)
        before, after = self.factors
        if len(before) == 1:
            weight = self.weight.addcmul(self.weight_sigma, after.T * before)
            return F.linear(x, weight, self.bias.addcmul(self.bias_sigma, after[0]))
        return super().forward(x) + after * F.linear(x * before, self.weight_sigma, self.bias_sigma)


def make_noisy(module: nn.Module, sigma: float = 0.5) -> None:
    """Give noise to the last dense layer inside `module`, if it has one. Its weights stay."""
    dense = [(name, x) for name, x in module.named_modules() if name and type(x) is nn.Linear]
    for name, plain in dense[-1:]:
        noisy = NoisyLinear(plain.in_features, plain.out_features, sigma)
        noisy.weight, noisy.bias = plain.weight, plain.bias
        module.set_submodule(name, noisy)


def noisy_layers(module: nn.Module) -> list[NoisyLinear]:
    return [layer for layer in module.modules() if isinstance(layer, NoisyLinear)]


@contextlib.contextmanager
def noise(
    layers: Sequence[NoisyLinear], generator: torch.Generator | None = None, rows: int = 1
) -> Iterator[None]:
    """Fresh noise inside the block: one draw for a whole batch, or one for each of its `rows`."""
    if layers:
        sizes = [layer.in_features + layer.out_features for layer in layers]
        drawn = torch.randn(rows, sum(sizes), generator=generator).to(layers[0].weight.device)
        factors = drawn.abs().sqrt_().copysign_(drawn).split_with_sizes(sizes, dim=1)
        for layer, own in zip(layers, factors, strict=True):
            layer.perturb(own)
    try:
        yield
    finally:
        for layer in layers:
            layer.factors.clear()
