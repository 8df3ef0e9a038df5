"""Table: action values as a sum of table rows. That is one row for a discrete state, and one
from each tiling for real numbers (tile coding; Sutton and Barto, section 9.5.4)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from ...envs.observations import MASK, Leaf, Observations, namespace
from ...envs.task import Task
from ...errors import SettingError
from ...networks.heads import QHead
from ...settings import Settings, setting

LARGEST_TABLE = 2**26  # entries


@dataclass(frozen=True, kw_only=True)
class TableConfig(Settings):
    """Tile coding, for observations of real numbers"""

    tilings: int = setting(8, "grids laid over each other, each shifted a little", low=1, high=256)
    tiles: int = setting(8, "intervals of a grid along each number", low=1, high=2**16)
    tile_low: tuple[float, ...] = setting((), "where the grids start (auto: the space's bounds)")
    tile_high: tuple[float, ...] = setting((), "where they end; values outside share the edge")


class Coder:
    """Observations → the rows of a table that stand for them, [B, tilings]."""

    def __init__(self, observations: Observations, config: TableConfig) -> None:
        self.keys = [leaf.key for leaf in observations.leaves]
        if any(leaf.is_image for leaf in observations.leaves):
            raise SettingError("a table cannot hold pictures: use dqn or ppo")
        low, high, real = map(np.concatenate, zip(*map(_ranges, observations.leaves), strict=True))
        for name, bounds in (("tile_low", low), ("tile_high", high)):
            if given := getattr(config, name):
                if len(given) not in (1, real.sum()) or not real.any():
                    raise SettingError(f"{name} needs one bound for each of {real.sum()} reals")
                bounds[real] = given
        if not (np.abs([low, high]) < 1e30).all() or (high[real] <= low[real]).any():
            raise SettingError(
                "tile coding needs a range for each number, and the observation's is from "
                f"{low.tolist()} to {high.tolist()}: set tile_low and tile_high"
            )
        self.tilings = config.tilings if real.any() else 1
        scale = np.where(real, config.tiles / np.where(real, high - low, 1), 1)
        self.shape = np.where(real, config.tiles + 1, high - low + 1)
        self.size = self.tilings * math.prod(map(int, self.shape))
        # Tilings are shifted by 1, 3, 5... of their spacings along the successive numbers.
        steps = (2 * real.cumsum() - 1) * real
        shifts = np.arange(self.tilings)[:, None] * steps % self.tilings / self.tilings
        strides = np.cumprod([1.0, *self.shape[:0:-1]])[::-1].copy()
        self._constants = (low, high, scale, shifts, strides, np.arange(self.tilings))

    def __call__(self, obs: Mapping[str, Any]) -> Any:
        parts = [obs[key].reshape(obs[key].shape[0], -1) for key in self.keys]
        xp = namespace(parts[0])
        low, high, scale, shifts, strides, each = map(xp.asarray, self._constants)
        x = xp.concatenate([xp.asarray(part, dtype=xp.float64) for part in parts], axis=1)
        cells = xp.floor(((xp.minimum(xp.maximum(x, low), high) - low) * scale)[:, None] + shifts)
        return xp.asarray(cells @ strides, dtype=xp.int64) * self.tilings + each

    def check_size(self, n_actions: int) -> None:
        if self.size * n_actions > LARGEST_TABLE:
            raise SettingError(
                f"a table for these {len(self.shape)} numbers would have over {LARGEST_TABLE:,} "
                "entries, the limit: lower tiles or tilings, or use dqn or ppo"
            )


def _ranges(leaf: Leaf) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The least and the greatest value of each entry, and whether it is a real number."""
    space, size = leaf.space, math.prod(leaf.shape)
    if leaf.kind == "categories":
        low, high = np.ravel(space.start), np.ravel(space.start) + leaf.counts - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(size), np.ones(size)
    else:
        low, high = space.low.ravel(), space.high.ravel()
    return low.astype(float), high.astype(float), np.full(size, leaf.dtype.kind == "f")


class _Rows(QHead):
    def __init__(self, size: int, n_actions: int) -> None:
        nn.Module.__init__(self)
        zeros = torch.zeros((size, n_actions), dtype=torch.float64)
        self.weights = nn.Parameter(zeros, requires_grad=False)

    def values(self, features: Tensor) -> Tensor:
        return self.weights[features].sum(1)


class Table(nn.Module):
    """Stands where a neural agent's Network does. Agents write to `weights`, in NumPy."""

    critic, state_size = None, 0
    reward_scale = torch.ones(())

    def __init__(self, task: Task, config: TableConfig) -> None:
        super().__init__()
        self.task, self.config = task, config
        self.coder = Coder(task.observations, config)
        self.coder.check_size(task.actions.counts[0])
        self.head = _Rows(self.coder.size, task.actions.counts[0])

    @property
    def weights(self) -> np.ndarray:
        return self.head.weights.numpy()

    def forward(self, obs: Mapping[str, Tensor]) -> Tensor:
        return self.head(self.coder(obs), obs.get(MASK))

    def step(self, obs: Mapping[str, Tensor]) -> tuple[Tensor, None]:
        return self(obs), None

    def describe(self) -> dict[str, Any]:
        return {"table": TableConfig.pick(self.config.as_dict()).as_dict()}
