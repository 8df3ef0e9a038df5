"""Learner: the only place that backpropagates, clips and steps."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import Diverged
from ..state import Stateful
from .config import LearnerConfig
from .optimizers import Optimizer
from .runtime import Runtime

Loss = Callable[[Any], tuple[Tensor, dict[str, Tensor]]]
"""batch → (the scalar to minimise, tensors to log). No `.item()`, and no branch on a value."""


class Learner(Stateful):
    """Minimises `loss` over the weights of `modules`.

    The modules are in training mode only while the loss runs, so dropout and BatchNorm never
    touch acting. Their weights become views of one flat vector, so move them to the device first.
    `varying` says that batches have no few fixed sizes, so that the loss is never captured.
    """

    saved = ("optimizer", "updates")

    def __init__(
        self,
        modules: Sequence[nn.Module],
        loss: Loss,
        config: LearnerConfig,
        runtime: Runtime,
        varying: bool = False,
    ) -> None:
        self.config, self.runtime = config, runtime
        self._loss = _compiled(loss) if runtime.compile else loss
        self._differentiate = runtime.on_arrays(self._gradient_of, varying)
        holder = nn.ModuleList(modules).train()  # which a module may decline for a frozen part
        self._layers = [layer for layer in holder.modules() if layer.training]
        holder.eval()
        self.parameters = [p for p in holder.parameters() if p.requires_grad]
        weights = self.parameters[0].new_empty(sum(p.numel() for p in self.parameters))
        for parameter, view in zip(self.parameters, _views(weights, self.parameters), strict=True):
            parameter.data = view.copy_(parameter.data)
        self.gradient = torch.zeros_like(weights)
        self._gradients = _views(self.gradient, self.parameters)
        self.optimizer = Optimizer(weights, self.gradient, config)
        self.updates = 0
        self.latest: dict[str, Any] = {}

    def learning_rate(self, progress: float) -> float:
        """The step size when `progress`, from 0 to 1, of the budget is spent."""
        progress = min(progress, 1.0)
        fallen = {
            "constant": 0.0,
            "linear": progress,
            "cosine": math.sin(progress * math.pi / 2) ** 2,
        }
        drop = fallen[self.config.lr_schedule] * (1 - self.config.lr_final_fraction)
        return self.config.learning_rate * (1 - drop)

    def step(self, batches: Iterable[Any], progress: float = 0.0) -> dict[str, Tensor]:
        """One update, on the sum of the losses of `batches`, which are NumPy and fit in memory
        one at a time. A gradient that is not finite raises, and leaves the weights as they were.
        Returns the tensors that the last batch's loss gave to log."""
        remaining = iter(batches)
        total, metrics = self._differentiate(next(remaining))
        for batch in remaining:
            total, so_far = total.clone(), self.gradient.clone()
            loss, metrics = self._differentiate(batch)
            total += loss
            self.gradient += so_far
        norm = math.sqrt(self.gradient.dot(self.gradient))
        if not math.isfinite(norm):
            raise Diverged(
                f"update {self.updates + 1:,} diverged: the loss is {total:g} and the gradient's "
                f"norm is {norm}; try a lower learning_rate"
            )
        if self.config.max_grad_norm and norm > self.config.max_grad_norm:
            self.gradient.mul_(self.config.max_grad_norm / norm)
        rate = self.learning_rate(progress)
        self.optimizer.step(rate)
        self.updates += 1
        if self.updates % 100 == 0:
            self.optimizer.drop_vanishing()
        self.latest = {"loss": total, **metrics, "gradient_norm": norm, "learning_rate": rate}
        return metrics

    @torch.enable_grad()
    def _gradient_of(self, batch: Any) -> tuple[Tensor, dict[str, Tensor]]:
        """Sets `gradient`, and returns what the loss gave."""
        self._set_training(True)
        try:
            with self.runtime.autocast():
                loss, metrics = self._loss(batch)
        finally:
            self._set_training(False)
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        torch._foreach_copy_(self._gradients, parts)
        return loss.detach(), {name: value.detach() for name, value in metrics.items()}

    def _set_training(self, training: bool) -> None:
        for layer in self._layers:  # Module.train() would cost a fifth of a small update
            layer.__dict__["training"] = training

    def metrics(self) -> dict[str, float]:
        """The latest update's figures, averaged over its batch."""
        return {
            name: value.detach().float().mean().item() if isinstance(value, Tensor) else value
            for name, value in self.latest.items()
        }

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"metrics": self.metrics()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.latest = state["metrics"]


def _views(flat: Tensor, parameters: Sequence[Tensor]) -> list[Tensor]:
    """Slices of `flat` with each parameter's shape and memory layout."""
    pieces = flat.split([parameter.numel() for parameter in parameters])
    return [
        piece.as_strided(like.shape, torch.empty_like(like).stride())
        for piece, like in zip(pieces, parameters, strict=True)
    ]


def _compiled(loss: Loss) -> Loss:
    """The loss through torch.compile, or as it is on a machine that cannot compile."""
    from torch._dynamo.exc import BackendCompilerFailed

    current: Loss = torch.compile(loss)

    def run(batch: Any) -> tuple[Tensor, dict[str, Tensor]]:
        nonlocal current
        try:
            return current(batch)
        except BackendCompilerFailed as error:
            cause = str(error).strip().splitlines()[0]
            warnings.warn(f"torch.compile failed, so this run is eager: {cause}", stacklevel=1)
            current = loss
            return loss(batch)

    return run
