"""What the model-free tabular agents share: a table of Q, exploration and a step size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from ...envs.collector import Transition
from ...envs.observations import MASK, Obs
from ...envs.task import Task
from ...errors import Diverged
from ...seeding import generator
from ...settings import setting
from ..base import BaseAgent, BaseConfig, Setup
from ..parts.exploration import Schedule, ScheduleConfig, boltzmann, draw, epsilon_greedy, ucb
from ..parts.schedules import linear
from .table import Coder, Table, TableConfig


@dataclass(frozen=True, kw_only=True)
class TabularConfig(BaseConfig, ScheduleConfig, TableConfig):
    """Table"""

    exploration: Literal["epsilon-greedy", "boltzmann", "ucb"] = ScheduleConfig.but(  # type: ignore[assignment]
        "exploration", "epsilon-greedy"
    )
    exploration_fraction: float | None = ScheduleConfig.but("exploration_fraction", 0.5)
    ucb_coef: float = setting(
        2.0, "ucb: weight of the bonus √(ln N(s) / N(s, a))", low=0, needs="exploration ucb"
    )
    initial_value: float = setting(0.0, "Q at the start; a high one makes a greedy agent explore")
    learning_rate: float = setting(0.5, "α: share of an error that is corrected", above=0, high=1)
    lr_schedule: Literal["linear", "constant", "average"] = setting(
        "linear", "how α falls; average ignores learning_rate, and uses 1 / visits"
    )
    lr_final_fraction: float = setting(
        0.01, "share of learning_rate left at the end", low=0, high=1
    )


class Step(NamedTuple):
    """One env's step. A state is the rows of the table that stand for it."""

    env: int
    state: np.ndarray
    action: int
    reward: float
    next_state: np.ndarray
    terminated: bool
    ended: bool


class TabularAgent(BaseAgent):
    action_spaces = (spaces.Discrete,)
    saved: ClassVar[tuple[str, ...]] = ("visits", "rng", "learned")
    config: TabularConfig

    def __init__(self, config: TabularConfig, setup: Setup) -> None:
        super().__init__(config, setup)
        self.network = Table(setup.task, config)
        self.weights, self.coder = self.network.weights, self.network.coder
        self.weights += config.initial_value / self.coder.tilings
        self.visits = np.zeros(self.weights.shape)
        self.schedule = Schedule(config, setup.horizon)
        self.rng = generator(setup.seed, "exploration")
        self.learned = 0

    @classmethod
    def check_task(cls, config: TabularConfig, task: Task) -> None:
        Coder(task.observations, config).check_size(task.actions.counts[0])

    def q(self, states: Any, mask: Any = None) -> np.ndarray:
        """Q(s, ·) of one state or of several; minus infinity for masked actions."""
        q = self.weights.take(states, axis=0).sum(-2)
        return q if mask is None else np.where(mask, q, -np.inf)

    def behaviour(self, obs: Obs) -> np.ndarray:
        """The exploring policy's π(a|s), [B, actions]."""
        states = self.coder(obs)
        q = self.q(states, obs.get(MASK))
        if self.config.exploration == "boltzmann":
            return boltzmann(q, self.schedule.temperature(self.steps))
        if self.config.exploration == "ucb":
            return ucb(q, self.visits[states].mean(1), self.config.ucb_coef)
        return epsilon_greedy(q, self.schedule.epsilon(self.steps))

    def choose(self, pi: np.ndarray) -> np.ndarray:
        return draw(pi, self.rng.random(len(pi)))

    def act(self, obs: Obs) -> np.ndarray:
        return self.choose(self.behaviour(obs))

    def each(self, step: Transition) -> Iterator[Step]:
        """The envs' steps one by one, so that each update sees the one before."""
        states, successors = self.coder(step.obs), self.coder(step.next_obs)
        self.steps += len(states)
        taken = (step.env.tolist(), states, step.action.tolist(), step.reward.tolist())
        flags = (step.terminated.tolist(), (step.terminated | step.truncated).tolist())
        for one in map(Step, *taken, successors, *flags):
            self.visits[one.state, one.action] += 1
            yield one

    @property
    def learning_rate(self) -> float:
        config = self.config
        final = config.lr_final_fraction if config.lr_schedule == "linear" else 1
        return config.learning_rate * linear(self.steps, 1, final, self.horizon)

    def correction(self, step: Step, error: float, visits: np.ndarray | None = None) -> float:
        """α·δ, shared among the tilings."""
        self.count_update(error)
        if self.config.lr_schedule == "average":
            visits = self.visits if visits is None else visits
            return float(error / visits[step.state, step.action].sum())
        return self.learning_rate * error / len(step.state)

    def count_update(self, error: float) -> None:
        self.learned += 1
        if not math.isfinite(error):
            raise Diverged(f"update {self.learned:,} diverged; try a lower learning_rate")

    def forget_open_episodes(self) -> None:
        """By default nothing of them is kept."""

    @property
    def updates(self) -> int:
        return self.learned

    def metrics(self) -> dict[str, float]:
        rate = {} if self.config.lr_schedule == "average" else {"learning_rate": self.learning_rate}
        return rate | self.schedule.metrics(self.steps)
