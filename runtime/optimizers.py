"""torch's update rules, applied to one flat vector of weights.

One kernel call then updates a whole network. The functional forms also spare the second of
imports that the first step of a `torch.optim.Optimizer` costs.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim.adagrad import adagrad
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from ..state import Stateful
from .config import LearnerConfig


class Optimizer(Stateful):
    """Updates `weights` in place from `gradient`."""

    saved = ("count", "velocity", "square", "average")

    def __init__(self, weights: Tensor, gradient: Tensor, config: LearnerConfig) -> None:
        self.weights, self.gradient, self.config = weights, gradient, config
        self.count = torch.zeros((), device=weights.device if config.optimizer == "adam" else "cpu")
        self.velocity, self.square = torch.zeros_like(weights), torch.zeros_like(weights)
        self.average = torch.zeros_like(weights if config.rmsprop_centered else weights[:0])
        self._one = torch.ones_like(self.count)
        self.step: Callable[[float], None] = getattr(self, f"_{config.optimizer}")

    def drop_vanishing(self) -> None:
        """A dead unit's averages decay to subnormal numbers and stick there, which doubles the
        time of a step. This makes them 0, well before that and long after they move a weight."""
        torch.hardshrink(self.velocity, 1e-25, out=self.velocity)
        torch.hardshrink(self.square, 1e-36, out=self.square)

    def _adam(self, lr: float) -> None:
        self.count.add_(self._one)
        torch._fused_adam_(  # the kernel itself, as sorting one tensor by its device takes as long
            [self.weights], [self.gradient], [self.velocity], [self.square], [], [self.count],
            lr=lr, beta1=self.config.adam_beta1, beta2=0.999, eps=self.config.optimizer_eps,
            weight_decay=self.config.weight_decay, amsgrad=False, maximize=False,
        )  # fmt: skip

    def _sgd(self, lr: float) -> None:
        sgd(
            [self.weights], [self.gradient], [self.velocity],
            lr=lr, momentum=self.config.momentum, weight_decay=self.config.weight_decay,
            dampening=0.0, nesterov=False, maximize=False, foreach=False,
        )  # fmt: skip

    def _rmsprop(self, lr: float) -> None:
        config = self.config
        rmsprop(
            [self.weights], [self.gradient], [self.square], [self.average], [self.velocity],
            [self.count], lr=lr, alpha=config.rmsprop_alpha, eps=config.optimizer_eps,
            momentum=config.momentum, centered=config.rmsprop_centered,
            weight_decay=config.weight_decay, foreach=False,
        )  # fmt: skip

    def _adagrad(self, lr: float) -> None:
        adagrad(
            [self.weights], [self.gradient], [self.square], [self.count],
            lr=lr, eps=self.config.optimizer_eps, weight_decay=self.config.weight_decay,
            lr_decay=0.0, maximize=False, foreach=False,
        )  # fmt: skip
