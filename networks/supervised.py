"""Classifiers and regressors, with their objectives.

Every family's `loss` takes a batch and returns the scalar to minimise, with tensors to log.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .inputs import Units

Scored = tuple[Tensor, dict[str, Tensor]]


class RadialFeatures(nn.Module):
    """[x₁, x₂, ...] → [x₁, x₂, ..., Σ xᵢ²], in which a plane separates concentric rings."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, x.square().sum(1, keepdim=True)], dim=1)


class Classifier(nn.Module):
    """A linear layer on an encoder's `features`. With no encoder, it is logistic regression for
    two classes, which have one logit, and softmax regression for more."""

    def __init__(self, features: int, classes: int, encoder: nn.Module | None = None) -> None:
        super().__init__()
        self.encoder = nn.Identity() if encoder is None else encoder
        self.head = nn.Linear(features, 1 if classes == 2 else classes)

    def forward(self, x: Tensor) -> Tensor:
        """Logits, [B, classes]. Of two classes, the first's is 0."""
        logits = self.head(self.encoder(x))
        return F.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits

    def loss(self, x: Tensor, y: Tensor) -> Scored:
        return cross_entropy(self(x), y)


class Perceptron(Classifier):
    """A threshold unit h(x) = [w·x + b > 0], or one for each class (Rosenblatt 1958).

    The gradient of its loss is (h(x) − y)·x, so SGD on one example at a time is the perceptron
    rule, w ← w + α·(y − h(x))·x.
    """

    def __init__(self, features: int, classes: int = 2, encoder: nn.Module | None = None) -> None:
        super().__init__(features, classes, encoder)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def loss(self, x: Tensor, y: Tensor) -> Scored:
        sums = self(x)
        wrong = (sums > 0).to(sums.dtype) - F.one_hot(y, sums.shape[1])
        return (wrong * sums).sum(1).mean(), {"accuracy": sums.argmax(1) == y}


class Regressor(nn.Module):
    """A linear layer on an encoder's `features`. It learns in the standard units of `units`,
    which are the data's own until `units.fit` is called."""

    def __init__(self, features: int, outputs: int = 1, encoder: nn.Module | None = None) -> None:
        super().__init__()
        self.encoder = nn.Identity() if encoder is None else encoder
        self.head, self.units = nn.Linear(features, outputs), Units((outputs,))

    def forward(self, x: Tensor) -> Tensor:
        return self.units.restore(self.head(self.encoder(x)))

    def loss(self, x: Tensor, y: Tensor) -> Scored:
        return squared_error(self.head(self.encoder(x)), self.units(y.reshape(len(y), -1)))


def cross_entropy(logits: Tensor, y: Tensor) -> Scored:
    """−log of the probability of the right class, from [B, classes] and [B]. Outside training,
    it logs the accuracy."""
    judged = {} if logits.requires_grad else {"accuracy": logits.argmax(1) == y}
    return F.cross_entropy(logits, y.long()), judged


def binary_cross_entropy(logits: Tensor, y: Tensor) -> Scored:
    """The same for logits of answers that are each 0 or 1."""
    y = _like(logits, y)
    return F.binary_cross_entropy_with_logits(logits, y), {"accuracy": (logits > 0) == (y > 0.5)}


def squared_error(output: Tensor, y: Tensor) -> Scored:
    return F.mse_loss(output, _like(output, y)), {}


def _like(output: Tensor, y: Tensor) -> Tensor:
    """[B] beside [B, 1] would broadcast to [B, B]."""
    if output.squeeze().shape != y.squeeze().shape:
        raise ValueError(f"the output has shape {list(output.shape)}, the target {list(y.shape)}")
    return y.reshape(output.shape).to(output.dtype)
