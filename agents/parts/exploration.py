"""Exploration: ε-greedy, Boltzmann and UCB among discrete actions, noise for continuous ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...seeding import generator
from ...settings import Settings, setting
from ...state import Stateful
from ..base import Setup
from .schedules import linear


@dataclass(frozen=True, kw_only=True)
class ScheduleConfig(Settings):
    """Exploration"""

    exploration: Literal["epsilon-greedy", "boltzmann"] = setting("epsilon-greedy", "the rule")
    exploration_initial_eps: float = setting(1.0, "ε at the start", low=0, high=1)
    exploration_final_eps: float = setting(0.02, "ε at the end", low=0, high=1)
    initial_temperature: float = setting(
        1.0, "boltzmann: T at the start, in reward units", above=0, needs="exploration boltzmann"
    )
    final_temperature: float = setting(
        0.05, "boltzmann: T at the end", above=0, needs="exploration boltzmann"
    )
    exploration_fraction: float | None = setting(
        0.2, "share of the budget in which they fall", low=0, high=1, replaces="exploration_steps"
    )
    exploration_steps: int | None = setting(
        None, "or the env steps in which they fall", low=0, replaces="exploration_fraction"
    )


@dataclass(frozen=True, kw_only=True)
class ExplorationConfig(ScheduleConfig):
    """Held exploration"""

    exploration_hold: int = setting(1, "a random action is kept for up to this many steps", low=1)


def epsilon_greedy(q: np.ndarray, epsilon: float) -> np.ndarray:
    """π(a|s), [B, actions]: ε spread over the legal actions, and the rest over the best ones."""
    legal, best = q > -np.inf, q == q.max(1, keepdims=True)
    return epsilon * _shares(legal) + (1 - epsilon) * _shares(best)


def boltzmann(q: np.ndarray, temperature: float) -> np.ndarray:
    """π(a|s) ∝ exp(Q(s, a) / T)"""
    return _shares(np.exp((q - q.max(1, keepdims=True)) / temperature))


def ucb(q: np.ndarray, visits: np.ndarray, coefficient: float) -> np.ndarray:
    """Greedy in Q(s, a) + c·√(ln N(s) / N(s, a)), with untried actions first (Auer et al. 2002)."""
    total = np.maximum(visits.sum(1, keepdims=True), 1)
    bound = q + coefficient * np.sqrt(np.log(total) / np.where(visits > 0, visits, 1))
    return epsilon_greedy(np.where((visits == 0) & (q > -np.inf), np.inf, bound), 0)


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(1, keepdims=True)


def draw(weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """A column for each row, in proportion to `weights`, from a uniform number in [0, 1)."""
    so_far = weights.cumsum(1)
    return (so_far > (uniform * so_far[:, -1])[:, None]).argmax(1)


class Schedule:
    """ε and the temperature at a step."""

    def __init__(self, config: ScheduleConfig, horizon: int) -> None:
        self.config = config
        self.length = config.exploration_steps or (config.exploration_fraction or 0) * horizon

    def epsilon(self, step: int) -> float:
        start, end = self.config.exploration_initial_eps, self.config.exploration_final_eps
        return linear(step, start, end, self.length)

    def temperature(self, step: int) -> float:
        start, end = self.config.initial_temperature, self.config.final_temperature
        return linear(step, start, end, self.length)

    def metrics(self, step: int) -> dict[str, float]:
        if self.config.exploration == "boltzmann":
            return {"temperature": self.temperature(step)}
        return {"epsilon": self.epsilon(step)} if self.config.exploration != "ucb" else {}


class Explorer(Stateful):
    """Each env, on its own coin, takes a random legal action with probability ε, which is 1 during
    the first `warm_up` steps. Or, after those, it draws from the Boltzmann distribution.

    With `exploration_hold` it keeps a random action for several steps, which reaches states that
    dithering never does (Dabney et al. 2021, "Temporally-extended ε-greedy exploration").
    """

    saved = ("rng", "held", "steps_left", "exploring")

    def __init__(self, config: ExplorationConfig, setup: Setup, warm_up: int = 0) -> None:
        self.config, self.warm_up = config, warm_up
        self.schedule = Schedule(config, setup.horizon)
        self.n_actions, self.rng = (
            setup.task.actions.counts[0],
            generator(setup.seed, "exploration"),
        )
        self.held = np.zeros(setup.n_envs, np.int64)
        self.steps_left = np.zeros(setup.n_envs, np.int64)
        self.exploring = np.zeros(setup.n_envs, bool)  # which envs' latest action was random

    def choose(
        self, values: Callable[[], np.ndarray], step: int, mask: np.ndarray | None = None
    ) -> np.ndarray:
        """`values` gives Q(s, ·) in reward units, and is called only if some env needs it."""
        coin, pick, duration = self.rng.random((3, len(self.held)))
        if self.config.exploration == "boltzmann" and step >= self.warm_up:
            q = values()
            actions = draw(boltzmann(q, self.schedule.temperature(step)), pick)
            self.exploring = actions != q.argmax(1)
            return actions
        random = (pick * self.n_actions).astype(np.int64) if mask is None else draw(mask, pick)
        self.exploring = coin < (1.0 if step < self.warm_up else self.schedule.epsilon(step))
        if self.config.exploration_hold > 1:
            holding = self.steps_left > 0
            if mask is not None:
                holding &= mask[np.arange(len(mask)), self.held]
            self.held = random = np.where(holding, self.held, random)
            fresh = (duration * self.config.exploration_hold).astype(np.int64) * self.exploring
            self.steps_left = np.where(holding, self.steps_left - 1, fresh)
            self.exploring |= holding
        if np.count_nonzero(self.exploring) == len(random):
            return random
        return np.where(self.exploring, random, values().argmax(1))

    def let_go(self, envs: np.ndarray | slice) -> None:
        """No action is held into a new episode."""
        self.steps_left[envs] = 0

    def metrics(self, step: int) -> dict[str, float]:
        return {"epsilon": 1.0} if step < self.warm_up else self.schedule.metrics(step)


class HeldNoise(Stateful):
    """Standard normal noise for each env's action, kept for 1 to `hold` steps."""

    saved = ("rng", "noise", "steps_left")

    def __init__(self, n_envs: int, size: int, hold: int, rng: np.random.Generator) -> None:
        self.hold, self.rng = hold, rng
        self.noise = np.zeros((n_envs, size), np.float32)
        self.steps_left = np.zeros(n_envs, np.int64)

    def draw(self) -> np.ndarray:
        holding, count = self.steps_left > 0, len(self.noise)
        fresh = self.rng.standard_normal(self.noise.shape, np.float32)
        durations = (self.rng.random(count) * self.hold).astype(np.int64)
        self.noise = np.where(holding[:, None], self.noise, fresh)
        self.steps_left = np.where(holding, self.steps_left - 1, durations)
        return self.noise

    def let_go(self, envs: np.ndarray | slice) -> None:
        self.steps_left[envs] = 0
