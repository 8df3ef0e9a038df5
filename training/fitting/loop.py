"""The one loop that fits every model, with its penalties and its rules for stopping."""

import collections
import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import Diverged, SettingError
from ...networks.regularisers import p_norm, recorded_activations, weights_of
from ...runtime.learner import Learner
from ...runtime.runtime import Runtime
from ...seeding import generator
from ...state import Stateful
from .config import FitConfig

Rows = dict[str, np.ndarray]
"""The keyword arguments of a module's `loss`, for any number of rows."""

EPOCHS = (3, 1000)  # the range of the automatic number


def count_rows(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def chunks(rows: Rows) -> Iterator[Rows]:
    """Pieces that pass through a network at once."""
    size = min(max(2**18 // sum(max(x[:1].size, 1) for x in rows.values()), 16), 1024)
    for start in range(0, count_rows(rows), size):
        yield {key: x[start : start + size] for key, x in rows.items()}


def mean_loss(module: Any, rows: Rows, runtime: Runtime) -> dict[str, float]:
    """The module's loss and what it logs, over all rows or over the "count" that it gives."""
    sums: dict[str, float] = collections.defaultdict(float)
    with torch.no_grad(), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)  # a loss that samples meets the same noise each time
        for some in chunks(rows):
            loss, logged = module.loss(**runtime.tensors(some))
            weight = float(logged.pop("count", count_rows(some)))
            for name, value in {"count": torch.ones(()), "loss": loss, **logged}.items():
                sums[name] += weight * value.double().mean().item()
    count = sums.pop("count")
    return {name: total / count for name, total in sums.items()}


class Loop(Stateful):
    """Minimises `module.loss`, or each of its `players()`' losses in turn. A module that has
    `improve` updates itself. With validation rows, it ends with the weights that did best there.
    """

    saved = (
        *("module", "learners", "epoch", "position", "updates", "sums", "steepest"),
        *("previous", "best", "best_epoch", "best_weights", "stopped"),
    )

    def __init__(
        self, module: Any, train: Rows, validation: Rows, config: FitConfig, runtime: Runtime
    ) -> None:
        self.module, self.train, self.config, self.runtime = module, train, config, runtime
        self.validation = validation if count_rows(validation) and hasattr(module, "loss") else None
        self.size = count_rows(train)
        sizes = {"minibatch": config.batch_size, "full": self.size, "single": 1}
        self.batches = max(self.size // sizes[config.batch_mode], 1)
        automatic = min(max(math.ceil(config.updates / self.batches), EPOCHS[0]), EPOCHS[1])
        self.epochs = config.epochs or automatic
        if hasattr(module, "improve"):
            if self.batches > 1:
                raise SettingError("expectation-maximisation needs batch_mode full")
            players: dict[str, Any] = {}
        else:
            players = (
                module.players() if hasattr(module, "players") else {"": (module, module.loss)}
            )
        self.learners = {
            f"{name}_loss".lstrip("_"): Learner(
                [part], functools.partial(self._loss, part, loss), config, runtime
            )
            for name, (part, loss) in players.items()
        }
        self.epoch = self.position = self.updates = self.best_epoch = 0
        self.sums: dict[str, float] = {}
        self.steepest, self.previous, self.best = 0.0, math.inf, math.inf
        self.best_weights: dict[str, Tensor] = {}
        self.stopped: str | None = None  # why

    def _loss(self, part: nn.Module, loss: Callable[..., Any], batch: dict[str, Tensor]) -> Any:
        config = self.config
        watch = (
            recorded_activations(part) if config.activation_penalty else contextlib.nullcontext()
        )
        with watch as activations:
            value, logged = loss(**batch)
        # Automatically, it is a standard normal prior on each weight.
        penalty = 0.5 / self.size if config.weight_penalty is None else config.weight_penalty
        if penalty:
            value = value + penalty * p_norm(weights_of(part), config.weight_norm)
        if config.activation_penalty:
            if not activations:
                raise SettingError("activation_penalty needs a model with activation layers")
            each = config.activation_penalty / len(next(iter(batch.values())))
            value = value + each * p_norm(activations, config.activation_norm)
        return value, logged

    @property
    def examples(self) -> int:
        """How many rows have been learned from, counting each time."""
        return self.epoch * self.size + self.position * self.size // self.batches

    def run_epoch(self, between: Callable[[], None]) -> tuple[dict[str, float], dict[str, float]]:
        """Its figures in training and in validation. `between` may save the state, or raise."""
        order = generator(self.config.seed, f"epoch {self.epoch}").permutation(self.size)
        while self.position < self.batches:
            start, stop = ((self.position + k) * self.size // self.batches for k in (0, 1))
            rows = order[start:stop]
            self._update({key: x.take(rows, axis=0) for key, x in self.train.items()})
            self.position += 1
            between()
        trained = {name: total / self.batches for name, total in self.sums.items()}
        validated = mean_loss(self.module, self.validation, self.runtime) if self.validation else {}
        self.epoch += 1
        self._judge(sum(trained.values()), validated.get("loss"))
        trained |= {"gradient_norm": self.steepest} if self.learners else {}
        self.position, self.sums, self.steepest = 0, {}, 0.0
        return trained, validated

    def _update(self, batch: Rows) -> None:
        progress = self.updates / (self.epochs * self.batches)
        for name, learner in self.learners.items():
            learner.step([batch], progress)
            self.sums[name] = self.sums.get(name, 0.0) + learner.latest["loss"].item()
            self.steepest = max(self.steepest, learner.latest["gradient_norm"])
        if not self.learners:
            self.sums["loss"] = self.module.improve(**self.runtime.tensors(batch))[0].item()
        self.updates += 1

    def _judge(self, loss: float, validation_loss: float | None) -> None:
        config = self.config
        if not math.isfinite(loss):
            raise Diverged(f"the loss of epoch {self.epoch:,} is {loss}")
        if validation_loss is not None and validation_loss < self.best:
            self.best, self.best_epoch = validation_loss, self.epoch
            self.best_weights = {k: v.clone() for k, v in self.module.state_dict().items()}
        if self.learners and self.steepest < config.min_gradient_norm:
            self.stopped = "min_gradient_norm"
        elif abs(loss - self.previous) < config.min_loss_change:
            self.stopped = "min_loss_change"
        elif self.validation and self.epoch - self.best_epoch >= (config.patience or math.inf):
            self.stopped = "patience"
        elif self.epoch >= self.epochs:
            self.stopped = "epochs"
        self.previous = loss

    def finish(self) -> None:
        """Bring back the best weights, each in memory of its own again."""
        if self.best_weights:
            self.module.load_state_dict(self.best_weights)
        for weight in self.module.parameters():
            weight.data = weight.data.clone()
        self.module.cpu().eval()
