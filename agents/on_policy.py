"""What A2C, PPO and PQN share: play a rollout, learn from it, and throw it away."""

import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from ..envs.collector import Transition
from ..envs.observations import Obs
from ..errors import SettingError
from ..runtime import machine
from ..seeding import generator
from ..settings import setting
from .base import Agent, AgentConfig, Setup, check_first_update
from .network import Head
from .parts.returns import RewardScale, lambda_returns
from .parts.rollout import Rollout
from .parts.schedules import Thinning


@dataclass(frozen=True, kw_only=True)
class OnPolicyConfig(AgentConfig):
    """Rollout"""

    rollout_steps: int | None = setting(
        512, "env steps in a rollout, over all envs", low=1, replaces="n_steps"
    )
    n_steps: int | None = setting(None, "or the steps of each env", low=1, replaces="rollout_steps")
    normalize_reward: bool = setting(True, "learn values in units of the rewards' typical size")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rollout_steps is None and self.n_steps is None:
            raise SettingError("give rollout_steps or n_steps")

    def steps_per_env(self, n_envs: int) -> int:
        return self.n_steps or -(-(self.rollout_steps or 0) // n_envs)


class OnPolicy(Agent):
    saved: ClassVar[tuple[str, ...]] = ("rollout", "rewards", "refits", "shuffling")
    config: OnPolicyConfig

    def __init__(self, config: OnPolicyConfig, setup: Setup, head: Head) -> None:
        super().__init__(config, setup, head)
        self.rollout = Rollout(config.steps_per_env(setup.n_envs), setup.n_envs)
        row = sum(leaf.nbytes for leaf in setup.task.observations.leaves)
        size = self.rollout.capacity
        needed = size * (row + 64 + 4 * self.network.state_size)
        machine.check_room(f"a rollout of {size:,} steps", needed, "rollout_steps or n_steps")
        self.rewards = RewardScale(config.gamma)
        self.refits = Thinning()
        self.shuffling = generator(setup.seed, "minibatches")
        self.chunk = 256 if setup.runtime.heavy else 4096  # rows in the network at once
        pictures = [leaf.key for leaf in setup.task.observations.leaves if leaf.is_image]
        self._resident = pictures if setup.runtime.resident else []
        self._computers: dict[Any, Any] = {}

    @classmethod
    def check_budget(cls, config: OnPolicyConfig, steps: int, n_envs: int) -> None:
        name = "n_steps" if config.n_steps else "rollout_steps"
        check_first_update(steps, (config.steps_per_env(n_envs) - 1) * n_envs + 1, name)

    def observe(self, step: Transition) -> None:
        self.rollout.add(self.remember(step))
        if self.rollout.full:
            self.rollout.mirror(self._resident, self.runtime)
            self.rewards.add(self.rollout["reward"].ravel())
            if self.updates == 0:  # the policy starts with no preference, so this is harmless
                self.refit_scales()
            self.update()
            if self.refits.passed(self.steps):  # after, so that the policy is the one that played
                self.refit_scales()
            self.rollout.clear()

    @abc.abstractmethod
    def update(self) -> None:
        """Learn from the full rollout."""

    def refit_scales(self) -> None:
        some = self.shuffling.permutation(self.rollout.capacity)[: self.chunk]
        self.network.fit_inputs(self.runtime.tensors(self.rollout.take(some)[0]))
        if self.config.normalize_reward:
            self.network.reward_scale.fill_(self.rewards.value)

    def compute(self, function: Callable[[Any], Tensor], rows: Obs) -> np.ndarray:
        """A method of the agent or its network on any number of rows, with no gradient."""
        count = len(next(iter(rows.values())))
        usual = count in (self.rollout.capacity, self.rollout.n_envs)
        if (function, usual) not in self._computers:
            self._computers[function, usual] = self.runtime.inferring(function, varying=not usual)
        results = []
        for start in range(0, count, self.chunk):
            some = {key: column[start : start + self.chunk] for key, column in rows.items()}
            results.append(self._computers[function, usual](some).numpy(force=True).copy())
        return np.concatenate(results)

    def returns(self, values: np.ndarray, value: Callable[[Any], Tensor], lam: float) -> np.ndarray:
        """Each row's λ-return, in the network's units. `values` is `value` of each row."""
        rollout = self.rollout
        rewards = rollout["reward"] / self.network.reward_scale.item()
        following = rollout.next_values(values, lambda obs: self.compute(value, obs))
        returns = lambda_returns(rewards, following, rollout["ended"], self.config.gamma, lam)
        return returns.ravel().astype(np.float32)

    def forget_open_episodes(self) -> None:
        super().forget_open_episodes()
        self.rollout.cut()
