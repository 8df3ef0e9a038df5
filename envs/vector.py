"""Vector envs that never reset by themselves, and can step any subset of their copies.

With no autoreset there is no filler step and no reset frame to mistake for a successor.
"""

import traceback
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np

from ..errors import EnvCrash, EnvError
from .observations import MASK, Obs, join
from .task import Task

Start = int | dict[str, Any] | None
"""How an episode begins: from a seed, from a state of the env's generator, or from where it is."""


class Reset(NamedTuple):
    obs: Obs
    lives: np.ndarray
    starts: list[Start]  # what repeats each reset; None where nothing can


class Step(NamedTuple):
    obs: Obs
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    lives: np.ndarray


class VectorEnv(Protocol):
    """`ids` are ascending, and each result has one row per id, in arrays that are never reused."""

    count: int

    def reset(self, ids: np.ndarray, starts: Sequence[Start]) -> Reset: ...
    def send(self, ids: np.ndarray, actions: np.ndarray) -> None: ...
    def receive(self) -> Step: ...
    def close(self) -> None: ...


class InProcess:
    """Gymnasium envs stepped one after another. `first` is the run's number for the first one."""

    def __init__(self, envs: Sequence[gym.Env], task: Task, first: int = 0) -> None:
        self.envs, self.task, self.first = envs, task, first
        self.count = len(envs)
        self._sent: tuple[list[int], Any] = ([], [])

    def reset(self, ids: np.ndarray, starts: Sequence[Start]) -> Reset:
        result = Reset(self._empty(len(ids)), np.zeros(len(ids), int), list(starts))
        for row, (index, start) in enumerate(zip(ids.tolist(), starts, strict=True)):
            env = self.envs[index]
            try:
                if isinstance(start, dict):
                    env.np_random.bit_generator.state = start
                elif start is None and isinstance(env.np_random, np.random.Generator):
                    result.starts[row] = dict(env.np_random.bit_generator.state)
                obs, info = checked_reset(env, start if isinstance(start, int) else None)
                self.task.observations.write(result.obs, row, obs)
                self._read_info(result, row, env, info, terminated=False)
            except Exception as error:
                raise blame(error, f"env {self.first + index}, in reset") from error
        return result

    def send(self, ids: np.ndarray, actions: np.ndarray) -> None:
        plain = actions.ndim == 1 and actions.dtype.kind != "f"
        self._sent = ids.tolist(), actions.tolist() if plain else actions

    def receive(self) -> Step:
        ids, actions = self._sent
        rows = len(ids)
        batch = self._empty(rows)
        reward, terminated, truncated = np.empty(rows), np.empty(rows, bool), np.empty(rows, bool)
        result = Step(batch, reward, terminated, truncated, np.zeros(rows, int))
        write, informed = self.task.observations.write, self.task.masked or self.task.atari
        for row, index in enumerate(ids):
            env = self.envs[index]
            try:
                obs, gain, terminated[row], truncated[row], info = env.step(actions[row])
                reward[row] = gain if type(gain) is float else _as_number(gain)
                write(batch, row, obs)
                if informed or "action_mask" in info:
                    self._read_info(result, row, env, info, terminated[row])
            except Exception as error:
                raise blame(error, f"env {self.first + index}") from error
        return result

    def _empty(self, rows: int) -> Obs:
        batch = self.task.observations.empty(rows)
        if self.task.masked:
            batch[MASK] = np.ones((rows, sum(self.task.actions.counts)), bool)
        return batch

    def _read_info(
        self, result: Reset | Step, row: int, env: gym.Env, info: Any, terminated: bool
    ) -> None:
        if self.task.atari:
            result.lives[row] = info.get("lives", 0)
        if not self.task.masked and "action_mask" in info:
            raise EnvError("info has an 'action_mask', but the first reset gave none: it must too")
        if self.task.masked and not terminated:  # nothing is chosen in a terminal state
            mask = read_mask(env, info)
            if mask is None:
                raise EnvError("info has no 'action_mask', though the first reset gave one")
            result.obs[MASK][row] = self.task.actions.conform_mask(mask)

    def close(self) -> None:
        for env in self.envs:
            env.close()


class Joined:
    """Several vector envs as one. All are sent their actions before any is waited for."""

    def __init__(self, groups: Sequence[VectorEnv]) -> None:
        self.groups = groups
        self._bounds = np.cumsum([0, *(group.count for group in groups)])
        self.count = int(self._bounds[-1])
        self._busy: list[VectorEnv] = []

    def _shares(self, ids: np.ndarray) -> Iterator[tuple[VectorEnv, np.ndarray, slice]]:
        cuts = np.searchsorted(ids, self._bounds).tolist()
        for group, first, start, stop in zip(
            self.groups, self._bounds, cuts, cuts[1:], strict=False
        ):
            if stop > start:
                yield group, ids[start:stop] - first, slice(start, stop)

    def reset(self, ids: np.ndarray, starts: Sequence[Start]) -> Reset:
        parts = [group.reset(own, starts[rows]) for group, own, rows in self._shares(ids)]
        obs, lives, repeats = zip(*parts, strict=True)
        return Reset(join(list(obs)), np.concatenate(lives), [s for some in repeats for s in some])

    def send(self, ids: np.ndarray, actions: np.ndarray) -> None:
        self._busy = []
        for group, own, rows in self._shares(ids):
            group.send(own, actions[rows])
            self._busy.append(group)

    def receive(self) -> Step:
        steps, errors = [], []
        for group in self._busy:  # all are heard out, so that no stale answer is left waiting
            try:
                steps.append(group.receive())
            except EnvError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        obs, *columns = zip(*steps, strict=True)
        return Step(join(list(obs)), *map(np.concatenate, columns))

    def close(self) -> None:
        for group in self.groups:
            group.close()


def checked_reset(env: gym.Env, seed: int | None) -> tuple[Any, dict[str, Any]]:
    result = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise EnvError(
            "reset must return (observation, info), where the old Gym gave only the first"
        )
    return result


def read_mask(env: gym.Env, info: dict[str, Any]) -> Any:
    """Gymnasium's convention, then sb3-contrib's. None if the env follows neither."""
    if "action_mask" in info:
        return info["action_mask"]
    return env.get_wrapper_attr("action_masks")() if env.has_wrapper_attr("action_masks") else None


def _as_number(reward: Any) -> float:
    try:
        return float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        raise EnvError(f"the reward must be one number, but is {reward!r:.80}") from None


def blame(error: Exception, where: str) -> EnvError:
    """Say which env failed. The env's own exceptions keep their traceback."""
    if isinstance(error, EnvError):
        return EnvError(f"{where}: {error}")
    if isinstance(error, ValueError) and "(expected 5, got 4)" in str(error):
        return EnvError(
            f"{where}: step returned four values, as in the old Gym; Gymnasium needs five: "
            "(observation, reward, terminated, truncated, info)"
        )
    trace = "".join(traceback.format_exception(error))
    return EnvCrash(f"{where}: {type(error).__name__}: {error}", trace)
