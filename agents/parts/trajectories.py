"""Trajectories: whole episodes from parallel envs, gathered for one on-policy update."""

from typing import Any, NamedTuple

import numpy as np

from ...envs.collector import Transition
from ...envs.observations import Obs, join, select
from ...state import Stateful


class Finished(NamedTuple):
    """Trajectories laid end to end."""

    rows: np.ndarray  # where each step is kept, for `Trajectories.take`
    rewards: np.ndarray
    lengths: np.ndarray
    truncated: np.ndarray  # per trajectory: it was cut short, so its last state has a value
    final_obs: Obs  # per trajectory


class Trajectories(Stateful):
    """Keeps steps as they arrive, and sorts them into episodes when asked."""

    saved = ("size", "endings")

    def __init__(self) -> None:
        self.columns: dict[str, np.ndarray] = {}
        self.clear()

    def clear(self) -> None:
        self.size = 0
        self.endings: list[Obs] = []  # last rows: their place, how they ended, and what they led to

    def __len__(self) -> int:
        """The number of finished episodes."""
        return sum(len(ending["row"]) for ending in self.endings)

    def add(self, step: Transition) -> bool:
        """Returns whether an episode ended."""
        start, self.size = self.size, self.size + len(step.env)
        values = {**step.obs, "env": step.env, "action": step.action, "reward": step.reward}
        for key, value in values.items():
            if key not in self.columns:
                self.columns[key] = np.empty((0, *value.shape[1:]), value.dtype)
            column = self.columns[key]
            if len(column) < self.size:  # in place, so that pictures never stand twice
                column.resize((self.size * 5 // 4, *value.shape[1:]), refcheck=False)
            column[start : self.size] = value
        ended = np.flatnonzero(step.terminated | step.truncated)
        if len(ended):
            how = {"row": start + ended, "truncated": ~step.terminated[ended]}
            self.endings.append(how | select(step.next_obs, ended))
        return len(ended) > 0

    def finished(self) -> Finished:
        """All the episodes. None may be open."""
        rows = np.argsort(self.columns["env"][: self.size], kind="stable")
        endings = join(self.endings)
        places = np.argsort(rows)[endings.pop("row")]
        endings = select(endings, np.argsort(places))
        lengths = np.diff(np.sort(places), prepend=-1)
        assert lengths.sum() == self.size
        truncated = endings.pop("truncated")
        return Finished(rows, self.columns["reward"][rows], lengths, truncated, endings)

    def take(self, rows: np.ndarray) -> tuple[Obs, np.ndarray]:
        """The observations and actions of these steps."""
        taken = select(self.columns, rows)
        del taken["env"], taken["reward"]
        action = taken.pop("action")
        return taken, action

    def state_dict(self) -> dict[str, Any]:
        columns = {key: column[: self.size] for key, column in self.columns.items()}
        return super().state_dict() | {"columns": columns}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.columns = {
            k: np.require(v, requirements=["O", "C"]) for k, v in state["columns"].items()
        }
