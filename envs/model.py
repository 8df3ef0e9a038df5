"""Model: an env's transition table as arrays, for dynamic programming."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import SettingError
from .task import Task


@dataclass(frozen=True)
class Model:
    """One entry for each outcome of each state and action, which are counted from 0."""

    n_states: int
    n_actions: int
    pair: np.ndarray  # state × n_actions + action, ascending
    probability: np.ndarray
    successor: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray

    def backup(self, values: np.ndarray, gamma: float) -> np.ndarray:
        """Q(s, a) = Σ p(s′, r | s, a)·(r + γ·V(s′)), as [states, actions]."""
        returns = self.reward + gamma * values[self.successor] * ~self.terminated
        return np.bincount(self.pair, self.probability * returns).reshape(-1, self.n_actions)

    @staticmethod
    def check_offered(task: Task) -> None:
        both = (task.observations.space, task.actions.space)
        if task.transitions is None or not all(isinstance(x, spaces.Discrete) for x in both):
            raise SettingError(
                "planning needs Discrete spaces and a transition table, P[state][action] = "
                "[(probability, next state, reward, terminated), ...], that no wrapper overrides: "
                "without one, use q-learning"
            )

    @classmethod
    def of(cls, task: Task) -> "Model":
        cls.check_offered(task)
        states: Any = task.observations.space
        actions, entries = task.actions.space, []
        for s in range(states.n):
            try:
                row = task.transitions[int(s + states.start)]
                for a in range(actions.n):
                    pair = s * actions.n + a
                    outcomes = row[int(a + actions.start)]
                    entries += [(pair, p, to - states.start, r, end) for p, to, r, end in outcomes]
            except (LookupError, TypeError, ValueError) as error:
                raise SettingError(
                    f"the transition table's P[{s + states.start}] must list (probability, next "
                    f"state, reward, terminated) for every action: {error!r}"
                ) from None
        pair, p, to, reward, end = np.array(entries, float).reshape(-1, 5).T
        pair = pair.astype(np.int64)
        wrong = ~np.isclose(np.bincount(pair, p, states.n * actions.n), 1, atol=1e-6)
        wrong[pair[(p < 0) | ~np.isin(to, np.arange(states.n)) | ~np.isfinite(reward)]] = True
        if wrong.any():
            s, a = divmod(wrong.argmax(), actions.n)
            raise SettingError(
                f"the transition table's P[{s + states.start}][{a + actions.start}] needs "
                "probabilities that sum to 1, next states within the space and finite rewards"
            )
        return cls(int(states.n), int(actions.n), pair, p, to.astype(np.int64), reward, end != 0)
