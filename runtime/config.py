"""The settings that say where and how tensors are computed, and how they are optimised."""

from dataclasses import dataclass
from typing import Literal

from ..errors import SettingError
from ..settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class RuntimeConfig(Settings):
    """Hardware"""

    device: str = setting("auto", "cpu, cuda or cuda:N (auto: CUDA when there is one)")
    threads: int | None = setting(
        None, "torch's CPU threads (auto: one for a small network)", low=1, high=1024
    )
    precision: Literal["auto", "float32", "bf16"] = setting(
        "auto", "of hidden layers in training (auto: bf16 for large ones, where it is native)"
    )
    capture: bool | None = setting(
        None, "record acting and updating once, and repeat their kernels (auto: where it is safe)"
    )
    resident: bool = setting(
        False, "keep the pictures of replay and rollouts on the device too, and pin what is sent"
    )
    compile: bool = setting(False, "run losses through torch.compile, if a C++ compiler is there")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.capture and self.compile:
            raise SettingError("give capture or compile, not both")


@dataclass(frozen=True, kw_only=True)
class LearnerConfig(Settings):
    """Optimiser"""

    optimizer: Literal["adam", "sgd", "rmsprop", "adagrad"] = setting("adam", "the update rule")
    learning_rate: float = setting(1e-3, "step size at the start", above=0)
    lr_schedule: Literal["constant", "linear", "cosine"] = setting(
        "linear", "how the step size falls over the budget"
    )
    lr_final_fraction: float = setting(0.1, "share of learning_rate left at the end", low=0, high=1)
    max_grad_norm: float | None = setting(10.0, "clip the gradient to this norm, or none", above=0)
    adam_beta1: float = setting(0.9, "decay of adam's mean of gradients", low=0, high=0.9999)
    momentum: float = setting(0.0, "for sgd and rmsprop", low=0, high=0.9999)
    optimizer_eps: float = setting(1e-8, "added to the divisor in adam, rmsprop, adagrad", above=0)
    rmsprop_alpha: float = setting(0.99, "decay of rmsprop's averages", above=0, high=0.99999)
    rmsprop_centered: bool = setting(False, "rmsprop divides by the deviation, not the root square")
    weight_decay: float = setting(0.0, "L2 penalty on the weights", low=0)
