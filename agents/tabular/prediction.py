"""The values of a given policy, learned from its episodes (Sutton and Barto, chapters 5 and 12)."""

import contextlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ...envs.collector import Collector
from ...envs.config import EnvConfig
from ...envs.observations import MASK
from ...envs.recipe import EnvSource, Recipe, describe
from ...envs.vector import InProcess
from ...errors import SettingError
from ...seeding import generator, seeds
from ..parts.exploration import draw
from ..parts.returns import rewards_to_go
from .planning import as_probabilities
from .traces import Trace


class Episode(NamedTuple):
    states: list[int]  # with the last one reached, so one more than the rewards
    rewards: list[float]
    terminated: bool = True  # if not, it was cut short, and its last state has a value


def sample_episodes(
    env: gym.Env | EnvSource, policy: Any, count: int, seed: int = 0
) -> list[Episode]:
    """Play `policy` in an env with Discrete spaces. States are counted from 0."""
    with contextlib.ExitStack() as stack:
        if not isinstance(env, gym.Env):
            env = stack.enter_context(Recipe(env, EnvConfig()).make())
        task, states, actions = describe(env), env.observation_space, env.action_space
        if not (isinstance(states, spaces.Discrete) and isinstance(actions, spaces.Discrete)):
            raise SettingError("prediction needs an env with Discrete observations and actions")
        pi, rng = as_probabilities(policy, int(states.n), int(actions.n)), generator(seed, "policy")
        collector, episodes = Collector(InProcess([env], task), task, round_size=1), []
        collector.start(seeds(seed, "envs", 1))
        for _ in range(count):
            visited, rewards, over = [int(collector.obs["obs"][0] - states.start)], [], False
            while not over:
                allowed = pi[visited[-1:]] * collector.obs.get(MASK, 1)
                if not allowed.any():
                    raise SettingError(
                        f"the mask allows none of the policy's in state {visited[-1]}"
                    )
                collector.send(draw(allowed, rng.random(1)))
                step = collector.receive()
                visited.append(int(step.next_obs["obs"][0] - states.start))
                rewards.append(float(step.reward[0]))
                over = step.over[0]
            episodes.append(Episode(visited, rewards, bool(step.terminated[0])))
    return episodes


def td_lambda(
    episodes: Iterable[Episode],
    n_states: int,
    gamma: float = 0.99,
    lam: float = 0.0,
    learning_rate: float = 0.05,
) -> np.ndarray:
    """TD(λ) with accumulating traces, from V = 0: δ = r + γ·V(s′) − V(s), then V ← V + α·δ·z."""
    values, trace = np.zeros(n_states), Trace(gamma * lam, replacing=False)
    for states, rewards, terminated in episodes:
        trace.clear()
        for t, reward in enumerate(rewards):
            following = 0 if terminated and t + 1 == len(rewards) else values[states[t + 1]]
            trace.visit(np.array([states[t]]))
            trace.add_to(values, learning_rate * (reward + gamma * following - values[states[t]]))
    return values


def monte_carlo_prediction(
    episodes: Iterable[Episode], n_states: int, gamma: float = 0.99, first_visit: bool = True
) -> np.ndarray:
    """The mean return after visits to each state; 0 where there were none. What a time limit cut
    off is the last state's own value, so those are solved for together."""
    rows = [np.empty((4, 0))]  # for each visit: its state, return, last state and that one's weight
    for states, rewards, terminated in episodes:
        count, visited = len(rewards), np.array(states[:-1])
        returns = rewards_to_go(np.array(rewards), np.array([count]), gamma)
        reach = gamma ** np.arange(count, 0.0, -1) * (not terminated)
        times = np.unique(visited, return_index=True)[1] if first_visit else slice(None)
        rows.append(np.stack([visited, returns, np.full(count, states[-1]), reach])[:, times])
    state, returns, last, reach = np.concatenate(rows, axis=1)
    state, last = state.astype(np.int64), last.astype(np.int64)
    values, counts = np.zeros(n_states), np.bincount(state, minlength=n_states).clip(1)
    for _ in range(100_000):
        values, before = (
            np.bincount(state, returns + reach * values[last], n_states) / counts,
            values,
        )
        if np.allclose(values, before, rtol=1e-10, atol=0):
            return values
    raise SettingError("the values do not settle, as no episode ends: set gamma below 1")
