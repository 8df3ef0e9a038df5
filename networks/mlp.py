"""The multilayer perceptron."""

from collections.abc import Callable, Sequence

from torch import nn

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "silu": nn.SiLU,
}


class MLP(nn.Sequential):
    """Dense layers of the given widths, each followed by the activation: [B, in] → [B, out]."""

    def __init__(
        self,
        in_features: int,
        widths: Sequence[int],
        activation: Callable[[], nn.Module] = nn.ReLU,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        for width in widths:
            self.append(nn.Linear(in_features, width))
            if layer_norm:
                self.append(nn.LayerNorm(width))
            self.append(activation())
            in_features = width
        self.out_features = in_features
