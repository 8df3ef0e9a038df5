"""Where replay keeps one leaf of its observations. Rows are written in a ring, a step at a time."""

import math
from typing import Any

import numpy as np

from ...runtime.mirror import Mirror
from ...state import Stateful


class FlatStorage(Stateful):
    """Each observation and its successor, in full."""

    def __init__(self, capacity: int, shape: tuple[int, ...], dtype: Any) -> None:
        self.pairs = np.zeros((2, capacity, *shape), dtype)
        self.filled = 0

    def put(self, rows: slice, obs: np.ndarray, next_obs: np.ndarray) -> None:
        self.pairs[0, rows], self.pairs[1, rows] = obs, next_obs
        self.filled = max(self.filled, rows.stop)

    def get(self, rows: np.ndarray, successor: bool) -> np.ndarray:
        return self.pairs[int(successor)].take(rows, axis=0)

    def state_dict(self) -> dict[str, Any]:
        return {"obs": self.pairs[0, : self.filled], "next_obs": self.pairs[1, : self.filled]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.put(slice(0, len(state["obs"])), state["obs"], state["next_obs"])


class FrameStorage(Stateful):
    """Pictures as `depth` frames along their first axis, each frame kept once.

    A row holds the slots of its frames in a pool. Frames are shared only where the bytes show
    that they repeat (an observation is the last successor; a successor is the observation moved
    on by one), so any env and any padding come back exactly. The pool grows when they do not.
    With a `mirror`, batches are gathered on its device and come as tensors.
    """

    saved = ("slots", "born", "free", "newest", "clock")

    def __init__(
        self,
        capacity: int,
        shape: tuple[int, ...],
        dtype: Any,
        depth: int,
        n_envs: int,
        mirror: Mirror | None = None,
    ) -> None:
        self.shape, self.depth, self.mirror = shape, depth, mirror
        self.lifetime = capacity // n_envs + depth  # steps for which some row may need a frame
        self.block = capacity // 100 + 2 * depth * n_envs  # slots that are brought in at a time
        self.frames = np.empty((capacity + 3 * self.block, math.prod(shape) // depth), dtype)
        self.slots = np.zeros((2, capacity, depth), np.int32)
        self.born = np.empty(0, np.int64)  # the step at which each slot in use was written
        self.free = np.empty(0, np.int32)
        self.newest = np.zeros((n_envs, depth), np.int32)
        self.clock = 0

    def put(self, rows: slice, obs: np.ndarray, next_obs: np.ndarray) -> None:
        obs, next_obs = (x.reshape(len(x), self.depth, -1) for x in (obs, next_obs))
        self.clock += 1
        slots = self.newest
        begins = _differs(obs, self.frames.take(slots, axis=0)) | (self.clock == 1)
        if begins.any():
            slots[begins] = self._store(obs[begins])
        self.slots[0, rows] = slots
        self.newest = np.concatenate([slots[:, 1:], self._store(next_obs[:, -1:])], axis=1)
        jumps = _differs(next_obs[:, :-1], obs[:, 1:])
        if jumps.any():
            self.newest[jumps, :-1] = self._store(next_obs[jumps, :-1])
        self.slots[1, rows] = self.newest

    def get(self, rows: np.ndarray, successor: bool) -> Any:
        slots = self.slots[int(successor)].take(rows, axis=0)
        frames = self.mirror.take(slots) if self.mirror else self.frames.take(slots, axis=0)
        return frames.reshape(len(rows), *self.shape)

    def _store(self, frames: np.ndarray) -> np.ndarray:
        count = frames.shape[0] * frames.shape[1]
        if len(self.free) < count:
            self._reclaim()
        slots, self.free = self.free[:count].reshape(frames.shape[:2]), self.free[count:]
        self.frames[slots], self.born[slots] = frames, self.clock
        if self.mirror:
            self.mirror.update(self.frames, slots.ravel())
        return slots

    def _reclaim(self) -> None:
        if np.count_nonzero(self.born < self.clock - self.lifetime) < self.block:
            self.born = np.concatenate([self.born, np.full(self.block, -self.lifetime)])
            if len(self.born) > len(self.frames):  # in place, so the pool never stands twice
                self.frames.resize((len(self.born), self.frames.shape[1]), refcheck=False)
            self.frames[len(self.born) - self.block : len(self.born)] = 0
        self.free = np.flatnonzero(self.born < self.clock - self.lifetime).astype(np.int32)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "frames": self.frames[: len(self.born)]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if len(state["frames"]):  # taken over, not copied, where it owns its memory
            self.frames = np.require(state["frames"], requirements=["O", "C"])
            if self.mirror:
                self.mirror.load(self.frames)


def _differs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a != b).any(axis=(1, 2))
