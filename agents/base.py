"""Agent: a config, an acting rule, a loss and an update schedule."""

import abc
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from ..envs.collector import Transition
from ..envs.observations import Obs
from ..envs.task import Task
from ..runtime.config import LearnerConfig
from ..runtime.learner import Learner
from ..runtime.runtime import Runtime
from ..settings import setting
from ..state import Stateful
from .network import Head, Network, NetworkConfig


@dataclass(frozen=True, kw_only=True)
class AgentConfig(LearnerConfig, NetworkConfig):
    """Agent"""

    gamma: float = setting(0.99, "the discount", low=0, high=1)


@dataclass(frozen=True)
class Setup:
    """All that an agent is given besides its config. It never sees an env, a logger or a path."""

    task: Task
    runtime: Runtime
    seed: int = 0
    n_envs: int = 1
    horizon: int = 100_000  # the env steps that schedules span
    encoder: nn.Module | None = None  # the user's own


class Agent(Stateful, abc.ABC):
    """The loop calls `act`, then `rehearse` while the envs step, then `observe`."""

    name: ClassVar[str]
    Config: ClassVar[type[AgentConfig]]
    action_spaces: ClassVar[tuple[type[spaces.Space], ...]]
    saved: ClassVar[tuple[str, ...]] = ("steps", "network", "learner")

    learner: Learner

    def __init__(self, config: Any, setup: Setup, head: Head = "policy") -> None:
        self.config, self.runtime, self.horizon = config, setup.runtime, setup.horizon
        self.network = Network(setup.task, config, head, setup.encoder).to(setup.runtime.device)
        self.steps = 0  # env steps observed, summed over envs

    @classmethod
    def episodes_per_round(cls, config: Any) -> int | None:
        """How many whole episodes each update needs, or None for an unbroken stream of steps."""
        return None

    @classmethod
    def check_budget(cls, config: Any, steps: int, n_envs: int) -> None:
        """Raise `SettingError` if a run of `steps` could learn nothing."""

    @abc.abstractmethod
    def act(self, obs: Obs) -> np.ndarray:
        """An action for each row."""

    def rehearse(self) -> None:
        """Learn from older steps. The last actions were chosen before this changes the weights."""

    @abc.abstractmethod
    def observe(self, step: Transition) -> None:
        """Take in what followed the last actions, and add its rows to `steps`."""

    @abc.abstractmethod
    def forget_open_episodes(self) -> None:
        """The episodes under way will not go on, and the next step begins new ones."""

    def metrics(self) -> dict[str, float]:
        return self.learner.metrics()

    @property
    def progress(self) -> float:
        return self.steps / self.horizon

    def infer(self, obs: Obs) -> torch.Tensor:
        """The network's output, with no gradient."""
        with torch.inference_mode(), self.runtime.autocast():
            return self.network(self.runtime.tensors(obs))
