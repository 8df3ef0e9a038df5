"""Rollout: the latest steps of every env, kept for one round of on-policy updates."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ...envs.collector import Transition
from ...envs.observations import Obs, join, select
from ...runtime.mirror import Mirror
from ...runtime.runtime import Runtime
from ...state import Stateful
from .memory import FIRST, MEMORY


class Rollout(Stateful):
    """`length` steps of `n_envs`. Row t·n_envs + i is env i's step t."""

    saved = ("size", "cuts", "latest")

    def __init__(self, length: int, n_envs: int) -> None:
        self.capacity, self.n_envs = length * n_envs, n_envs
        self.obs: Obs = {}
        self.columns: dict[str, np.ndarray] = {}
        self.clear()

    def clear(self) -> None:
        self.size = 0
        self.cuts: list[Obs] = []  # successors that are no row's observation, with their "row"
        self.latest: Obs = {}
        self._mirrors: dict[str, Mirror] = {}

    @property
    def full(self) -> bool:
        return self.size == self.capacity

    def add(self, step: Transition) -> None:
        start, self.size = self.size, self.size + self.n_envs
        columns = {"action": step.action, "reward": step.reward, "terminated": step.terminated}
        self._write(self.obs, start, step.obs)
        self._write(self.columns, start, columns | {"ended": step.terminated})
        self.latest = step.next_obs
        if self.full or np.count_nonzero(step.truncated):
            self.cut(step.truncated | self.full)

    def mirror(self, keys: Iterable[str], runtime: Runtime) -> None:
        """Send these leaves of the full rollout to the device once, to be read there as tensors."""
        for key in keys:
            self._mirrors[key] = Mirror(runtime)
            self._mirrors[key].load(self.obs[key])

    def cut(self, envs: np.ndarray | bool = True) -> None:
        """No step follows on from the latest of these envs."""
        if self.size:
            start = self.size - self.n_envs
            chosen = np.flatnonzero(envs & ~self.columns["ended"][start : self.size])
            self.columns["ended"][start + chosen] = True
            self.cuts.append(select(self.latest, chosen) | {"row": start + chosen})

    def _write(self, columns: Obs, start: int, values: Obs) -> None:
        for key, value in values.items():
            if key not in columns:
                columns[key] = np.empty((self.capacity, *value.shape[1:]), value.dtype)
            columns[key][start : start + len(value)] = value

    def __getitem__(self, name: str) -> np.ndarray:
        """A column, as [steps, envs]."""
        return self.columns[name].reshape(-1, self.n_envs)

    @property
    def rows(self) -> Obs:
        """Every observation, each with its own recurrent state."""
        mirrored: dict[str, Any] = {key: mirror.rows for key, mirror in self._mirrors.items()}
        return {key: column for key, column in self.obs.items() if key != FIRST} | mirrored

    def next_values(self, values: np.ndarray, value_of: Callable[[Obs], np.ndarray]) -> np.ndarray:
        """V(s′) as [steps, envs], from each row's V(s): 0 after a terminal state, and asked of
        `value_of` where a time limit or the rollout's end cuts an episode short."""
        following = np.roll(values, -self.n_envs)
        following[self.columns["terminated"]] = 0
        successors = join(self.cuts)
        rows = successors.pop("row")
        if len(rows):
            following[rows] = value_of(successors)
        return following.reshape(-1, self.n_envs)

    def shuffled(self, rng: np.random.Generator, size: int, run: int = 1) -> Iterator[np.ndarray]:
        """Every row once, in batches of at least `size`. Runs of an env's steps stay together."""
        order = rng.permutation(self.capacity)
        if run > 1:  # each run takes the place drawn for its first row
            time, env = np.divmod(np.arange(self.capacity), self.n_envs)
            order = np.argsort(order[(time - time % run) * self.n_envs + env], kind="stable")
        count = self.capacity // size
        yield from np.array_split(order, count) if count > 1 else [order]

    def take(self, rows: np.ndarray) -> tuple[Obs, np.ndarray]:
        """The observations and actions of these rows; as sequences, if they have memory."""
        obs: dict[str, Any] = {
            key: self._mirrors[key].take(rows)
            if key in self._mirrors
            else column.take(rows, axis=0)
            for key, column in self.obs.items()
        }
        if MEMORY in obs:
            obs[FIRST] |= np.diff(rows, prepend=rows[0]) != self.n_envs
            obs[MEMORY] = obs[MEMORY][obs[FIRST]]
        return obs, self.columns["action"].take(rows, axis=0)

    def state_dict(self) -> dict[str, Any]:
        filled = {
            name: {key: column[: self.size] for key, column in getattr(self, name).items()}
            for name in ("obs", "columns")
        }
        return super().state_dict() | filled

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._write(self.obs, 0, state["obs"])
        self._write(self.columns, 0, state["columns"])
