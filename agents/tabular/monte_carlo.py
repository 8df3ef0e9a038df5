"""Monte Carlo control, on-policy or by weighted importance sampling (Sutton and Barto, sections
5.4 and 5.7).

    after each episode of the exploring policy b, from its last step to its first:
        G ← r + γ·G
        C(s, a) ← C(s, a) + W
        Q(s, a) ← Q(s, a) + W / C(s, a) · (G − Q(s, a))
        off-policy: stop unless a is greedy, and W ← W / b(a|s)

Old returns come from an old policy, so C fades by 1 − α at each update, unless the step size is
"average". After a time limit, G starts from the table's value of the last state.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...envs.collector import EPISODE_CAP, Transition
from ...envs.observations import MASK, Obs, select
from ...settings import setting
from ..base import Setup
from .base import TabularAgent, TabularConfig


@dataclass(frozen=True, kw_only=True)
class MonteCarloConfig(TabularConfig):
    """Monte Carlo"""

    learning_rate: float = TabularConfig.but("learning_rate", 0.1)
    off_policy: bool = setting(False, "learn the greedy policy's values, by importance sampling")
    first_visit: bool = setting(True, "on-policy: learn only from an episode's first try of (s, a)")


class MonteCarlo(TabularAgent):
    name = "monte-carlo"
    Config = MonteCarloConfig
    saved = ("episodes", "chances", "totals")
    config: MonteCarloConfig

    def __init__(self, config: MonteCarloConfig, setup: Setup) -> None:
        super().__init__(config, setup)
        # For each env, its steps so far: [state, action, reward, b(a|s), mask].
        self.episodes: list[list[Any]] = [[] for _ in range(setup.n_envs)]
        self.chances = np.zeros(setup.n_envs)  # b(a|s) of the latest actions
        self.totals = np.zeros(self.weights.shape)  # C

    def act(self, obs: Obs) -> np.ndarray:
        pi = self.behaviour(obs)
        actions = self.choose(pi)
        self.chances = pi[np.arange(len(pi)), actions]
        return actions

    def observe(self, step: Transition) -> None:
        masks = step.obs[MASK].tolist() if MASK in step.obs else [None] * len(step.env)
        for one, chance, mask in zip(self.each(step), self.chances.tolist(), masks, strict=True):
            episode = self.episodes[one.env]
            episode.append([one.state.tolist(), one.action, one.reward, chance, mask])
            if one.ended or len(episode) == EPISODE_CAP:
                last = select(step.next_obs, np.array([one.env]))
                self.learn(episode, 0.0 if one.terminated else self.value(last))
                episode.clear()

    def value(self, obs: Obs) -> float:
        state = self.coder(obs)[0]
        if self.config.off_policy:
            return self.q(state, obs.get(MASK)).max()
        return self.q(state) @ self.behaviour(obs)[0]

    def learn(self, episode: list[Any], G: float) -> None:
        config, W = self.config, 1.0
        fading = 1 if config.lr_schedule == "average" else 1 - self.learning_rate
        firsts = {(*step[0], step[1]): t for t, step in reversed(list(enumerate(episode)))}
        for t, (state, action, reward, chance, mask) in reversed(list(enumerate(episode))):
            G = reward + config.gamma * G
            if config.first_visit and not config.off_policy and firsts[*state, action] != t:
                continue
            total = self.totals[state, action] = fading * self.totals[state, action] + W
            error = G - self.q(state)[action]
            self.count_update(error)
            self.weights[state, action] += W * error / total.sum()
            if config.off_policy:
                W /= chance
                if action != self.q(state, mask).argmax() or W > 1e200:
                    break

    def forget_open_episodes(self) -> None:
        for episode in self.episodes:
            episode.clear()
