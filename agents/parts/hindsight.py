"""Hindsight experience replay (Andrychowicz et al. 2017), with the "future" choice of goals."""

from typing import Any

import numpy as np

from ...envs.collector import Transition
from ...envs.goals import ACHIEVED, DESIRED, Goals
from ...errors import EnvError
from .replay import Batch, Replay


class HindsightReplay(Replay):
    """Retells a `share` of the rows that it gives, as if their goal had been something that the
    same episode achieved then or later. A retold row is one step long."""

    saved = ("begun",)
    _COLUMNS = (*Replay._COLUMNS, "time", "final", "terminated")

    def __init__(self, *args: Any, goals: Goals, share: float, **options: Any) -> None:
        super().__init__(*args, extra_bytes=17, **options)
        self.goals, self.share = goals, share
        self.time = np.zeros(self.capacity, np.int64)  # in steps of one env
        self.final = np.zeros(self.capacity, np.int64)  # when its episode ended, or -1
        self.terminated = np.zeros(self.capacity, bool)
        self.begun = np.zeros(self.n_envs, np.int64)  # when each env's episode began

    def add(self, step: Transition) -> None:
        computed = self.goals.reward(step.next_obs[ACHIEVED], step.obs[DESIRED])
        if np.abs(computed - step.reward).max() > 1e-4 * (1 + np.abs(computed).max()):
            row = np.abs(computed - step.reward).argmax()
            raise EnvError(
                f"a step paid {step.reward[row]:g} where compute_reward gives {computed[row]:g}: "
                "hindsight needs a reward of the goals alone, which no wrapper changes"
            )
        rows = self.next_rows
        self.time[rows], self.final[rows] = self.added // self.n_envs, -1
        self.terminated[rows] = step.terminated
        super().add(step)

    def end_episodes(self, envs: np.ndarray | slice) -> None:
        super().end_episodes(envs)
        now, kept = self.added // self.n_envs, self.capacity // self.n_envs
        for env in np.arange(self.n_envs)[envs].tolist():
            times = np.arange(max(self.begun[env], now - kept), now)
            self.final[times % kept * self.n_envs + env] = now - 1
        self.begun[envs] = now

    def rows(self, rows: np.ndarray) -> Batch:
        coin, pick = self.sampler.rng.random((2, len(rows)))
        retold = np.flatnonzero(coin < self.share)
        own, last = rows[retold], self.last[rows]
        last[retold] = own
        batch = self.gather(rows, last)
        if len(own):
            final = np.where(self.final[own] < 0, self.added // self.n_envs - 1, self.final[own])
            ahead = (pick[retold] * (final - self.time[own] + 1)).astype(np.int64)
            goal = self.storages[ACHIEVED].get((own + ahead * self.n_envs) % self.capacity, True)
            achieved = batch.next_obs[ACHIEVED][retold]
            batch.obs[DESIRED][retold] = batch.next_obs[DESIRED][retold] = goal
            batch.reward[retold] = self.goals.reward(achieved, goal)
            ended = self.goals.terminated(achieved, goal, otherwise=self.terminated[own])
            batch.discount[retold] = self.gamma * ~ended
        return batch
