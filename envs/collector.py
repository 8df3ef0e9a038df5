"""Collector: the only code that resets envs. It hands out real transitions and raw returns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import EnvError
from ..state import Stateful
from .journal import Journal
from .observations import Obs, select
from .task import Task
from .vector import Start, Step, VectorEnv

EPISODE_CAP = 10_000  # steps at which a round cuts an episode, if the env has no time limit
ATARI_EPISODE_CAP = 108_000  # the emulator's own limit, in frames


class Transition(NamedTuple):
    """One step of several envs. Termination removes the bootstrap; either flag ends the trace."""

    env: np.ndarray  # which env each row is from
    obs: Obs
    action: np.ndarray
    reward: np.ndarray
    next_obs: Obs  # the true successor, never the first frame of a new episode
    terminated: np.ndarray
    truncated: np.ndarray
    over: np.ndarray  # the env is reset next: either flag, but not for a lost life


class Episode(NamedTuple):
    number: int  # counted in the order in which episodes began
    score: float  # the sum of raw rewards, over all lives
    length: int
    cut: bool  # stopped at the cap, since the env did not end it


class Collector(Stateful):
    """Steps a vector env: read `obs`, `send` actions, then `receive` the transition.

    An env whose episode ends starts the next at once. With `round_size`, exactly that many
    episodes are started, and envs then wait until the last has ended: the episodes of a round
    are whole, and short ones are not favoured. `clip_rewards` and `life_loss` change only what
    the learner sees.
    """

    saved = ("steps", "journal", "live", "_obs", "_lives", "_numbers", "_begun", "_round_end")

    def __init__(
        self,
        envs: VectorEnv,
        task: Task,
        *,
        round_size: int | None = None,
        clip_rewards: bool = False,
        life_loss: bool = False,
    ) -> None:
        self.envs, self.task, self.round_size = envs, task, round_size
        self.clip_rewards = clip_rewards
        self.life_loss = life_loss and task.atari and not round_size  # a round is of whole games
        self.cap = None
        if round_size and not task.episode_limit:
            self.cap = ATARI_EPISODE_CAP if task.atari else EPISODE_CAP
        self.steps = 0
        self.finished: list[Episode] = []  # the caller empties this
        self.start([])

    def start(self, seeds: Sequence[int]) -> None:
        """Drop any open episodes. The next episodes to begin take these seeds, one each."""
        self.journal = Journal(self.envs.count, self.task)
        self.live = np.empty(0, np.int64)  # the envs that are in an episode
        self._obs: Obs = {}
        self._lives = np.zeros(self.envs.count, np.int64)
        self._numbers = np.zeros(self.envs.count, np.int64)
        self._seeds = list(seeds)
        self._begun = self._round_end = 0

    @property
    def obs(self) -> Obs:
        """One row for each live env."""
        if len(self.live) == 0:
            ids = np.arange(self.envs.count)[: self.round_size]
            self._obs = self._begin(ids, *self._reset(ids))
            self._round_end += self.round_size or 0
            self.live = ids
        return self._obs

    def send(self, actions: np.ndarray) -> None:
        """Start a step. Workers and native Atari carry it out while the caller does other work."""
        self._actions = actions
        self.envs.send(self.live, self.task.actions.to_env(actions))

    def receive(self) -> Transition:
        """Finish the step. If an env fails, the Collector stays as it was before `send`."""
        ids, obs = self.live, self._obs
        step = self._step()
        ended = step.terminated | step.truncated
        truncated = step.truncated
        if self.cap:
            truncated = truncated | (self.journal.lengths[ids] + 1 >= self.cap)
        over = step.terminated | truncated
        rows = over.nonzero()[0]
        again = rows[: self._round_end - self._begun] if self.round_size else rows
        restarted = self._reset(ids[again]) if len(again) else None

        # On Atari, truncation is the emulator's own cap.
        whole = step.terminated if self.task.atari else ended
        terminated = step.terminated
        if self.life_loss:
            terminated = terminated | ((step.lives < self._lives[ids]) & ~ended)
            self._lives[ids] = step.lives
        self.steps += len(ids)
        self.journal.add(ids, self._actions, step.reward)
        self._obs = step.obs
        for row in rows.tolist():
            env = ids[row]
            score, length = float(self.journal.returns[env]), int(self.journal.lengths[env])
            self.finished.append(Episode(int(self._numbers[env]), score, length, not whole[row]))
        if restarted:
            self._obs = {key: array.copy() for key, array in step.obs.items()}
            for key, array in self._begin(ids[again], *restarted).items():
                self._obs[key][again] = array
        if len(again) < len(rows):
            staying = np.delete(np.arange(len(ids)), rows[len(again) :])
            self.live, self._obs = ids[staying], select(self._obs, staying)
        reward = np.sign(step.reward) if self.clip_rewards else step.reward
        return Transition(ids, obs, self._actions, reward, step.obs, terminated, truncated, over)

    def _step(self) -> Step:
        try:
            step = self.envs.receive()
            self._check(step.obs, self.live)
            if np.count_nonzero(np.isfinite(step.reward)) < len(step.reward):
                row = np.flatnonzero(~np.isfinite(step.reward))[0]
                raise EnvError(f"env {self.live[row]}: the reward is {step.reward[row]}")
        except EnvError as error:
            error.args = (f"at step {self.steps + 1:,}, {error}",)
            raise
        return step

    def _reset(self, ids: np.ndarray) -> tuple[Obs, np.ndarray, list[Start]]:
        seeds: list[Start] = [*self._seeds[self._begun : self._begun + len(ids)]]
        try:
            result = self.envs.reset(ids, seeds + [None] * (len(ids) - len(seeds)))
            self._check(result.obs, ids, ", in reset")
        except EnvError as error:
            error.args = (f"at step {self.steps + 1:,}, {error}",)
            raise
        return result

    def _begin(self, ids: np.ndarray, obs: Obs, lives: np.ndarray, starts: list[Start]) -> Obs:
        self.journal.begin(ids, starts)
        self._lives[ids] = lives
        self._numbers[ids] = self._begun + np.arange(len(ids))
        self._begun += len(ids)
        return obs

    def _check(self, obs: Obs, ids: np.ndarray, when: str = "") -> None:
        if fault := self.task.observations.first_fault(obs):
            raise EnvError(f"env {ids[fault[0]]}{when}: {fault[1]}")

    def restore(self, state: dict[str, Any]) -> bool:
        """Load a state and bring the envs to it. If that fails, call `start` for new episodes."""
        self.load_state_dict(state)
        if self._begun == 0:
            return True
        try:
            obs = self.journal.replay(self.envs, self.task)
        except EnvError:  # an env that went another way may object to the old actions
            return False
        return obs is not None and all(
            np.array_equal(obs[key][self.live], self._obs[key]) for key in obs
        )
