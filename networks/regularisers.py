"""Penalties on weights and activations, DropConnect, and dropout at prediction time."""

import contextlib
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .activations import ACTIVATION_TYPES


def p_norm(tensors: Iterable[Tensor], p: float) -> Tensor:
    """Σ |x|ᵖ over all entries: the L1 penalty at p = 1, and the L2 penalty at p = 2."""
    floor = 1e-12 if p < 1 else 0  # below 1, the slope at 0 is infinite
    return torch.stack([x.abs().clamp(min=floor).pow(p).sum() for x in tensors]).sum()


def weights_of(module: nn.Module) -> list[Tensor]:
    """The trained matrices and filters, without biases and the gains of normalisation layers."""
    return [weight for weight in module.parameters() if weight.requires_grad and weight.ndim > 1]


@contextlib.contextmanager
def recorded_activations(module: nn.Module) -> Iterator[list[Tensor]]:
    """A list that gains the output of each activation layer that runs inside the block."""
    outputs: list[Tensor] = []
    with contextlib.ExitStack() as hooks:
        for layer in module.modules():
            if isinstance(layer, ACTIVATION_TYPES):
                hooks.enter_context(
                    layer.register_forward_hook(lambda *call: outputs.append(call[2]))
                )
        yield outputs


class DropConnect(nn.Linear):
    """A dense layer that, in training, drops each weight with probability `p` (Wan et al. 2013).
    A batch shares one draw."""

    def __init__(self, in_features: int, out_features: int, p: float = 0.5) -> None:
        super().__init__(in_features, out_features)
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, F.dropout(self.weight, self.p, self.training), self.bias)


def dropout_samples(module: nn.Module, x: Tensor, count: int = 100) -> Tensor:
    """`count` outputs with only the dropout left on, [count, B, ...] (Gal and Ghahramani 2016).
    Their spread is the model's doubt about its weights, not the noise in the data."""
    kinds = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, DropConnect)
    modes = {layer: layer.training for layer in module.modules()}
    if not any(isinstance(layer, kinds) and layer.p for layer in modes):
        raise ValueError("the module has no dropout, so every sample would be the same")
    try:
        for layer in modes:
            layer.training = isinstance(layer, kinds)
        with torch.no_grad():
            return torch.stack([module(x) for _ in range(count)])
    finally:
        for layer, mode in modes.items():
            layer.training = mode
