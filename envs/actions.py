"""Between an agent's actions and an env's.

An agent picks categories counted from 0, or real numbers that span a bounded Box from -1 to 1.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import EnvError, SettingError
from .observations import category_counts, namespace


class Actions:
    """An action space as agents see it: `counts` for categories, or else `size` real numbers."""

    def __init__(self, space: Any) -> None:
        self.space = space
        self.counts: list[int] = []
        self.bounded = True
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            self.counts = category_counts(space).tolist()
        elif isinstance(space, spaces.MultiBinary):
            self.counts = [2] * int(np.prod(space.shape))
        elif isinstance(space, spaces.Box):
            bounded = space.bounded_below & space.bounded_above
            low = np.where(bounded, space.low, 0).astype(np.float64)
            high = np.where(bounded, space.high, 0).astype(np.float64)
            bounded &= high - low < 1e30  # "the largest float" is a way to write no bound
            self.bounded = bool(bounded.all())
            self._centre = np.where(bounded, (low + high) / 2, np.clip(0, space.low, space.high))
            self._reach = np.where(bounded, (high - low) / 2, 1.0)
            self._bounds = (
                self._centre,
                self._reach,
                space.low.astype(float),
                space.high.astype(float),
            )
        else:
            raise SettingError(
                f"no agent takes a {type(space).__name__} action space: use an action wrapper "
                "to offer Discrete, MultiDiscrete, MultiBinary or Box"
            )
        self.size = int(np.prod(space.shape))
        self.dtype = np.int64 if self.counts else np.float32
        self._shape = (-1, *space.shape)
        self._dtype_name = space.dtype.name
        self._start = np.asarray(getattr(space, "start", 0))
        self._offsets = np.cumsum([0, *self.counts[:-1]])

    def to_env(self, actions: Any) -> Any:
        """A batch of the agent's actions as a new array of legal ones for the env."""
        space, xp = self.space, namespace(actions)
        actions, dtype = actions.reshape(self._shape), getattr(xp, self._dtype_name)
        if self.counts:
            return xp.asarray(actions + xp.asarray(self._start), dtype=dtype)
        centre, reach, low, high = map(xp.asarray, self._bounds)
        scaled = xp.minimum(xp.maximum(centre + reach * actions, low), high)
        return xp.asarray(scaled if space.dtype.kind == "f" else xp.round(scaled), dtype=dtype)

    def from_env(self, actions: np.ndarray) -> np.ndarray:
        """A batch of the env's actions as the agent's, [B, size]."""
        if actions.dtype.kind not in "biuf" or actions[0].size != self.size:
            raise ValueError(f"an action must be {self.size} numbers, not {actions[0]!r:.60}")
        actions = actions.reshape(len(actions), *self.space.shape)
        if not self.counts:
            scaled = (actions - self._centre) / np.where(self._reach > 0, self._reach, 1)
            return scaled.reshape(len(actions), -1).astype(np.float32)
        offsets = (actions - self._start).reshape(len(actions), -1)
        wrong = ((offsets < 0) | (offsets >= self.counts) | (offsets % 1 != 0)).any(1)
        if wrong.any():
            raise ValueError(f"row {wrong.argmax()}'s action is outside {self.space}")
        return offsets.astype(np.int64)

    def allowed(self, actions: np.ndarray, mask: np.ndarray) -> bool:
        """Whether the masks allow every one of a batch of the agent's actions."""
        columns = actions.reshape(len(actions), -1) + self._offsets
        return bool(np.take_along_axis(mask, columns, axis=1).all())

    def conform_mask(self, mask: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
        """A mask as booleans: one per action, the parts of a MultiDiscrete side by side."""
        if isinstance(mask, tuple) and not batch and np.ndim(mask[0]):
            mask = np.concatenate(mask)  # Gymnasium's form for MultiDiscrete
        array, shape = np.asarray(mask), (*batch, sum(self.counts))
        if array.shape != shape:
            raise EnvError(f"the action mask has shape {array.shape}, but must have {shape}")
        allowed = array.astype(bool)
        if (allowed != array).any():
            raise EnvError(f"the action mask must hold only 0 and 1, but is {mask!r:.80}")
        if not np.logical_or.reduceat(allowed, self._offsets, axis=-1).all():
            raise EnvError("the action mask allows no action, though the episode has not ended")
        return allowed
