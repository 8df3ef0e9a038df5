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
from ..errors import SettingError
from ..runtime.config import LearnerConfig
from ..runtime.learner import Learner
from ..runtime.runtime import Runtime
from ..settings import Settings, setting
from ..state import Stateful
from .encoders import NetworkConfig, dense_work, is_heavy
from .network import Design, Head, Network
from .parts.memory import Memory
from .warm_start import copy_weights

ANY_ACTIONS = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box)


@dataclass(frozen=True, kw_only=True)
class BaseConfig(Settings):
    """Agent"""

    gamma: float = setting(0.99, "the discount", low=0, high=1)


@dataclass(frozen=True, kw_only=True)
class AgentConfig(BaseConfig, LearnerConfig, NetworkConfig):
    """Starting from what is learned already"""

    init_from: str | None = setting(None, "a run or policy whose network and weights to start from")
    encoder_from: str | None = setting(None, "the fit that gave the encoder; encoder sets this")
    freeze_encoder: bool = setting(False, "keep a fitted encoder as it is")


@dataclass(frozen=True)
class Setup:
    """All that an agent is given besides its config. It never sees an env, a logger or a path."""

    task: Task
    runtime: Runtime
    seed: int = 0
    n_envs: int = 1
    horizon: int = 100_000  # the env steps that schedules span
    encoder: nn.Module | None = None  # the user's own


class BaseAgent(Stateful, abc.ABC):
    """All that the loop knows. It calls `act`, `rehearse` while the envs step, then `observe`."""

    name: ClassVar[str]
    Config: ClassVar[type[BaseConfig]]
    action_spaces: ClassVar[tuple[type[spaces.Space], ...]]
    saved: ClassVar[tuple[str, ...]] = ("steps", "network")

    network: Any  # what a Policy acts by

    def __init__(self, config: Any, setup: Setup) -> None:
        self.config, self.runtime, self.horizon = config, setup.runtime, setup.horizon
        self.steps = 0  # env steps observed, summed over envs

    @classmethod
    def check_task(cls, config: Any, task: Task) -> None:
        """Raise `SettingError` if the task needs more than a fitting kind of action space."""

    @classmethod
    def check_budget(cls, config: Any, steps: int, n_envs: int) -> None:
        """Raise `SettingError` if a run of `steps` could learn nothing."""

    @classmethod
    def episodes_per_round(cls, config: Any) -> int | None:
        """How many whole episodes each update needs, or None for an unbroken stream of steps."""
        return None

    @classmethod
    def is_heavy(cls, config: Any, task: Task) -> bool:
        """Whether several threads and bf16 would pay."""
        return False

    @classmethod
    def dense_work(cls, config: Any) -> int:
        """The multiplications of one batch in dense layers, which may pay for them too."""
        return 0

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

    @property
    @abc.abstractmethod
    def updates(self) -> int:
        """How many times it has learned."""

    def metrics(self) -> dict[str, float]:
        return {}

    @property
    def progress(self) -> float:
        return self.steps / self.horizon


class Agent(BaseAgent):
    """An agent with a neural network. Those of its settings that `Design` names shape it too."""

    Config: ClassVar[type[AgentConfig]]
    saved: ClassVar[tuple[str, ...]] = ("learner", "memory")

    network: Network
    learner: Learner

    def __init__(self, config: Any, setup: Setup, head: Head = "policy") -> None:
        super().__init__(config, setup)
        design = Design.pick(config.as_dict() | {"head": head})
        self.network = Network(setup.task, config, design, setup.encoder).to(setup.runtime.device)
        size = self.network.state_size
        self.memory = Memory(setup.n_envs, size) if size else None
        varying = setup.runtime.heavy and self.episodes_per_round(config) is not None  # envs wait
        self._step = setup.runtime.inferring(self.network.step, varying, few_rows=True)

    @classmethod
    def is_heavy(cls, config: Any, task: Task) -> bool:
        return is_heavy(task, config)

    @classmethod
    def dense_work(cls, config: Any) -> int:
        rows = 0 if config.encoder == "custom" else getattr(config, "batch_size", 0)
        return dense_work(config, rows)

    def start_from(self, source: Network) -> None:
        copy_weights(source, self.network)

    @property
    def updates(self) -> int:
        return self.learner.updates

    def metrics(self) -> dict[str, float]:
        """The learner's, with "q" and "value" in the env's reward units."""
        scale = self.network.reward_scale.item()
        logged = self.learner.metrics()
        return {name: x * scale if name in ("q", "value") else x for name, x in logged.items()}

    def infer(self, obs: Obs) -> torch.Tensor:
        """The network's output for each env, with no gradient. Use it before the next call."""
        output, state = self._step(self.memory.attach(obs) if self.memory else obs)
        if self.memory and state is not None:
            self.memory.after = state.numpy(force=True)
        return output

    def remember(self, step: Transition) -> Transition:
        """Count a step, and move the recurrent state on, which then travels with the step."""
        self.steps += len(step.reward)
        return self.memory.follow(step) if self.memory else step

    def forget_open_episodes(self) -> None:
        if self.memory:
            self.memory.clear(slice(None))


def check_first_update(steps: int, first: int, setting: str) -> None:
    """For `check_budget`: the first update needs `first` steps, and `setting` decides that."""
    if steps < first:
        raise SettingError(
            f"steps is {steps:,}, but the first update needs {first:,}, so nothing would be "
            f"learned: raise steps, or lower {setting}"
        )
