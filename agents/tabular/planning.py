"""Dynamic programming on a transition table (Sutton and Barto, chapter 4)."""

import abc
import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ...envs.collector import Transition
from ...envs.config import EnvConfig
from ...envs.model import Model
from ...envs.observations import MASK, Obs
from ...envs.recipe import EnvSource, Recipe, describe
from ...envs.task import Task
from ...errors import EnvError, SettingError
from ..base import BaseAgent, BaseConfig, Setup
from .table import Table, TableConfig

TOLERANCE = 1e-13  # sweeps end when no value moves by this share of the largest
TIE = 1e-9  # an action must be better by this share to replace another


class Solution(NamedTuple):
    values: np.ndarray  # V(s)
    q: np.ndarray  # Q(s, a)
    policy: np.ndarray  # the best action in each state
    iterations: int


def transition_table(env: Model | gym.Env | EnvSource) -> Model:
    """The table of an env, an id or a factory. The functions here take any of these."""
    if isinstance(env, Model):
        return env
    return Model.of(describe(env) if isinstance(env, gym.Env) else Recipe(env, EnvConfig()).task)


def policy_evaluation(env: Any, policy: Any, gamma: float = 0.99) -> np.ndarray:
    """V of `policy`: repeat V(s) ← Σ π(a|s)·Q(s, a)."""
    model = transition_table(env)
    pi = as_probabilities(policy, model.n_states, model.n_actions)
    return _sweep(model, gamma, lambda q: (pi * q).sum(1))[0]


def value_iteration(env: Any, gamma: float = 0.99) -> Solution:
    """Repeat V(s) ← max Q(s, a)."""
    model = transition_table(env)
    values, sweeps = _sweep(model, gamma, lambda q: q.max(1))
    return _solution(model, values, gamma, sweeps)


def policy_iteration(env: Any, gamma: float = 0.99) -> Solution:
    """From the random policy: evaluate it, make it greedy, and repeat until it stays the same."""
    model = transition_table(env)
    pi = np.full((model.n_states, model.n_actions), 1 / model.n_actions)
    for iterations in itertools.count(1):  # noqa: B007
        values = policy_evaluation(model, pi, gamma)
        q = model.backup(values, gamma)
        improvable = q.max(1) > values + TIE * np.abs(values).max()
        if not improvable.any():
            break
        pi[improvable] = np.eye(model.n_actions)[q[improvable].argmax(1)]
    return _solution(model, values, gamma, iterations)


def _solution(model: Model, values: np.ndarray, gamma: float, iterations: int) -> Solution:
    """Without a discount, standing still ties with going on. Of the best actions, the one that
    ends the episode soonest is taken, and the others are put a hair below it."""
    q, hair = model.backup(values, gamma), TIE * (np.abs(values).max() or 1)
    if gamma == 1:
        best = q >= q.max(1, keepdims=True) - hair
        ending = dataclasses.replace(model, reward=model.terminated * 1.0)
        soon = _sweep(ending, 0.99, lambda haste: (haste * best).max(1))[0]
        chosen = np.where(best, ending.backup(soon, 0.99), -1).argmax(1, keepdims=True)
        q -= 2 * hair * (best & (np.arange(model.n_actions) != chosen))
    return Solution(values, q, q.argmax(1), iterations)


def _sweep(model: Model, gamma: float, rule: Callable[[Any], Any]) -> tuple[np.ndarray, int]:
    gamma = BaseConfig(gamma=gamma).gamma
    values, earlier = np.zeros(model.n_states), math.inf
    for sweeps in itertools.count(1):
        values, before = rule(model.backup(values, gamma)), values
        change = np.abs(values - before).max()
        if change <= TOLERANCE * np.abs(values).max():
            break
        if gamma == 1 and sweeps % max(10_000, 2 * model.n_states) == 0:
            if change > 0.9999 * earlier:
                raise SettingError(
                    "the values do not settle, as some episodes go on for ever: set gamma below 1"
                )
            earlier = change
    return values, sweeps


def as_probabilities(policy: Any, n_states: int, n_actions: int) -> np.ndarray:
    pi = np.asarray(policy, float)
    if pi.shape == (n_states,) and np.isin(pi, np.arange(n_actions)).all():
        return np.eye(n_actions)[pi.astype(np.int64)]
    if pi.shape != (n_states, n_actions) or (pi < 0).any() or not np.allclose(pi.sum(1), 1):
        raise SettingError(
            f"a policy must be {n_states} actions, each from 0 to {n_actions - 1}, or "
            f"{n_states}×{n_actions} probabilities whose rows sum to 1"
        )
    return pi


class Planner(BaseAgent):
    """Solves the table as it is made. It then plays the solution, which shows its
    returns, and checks that the env does what the table says."""

    Config = BaseConfig
    action_spaces = (spaces.Discrete,)
    saved = ("iterations", "surplus")

    def __init__(self, config: BaseConfig, setup: Setup) -> None:
        super().__init__(config, setup)
        self.network, self.model = Table(setup.task, TableConfig()), Model.of(setup.task)
        solution = self.solve()
        self.network.weights[:], self.iterations = solution.q, solution.iterations
        self.surplus = np.zeros(2)  # the rewards beyond the table's: their sum, and their squares'

    @classmethod
    def check_task(cls, config: BaseConfig, task: Task) -> None:
        Model.check_offered(task)

    @abc.abstractmethod
    def solve(self) -> Solution: ...

    def act(self, obs: Obs) -> np.ndarray:
        q = self.network.weights[self.network.coder(obs)[:, 0]]
        legal = np.where(obs.get(MASK, True), q, -np.inf)
        if (legal.max(1) < q.max(1) - 4 * TIE * np.abs(self.network.weights).max()).any():
            raise EnvError("the transition table's best action is one that the env's mask forbids")
        return legal.argmax(1)

    def observe(self, step: Transition) -> None:
        model, coder = self.model, self.network.coder
        pairs = coder(step.obs)[:, 0] * model.n_actions + step.action
        for row, successor in enumerate(coder(step.next_obs)[:, 0]):
            listed = slice(*model.pair.searchsorted([pairs[row], pairs[row] + 1]))
            chance = model.probability[listed] * (model.successor[listed] == successor)
            chance *= model.terminated[listed] == step.terminated[row]
            if not chance.any():
                state, action = divmod(pairs[row], model.n_actions)
                raise EnvError(
                    f"action {action} led from state {state} to {successor}"
                    f"{', and ended' * bool(step.terminated[row])}, which the transition table "
                    "does not list: use q-learning"
                )
            extra = step.reward[row] - chance @ model.reward[listed] / chance.sum()
            if abs(extra) > 1e-6 * abs(step.reward[row]):
                self.surplus += extra, extra**2
        self.steps += len(pairs)
        if self.surplus[0] ** 2 > 25 * self.surplus[1]:  # five deviations from mere noise
            raise EnvError(
                "the env's rewards are not those of its transition table: use q-learning"
            )

    def forget_open_episodes(self) -> None:
        """It keeps nothing of them."""

    @property
    def updates(self) -> int:
        return self.iterations


class ValueIteration(Planner):
    name = "value-iteration"

    def solve(self) -> Solution:
        return value_iteration(self.model, self.config.gamma)


class PolicyIteration(Planner):
    name = "policy-iteration"

    def solve(self) -> Solution:
        return policy_iteration(self.model, self.config.gamma)
