"""SARSA(λ) and Expected SARSA (Sutton and Barto, sections 6.4, 6.6 and 12.7).

for each step:
    choose a′ in s′ by the exploring policy π; it is the next action
    δ = r + γ·Q(s′, a′) − Q(s, a),  or with Σ π(a′|s′)·Q(s′, a′) in place of Q(s′, a′)
    z ← γλ·z, and z(s, a) ← 1
    Q ← Q + α·δ·z
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...envs.collector import Transition
from ...envs.observations import Obs
from ...settings import setting
from ..base import Setup
from .base import TabularAgent, TabularConfig
from .traces import Trace


@dataclass(frozen=True, kw_only=True)
class SarsaConfig(TabularConfig):
    """SARSA"""

    expected: bool = setting(False, "bootstrap from the mean over next actions, not the one taken")
    trace_lambda: float = setting(0.0, "λ: how far back an error reaches", low=0, high=1)
    traces: Literal["replacing", "accumulating"] = setting(
        "replacing", "whether a visit sets its trace to 1 or adds 1", needs="trace_lambda"
    )


class Sarsa(TabularAgent):
    name = "sarsa"
    Config = SarsaConfig
    saved = ("traces", "planned")
    config: SarsaConfig

    def __init__(self, config: SarsaConfig, setup: Setup) -> None:
        super().__init__(config, setup)
        decay, replacing = config.gamma * config.trace_lambda, config.traces == "replacing"
        self.traces = {str(env): Trace(decay, replacing) for env in range(setup.n_envs)}
        self.planned = np.full(setup.n_envs, -1)  # each env's a′, or -1 at an episode's start

    def act(self, obs: Obs) -> np.ndarray:
        if self.planned.min() >= 0:
            return self.planned
        return np.where(self.planned < 0, super().act(obs), self.planned)

    def observe(self, step: Transition) -> None:
        config, pi = self.config, self.behaviour(step.next_obs)
        next_actions = self.choose(pi)
        for one in self.each(step):
            next_q = self.q(one.next_state)
            following = next_q @ pi[one.env] if config.expected else next_q[next_actions[one.env]]
            target = one.reward + (0 if one.terminated else config.gamma * following)
            correction = self.correction(one, target - self.q(one.state)[one.action])
            if config.trace_lambda == 0:
                self.weights[one.state, one.action] += correction
                continue
            trace = self.traces[str(one.env)]
            trace.visit(one.state * self.weights.shape[1] + one.action)
            trace.add_to(self.weights, correction)
            if one.ended:
                trace.clear()
        self.planned = np.where(step.over, -1, next_actions)

    def forget_open_episodes(self) -> None:
        self.planned = np.full_like(self.planned, -1)
        for trace in self.traces.values():
            trace.clear()
