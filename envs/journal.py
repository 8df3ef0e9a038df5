"""Restoring envs without pickle: keep each episode's start and actions, and play them again."""

from collections.abc import Sequence

import numpy as np

from ..state import Stateful
from .observations import MASK, Obs
from .task import Task
from .vector import Start, VectorEnv

LONGEST = 2**17  # steps of one episode that are kept; a longer one cannot be restored


class Journal(Stateful):
    """Each env's latest episode: its start, actions, length and raw return."""

    saved = ("starts", "actions", "lengths", "returns")

    def __init__(self, count: int, task: Task) -> None:
        self.starts: list[Start] = [None] * count
        self.actions = np.zeros((256, count, task.actions.size), task.actions.dtype)
        self.lengths = np.zeros(count, np.int64)
        self.returns = np.zeros(count)

    def begin(self, ids: np.ndarray, starts: Sequence[Start]) -> None:
        self.lengths[ids] = self.returns[ids] = 0
        for index, start in zip(ids.tolist(), starts, strict=True):
            self.starts[index] = start

    def add(self, ids: np.ndarray, actions: np.ndarray, rewards: np.ndarray) -> None:
        steps = self.lengths[ids]
        if len(self.actions) <= max(steps.tolist()) < LONGEST:
            self.actions = np.concatenate([self.actions, np.zeros_like(self.actions)])
        self.actions[steps % LONGEST, ids] = actions.reshape(len(ids), -1)
        self.lengths[ids] = steps + 1
        self.returns[ids] += rewards

    def replay(self, envs: VectorEnv, task: Task) -> Obs | None:
        """Play the episodes again. Returns where they got to, or None if they went otherwise."""
        if None in self.starts or self.lengths.max() > LONGEST:
            return None
        obs = envs.reset(np.arange(envs.count), self.starts).obs
        returns = np.zeros(envs.count)
        for step in range(self.lengths.max()):
            ids = np.flatnonzero(self.lengths > step)
            actions = self.actions[step, ids]
            if task.masked and not task.actions.allowed(actions, obs[MASK][ids]):
                return None
            envs.send(ids, task.actions.to_env(actions))
            result = envs.receive()
            if ((result.terminated | result.truncated) & (self.lengths[ids] > step + 1)).any():
                return None
            returns[ids] += result.reward
            for key, array in obs.items():
                array[ids] = result.obs[key]
        return obs if np.array_equal(returns, self.returns) else None
